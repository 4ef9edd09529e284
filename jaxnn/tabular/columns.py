"""Decides what each column holds, and reads it that way at every later call."""

import collections
import dataclasses
import functools
import re
import warnings
from collections.abc import Callable

import numpy as np

from jaxnn.core import samples
from jaxnn.tabular import cells, copies, spelling
from jaxnn.tabular.cells import GAP, Cells
from jaxnn.tabular.dates import Calendar

NUMBER, DATE, NAME = "number", "date", "name"

MOST_CATEGORIES = 4096
_ALWAYS_KEPT, _ROWS_OF_FURTHER = 256, 3  # the commonest categories, and the rows that others need
_MOST_ONE_HOT_NUMBERS = 2**27  # rows times categories
_FEW_VALUES = 20
_INSPECTED_TEXTS = 2000
_MOSTLY = 0.8
_FEW_STRAYS = 2  # more texts than these among numbers are codes, and no marks of a gap
_ADDRESS = re.compile(r"\S+@\S+\.\w+")
_SURE_DATE = re.compile(r"/|\d{4}|^0\d.0\d")
_PADDED_CODE = re.compile(r"0\d+")


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is read.

    Attributes:
        kind: "number", "date" or "name".
        categories: the names that get an input of their own; "" stands for a gap.
        flags_gaps: whether a number gets a second input that is 1 at its gaps.
        decimal_mark, unit: of numbers that come as text, such as "1,5 %".
        day_first: whether 07/02/2016 is in February; None if `fit` saw no such date.
        is_duration: whether the numbers came as durations, and so are seconds.
        matches_loosely: whether another spelling of a category counts as that category.
        fences: a number outside these is a slip or a code such as -9999, and counts as a gap.
        calendar: the further inputs of a date.
    """

    kind: str
    categories: tuple[str, ...] = ()
    flags_gaps: bool = False
    decimal_mark: str = "."
    unit: str = ""
    day_first: bool | None = None
    is_duration: bool = False
    matches_loosely: bool = False
    fences: tuple[float, float] | None = None
    calendar: Calendar | None = None

    @property
    def calendar_names(self) -> list[str]:
        return self.calendar.names if self.calendar else []

    @property
    def is_used(self) -> bool:
        return self.kind != NAME or bool(self.categories)

    def _parse(self, text: str, is_text: bool) -> float | None:
        if spelling.is_gap(text):
            return np.nan
        if self.kind == DATE:
            return spelling.seconds(text, self.day_first)
        found = spelling.amount(text, self.decimal_mark if is_text else ".")
        return found.value if found and found.unit in ("", self.unit) else None

    def _parsed(self, given: Cells) -> np.ndarray:
        texts, codes = given.texts()
        examples = given.values[copies.first_rows(codes)]
        parsed = [self._parse(t, isinstance(e, str)) for t, e in zip(texts, examples, strict=True)]
        if None in parsed:
            odd = parsed.index(None)
            raise ValueError(
                f"Column {given.label} holds {self.kind}s, but also the text {texts[odd]!r} in row "
                f"{np.argmax(codes == odd)}. Convert it, or make it a gap (NaN)."
            )
        return np.array(parsed)[codes]

    def numbers(self, given: Cells) -> np.ndarray:
        """The values with NaN for a gap. Dates and durations are in seconds."""
        values, kind = given.values, given.values.dtype.kind
        held = "durations" if self.is_duration else f"{self.kind}s"
        holds = {"M": "dates", "m": "durations"}.get(kind, "numbers")
        # An encoder need not know that its numbers were durations, so those are always taken.
        if kind in "biufmM" and holds != held and (held, holds) != ("numbers", "durations"):
            if cells.are_gaps(values).all():
                return np.full(len(values), np.nan)
            raise ValueError(f"Column {given.label} held {held} at fit, but now holds {holds}.")
        if kind in "mM":
            since = values - np.datetime64(0, "s") if kind == "M" else values
            return since / np.timedelta64(1, "s")
        values = values if kind in "biuf" else self._parsed(given)
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise ValueError(
                f"Column {given.label} holds an infinite value in row {np.isinf(values).argmax()}. "
                "Replace it with a number or with a gap (NaN)."
            )
        return self.fenced(values)

    def fenced(self, values: np.ndarray) -> np.ndarray:
        """The numbers, with a gap for each that lies outside the `fences`."""
        if self.fences is None:
            return values
        values = values.astype(float)
        return np.where((values < self.fences[0]) | (values > self.fences[1]), np.nan, values)

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.categories)}

    @functools.cached_property
    def _loose_places(self) -> dict[str, int]:
        return {spelling.loose(name): place for name, place in reversed(self._places.items())}

    def _place_of(self, text: str) -> int:
        if not self.matches_loosely:
            return self._places.get(GAP if text in cells.PRINTED_GAPS else text, -1)
        if (place := self._places.get(text, self._places.get(text.strip()))) is not None:
            return place
        return self._loose_places.get(spelling.loose(text), -1)

    def category_numbers(self, given: Cells) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place in `categories` or else -1, and which rows hold an unknown name."""
        texts, codes = given.texts()
        places = np.array([self._place_of(text) for text in texts])
        is_unknown = (places < 0) & np.array([text != GAP for text in texts])
        return places[codes], is_unknown[codes]


