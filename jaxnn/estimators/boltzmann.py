"""The restricted Boltzmann machine as a transformer and a model of the data."""

import dataclasses
import functools
import weakref
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np
from scipy import special
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from jaxnn._runtime import draws
from jaxnn.core import checks
from jaxnn.core.scaling import Scaling
from jaxnn.estimators.base import TableEstimator, is_auto, key_from, parameters
from jaxnn.networks import rbm
from jaxnn.tabular import cells, encoding, scales

_SPREAD = 2.0  # of a column, over the noise of its Gaussian unit

# Estimated at the first need, and kept beside the estimators so that scoring changes none.
_log_partitions: weakref.WeakKeyDictionary[Any, tuple[Any, float]] = weakref.WeakKeyDictionary()


def _scaling(columns: list[np.ndarray], gaussian: bool) -> Scaling:
    count = len(columns)
    if not gaussian:
        return Scaling((0.0,) * count, (1.0,) * count, (False,) * count)
    moments = [scales.moments(column[~np.isnan(column)]) for column in columns]
    centers, factors = (
        [float(c) for c, _ in moments],
        [float(_SPREAD / (s or 1)) for _, s in moments],
    )
    return Scaling(tuple(centers), tuple(factors), (False,) * count)


@parameters
class BoltzmannMachine(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TableEstimator):
    """Learns the distribution of the rows. `transform` gives the hidden units' probabilities.

    Args:
        n_components: the hidden units.
        visible: "binary" for values from 0 to 1, or "gaussian". "auto" is the first if it fits.
        algorithm: "pcd" for persistent chains, or "cd" for chains that restart at the data.
        gibbs_steps: of the chains, for each batch.
        learning_rate: at the start. "auto" is 0.05, or 0.005 for Gaussian units.
        n_iter: the epochs. "auto" is 10, but at least 2,000 batches.
        random_state: fixes the result.

    Attributes:
        components_: the weights, shaped (n_components, inputs).

    >>> X = np.tile(np.repeat(np.eye(2), 3, axis=1), (50, 1))
    >>> BoltzmannMachine(4, random_state=0).fit(X).fill([[1, 1, np.nan, 0, 0, 0]]).round().tolist()
    [[1.0, 1.0, 1.0, 0.0, 0.0, 0.0]]
    """

    if TYPE_CHECKING:  # at run time these would become parameters
        key_: np.ndarray = dataclasses.field(init=False)
        base_: np.ndarray = dataclasses.field(init=False)

    n_components: int = 256
    _: dataclasses.KW_ONLY
    visible: str = "auto"
    algorithm: str = "pcd"
    gibbs_steps: int = 1
    learning_rate: float | str = "auto"
    batch_size: int = 32
    n_iter: int | str = "auto"
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def components_(self) -> np.ndarray:
        return self.network_.weights

    @property
    def _n_features_out(self) -> int:
        return len(self.network_.weights)

    def fit(self, X: Any, y: None = None) -> Self:
        """Trains the machine. In training, a gap counts as its column's mean. `y` is ignored."""
        checks.check_choice(self.visible, "visible", ("auto", "binary", "gaussian"))
        checks.check_choice(self.algorithm, "algorithm", ("pcd", "cd"))
        rate = None if is_auto(self.learning_rate) else self.learning_rate
        checks.check_number(1 if rate is None else rate, "learning_rate", positive=True)
        table, key, size = cells.as_table(X), self._key(), self._count("batch_size")
        plain = functools.partial(_scaling, gaussian=False)
        encoder = encoding.fit(table, plain, keeps_gaps=True)
        x = encoder.transform(table)
        is_binary = np.nanmin(x) >= 0 and np.nanmax(x) <= 1
        if self.visible == "binary" and not is_binary:
            raise ValueError("Binary units need values from 0 to 1. Rescale X, or use 'gaussian'.")
        if gaussian := self.visible == "gaussian" or not is_binary:
            encoder = encoding.fit(
                table, functools.partial(_scaling, gaussian=True), sets_fences=True, keeps_gaps=True
            )
            x = encoder.transform(table)
        if np.isnan(x.min()):
            x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)

        epochs = self._count("n_iter", max(10, 2000 // -(-len(x) // size)))
        start = rbm.init(
            draws.fold(key, 0), x, self._count("n_components"), gaussian=bool(gaussian)
        )
        settings: dict[str, Any] = {
            "persistent": self.algorithm == "pcd",
            "gibbs_steps": self._count("gibbs_steps"),
        }
        net = jax.device_get(
            rbm.fit(
                draws.fold(key, 1), start, x, epochs=epochs, batch_size=size, rate=rate, **settings
            )
        )
        if not np.abs(net.weights).max() < 1e6:
            raise ValueError("Training diverged. Lower learning_rate.")
        self._adopt(
            table,
            encoder,
            network_=net,
            key_=draws.fold(key, 2),
            base_=start.visible_bias,
            n_iter_=epochs,
        )
        return self

    def _filled(self, table: Any) -> np.ndarray:
        x = self._encoded(table)
        if np.isnan(x.min()):
            gappy = np.isnan(x).any(axis=1)
            x[gappy] = self._run(functools.partial(rbm.fill, self.key_), x[gappy])
        return x

    def transform(self, X: Any) -> np.ndarray:
        """The probability that each hidden unit is on. Gaps are filled in first."""
        x = self._filled(X)
        return self._run(rbm.apply, x)

    def fill(self, X: Any) -> np.ndarray:
        """`X` in the columns of `encoder_.output_names`, with the model's mean in each gap."""
        x = self._filled(X)
        return self.encoder_.in_users_units(x)

    def sample(
        self, n_samples: int = 1, *, steps: int = 1000, random_state: Any = None
    ) -> np.ndarray:
        """New rows, each from its own Gibbs chain, in the columns of `encoder_.output_names`."""
        check_is_fitted(self)
        checks.check_count(n_samples, "n_samples")
        key = self.key_ if random_state is None else key_from(random_state)
        chances = self.base_ if self.network_.gaussian else special.expit(self.base_)
        drawn = rbm.sample(key, self.network_, np.tile(chances, (n_samples, 1)), steps=steps)
        return self.encoder_.in_users_units(np.asarray(drawn))

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each row. The constant comes from annealed importance sampling."""
        x = self._filled(X)
        net = self.network_
        constant = _log_partitions.get(self, (None, 0.0))
        if constant[0] is not net:
            constant = _log_partitions[self] = (
                net,
                float(rbm.log_partition(self.key_, net, base=self.base_)),
            )
        return (
            np.log(self.encoder_.scaling.factor).sum() - self._run(rbm.free_energy, x) - constant[1]
        )

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood."""
        return float(self.score_samples(X).mean())
