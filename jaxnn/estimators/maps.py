"""Clusters and maps, learnt by competition.

Distances are in the table's own units, unless its columns are scaled: then each column spans 1.
"""

import dataclasses
import functools
from typing import Any, Self

import jax
import numpy as np
from sklearn.base import ClusterMixin, TransformerMixin

from jaxnn._runtime import draws
from jaxnn._runtime.compiling import BoundedJit
from jaxnn.core import checks
from jaxnn.core.distances import Nearest, nearest
from jaxnn.estimators.base import TableEstimator, is_auto, parameters
from jaxnn.networks import competitive, som
from jaxnn.tabular import cells, encoding, examples, scales

MOST_UNITS = 2**16
_SCALES = {"auto": scales.alike_if_comparable, True: scales.by_range, False: scales.alike}
_nearest = BoundedJit(nearest)


def _read(table: Any, sample_weight: Any, scale: Any, keeps_gaps: bool) -> tuple[Any, ...]:
    """The rows that have any weight, their encoder, their encoding and their weights."""
    checks.check_choice(scale, "scale_columns", _SCALES)
    given = examples.of_table(cells.as_table(table), sample_weight=sample_weight)
    encoder = encoding.fit(
        given.table, _SCALES[scale], sets_fences=scale is not False, keeps_gaps=keeps_gaps
    )
    return given.table, encoder, encoder.transform(given.table), given.relative_weights


def _unit(encoder: encoding.TableEncoder) -> float:
    """The length, in the table's units, of 1 in the encoded space; 1 if the columns are scaled."""
    factors = set(encoder.scaling.factor)
    return 1 / factors.pop() if len(factors) == 1 and 0 not in factors else 1.0


@parameters
class CompetitiveClustering(ClusterMixin, TableEstimator):
    """Winner-takes-all learning with a conscience.

    Args:
        conscience: the handicap of units that win too often, early in training; 0 for none.
        n_init: how many starts are tried. The one with the least distortion is kept.
        max_iter: the steps of each, on up to 4,096 rows or 32 for each cluster.
        scale_columns: whether each column is scaled to span 1. "auto" does so only if their ranges
            are far apart. False takes the numbers exactly as they are, wild ones too.
        random_state: fixes the result.

    Attributes:
        cluster_centers_: in the table's units, with the columns of `encoder_.output_names`.
        labels_: the winner of each training row.
        inertia_: the weighted sum of their squared distances.
    """

    n_clusters: int = 8
    _: dataclasses.KW_ONLY
    conscience: float = 0.3
    n_init: int = 3
    max_iter: int = 60
    scale_columns: bool | str = "auto"
    random_state: Any = None

    @property
    def cluster_centers_(self) -> np.ndarray:
        return self.encoder_.in_users_units(self.network_.prototypes)

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Trains the units. `y` is ignored."""
        checks.check_number(self.conscience, "conscience")
        table, encoder, x, weights = _read(X, sample_weight, self.scale_columns, keeps_gaps=False)
        units, key, steps = self._count("n_clusters"), self._key(), self._count("max_iter")
        if units > len(x):
            raise ValueError(f"n_samples={len(x)} should be at least n_clusters={units}.")

        def trained(start: int) -> tuple[float, competitive.Layer, Nearest]:
            layer = competitive.init(own := draws.fold(key, start), x, units, weights)
            layer = competitive.fit(
                own, layer, x, weights=weights, steps=steps, conscience=float(self.conscience)
            )
            found = jax.device_get(_nearest(layer.prototypes, x))
            return np.average(found.squared, weights=weights), jax.device_get(layer), found

        distortion, layer, found = min(
            map(trained, range(self._count("n_init"))), key=lambda t: t[0]
        )
        total = len(x) if sample_weight is None else np.asarray(sample_weight).sum()
        inertia = float(distortion * total * _unit(encoder) ** 2)
        self._adopt(table, encoder, network_=layer, inertia_=inertia, n_iter_=steps)
        self.labels_ = found.index if sample_weight is None else self.predict(X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The number of each row's cluster."""
        x = self._encoded(X)
        return self._run(competitive.apply, x, 2048)