def _as_dates(label: str, texts: list[str], counts: np.ndarray) -> Column | None:
    """A column of dates, if that is what most of its rows hold."""
    is_date = [
        spelling.looks_like_date(text)
        and any(spelling.seconds(text, day_first) is not None for day_first in (True, False))
        for text in samples.take(np.array(texts, object), _FEW_VALUES * 5)
    ]
    shares = samples.take(counts, len(is_date))
    if max(np.mean(is_date), np.average(is_date, weights=shares)) < _MOSTLY:
        return None
    if spelling.are_seasons(texts):
        return None
    if len(texts) <= _FEW_VALUES and not all(is_date):
        stray = texts[is_date.index(False)]
        warnings.warn(f"Column {label} is read as names, since {stray!r} is no date.", stacklevel=2)
        return None
    orders = spelling.day_orders(texts)
    if spelling.may_start_with_year(texts):
        raise ValueError(
            f"Column {label} holds dates such as {texts[0]!r}, in which the year may come first or "
            "last. Convert it, as with pandas.to_datetime, or make it a category."
        )
    if orders is not None and len(orders) != 1:
        if not any(map(_SURE_DATE.search, texts)):
            return None  # such as the versions 1.2.10 and 1.3.11
        example = next(text for text in texts if spelling.day_orders([text]) is not None)
        cause = "no day is above 12" if orders else "each comes first in some rows"
        raise ValueError(
            f"Column {label} holds dates such as {example!r}, in which day and month cannot be "
            f"told apart: {cause}. Convert it, as with pandas.to_datetime, or make it a category."
        )
    return Column(DATE, day_first=None if orders is None else orders.pop())


def _as_numbers(given: Cells, texts: list[str]) -> Column | None:
    """A column of numbers, if it holds no text, or amounts of something, or many numbers.

    Numbers with a little other text are numbers too: reading them names the fault.
    """
    inspected = samples.take(np.array(texts, object), _INSPECTED_TEXTS).tolist()
    stated = spelling.decimal_mark(inspected)
    mark = stated or "."
    amounts = [found for text in inspected if (found := spelling.amount(text, mark))]
    if len(amounts) == len(inspected) and not any(isinstance(v, str) for v in given.values):
        return Column(NUMBER)
    units = collections.Counter(found.unit for found in amounts if found.unit)
    unit, with_unit = units.most_common(1)[0] if units else ("", 0)
    if unit.isalpha() and with_unit < _MOSTLY * len(amounts):
        if units.total() > (1 - _MOSTLY) * len(amounts):
            return None  # codes such as 12A and 12B
        unit = ""
    is_coded = sum(map(bool, map(_PADDED_CODE.fullmatch, inspected))) > 1 and all(
        text.isdigit() and len(text) == len(inspected[0]) for text in inspected
    )
    is_coded &= len(given.values) > 2 * len(texts)
    is_amount = (
        bool(unit) and len(units) == 1 and not unit.isalpha() and len(amounts) == len(inspected)
    )
    are_many = len(amounts) > max(_FEW_VALUES, _MOSTLY * len(inspected))
    if is_coded or not (is_amount or are_many):
        return None
    if len(inspected) - len(amounts) > _FEW_STRAYS:
        stray = next(text for text in inspected if not spelling.amount(text, mark))
        warnings.warn(
            f"Column {given.label} is read as names, since {stray!r} and others are no numbers.",
            stacklevel=2,
        )
        return None
    if stated is None:
        raise ValueError(
            f"Column {given.label} holds numbers such as {max(texts, key=len)!r}, whose separator "
            "may mark thousands or decimals. Convert it."
        )
    return Column(NUMBER, decimal_mark=mark, unit=unit)


def as_measurements(given: Cells) -> Column | None:
    """How to read a column of numbers or of dates; None if it holds names."""
    if given.is_category:
        return None
    if given.values.dtype.kind in "biufmM":
        kind = given.values.dtype.kind
        return Column(DATE if kind == "M" else NUMBER, is_duration=kind == "m")
    texts, codes = given.texts()
    filled = [place for place, text in enumerate(texts) if not spelling.is_gap(text)]
    if not filled:
        return Column(NUMBER) if texts == [GAP] else None
    texts, counts = [texts[place] for place in filled], np.bincount(codes)[filled]
    return _as_dates(given.label, texts, counts) or _as_numbers(given, texts)


def _left_out(given: Cells, reason: str) -> Column:
    warnings.warn(f"Column {given.label} is left out: {reason}.", stacklevel=2)
    return Column(NAME)


def as_names(given: Cells, records: Callable[[], np.ndarray]) -> Column:
    """The categories of a column of names. `records` numbers the rows, and copies alike."""
    texts, codes = given.texts()
    usual = np.array(spelling.usual_spellings(texts, np.bincount(codes)), object)
    names, merged = np.unique(usual, return_inverse=True)
    if len(names) <= _FEW_VALUES:
        return Column(NAME, tuple(names), matches_loosely=True)

    codes = merged[codes]
    counts = np.bincount(codes[copies.first_rows(copies.distinct_rows((codes, records())))])
    if counts[counts <= 2].sum() > counts.sum() / 2:
        return _left_out(given, "most of its values occur once or twice, as identifiers do")
    if not given.is_category and np.mean([bool(_ADDRESS.fullmatch(n)) for n in names]) > _MOSTLY:
        return _left_out(given, "it holds e-mail addresses. To use them, make it a category")

    commonest = np.argsort(-counts, kind="stable")
    needed = np.where(np.arange(len(names)) < _ALWAYS_KEPT, 2, _ROWS_OF_FURTHER)
    wanted = commonest[counts[commonest] >= needed]
    room = int(np.clip(_MOST_ONE_HOT_NUMBERS // len(codes), _ALWAYS_KEPT, MOST_CATEGORIES))
    if len(wanted) > room:
        warnings.warn(
            f"Column {given.label} has {len(wanted):,} values that recur, and only the {room:,} "
            f"commonest are told apart. The others are in {counts[wanted[room:]].sum():,} rows.",
            stacklevel=2,
        )
    return Column(NAME, tuple(names[np.sort(wanted[:room])]), matches_loosely=True)
