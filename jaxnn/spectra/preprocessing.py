"""What a network reads of a spectrum. Nothing depends on the spectrum's overall intensity."""

import dataclasses

import numpy as np
from scipy import fft, ndimage

from jaxnn._runtime import blocks
from jaxnn.core import samples

_LOSSES = 128  # mass differences, from the molecular ion and between any two peaks
_ISOTOPES, _LIGHT = 4, 160
_SMOOTHING = 1.0  # the deviation, in points, over which a curve's slope is taken
_RARE = 0.01  # a feature that fewer spectra have is left out


def looks_like_peaks(table: np.ndarray) -> bool:
    """Whether neighbouring points have little to do with each other, as whole masses do."""
    sample = np.nan_to_num(samples.take(table, 256))
    return bool(
        np.median(np.mean(sample == 0, axis=1)) > 0.3
        and np.mean(np.diff(sample) ** 2) > np.mean(sample**2) / 2
    )


def normalized(table: np.ndarray, is_peaks: bool) -> np.ndarray:
    """Each spectrum from 0, at its baseline, to 1. Gaps in a curve stay NaN."""
    table = table.astype(np.float32)
    if is_peaks:
        table = np.nan_to_num(table)
    else:
        ranked, known = np.sort(table, axis=1), (~np.isnan(table)).sum(axis=1, keepdims=True)
        table = table - np.take_along_axis(ranked, known // 50, axis=1)
    table = np.maximum(table, 0)
    return table / np.maximum(np.fmax.reduce(table, axis=1, keepdims=True), 1e-30)


def _below(table: np.ndarray, start: np.ndarray, count: int) -> np.ndarray:
    """`count` entries of each row, from its `start` downwards."""
    places = start[:, None] - np.arange(count)
    inside = (places >= 0) & (places < table.shape[1])
    return np.take_along_axis(table, places.clip(0, table.shape[1] - 1), axis=1) * inside


def _differences(table: np.ndarray) -> np.ndarray:
    """How strongly pairs of peaks lie 0, 1, 2, ... apart: the autocorrelation."""
    size = fft.next_fast_len(table.shape[1] + _LOSSES)
    pairs = fft.irfft(np.abs(fft.rfft(table, size)) ** 2, size)[:, :_LOSSES]
    return np.sqrt(np.maximum(pairs / np.maximum(pairs[:, :1], 1e-30), 1e-5))


def _of_peaks(table: np.ndarray) -> np.ndarray:
    roots, logs = np.sqrt(table), np.log1p(300 * table) / np.float32(np.log(301))
    heaviest = table.shape[1] - 1 - (table[:, ::-1] > 0).argmax(axis=1)
    # The heaviest peaks are isotopes of the molecular ion, or of the largest fragment.
    ion = heaviest - (_below(table, heaviest, _ISOTOPES) * 0.7 ** np.arange(_ISOTOPES)).argmax(
        axis=1
    )
    # A faint peak can be telling if nothing near it, or nothing heavier, is stronger.
    among_near = table / (ndimage.maximum_filter1d(table, 9) + 0.003)
    among_heavier = np.sqrt(table / (np.maximum.accumulate(table[:, ::-1], 1)[:, ::-1] + 0.003))
    losses = [_below(each, ion + _ISOTOPES, _LOSSES) for each in (logs, among_heavier)]
    pairs = _differences(roots), _differences(logs * among_heavier)
    series = np.pad(table, [(0, 0), (0, -table.shape[1] % 14)]).reshape(len(table), -1, 14).sum(1)
    series = np.sqrt(series / np.maximum(series.sum(axis=1, keepdims=True), 1e-30))
    # Homologues are 14 apart, and an odd mass means an odd number of nitrogens.
    ion_series = np.column_stack([np.eye(14)[ion % 14], ion % 2])
    parts = roots, logs, among_near[:, :_LIGHT], *losses, *pairs, series, ion_series
    return np.hstack(parts, dtype=np.float32)[..., None]


def _of_curves(table: np.ndarray) -> np.ndarray:
    roots = np.sqrt(table + 0.01)
    return np.stack([roots, ndimage.gaussian_filter1d(roots, _SMOOTHING, order=1, truncate=2)], -1)


def _features(table: np.ndarray, is_peaks: bool) -> np.ndarray:
    describe = _of_peaks if is_peaks else _of_curves
    return blocks.over_rows(lambda rows: describe(normalized(rows, is_peaks)), table, 1024)


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Turns a table of spectra into (rows, points, channels) on a unit scale, with 0 where unknown.

    A curve gives its square root and that one's slope. Peaks give their roots and logarithms, their
    losses from the molecular ion, the differences between all pairs, and the homologous series.
    """

    is_peaks: bool
    kept: np.ndarray
    center: np.ndarray
    spread: np.ndarray

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return np.nan_to_num(
            (_features(table, self.is_peaks)[:, self.kept] - self.center) / self.spread
        )


def fit(table: np.ndarray, is_peaks: bool) -> Preprocessing:
    """Finds the features that these spectra have, and their scale."""
    features = _features(samples.take(table, 8192), is_peaks)
    kept = np.flatnonzero(
        np.mean(features > 0, axis=(0, 2)) > _RARE if is_peaks else np.ones(table.shape[1])
    )
    known = np.ma.masked_invalid(features[:, kept])
    spread = 2 * known.std(axis=0).mean(axis=0).filled(1) + 1e-6
    return Preprocessing(
        is_peaks,
        kept,
        known.mean(axis=0).filled(np.nan).astype(np.float32),
        spread.astype(np.float32),
    )
