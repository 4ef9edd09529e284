"""The sheet on which a map's units lie. Neighbours are 1 apart; a hexagonal sheet's odd rows are
shifted right by a half."""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np

from jaxnn._runtime.arrays import namespace
from jaxnn._runtime.records import Array
from jaxnn.core import checks

TOPOLOGIES = ("rectangular", "hexagonal")


@dataclasses.dataclass(frozen=True)
class Lattice:
    """A sheet of units, numbered row by row. A `toroidal` one has its opposite edges joined."""

    rows: int
    columns: int
    topology: str = "rectangular"
    toroidal: bool = False

    def __post_init__(self) -> None:
        checks.check_count(self.rows, "The map's rows")
        checks.check_count(self.columns, "The map's columns")
        checks.check_choice(self.topology, "topology", TOPOLOGIES)
        if self.is_hexagonal and self.toroidal and self.rows % 2:
            raise ValueError(f"Hexagons on a torus need an even number of rows, not {self.rows}.")

    @property
    def is_hexagonal(self) -> bool:
        return self.topology == "hexagonal"

    @property
    def _row_height(self) -> float:
        return 0.75**0.5 if self.is_hexagonal else 1.0

    @functools.cached_property
    def positions(self) -> np.ndarray:
        """The (across, down) coordinates of each unit."""
        row, column = np.divmod(np.arange(self.rows * self.columns), self.columns)
        return np.column_stack([column + self.is_hexagonal * (row % 2) / 2, row * self._row_height])

    def _squared(self, offsets: Array, axis: int) -> Array:
        if self.toroidal:
            period = (self.columns, self.rows * self._row_height)[axis]
            offsets = offsets - period * namespace(offsets).round(offsets / period)
        return offsets**2

    def squared_distances(self, a: Array, b: Array) -> Array:
        """Between the units with these numbers, which broadcast."""
        coordinates = namespace(a, b).asarray(self.positions.T, np.float32)
        return sum(
            self._squared(along[a] - along[b], axis) for axis, along in enumerate(coordinates)
        )

    def touch(self, a: Array, b: Array) -> Array:
        """Whether units are the same or adjacent: 6 touch a hexagon, and 8 a square."""
        return self.squared_distances(a, b) < 2.5

    @functools.cached_property
    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        """All ordered pairs of adjacent units."""
        units = np.arange(self.rows * self.columns)[:, None]
        down, across = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)
        row, column = np.divmod(units, self.columns)
        near = (row + down) % self.rows * self.columns + (column + across) % self.columns
        pairs = np.stack(np.broadcast_arrays(units, near))[
            :, self.touch(units, near) & (units != near)
        ]
        first, second = np.unique(pairs, axis=1)
        return first, second

    def smooth(self, values: Array, radius: Array) -> Array:
        """For each unit, the sum of `values` (units, n) times exp(-distance^2 / (2 radius^2)).

        The Gaussian factors into one along the rows and one across, for each parity of row.
        """
        kinds = 1 + (self.is_hexagonal and self.rows > 1)
        sheet = self.positions.reshape(self.rows, self.columns, 2)
        down, across = sheet[:, 0, 1], sheet[:kinds, :, 0]

        def bell(offsets: np.ndarray, axis: int) -> Array:
            squared = self._squared(offsets, axis).astype(values.dtype)
            return jnp.exp(-jnp.minimum(squared / (2 * radius**2), 30))

        values = values.reshape(self.rows, self.columns, -1)
        by_kind = (np.arange(self.rows) % kinds == np.arange(kinds)[:, None]).astype(values.dtype)
        vertical = bell(down[:, None] - down, 1)[:, None] * by_kind[None]
        horizontal = bell(across[:, :, None, None] - across, 0)[np.arange(self.rows) % kinds]
        stripes = jnp.einsum("rks,scn->rkcn", vertical, values, precision="highest")
        smoothed = jnp.einsum("rakc,rkcn->ran", horizontal, stripes, precision="highest")
        return smoothed.reshape(self.rows * self.columns, -1)
