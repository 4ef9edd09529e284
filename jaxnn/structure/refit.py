"""The fewest Gaussian units, centred on rows, whose weighted sum is within a bound of every row.

Units of any width are added by orthogonal least squares, then deleted and exchanged. All of it
works under Lawson's row weights, which steer least squares towards the least maximal error, and
whose weighted error proves when a set of units cannot meet the bound.
"""

import dataclasses
import functools

import numpy as np

from jaxnn.networks import rbf
from jaxnn.networks.rbf import RBF

MOST_UNITS = 1024
RIDGE = 1e-14  # keeps the weights below about 1e7 times the bound
_SAFE = 1 - 1e-5  # leaves room for the rounding of sums with such weights
_MOST_NUMBERS = 2**25  # rows times units
_POOL_NUMBERS = 2**20
_SMALL_WORK = 2**15  # rows times units
_NARROW_SEARCHES = (0.3, 0.17, 0.55, 1.0, 0.1)  # widths, as shares of the data's diameter


@dataclasses.dataclass(frozen=True)
class Fit:
    """Some units, and their least-squares fit under the row weights `focus`, which sum to 1.

    Attributes:
        design: shaped (1 + units, rows): a constant, then each unit's output, over the bound.
        goal: the targets over the bound, shaped (outputs, rows).
    """

    rows: np.ndarray
    widths: np.ndarray
    design: np.ndarray
    goal: np.ndarray
    focus: np.ndarray
    ridge: float

    @functools.cached_property
    def weighted(self) -> np.ndarray:
        return self.design * self.focus**0.5

    @functools.cached_property
    def gram(self) -> np.ndarray:
        gram = self.weighted @ self.weighted.T
        return gram + self.ridge * gram.trace() * np.eye(len(gram))

    @functools.cached_property
    def whitener(self) -> np.ndarray:
        # SciPy's triangular solver has threads of its own, which would fight NumPy's.
        return np.linalg.inv(np.linalg.cholesky(self.gram))

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return np.linalg.solve(self.gram, self.design @ (self.goal * self.focus).T)

    @functools.cached_property
    def misses(self) -> np.ndarray:
        return self.goal - self.weights.T @ self.design

    @functools.cached_property
    def worst(self) -> np.ndarray:
        return np.abs(self.misses).max(axis=0)

    @property
    def is_met(self) -> bool:
        return self.worst.max() <= _SAFE

    @property
    def floor(self) -> np.ndarray:
        """For each output, a square that no weights can keep all the misses under."""
        return self.misses**2 @ self.focus

    def keeping(self, units: np.ndarray) -> "Fit":
        design = self.design[np.r_[0, units + 1]]
        return Fit(self.rows[units], self.widths[units], design, self.goal, self.focus, self.ridge)

    def refocused(self) -> "Fit":
        focus = self.focus * (self.worst + 1e-9) ** 1.5
        # A row must keep some weight, since it may matter again under other units.
        return dataclasses.replace(self, focus=0.997 * focus / focus.sum() + 0.003 / len(focus))


def _settled(fit: Fit, rounds: int) -> Fit:
    """Lawson's iteration, until the bound is met or is proved to be out of reach."""
    for _ in range(rounds):
        if fit.is_met or fit.floor.max() > 1:
            break
        fit = fit.refocused()
    return fit


