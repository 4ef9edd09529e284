"""Finds the centre and the scale of each column, whatever its unit and despite wild values."""

import numpy as np

from jaxnn.core import samples
from jaxnn.core.scaling import Scaling

_SAMPLE_ROWS = 50_000
_LONG_TAIL = 6.0  # in units of the scale
_TAIL_SHARE = 0.05  # of the distinct values, at each end, can be wild
_RARE_SHARE = 0.02  # of the rows
_RARE_JUMP, _CODE_JUMP = 3, 100  # in widths of the bulk: to rare values, and to a code like -9999
_ROUNDING_JUMPS = (1e11, 1e20)  # from float64's rounding to true values; a fill value is further
_ENOUGH_FAR_ROWS = 5
_DROWNS, _DROWNED = 20, 1000  # the widest range, over the others' median and over the narrowest


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value, but for wild ones: a few that lie beyond a wide gap.

    >>> usual_range(np.array([-9999.0, 1, 2, 3, 5, 8]))
    (1.0, 8.0)
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3:
        return float(distinct[0]), float(distinct[-1])
    gaps, shares = np.diff(distinct), np.cumsum(counts[:-1]) / len(values)
    below, above = shares, 1 - shares[::-1]  # the shares beyond each gap, from each end inwards
    low_tail, high_tail = (
        max(1, int(_TAIL_SHARE * len(distinct)), int(np.sum(beyond <= _RARE_SHARE)))
        for beyond in (below, above)
    )
    jumps = gaps / max(distinct[-1 - high_tail] - distinct[low_tail], gaps.min())

    def count_wild(jumps: np.ndarray, beyond: np.ndarray) -> int:
        is_wide = jumps > np.where(beyond <= _RARE_SHARE, _RARE_JUMP, _CODE_JUMP)
        is_rounding = (_ROUNDING_JUMPS[0] < jumps) & (jumps < _ROUNDING_JUMPS[1])
        return int(np.flatnonzero(is_wide & ~is_rounding & (beyond < 0.5)).max(initial=-1)) + 1

    first = count_wild(jumps[:low_tail], below[:low_tail])
    last = count_wild(jumps[::-1][:high_tail], above[:high_tail])
    return float(distinct[first]), float(distinct[-1 - last])


def _spread(distances: np.ndarray, widths: list[float], rounding: float) -> float:
    """The first of these widths that says something of the values beyond it.

    Where most rows share a value, or nearly so, the quartiles measure only its noise. The other
    values then lie far out, with next to none on the way.
    """
    for width in widths[:-1]:
        far = np.count_nonzero(distances > 100 * width)
        on_the_way = np.count_nonzero(distances > 10 * width) - far
        if width > rounding and far <= 3 * on_the_way:
            return width
    return widths[-1]


def _fit_column(values: np.ndarray, by_range: bool) -> tuple[float, float, bool]:
    precision = 8 * np.finfo(np.result_type(values.dtype, np.float32)).eps
    values = values[~np.isnan(values)].astype(np.float64)
    if not len(values):
        return 0.0, 0.0, False
    low, high = values.min(), values.max()
    sample = samples.take(values, _SAMPLE_ROWS)
    least, greatest = usual_range(sample)
    usual = sample[(least <= sample) & (sample <= greatest)]
    bottom, lower, center, upper, top = np.quantile(usual, [0.02, 0.25, 0.5, 0.75, 0.98])
    rounding, scale = precision * abs(center), greatest - least
    if not by_range:
        widths = [upper - lower, (top - bottom) / 2, scale / 2]
        scale = _spread(np.abs(usual - center), widths, rounding)
    if scale <= rounding:
        scale = (high - low) / (1 if by_range else 2)
    if scale <= rounding:
        return float(center), 0.0, False
    has_long_tail = max(high - center, center - low) > _LONG_TAIL * scale
    return float(center), float(1 / scale), bool(has_long_tail)


