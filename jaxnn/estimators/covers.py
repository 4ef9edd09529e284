"""Networks whose units are a locally minimal set of the training rows."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key
from jaxnn.core import checks
from jaxnn.estimators.base import Classifier, Regressor, is_auto, parameters
from jaxnn.estimators.radial import Radial
from jaxnn.networks import rbf
from jaxnn.structure import cover, etalons, relevance
from jaxnn.tabular import holdout, targets
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.examples import Examples

_FORMS = {"sum": "refit", "normalized": "smooth", "winner": "etalon"}


class _Cover(Radial):
    def _fit_encoder(self, given: Examples, is_whole: bool = True) -> TableEncoder:
        etalons.check_rows(len(given.y))
        return super()._fit_encoder(given, is_whole)


@parameters
class CoverClassifier(Classifier, _Cover):
    """The fewest etalons that sequential deletion finds to classify every row but the noise.

    Args:
        remove_noise: whether to give up on rows that lie among another class.
        weigh_features: whether distances weigh each feature by how well it tells the classes apart.
        categorical_features: the names or numbers of columns that are nominal, though not text.
        random_state: is not used, since the method is deterministic.

    Attributes:
        n_centers_, center_indices_: how many rows were kept as etalons, and their numbers.
        noise_indices_: the rows that were given up.
        compactness_: 1 if each class is one connected group, and near 0 if all are scattered.
        feature_weights_: from 0 to 1, for each column.
        nominal_scores_: `[column][value]` says how strongly that value speaks for each class.

    >>> X = [[1.0, "red"], [2.0, "red"], [3.0, "blue"], [8.0, "red"], [9.0, "blue"]]
    >>> model = CoverClassifier().fit(X, ["low", "low", "low", "high", "high"])
    >>> model.n_centers_, model.predict([[7.0, "blue"]]).tolist()
    (2, ['high'])
    """

    _: dataclasses.KW_ONLY
    remove_noise: bool = True
    weigh_features: bool = True
    categorical_features: Any = None
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Finds the etalons, in time that grows as the square of the rows, of at most 100,000."""
        examples, encoder, target = self._prepare(X, y)
        x, labels = examples.encode(encoder, target)
        columns = zip(encoder.column_names, encoder.columns, encoder.places, strict=True)
        nominal = [(name, column, place) for name, column, place in columns if column.categories]
        weights = cover.input_weights(x, labels, [place for *_, place in nominal])
        found = cover.classify(
            x, labels, weights=weights * self.weigh_features, remove_noise=self.remove_noise
        )
        if len(found.conflicts):
            warnings.warn(
                f"{len(found.conflicts)} rows, such as row {found.conflicts[0]}, equal a row with "
                "another label. The commoner label is learnt; they are in noise_indices_.",
                stacklevel=2,
            )
        scores = {
            name: dict(
                zip(
                    column.categories,
                    relevance.nominal_scores(relevance.codes(x[:, place]), labels),
                    strict=True,
                )
            )
            for name, column, place in nominal
        }
        self._adopt(
            examples.table,
            encoder,
            target_=target,
            network_=found.network,
            center_indices_=found.rows,
            noise_indices_=found.noise,
            compactness_=found.compactness,
            feature_weights_=np.array([weights[p].max(initial=0) for p in encoder.places]),
            nominal_scores_=scores,
        )
        return self


@parameters
class CoverRegressor(Regressor, _Cover):
    """A radial-basis network on few rows, whose error is at most `epsilon` at every training row.

    Args:
        epsilon: in the target's units; one number, or one for each output. "auto" follows the
            trend of the target and not its noise, as `cover.regress` does.
        form: "etalon" answers with the target of the winning etalon, and "smooth" with a blend of
            the nearest; "refit" is a sum of Gaussians; "auto" is the one with the fewest centres.
        validation_fraction: the share of rows that a second fit leaves out, to measure the error
            between rows. 0 skips that fit.
        categorical_features: the names or numbers of columns that are nominal, though not text.
        random_state: fixes the result.

    Attributes:
        n_centers_, center_indices_: how many rows are centres, and their numbers.
        epsilon_, form_: what "auto" came to.
        max_error_: the largest miss of `predict` on the training rows.
        held_out_max_error_, held_out_rmse_: the second fit's errors on the rows that it left out;
            NaN if there are too few rows to spare any.

    >>> x = np.linspace(0, 6, 100)[:, None]
    >>> model = CoverRegressor(epsilon=0.01, random_state=0).fit(x, np.sin(x[:, 0]))
    >>> model.n_centers_ < 6 and model.max_error_ <= 0.01
    True
    """

    epsilon: Any = "auto"
    _: dataclasses.KW_ONLY
    form: str = "auto"
    validation_fraction: float = 0.2
    categorical_features: Any = None
    random_state: Any = None

    def _screened(self, given: Examples, encoder: TableEncoder) -> Examples:
        # A bound of the user's own is a promise for every row.
        return super()._screened(given, encoder) if is_auto(self.epsilon) else given

    def _cover(self, key: Key, x: np.ndarray, y: np.ndarray, form: str) -> cover.Cover:
        if is_auto(self.epsilon):
            return cover.regress(key, x, y, form=form)
        return cover.approximate(key, x, y, self.epsilon, form=form)

    def fit(self, X: Any, y: Any) -> Self:
        """Builds the cover, of at most 100,000 rows.

        Raises:
            ValueError: if `epsilon` cannot be met. It gives the best attainable.
        """
        checks.check_number(self.validation_fraction, "validation_fraction", below=1)
        (examples, encoder, _), key = self._prepare(X, y), self._key()
        # The network works in the target's own units, so that decoding adds no rounding.
        target = targets.unscaled(examples.y)
        x, y = examples.encode(encoder, target)
        found = self._cover(draws.fold(key, 0), x, y, self.form)
        max_error = float(np.abs(rbf.apply(found.network, x) - y).max())

        misses = np.full(1, np.nan)
        (split,) = holdout.split(draws.fold(key, 1), x, 1, self.validation_fraction, targets=y)
        if split.holds_out:
            form = "auto" if found.network.form == "sum" else _FORMS[found.network.form]
            partial = self._cover(draws.fold(key, 2), x[split.train], y[split.train], form)
            misses = rbf.apply(partial.network, x[split.valid]) - y[split.valid]
        self._adopt(
            examples.table,
            encoder,
            target_=target,
            network_=found.network,
            center_indices_=examples.rows[found.rows],
            epsilon_=max_error if is_auto(self.epsilon) else float(np.max(self.epsilon)),
            form_=_FORMS[found.network.form],
            max_error_=max_error,
            held_out_max_error_=float(np.abs(misses).max()),
            held_out_rmse_=float(np.sqrt(np.mean(misses**2))),
        )
        return self