@parameters
class SelfOrganizingMap(TransformerMixin, TableEstimator):
    """Kohonen's map. Gaps are skipped.

    Args:
        shape: (rows, columns). "auto" is a square of about 5 times the root of the number of rows.
        topology: "rectangular" or "hexagonal".
        toroidal: whether opposite edges are joined.
        algorithm: "batch" or "online".
        init: "pca" or "random".
        max_iter: the passes through the rows. "auto" is 4, or online enough for 100 rows a unit.
        radius, final_radius: of the neighbourhood, in units, as in `som.fit`.
        learning_rate_init: of online training.
        scale_columns: whether each column is scaled to span 1. "auto" does so only if their ranges
            are far apart. False takes the numbers exactly as they are, wild ones too.
        random_state: fixes the result.

    Attributes:
        prototypes_: shaped (rows, columns, inputs), in the table's units.
        u_matrix_: each unit's mean distance to its neighbours.

    >>> X = np.random.default_rng(0).uniform(0, 100, (500, 2))
    >>> model = SelfOrganizingMap((6, 8), topology="hexagonal", random_state=0).fit(X)
    >>> model.prototypes_.shape, model.quantization_error(X) < 8
    ((6, 8, 2), True)
    """

    shape: Any = "auto"
    topology: str = "rectangular"
    _: dataclasses.KW_ONLY
    toroidal: bool = False
    algorithm: str = "batch"
    init: str = "pca"
    max_iter: int | str = "auto"
    radius: float | str = "auto"
    final_radius: float = 1.0
    learning_rate_init: float = 0.5
    scale_columns: bool | str = "auto"
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    @property
    def prototypes_(self) -> np.ndarray:
        return self.encoder_.in_users_units(self.network_.prototypes)

    @property
    def u_matrix_(self) -> np.ndarray:
        return som.u_matrix(self.network_) * _unit(self.encoder_)

    def _shape(self, rows: int) -> tuple[int, int]:
        side = 2 * max(round((5 * rows**0.5) ** 0.5 / 2), 1)
        shape = (side, side) if is_auto(self.shape) else self.shape
        if (
            np.shape(shape) != (2,)
            or not all(isinstance(n, int | np.integer) for n in shape)
            or np.prod(shape) < 2
        ):
            raise ValueError(
                f"shape must be (rows, columns) of two or more units, but is {shape!r}."
            )
        checks.check_size(shape[0] * shape[1], MOST_UNITS, "units", "Use a smaller map.")
        return int(shape[0]), int(shape[1])

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Trains the map. `y` is ignored."""
        checks.check_choice(self.algorithm, "algorithm", ("batch", "online"))
        checks.check_choice(self.init, "init", ("pca", "random"))
        settings: dict[str, Any] = {"final_radius": self.final_radius} | (
            {} if is_auto(self.radius) else {"radius": self.radius}
        )
        for name, value in settings.items():
            checks.check_number(value, name, positive=True)
        table, encoder, x, weights = _read(X, sample_weight, self.scale_columns, keeps_gaps=True)
        shape, key, usual = self._shape(len(x)), self._key(), 4
        if self.algorithm == "online":
            checks.check_number(self.learning_rate_init, "learning_rate_init", positive=True)
            settings["rate"] = self.learning_rate_init
            usual = -(-100 * shape[0] * shape[1] // len(x))
        epochs = self._count("max_iter", usual)
        net = som.init(
            key,
            x,
            shape,
            topology=self.topology,
            toroidal=self.toroidal,
            start=self.init,
            weights=weights,
        )
        net = som.fit(key, net, x, epochs=epochs, weights=weights, **settings)
        self._adopt(table, encoder, network_=jax.device_get(net), n_iter_=epochs)
        return self

    def _nearest(self, table: Any, rank: int = 1) -> Nearest:
        x = self._encoded(table)
        return self._run(functools.partial(som.nearest, rank=rank), x, 2048)

    def predict(self, X: Any) -> np.ndarray:
        """The number of each row's winning unit, counted row by row."""
        return self._nearest(X).index

    def fit_predict(self, X: Any, y: None = None, sample_weight: Any = None) -> np.ndarray:
        return self.fit(X, y, sample_weight).predict(X)

    def transform(self, X: Any) -> np.ndarray:
        """The (row, column) of each row's winning unit."""
        return np.column_stack(np.divmod(self.predict(X), self.network_.lattice.columns))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(["map_row", "map_column"], object)

    def quantization_error(self, X: Any) -> float:
        """The mean distance from a row to its winner, in the table's units unless scaled."""
        return float(np.sqrt(self._nearest(X).squared).mean(dtype=float) * _unit(self.encoder_))

    def topographic_error(self, X: Any) -> float:
        """The share of rows whose two nearest units do not touch. Squares touch at corners too."""
        pairs = self._nearest(X, rank=2).index
        return float(1 - self.network_.lattice.touch(*pairs.T).mean())

    def score(self, X: Any, y: None = None) -> float:
        """Minus the quantisation error, so that higher is better."""
        return -self.quantization_error(X)
