"""Learning from a single showing: fuzzy ART and ARTMAP. Each numeric column is scaled to span 1."""

import dataclasses
import warnings
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.multiclass import unique_labels

from jaxnn._runtime import draws
from jaxnn._runtime.arrays import round_up
from jaxnn.core import checks
from jaxnn.estimators.base import HardClassifier, TableEstimator, parameters
from jaxnn.networks import art
from jaxnn.tabular import cells, copies, metrics, targets
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.examples import Examples, of_table
from jaxnn.tabular.targets import Classes


@parameters
class BaseART(TableEstimator):
    """See `FuzzyART` and `ARTMAPClassifier`.

    Args:
        vigilance: from 0 to 1; the higher, the smaller and the more numerous the categories.
        choice: a small number, by which the smaller of two categories that hold a row wins.
        learning_rate: how far a category stretches towards a row; 1 learns it in one showing.
        max_iter: the showings of each row in `fit`.
        shuffle: whether `fit` shows the rows in a random order. The result depends on the order.
        random_state: fixes that order.

    Attributes:
        n_categories_: how many have formed.
    """

    vigilance: float = 0.75
    _: dataclasses.KW_ONLY
    choice: float = 1e-3
    learning_rate: float = 1.0
    max_iter: int = 1
    shuffle: bool = True
    random_state: Any = None

    _by_distance = True

    @property
    def n_categories_(self) -> int:
        return int(self.network_.count)

    @property
    def n_weights_(self) -> int:
        """The two corners of each category."""
        return 2 * self.n_categories_ * self.network_.low.shape[1] + self._n_metric_weights

    def _shown(
        self, net: art.Categories | None, x: np.ndarray, y: Any, whole: bool
    ) -> art.Categories:
        """The network after one showing in order; or if the data is `whole`, as `fit` shows it."""
        checks.check_number(self.choice, "choice", positive=True)
        for name in ("vigilance", "learning_rate"):
            checks.check_number(getattr(self, name), name, below=np.nextafter(1, 2))
        if whole and self.shuffle:
            order = draws.generator(self._key()).permutation(len(x))
            x, y = x[order], y if y is None else y[order]
        net = net or art.init(x.shape[1], choice=self.choice)
        for _ in range(self._count("max_iter") if whole else 1):
            net, _ = art.fit(
                net, x, y, vigilance=float(self.vigilance), rate=float(self.learning_rate)
            )
        return art.with_room(net, round_up(int(net.count), 64)) if whole else jax.device_get(net)

    def _encoder(self, given: Examples, whole: bool) -> TableEncoder:
        if hasattr(self, "network_") and not whole:
            return self.encoder_
        return self._fit_encoder(given, whole)

    def _keep(self, table: Any, encoder: TableEncoder, whole: bool, **fitted: Any) -> Self:
        if hasattr(self, "network_") and not whole:
            self._set(**fitted)
        else:
            self._adopt(table, encoder, n_iter_=self.max_iter if whole else 1, **fitted)
        return self


class FuzzyART(ClusterMixin, BaseART):
    """Clusters whose number follows from the vigilance. `BaseART` describes the parameters."""

    def _learn(self, table: Any, whole: bool) -> Self:
        earlier = None if whole else getattr(self, "network_", None)
        table = cells.as_table(self._checked(table) if earlier else table)
        encoder = self._encoder(of_table(table), whole)
        x = encoder.transform(table, learns=earlier is not None)
        self._keep(
            table,
            encoder,
            whole,
            network_=self._shown(earlier, x, None, whole),
        )
        self.labels_ = self.predict(table)
        return self

    def fit(self, X: Any, y: None = None) -> Self:
        """Forms the categories. `y` is ignored."""
        return self._learn(X, whole=True)

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Shows more rows, once and in order. The first call fixes the scaling."""
        return self._learn(X, whole=False)

    def predict(self, X: Any) -> np.ndarray:
        """The number of each row's category."""
        x = self._encoded(X)
        return self._run(art.apply, x)


def _report_conflicts(x: np.ndarray, y: np.ndarray) -> None:
    kinds = copies.distinct_rows(x)
    conflicts = np.flatnonzero(y != y[copies.first_rows(kinds)][kinds])
    if len(conflicts):
        warnings.warn(
            f"{len(conflicts)} rows, such as row {conflicts[0]}, equal an earlier row with another "
            "label. Only one of the labels can be learnt.",
            stacklevel=4,
        )


@parameters
class ARTMAPClassifier(HardClassifier, BaseART):
    """Learns a class from one example, and keeps the others. `BaseART` has the other parameters.

    Args:
        remove_noise: where the classes are mixed, whether `fit` learns which columns should count
            in the distance, and passes over the rows that lie among another class.

    >>> model = ARTMAPClassifier().fit([[0, 0], [1, 0], [9, 9]], ["ant", "ant", "cow"])
    >>> model.partial_fit([[0, 20]], ["bee"]).predict([[1, 1], [1, 18], [8, 8]]).tolist()
    ['ant', 'bee', 'cow']
    """

    remove_noise: bool = dataclasses.field(default=True, kw_only=True)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self.network_.labels[self._run(art.apply, x)]

    def _learn(self, table: Any, y: Any, classes: Any, whole: bool) -> Self:
        earlier = None if whole else getattr(self, "network_", None)
        examples = self._examples(self._checked(table) if earlier else table, y)
        encoder = self._encoder(examples, whole)
        target = self._fit_target(examples) if whole else None
        if target is None:
            known = [
                examples.y,
                *([] if classes is None else [classes]),
                *([self.classes_] if earlier else []),
            ]
            target = Classes(unique_labels(*known))
        if earlier:
            renumbered = target.encode(self.classes_)[earlier.labels]
            earlier = dataclasses.replace(earlier, labels=renumbered)
        x, labels = examples.encode(encoder, target, learns=earlier is not None)
        _report_conflicts(x, labels)
        if whole and self.remove_noise and metrics.may_be_mixed(x, labels):
            one_hot = targets.as_table(labels, target.n_outputs)
            metric, neighbours = metrics.choose(x, one_hot, None, encoder.sources)
            encoder, x = encoder.with_metric(metric, x)
            numbers = copies.distinct_rows(x)
            # A stray row stretches a box, which does more harm than it would as a neighbour. So
            # where a metric shows that the boundary is plain, the vote need not gain to be heeded.
            gain = metrics.NOISE_GAIN if metric is None else -metrics.NOISE_GAIN
            is_kept = ~metrics.outvoted(x, labels, neighbours, gain)
            is_kept &= labels == copies.commonest(numbers, labels)[numbers]
            x, labels = x[is_kept], labels[is_kept]
        net = self._shown(earlier, x, labels, whole)
        return self._keep(examples.table, encoder, whole, target_=target, network_=net)

    def fit(self, X: Any, y: Any) -> Self:
        """Forms the categories."""
        return self._learn(X, y, None, whole=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Shows more rows, once and in order. Their classes may be new.

        The first call fixes the scaling and the categories of names, so give it typical rows.
        """
        return self._learn(X, y, classes, whole=False)