def by_quartiles(columns: list[np.ndarray]) -> Scaling:
    """Centres each column on its median and divides by its interquartile range, ignoring gaps.

    A column that is constant up to rounding becomes 0. One with wild values is tamed, so that they
    do not drown the other rows; the rest stay linear, so that a trend goes on beyond the data.

    >>> by_quartiles([np.array([1.0, 2.0, 3.0, 4.0, 5.0]), np.ones(5)])(np.array([[7.0, 9.0]]))
    array([[2., 0.]])
    """
    return Scaling.from_columns(_fit_column(column, by_range=False) for column in columns)


def by_range(columns: list[np.ndarray]) -> Scaling:
    """Like `by_quartiles`, but each `usual_range` spans 1, so that distances weigh columns alike.

    >>> by_range([np.array([10.0, 20.0, 50.0])])(np.array([[10.0], [50.0]])).ravel()
    array([-0.25,  0.75])
    """
    return Scaling.from_columns(_fit_column(column, by_range=True) for column in columns)


def _unexplained(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The share of each output's variance that a line through `values` leaves."""
    values, y = values - values.mean(), y - y.mean(axis=0)
    return 1 - (values @ y) ** 2 / np.maximum((values @ values) * (y**2).sum(axis=0), 1e-300)


def straightened(scaling: Scaling, columns: list[np.ndarray], y: np.ndarray) -> Scaling:
    """Shrinks, and does not tame, each long-tailed column to which a target is nearly proportional.

    Taming would turn that line into an exponential.
    """
    fits = list(zip(scaling.center, scaling.factor, scaling.tamed, strict=True))
    for place in np.flatnonzero(scaling.tamed).tolist():
        rows = samples.take(np.flatnonzero(~np.isnan(columns[place])), _SAMPLE_ROWS)
        values, targets = columns[place][rows].astype(float), y[rows].reshape(len(rows), -1)
        tamed = scaling.of([place])(values[:, None])[:, 0]
        is_better = _unexplained(values, targets) < _unexplained(tamed, targets) / 2
        is_bulk = np.abs(tamed) < _LONG_TAIL / 2
        if is_bulk.sum() > len(rows) - _ENOUGH_FAR_ROWS:  # a line passes through any one or two
            is_better &= _unexplained(values[is_bulk], targets[is_bulk]) < 0.75
        if is_better.any():
            center = scaling.center[place]
            fits[place] = center, float(_LONG_TAIL / np.abs(values - center).max()), False
    return Scaling.from_columns(fits)


def _sampled(column: np.ndarray) -> np.ndarray:
    sample = samples.take(column, 1024).astype(np.float64)
    return _sampled(column[~np.isnan(column)]) if np.isnan(sample).any() else sample


def alike(columns: list[np.ndarray]) -> Scaling:
    """Centres the columns and shrinks all by one factor, so that distances keep their ratios."""
    sampled_columns = list(map(_sampled, columns))
    spread = np.sqrt(np.mean([sample.var() for sample in sampled_columns] or 0))
    factor = float(1 / (spread or 1))
    return Scaling.from_columns((float(s.mean()), factor, False) for s in sampled_columns)


def alike_if_comparable(columns: list[np.ndarray]) -> Scaling:
    """`alike`; but `by_range` if one column would drown the others, or be drowned by them."""
    sampled_columns = map(_sampled, columns)
    ranges = np.sort([np.ptp(s) for s in sampled_columns if np.ptp(s) > 1e-12 * abs(s[0])])
    are_unlike = len(ranges) > 1 and (
        ranges[-1] > _DROWNS * np.median(ranges[:-1]) or ranges[-1] > _DROWNED * ranges[0]
    )
    return by_range(columns) if are_unlike else alike(columns)


def are_graded(x: np.ndarray) -> np.ndarray:
    """Which columns take more than two values, unlike flags and one-hot codes."""
    return ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)


def moments(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each column; a deviation within rounding is 0."""
    values = values.astype(np.float64)
    if not values.size:
        return values.sum(axis=0), values.prod(axis=0)
    first = values[0]  # taken off first, so that a constant's mean is exact
    center = first + np.average(values - first, axis=0, weights=weights)
    spread = np.sqrt(np.average((values - center) ** 2, axis=0, weights=weights))
    return center, np.where(spread > 8 * np.finfo(float).eps * np.abs(center), spread, 0.0)
