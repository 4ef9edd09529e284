"""What a date says beside the passing of time: its weekday, its season and its time of day."""

import dataclasses

import numpy as np

from jaxnn.core import samples

HOUR, DAY = 3600, 86_400
YEAR = 365.2425 * DAY

_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_CYCLES = {YEAR: "season", DAY: "time of day"}
_HARMONICS = (1, 2)
_SAMPLE_ROWS = 50_000


def _weekdays(seconds: np.ndarray) -> np.ndarray:
    return (np.floor(seconds / DAY) + _FIRST_WEEKDAY) % 7


@dataclasses.dataclass(frozen=True)
class Calendar:
    """The further inputs of a column of dates: a flag for each weekday, then sines and cosines.

    Attributes:
        weekdays: those that get a flag, from 0 for Monday.
        cycles: the length of each in seconds.
        day_start: the seconds from midnight in UTC at which a weekday begins.
    """

    weekdays: tuple[int, ...] = ()
    cycles: tuple[float, ...] = ()
    day_start: int = 0

    @property
    def first_days(self) -> list[int]:
        """For each of `weekdays`, a day that has it, counted from 1970."""
        return [(day - _FIRST_WEEKDAY) % 7 for day in self.weekdays]

    @property
    def waves(self) -> list[tuple[float, str]]:
        """The period of each wave, and whether it is a "sin" or a "cos"."""
        return [(c / n, form) for c in self.cycles for n in _HARMONICS for form in ("sin", "cos")]

    @property
    def names(self) -> list[str]:
        """One for each input."""
        waves = [
            f"{_CYCLES[cycle]} {form} {n}"
            for cycle in self.cycles
            for n in _HARMONICS
            for form in ("sin", "cos")
        ]
        return [*(f"= {_WEEKDAYS[day]}" for day in self.weekdays), *waves]

    def inputs(self, seconds: np.ndarray) -> np.ndarray:
        """A row for each date, which is all zeros for a gap.

        >>> Calendar(weekdays=(3, 4)).inputs(np.array([0.0, DAY, np.nan])).tolist()
        [[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]]
        """
        weekdays = _weekdays(seconds - self.day_start)
        flags = [weekdays == day for day in self.weekdays]
        waves = [getattr(np, form)(2 * np.pi * seconds / period) for period, form in self.waves]
        return np.nan_to_num(np.column_stack([*flags, *waves]).astype(float))


def fit(seconds: np.ndarray) -> Calendar | None:
    """The cycles that these dates go all the way round, at several places; None if there is none.

    >>> fit(np.arange(30.0) * DAY)
    Calendar(weekdays=(0, 1, 2, 3, 4, 5, 6), cycles=(), day_start=0)
    """
    seconds = samples.take(seconds[~np.isnan(seconds)], _SAMPLE_ROWS)
    span, hours = np.ptp(seconds), set((seconds % DAY // HOUR).tolist())
    # London's midnights fall on the day before in summer.
    day_start = -HOUR if hours == {0, 23} else 0
    days = np.unique((seconds - day_start) // DAY)
    weekdays = np.unique(_weekdays(days * DAY)).astype(int).tolist()
    # The weekday of a date that stands for its month means nothing.
    has_weeks = len(days) >= 10 and len(weekdays) > 1 and np.diff(days).min() < 28
    months = np.unique(days.astype(int).astype("M8[D]").astype("M8[M]").astype(int) % 12)
    has_seasons = span >= 360 * DAY and len(months) > 2
    has_hours = span >= 2 * DAY and len(hours) > 2
    cycles = (YEAR,) * bool(has_seasons) + (DAY,) * bool(has_hours)
    if not (has_weeks or cycles):
        return None
    return Calendar(tuple(weekdays) if has_weeks else (), cycles, day_start)