def _losses(fit: Fit, count: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """What deleting each unit adds to the floor, once the `count` cheapest are gone in turn."""
    root = fit.whitener
    inverse, weights, left = root.T @ root, fit.weights, np.ones(len(fit.rows), bool)
    while True:
        losses = (weights[1:] ** 2).max(axis=1) / np.maximum(inverse.diagonal()[1:], 1e-300)
        if len(left) - left.sum() == count:
            return losses, np.flatnonzero(left)
        unit = np.where(left, losses, np.inf).argmin()
        shift = inverse[:, [unit + 1]] / max(inverse[unit + 1, unit + 1], 1e-300)
        inverse, weights = inverse - shift * inverse[unit + 1], weights - shift * weights[unit + 1]
        left[unit] = False


def _without(fit: Fit, count: int) -> Fit:
    return fit.keeping(_losses(fit, count)[1])


@dataclasses.dataclass(frozen=True)
class _Supply:
    """Draws candidate units, with widths between the two of `span`, on the first `n_rows` of x."""

    x: np.ndarray
    n_rows: int
    span: tuple[float, float]
    rng: np.random.Generator

    def _draw(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        third = int(np.clip(_POOL_NUMBERS // len(self.x), 96, 288)) // 3
        need = (fit.focus * (fit.worst + 1e-9) ** 2)[: self.n_rows]
        needy = self.rng.choice(len(need), third, p=need / need.sum())
        rows = np.r_[needy, self.rng.integers(len(need), size=2 * third)]
        widths = np.exp(self.rng.uniform(np.log(self.span[0]), np.log(self.span[1]), 3 * third))
        if len(fit.rows):  # widths near those that have proved useful, in part at the same rows
            like = self.rng.integers(len(fit.rows), size=3 * third)
            near = fit.widths[like] * np.exp(self.rng.normal(0, 0.15, 3 * third))
            widths = np.where(self.rng.random(3 * third) < 0.7, near.clip(*self.span), widths)
            rows[-third // 3 :] = fit.rows[like[-third // 3 :]]
        return rows, widths

    def extended(self, fit: Fit, count: int) -> Fit:
        """Adds the `count` candidates that most lower the weighted error, one after another."""
        rows, widths = self._draw(fit)
        outputs = rbf.bumps(self.x[rows], widths, self.x).T * fit.design[0]
        weighted = outputs * fit.focus**0.5
        shadows = fit.whitener @ (fit.weighted @ weighted.T)
        lengths = np.einsum("ij,ij->i", weighted, weighted)
        ridge, lengths = 1e-13 * lengths + 1e-300, lengths - (shadows**2).sum(axis=0)
        pulls, chosen = outputs @ (fit.misses * fit.focus).T, []
        for _ in range(count):
            lengths = np.maximum(lengths, 0)
            best = ((pulls**2).sum(axis=1) / (lengths + ridge)).argmax()
            length = (lengths[best] + ridge[best]) ** 0.5
            shadow = (weighted @ weighted[best] - shadows[:, best] @ shadows) / length
            shadow = shadow.clip(-(lengths**0.5), lengths**0.5)  # as it is, but for rounding
            pulls = pulls - np.outer(shadow, pulls[best] / length)
            shadows, lengths = np.vstack([shadows, shadow]), lengths - shadow**2
            chosen.append(best)
        design = np.vstack([fit.design, outputs[chosen]])
        rows, widths = np.r_[fit.rows, rows[chosen]], np.r_[fit.widths, widths[chosen]]
        return Fit(rows, widths, design, fit.goal, fit.focus, fit.ridge)


def _grown(fit: Fit, supply: _Supply, most: int) -> Fit | None:
    while not fit.is_met:
        if len(fit.rows) >= most:
            return None
        fit = supply.extended(fit, 1 + len(fit.rows) // 6)
        fit = _settled(fit, 3)
    return fit


def _exchanged(fit: Fit, supply: _Supply, swaps: int) -> Fit:
    """Deletes units, more at a time while that succeeds, and swaps others to make up for it."""
    count = len(fit.rows) // 12 + 1
    while count and len(fit.rows) > 1:
        trial = _settled(_without(fit, min(count, len(fit.rows) - 1)), 6)
        for _ in range(swaps):
            if trial.is_met:
                break
            swapped = 1 + len(trial.rows) // 8
            trial = _settled(_without(supply.extended(trial, swapped), swapped), 6)
        fit, count = (trial, count) if trial.is_met else (fit, count // 2)
    return fit


def _thinned(fit: Fit) -> Fit:
    """Deletes single units while that is possible, trying the most dispensable."""
    while len(fit.rows) > 1:
        losses, every = _losses(fit)
        hopeful = [unit for unit in np.argsort(losses) if losses[unit] <= 1 - fit.floor.min()]
        tries = 3 + 16 * _SMALL_WORK // fit.design.size
        trials = (_settled(fit.keeping(every[every != unit]), 20) for unit in hopeful[:tries])
        if not (smaller := next((trial for trial in trials if trial.is_met), None)):
            break
        fit = smaller
    return fit


def _attempt(empty: Fit, supply: _Supply, most: int) -> Fit | None:
    found = _grown(supply.extended(empty, 1), supply, most)
    if found is None:
        return None
    swaps = int(np.clip(16 * _SMALL_WORK // found.design.size, 3, 16))
    return _thinned(_exchanged(found, supply, swaps))


def fit(
    rng: np.random.Generator,
    x: np.ndarray,
    y: np.ndarray,
    bounds: np.ndarray,
    most: int,
    n_rows: int | None = None,
    ridge: float = RIDGE,
) -> tuple[RBF, np.ndarray] | None:
    """A network within `bounds` of each row of `y`, and its rows; None if `most` units fail.

    Only the first `n_rows` may be centres. A larger `ridge` keeps the weights smaller.
    """
    reach = float(np.linalg.norm(np.ptp(x, axis=0))) or 1.0
    supply = _Supply(x, n_rows or len(x), (reach / len(x) ** (1 / x.shape[1]) / 30, 2 * reach), rng)
    middle = y.mean(0)
    unit = bounds.max()
    design, goal = unit / bounds[None], (y - middle).T / bounds
    empty = Fit(np.zeros(0, int), np.zeros(0), design, goal, np.full(len(x), 1 / len(x)), ridge)
    found = _attempt(empty, supply, min(most, MOST_UNITS, _MOST_NUMBERS // len(x)))
    if found is None:
        return None
    # Units of nearly one width can cancel finely, which a greedy choice among all widths misses.
    for width in reach * np.array(_NARROW_SEARCHES[: _SMALL_WORK // found.design.size * 2]):
        narrow = dataclasses.replace(supply, span=(width / 1.3, width * 1.3))
        other = _attempt(empty, narrow, 2 * len(found.rows) + 2)
        found = other if other and len(other.rows) < len(found.rows) else found
    bias, weights = unit * found.weights[0] + middle, unit * found.weights[1:].T
    return RBF(x[found.rows], found.widths, weights, bias), found.rows
