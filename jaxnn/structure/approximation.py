"""Covers of functions: few rows as centres, and an error within a bound at every row."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key
from jaxnn.core import checks, least_squares, samples
from jaxnn.networks import rbf
from jaxnn.networks.rbf import RBF
from jaxnn.structure import etalons, probes, refit, smooth_etalons
from jaxnn.structure.etalons import Cover
from jaxnn.tabular import scales

FORMS = ("auto", "etalon", "smooth", "refit")
_SAFE = 1 - 1e-7  # leaves room for the rounding of a blend
_GUARDED_FITS, _WILD_MISS = 3, 4
_MODEST_RIDGE = 1e-8
_DENOISED_ROWS = 2048
_OF_NOISE, _OF_SPREAD = 0.4, 0.1


def _merged(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows, and the least and greatest targets of each."""
    rows, places = etalons.distinct(x)
    low, high = y[rows], y[rows]
    np.minimum.at(low, places, y)
    np.maximum.at(high, places, y)
    return rows, low, high


def _miss(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(values - low, high - values).max(axis=-1)


def attainable(x: Any, y: Any) -> float:
    """The least maximal error: half the widest spread of the targets of equal rows."""
    x, y = etalons.checked(x, y)
    _, low, high = _merged(x, y.reshape(len(y), -1).astype(float))
    return float(_miss((low + high) / 2, low, high).max())


def _refitted(
    key: Key, x: np.ndarray, y: np.ndarray, bounds: np.ndarray, most: int, insists: bool
) -> tuple[RBF, np.ndarray] | None:
    """`refit.fit`, repeated with the probes at which it swings among its rows.

    One that still swings widely is given up, unless the caller `insists` on this form.
    """
    rng = draws.generator(key)
    found = refit.fit(rng, x, y, bounds, most)
    if found is None or len(x) < 3:
        return found
    guard = probes.make(rng, x, y, bounds.max())
    is_held, tried = np.zeros(len(guard.x), bool), []
    while found:
        misses = guard.misses(found[0])
        tried.append((misses.max(), found))
        if misses.max() <= 1 + is_held.any() or len(tried) > _GUARDED_FITS:
            break
        is_held |= misses > 0.5
        points, values, limits = (
            np.concatenate([own, more[is_held]])
            for own, more in zip((x, y, bounds), guard, strict=True)
        )
        found = refit.fit(rng, points, values, limits, most, n_rows=len(x))
    miss, steadiest = min(tried, key=lambda pair: pair[0])
    if miss > _WILD_MISS and insists:
        warnings.warn(
            "With form='refit', the network meets epsilon at the rows but swings between them. "
            "Raise epsilon, or use form='auto'.",
            stacklevel=4,
        )
    return steadiest if miss <= _WILD_MISS or insists else None


def _candidates(key: Key, x: np.ndarray, y: np.ndarray, epsilon: float, form: str) -> list[Cover]:
    """Covers of the wanted forms, the smoothest first."""
    rows, low, high = _merged(x, y)
    middle = (low + high) / 2
    slack = epsilon - _miss(middle, low, high)
    if slack.min() < 0:
        raise ValueError(
            f"epsilon={epsilon:g} cannot be met: row {rows[slack.argmin()]} occurs again with "
            f"another target. The best attainable is {attainable(x, y)!r}."
        )

    def suits(row: np.ndarray, etalon: np.ndarray) -> np.ndarray:
        return _miss(middle[etalon], low[row], high[row]) <= epsilon

    def meets(own: np.ndarray, answers: np.ndarray) -> bool:
        return bool((_miss(answers, low[own], high[own]) <= _SAFE * epsilon).all())

    x, hard, smooth, refitted = x[rows], None, None, None
    radii = np.zeros(0) if form == "refit" else etalons.enemies(x, suits)[1]
    if form in ("auto", "etalon"):
        widths = etalons.widths_for(radii)
        kept = etalons.delete(x, widths, np.argsort(radii, kind="stable"), suits)
        hard = RBF(x[kept], widths[kept], middle[kept].T, form="winner"), kept
    n_hard = len(hard[1] if hard else rows)
    if form in ("auto", "refit") and slack.min() > 0:
        refitted = _refitted(key, x, middle, slack, 2 * n_hard + 8, insists=form == "refit")
    if form == "smooth" or (form == "auto" and (not refitted or len(refitted[1]) > n_hard)):
        smooth = smooth_etalons.fit(x, middle, radii, meets)
    return [Cover(net, rows[kept]) for net, kept in filter(None, (refitted, smooth, hard))]


def _in_units(cover: Cover, units: np.ndarray) -> Cover:
    net, column = cover.network, units[:, None]
    bias = None if net.bias is None else net.bias * units
    slopes = None if net.slopes is None else net.slopes * column
    net = dataclasses.replace(net, weights=net.weights * column, bias=bias, slopes=slopes)
    return Cover(net, cover.rows)


def _fewest(covers: list[Cover], x: np.ndarray, y: np.ndarray, epsilon: Any, form: str) -> Cover:
    """The cover with the fewest centres, of those that are seen to meet the bound."""
    misses = [np.abs(rbf.apply(cover.network, x) - y) for cover in covers]
    met = [cover for cover, miss in zip(covers, misses, strict=True) if (miss <= epsilon).all()]
    if met:
        return min(met, key=lambda cover: len(cover.rows))
    advice = f"use form='auto', whose best attainable is {attainable(x, y)!r}"
    if form in ("auto", "etalon"):
        best = min(miss.max() for miss in misses)
        advice = f"merge rows that differ only by rounding; the best found is {best!r}"
    raise ValueError(f"No network met epsilon={epsilon}. Raise it, or {advice}.")


def approximate(key: Key, x: Any, y: Any, epsilon: Any, *, form: str = "auto") -> Cover:
    """A network on few rows whose error is at most `epsilon` at every row and output.

    Args:
        key: fixes the candidate units of the "refit" form.
        x: a table on a common scale.
        y: one or several targets for each row.
        epsilon: in the units of `y`; one number, or one for each output.
        form: "etalon" answers with the target of the winning etalon, and "smooth" with a blend of
            the nearest. "refit" is a sum of Gaussians with fitted widths and weights. "auto" is
            the one with the fewest centres.

    Returns:
        The network, and the numbers of the rows that are its centres.

    Raises:
        ValueError: if `epsilon` cannot be met. It gives the best that can.

    >>> import jax
    >>> x = np.linspace(0, 6, 100)[:, None]
    >>> found = approximate(jax.random.key(0), x, np.sin(x), epsilon=0.01)
    >>> len(found.rows) < 6 and bool(abs(rbf.apply(found.network, x) - np.sin(x)).max() <= 0.01)
    True
    """
    checks.check_choice(form, "form", FORMS)
    x, y = etalons.checked(x, y)
    y = y.reshape(len(y), -1).astype(float)
    bounds = np.ravel(epsilon).tolist()
    if len(bounds) not in (1, y.shape[1]):
        raise ValueError(f"epsilon has {len(bounds)} numbers, but y has {y.shape[1]} outputs.")
    for bound in bounds:
        checks.check_number(bound, "epsilon", positive=len(bounds) > 1)
    units = np.divide(bounds, max(bounds)) if len(bounds) > 1 else np.ones(1)
    covers = _candidates(key, x, y / units, max(bounds), form)
    return _fewest([_in_units(cover, units) for cover in covers], x, y, epsilon, form)


def _beside_a_line(key: Key, x: np.ndarray, y: np.ndarray) -> Cover | None:
    """A linear part, and Gaussians of modest weights that bring it within 1 of every row."""
    slopes = least_squares.slopes(x, y)
    left, bounds = y - x @ slopes.T, np.ones(len(x))
    found = refit.fit(draws.generator(key), x, left, bounds, len(x) + 8, ridge=_MODEST_RIDGE)
    return found and Cover(dataclasses.replace(found[0], slopes=slopes), found[1])


def regress(key: Key, x: Any, y: Any, *, form: str = "auto") -> Cover:
    """A network on few rows that follows the trend of `y`, and not its noise.

    It covers a regularised fit to `y`, within a tenth of each output's deviation or, if that
    is more, within 0.4 of its noise. The form is "refit" with a linear part, unless another is
    asked for.

    Args:
        key, x, y, form: as in `approximate`.

    Returns:
        The network, and the numbers of the rows that are its centres.

    >>> import jax
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 300, 1))
    >>> len(regress(jax.random.key(0), x, x + noise / 2).rows) < 5
    True
    """
    checks.check_choice(form, "form", FORMS)
    x, y = etalons.checked(x, y)
    y = y.reshape(len(y), -1).astype(float)
    reference, spread = probes.Reference(x, y), scales.moments(y)[1]
    units = np.maximum(_OF_NOISE * reference.noise, _OF_SPREAD * spread)
    units[units == 0] = 1
    rows = samples.rows(len(x), _DENOISED_ROWS)
    rows = rows[etalons.distinct(x[rows])[0]]
    x, trend = x[rows], reference(x[rows]) / units
    found = _beside_a_line(key, x, trend) if form in ("auto", "refit") else None
    form = "smooth" if form == "auto" else form
    found = found or _fewest(_candidates(key, x, trend, 1.0, form), x, trend, 1.0, form)
    return _in_units(Cover(found.network, rows[found.rows]), units)
