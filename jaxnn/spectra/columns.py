"""Reads the two columns of text that instruments and spreadsheets export."""

import csv
import re

import numpy as np

from jaxnn.core import samples
from jaxnn.spectra import spectrum
from jaxnn.spectra.jcamp import DamageError
from jaxnn.spectra.spectrum import Spectrum

_SEPARATORS = ";\t|, "
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([Ee][+-]?\d+)?")
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\s'](?=\d{3}\b)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})?")

Row = tuple[int, list[str]]


def _rows(lines: list[str], separator: str) -> list[Row]:
    """The filled cells of each line that has any, without remarks beside a pair of numbers."""
    rows = []
    for line, text in enumerate(lines, 1):
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        row = [
            _THOUSANDS_SPACE.sub("", c.strip()).replace("\u2212", "-") for c in cells if c.strip()
        ]
        if separator != " " and _is_pair(row[:2]) and not any(map(_NUMBER.fullmatch, row[2:])):
            row = row[:2]
        rows += [(line, row)] * bool(row)
    return rows


def _value(cell: str) -> float:
    return float(cell.replace(",", "."))


def _is_text(cells: list[str], y: np.ndarray) -> bool:
    """Whether a row next to the numbers is a title or a footer, and not one of them gone wrong."""
    has_signal = len(cells) == 2 and _NUMBER.fullmatch(cells[1])
    if has_signal and abs(_value(cells[1]) - y.mean()) <= 2 * np.ptp(y):
        return False
    return not re.fullmatch(r"[\d.,+-]*\d[\d.,]*", cells[0])


def _is_pair(cells: list[str]) -> bool:
    return len(cells) == 2 and all(map(_NUMBER.fullmatch, cells))


def _check_marks(rows: list[Row]) -> None:
    """Refuses numbers whose point or comma might separate thousands."""
    first = {mark: next((row for row in rows if mark in "".join(row[1])), None) for mark in ".,"}
    if first["."] and first[","]:
        raise DamageError(
            first[","][0],
            f"{first[','][1]} has a comma, but other numbers have a point. Save them without "
            "thousands separators.",
        )
    x = [cells[0] for _, cells in rows]
    if (
        all(map(_GROUPED.fullmatch, x))
        and any(len(text) == 3 for text in x)
        and any(len(text) > 4 for text in x)
    ):
        line, cells = next(row for row in rows if len(row[1][0]) > 4)
        raise DamageError(
            line,
            f"{cells[0]} may be thousands or a fraction. Save it without thousands separators.",
        )


def _units(titles: list[Row]) -> tuple[str, str, bool]:
    """The units that the rows above the numbers name, and whether the signal comes first."""
    x_unit = y_unit = ""
    is_swapped = False
    for _, cells in titles:
        if len(cells) == 2 and re.fullmatch(r"[xy][ _]?units?\W*", cells[0], re.I):
            x_unit, y_unit = (cells[1], y_unit) if cells[0][0] in "xX" else (x_unit, cells[1])
        elif len(cells) > 1:
            places = [i for i, cell in enumerate(cells) if spectrum.x_kind(cell)]
            signals = [
                i for i, cell in enumerate(cells) if spectrum.y_kind(cell) and i not in places
            ]
            x_unit = cells[places[0]] if places else x_unit
            y_unit = cells[signals[0]] if signals else y_unit
            is_swapped = places[0] > signals[0] if places and signals else is_swapped
    return x_unit, y_unit, is_swapped


def parse(text: str, title: str) -> Spectrum:
    """The one run of rows that hold two numbers. Text may stand above and below it."""
    lines = text.split("\n")
    filled = [line for line in lines if line.strip()]
    sample = [filled[row] for row in samples.rows(len(filled), 200)]
    separator = max(
        _SEPARATORS, key=lambda s: sum(_is_pair(cells) for _, cells in _rows(sample, s))
    )
    rows = _rows(lines, separator)
    pairs = [place for place, (_, cells) in enumerate(rows) if _is_pair(cells)]
    if len(pairs) < 2:
        line = rows[len(rows) // 2][0] if rows else 1
        raise DamageError(
            line,
            "expected two columns of numbers in UTF-8 text, or JCAMP-DX, but found "
            f"{lines[line - 1][:60]!r}.",
        )
    first, last = pairs[0], pairs[-1]
    x, y = np.array([list(map(_value, rows[place][1])) for place in pairs]).T
    for place in range(max(first - 1, 0), min(last + 2, len(rows))):
        line, cells = rows[place]
        if not _is_pair(cells) and (first < place < last or not _is_text(cells, y)):
            raise DamageError(
                line,
                "expected two numbers without thousands separators, "
                f"but found {lines[line - 1][:60]!r}.",
            )
    _check_marks(rows[first : last + 1])
    x_unit, y_unit, is_swapped = _units(rows[:first])
    x, y = (y, x) if is_swapped else (x, y)
    return Spectrum(
        x, y, x_unit, y_unit, title, is_peaks=spectrum.x_kind(x_unit) == spectrum.MASSES
    )
