"""Networks whose units are a locally minimal set of the training rows."""

import dataclasses
import warnings
from typing import Any, Self

import numpy as np

from jaxnn.core import checks, draws, splits
from jaxnn.estimators.base import Classifier, Regressor, is_auto, parameters
from jaxnn.estimators.radial import Radial
from jaxnn.estimators.targets import Numbers
from jaxnn.networks import rbf
from jaxnn.structure import cover, relevance


@parameters
class CoverClassifier(Classifier, Radial):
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
        examples = self._examples(X, y)
        cover.check_rows(len(examples.y))
        encoder, target = self._encoder(examples.table), self._fit_target(examples)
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
class CoverRegressor(Regressor, Radial):
    """A radial-basis network on few rows, whose error is at most `epsilon` at every training row.

    Args:
        epsilon: in the target's units. "auto" is a tenth of its range, or the best attainable.
        form: "etalon" answers with the target of the winning etalon; "refit" is a smooth sum of
            Gaussians; "auto" is the one with fewer centres.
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

    epsilon: float | str = "auto"
    _: dataclasses.KW_ONLY
    form: str = "auto"
    validation_fraction: float = 0.2
    categorical_features: Any = None
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Builds the cover, of at most 100,000 rows.

        Raises:
            ValueError: if `epsilon` cannot be met. It gives the best attainable.
        """
        checks.check_number(self.validation_fraction, "validation_fraction", below=1)
        examples, key = self._examples(X, y), self._key()
        cover.check_rows(len(examples.y))
        encoder, y = self._encoder(examples.table), examples.y.reshape(len(examples.y), -1)
        x = encoder.transform(examples.table)
        epsilon: Any = self.epsilon
        if is_auto(epsilon):
            epsilon = max(np.ptp(y, axis=0).max() / 10, 1.01 * cover.attainable(x, y))
        found = cover.approximate(draws.fold(key, 0), x, y, epsilon, form=self.form)
        form = "refit" if found.network.form == "sum" else "etalon"

        misses = np.full(1, np.nan)
        (split,) = splits.split(draws.fold(key, 1), x, 1, self.validation_fraction, targets=y)
        if split.holds_out:
            second = "auto" if form == "refit" else form
            partial = cover.approximate(
                draws.fold(key, 2), x[split.train], y[split.train], epsilon, form=second
            )
            misses = rbf.apply(partial.network, x[split.valid]) - y[split.valid]
        self._adopt(
            examples.table,
            encoder,
            # The network works in the target's own units, so that decoding adds no rounding.
            target_=Numbers(np.zeros(y.shape[1]), np.ones(y.shape[1]), examples.y.ndim == 1),
            network_=found.network,
            center_indices_=found.rows,
            epsilon_=float(epsilon),
            form_=form,
            held_out_max_error_=float(np.abs(misses).max()),
            held_out_rmse_=float(np.sqrt(np.mean(misses**2))),
        )
        self.max_error_ = float(np.abs(self.predict(examples.table) - examples.y).max())
        return self
