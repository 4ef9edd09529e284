"""Brings spectra from any instrument onto one grid: absorbance by wavenumber, or peaks by mass."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import integrate

from jaxnn.core import checks
from jaxnn.spectra import spectrum as units
from jaxnn.spectra.spectrum import Spectrum

MOST_DEFAULT_POINTS, MOST_MASS = 900, 5000
_LEAST_TRANSMITTANCE = 1e-3  # below this, an instrument measures its own noise
_GAP_STEPS = 8  # a jump of so many of a curve's own steps was not measured
_PER_CENTIMETRE = {units.MICROMETRES: 1e4, units.NANOMETRES: 1e7}


def _absorbance(spectrum: Spectrum, y: np.ndarray) -> np.ndarray:
    kind = units.y_kind(spectrum.y_unit)
    if kind == units.TRANSMITTANCE:
        # Headers are often wrong about percent, and a drifting baseline lifts fractions above 1.
        fractions = y / 100 if np.nanquantile(y, 0.9) > 2.5 else y
        return -np.log10(np.maximum(fractions, _LEAST_TRANSMITTANCE))
    if (
        not spectrum.y_unit
        and not spectrum.is_peaks
        and np.nanmedian(y) > np.nanmin(y) + 0.6 * (np.nanmax(y) - np.nanmin(y))
    ):
        raise ValueError(
            f"{spectrum.label} names no y unit, and may be transmittance. "
            "Say which it is, as in read(path, y_unit='transmittance') or 'absorbance'."
        )
    return y


def standard(spectrum: Spectrum) -> Spectrum:
    """The spectrum in ascending order, with wavelengths as 1/cm and transmittance as absorbance.

    >>> one = standard(Spectrum(np.array([2.5, 10.0]), np.array([10.0, 100.0]), "um", "%T"))
    >>> one.x.tolist(), abs(one.y).tolist()
    ([1000.0, 4000.0], [0.0, 1.0])
    """
    x = np.asarray(spectrum.x, float)
    y = np.asarray(spectrum.y, float)
    kind = units.x_kind(spectrum.x_unit)
    if (
        x.shape != y.shape
        or x.ndim != 1
        or not np.isfinite(x).all()
        or np.isinf(y).any()
        or np.isnan(y).all()
    ):
        raise ValueError(f"{spectrum.label} must have one finite x and y for each point.")
    if kind in _PER_CENTIMETRE:
        if x.min() <= 0:
            raise ValueError(f"{spectrum.label} has the wavelength {x.min():g}.")
        x, kind = _PER_CENTIMETRE[kind] / x, units.WAVENUMBERS
    y_unit = units.y_kind(spectrum.y_unit) or spectrum.y_unit
    y_unit = units.ABSORBANCE if y_unit == units.TRANSMITTANCE else y_unit
    order = np.argsort(x, kind="stable")
    is_peaks = spectrum.is_peaks or kind == units.MASSES
    y = _absorbance(dataclasses.replace(spectrum, is_peaks=is_peaks), y)
    return dataclasses.replace(
        spectrum,
        x=x[order],
        y=y[order],
        x_unit=kind or spectrum.x_unit,
        y_unit=y_unit,
        is_peaks=is_peaks,
    )


def axis_unit(spectra: Sequence[Spectrum], expected: str = "") -> str:
    """The unit that `standard` spectra share, or "" if none names one."""
    for one in spectra:
        expected = expected or one.x_unit
        if one.x_unit and one.x_unit.lower() != expected.lower():
            raise ValueError(f"{one.label} is in {one.x_unit}, where {expected} is expected.")
    return expected


def common_grid(spectra: Sequence[Spectrum]) -> np.ndarray:
    """Whole masses; or the range that most spectra share, at their usual step or in 900 points."""
    spectra = list(map(standard, spectra))
    if not spectra:
        raise ValueError("There are no spectra.")
    if axis_unit(spectra) == units.MASSES:
        heaviest = round(max(one.x[-1] for one in spectra))
        checks.check_size(heaviest, MOST_MASS, "whole masses", "Pass a grid.")
        return np.arange(1.0, max(heaviest, 2) + 1)
    lows, highs = np.array([(one.x[0], one.x[-1]) for one in spectra]).T
    if all(one.is_peaks for one in spectra):
        return np.linspace(lows.min(), highs.max(), MOST_DEFAULT_POINTS)
    low = np.quantile(lows, 0.75, method="inverted_cdf")
    high = -np.quantile(-highs, 0.75, method="inverted_cdf")
    if low >= high:
        raise ValueError("Most of the spectra have no range in common. Check their x units.")
    step = np.median((highs - lows) / [max(len(one.x) - 1, 1) for one in spectra])
    return np.linspace(
        low, high, int(np.clip(round((high - low) / step) + 1, 2, MOST_DEFAULT_POINTS))
    )


def _edges(grid: np.ndarray) -> np.ndarray:
    return np.r_[
        1.5 * grid[0] - grid[1] / 2, (grid[1:] + grid[:-1]) / 2, 1.5 * grid[-1] - grid[-2] / 2
    ]


def _resampled(x: np.ndarray, y: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The mean over each cell that holds several points, so that no band falls between two."""
    is_known = ~np.isnan(y)
    known_x, known_y, edges = x[is_known], y[is_known], _edges(grid)
    knots = np.union1d(known_x, edges := edges.clip(known_x[0], known_x[-1]))
    areas = integrate.cumulative_trapezoid(np.interp(knots, known_x, known_y), knots, initial=0)
    means = np.diff(np.interp(edges, knots, areas)) / np.maximum(np.diff(edges), 1e-300)
    values = np.where(
        np.diff(np.searchsorted(known_x, edges)) > 1, means, np.interp(grid, known_x, known_y)
    )

    steps = np.diff(x)
    beside = np.minimum(np.r_[np.inf, steps[:-1]], np.r_[steps[1:], np.inf])
    is_hole = (
        (steps > _GAP_STEPS * np.maximum(beside, np.median(steps))) | ~is_known[1:] | ~is_known[:-1]
    )
    slack = 1e-3 * np.diff(grid).min()
    before, after = (
        np.r_[True, is_hole, True][np.searchsorted(x, grid + shift)] for shift in (-slack, slack)
    )
    return np.where(before & after, np.nan, values)


def checked(grid: Any) -> np.ndarray:
    grid = np.asarray(grid, float)
    if (
        grid.ndim != 1
        or len(grid) < 2
        or not ((np.diff(grid) > 0).all() or (np.diff(grid) < 0).all())
    ):
        raise ValueError("grid must be two or more positions, in rising or falling order.")
    return grid


def on_grid(spectra: Sequence[Spectrum], grid: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """A table with one row for each spectrum, made `standard`, and the grid of its columns.

    Peaks are summed in their cells. Where a curve was not measured, the table holds NaN.
    """
    spectra = list(map(standard, spectra))
    axis_unit(spectra)
    grid = common_grid(spectra) if grid is None else checked(grid)
    table, rising = np.empty((len(spectra), len(grid))), np.sort(grid)
    for row, one in zip(table, spectra, strict=True):
        if one.is_peaks or len(one.x) < 2:
            row[:] = np.histogram(one.x, _edges(rising), weights=np.nan_to_num(one.y))[0]
        else:
            row[:] = _resampled(one.x, one.y, rising)
    return table if grid[0] < grid[-1] else table[:, ::-1], grid
