"""The map from columns in any unit to the range in which networks learn."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np

from jaxnn._runtime.arrays import namespace
from jaxnn._runtime.records import Array


@dataclasses.dataclass(frozen=True)
class Scaling:
    """z = (x - center) * factor for each column; in `tamed` columns, z then becomes 2 asinh(z / 2).

    It is hashable and has no leaves, so a network can carry it untrained and in full precision.
    """

    center: tuple[float, ...]
    factor: tuple[float, ...]
    tamed: tuple[bool, ...]

    @classmethod
    def from_columns(cls, columns: Iterable[tuple[float, float, bool]]) -> "Scaling":
        """From the center, the factor and the taming of each column."""
        return cls(*(tuple(zip(*columns, strict=True)) or ((), (), ())))

    @functools.cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.array([self.center]), np.array([self.factor]), np.array([self.tamed])

    def __call__(self, x: Array) -> Array:
        """Scales a table: in float64 if it is NumPy's, so that a large offset costs no digits."""
        xp = namespace(x)
        center, factor, tamed = self._arrays
        if xp is not np:
            center, factor = center.astype(x.dtype), factor.astype(x.dtype)
        z = x - center
        z *= factor
        return xp.where(tamed, 2 * xp.arcsinh(z / 2), z) if any(self.tamed) else z

    def of(self, columns: Iterable[int]) -> "Scaling":
        """The scaling of these columns alone."""
        return self.from_columns((self.center[i], self.factor[i], self.tamed[i]) for i in columns)

    def undo(self, z: np.ndarray) -> np.ndarray:
        """The values that scale to `z`, on the host."""
        center, factor, tamed = (array[0] for array in self._arrays)
        z = np.where(tamed, 2 * np.sinh(np.where(tamed, z, 0) / 2), z)
        return center + np.divide(z, factor, out=np.zeros(z.shape), where=factor > 0)
