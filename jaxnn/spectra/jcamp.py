"""Reads JCAMP-DX text (McDonald and Wilks, 1988), with the format's own checks.

A table of ordinates may mix plain, packed (PAC), squeezed (SQZ), difference (DIF) and repeat (DUP)
numbers. In the last three, a letter stands for the sign and the first digit.
"""

import dataclasses
import math
import re
from collections.abc import Iterator

import numpy as np

from jaxnn.spectra.spectrum import Spectrum

MOST_POINTS = 2**22  # in one file

_VALUE, _DIFFERENCE, _REPEAT = range(3)
_LETTERS = {
    letter: (kind, f"{sign}{digit}")
    for kind, sign, first, letters in (
        (_VALUE, "", 0, "@ABCDEFGHI"),
        (_VALUE, "-", 1, "abcdefghi"),
        (_DIFFERENCE, "", 0, "%JKLMNOPQR"),
        (_DIFFERENCE, "-", 1, "jklmnopqr"),
        (_REPEAT, "", 1, "STUVWXYZs"),
    )
    for digit, letter in enumerate(letters, first)
}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)"
_PLAIN = re.compile(rf"{_NUMBER}(?:[Ee][+-]?\d+(?![\d.Ee]))?|[^\s,;]")
_COMPRESSED = re.compile(rf"[@%A-Za-s]\d*\.?\d*|{_NUMBER}(?:[Ee][+-]\d+)?|[^\s,;]")
_SURELY_COMPRESSED = re.compile(r"[@%A-DF-Za-df-s]|^\s*\d+[Ee]\d*\s*$")
_TABLES = ("XYDATA", "XYPOINTS", "PEAKTABLE")

Lines = list[tuple[int, str]]


class DamageError(ValueError):
    """What is wrong, and on which line."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclasses.dataclass
class _Block:
    header: dict[str, str]
    lines: dict[str, int] = dataclasses.field(default_factory=dict)
    table: str | None = None
    rows: Lines = dataclasses.field(default_factory=list)
    children: int = 0

    def number(self, label: str, default: float | None = None) -> float:
        if default is not None and not self.header.get(label):
            return default
        if label not in self.header:
            raise DamageError(self.lines[self.table or "TITLE"], f"the block has no ##{label}.")
        value = _parsed(self.header[label].replace(",", "."))
        if not math.isfinite(value):
            raise DamageError(
                self.lines[label], f"##{label} is {self.header[label]!r}, not a number."
            )
        return value


def _parsed(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _tokens(line: int, text: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, float]]:
    for token in pattern.findall(text):
        kind, head = _LETTERS.get(token[0], (_VALUE, token[0]))
        value = _parsed(head + token[1:])
        if not math.isfinite(value) and token != "?":
            raise DamageError(line, f"{token[:20]!r} is not a number.")
        yield kind, value


def _ordinates(rows: Lines, count: int) -> tuple[list[float], list[tuple[int, float, int]]]:
    """The values of an (X++(Y..Y)) table; and each line's number, abscissa and first point."""
    is_compressed = any(_SURELY_COMPRESSED.search(text) for _, text in rows)
    values, starts, repeats_last = list[float](), [], False
    for line, text in rows:
        tokens = list(_tokens(line, text, _COMPRESSED if is_compressed else _PLAIN))
        if len(tokens) < 2 or tokens[0][0] != _VALUE or tokens[1][0] != _VALUE:
            raise DamageError(line, "a line must start with an abscissa and an ordinate.")
        expected, step = values.pop() if repeats_last else None, None
        if expected is not None and not math.isclose(expected, tokens[1][1], abs_tol=1e-6):
            raise DamageError(
                line,
                f"the check value is {tokens[1][1]:.15g}, but the line before ends on "
                f"{expected:.15g}.",
            )
        starts.append((line, tokens[0][1], len(values)))
        for kind, number in tokens[1:]:
            times = int(number) - 1 if kind == _REPEAT else 1
            if len(values) + times > count:
                raise DamageError(line, f"there are more points than the {count} of ##NPOINTS.")
            if kind == _VALUE:
                values.append(number)
                step = None
            else:
                step = number if kind == _DIFFERENCE else step
                for _ in range(times):
                    values.append(values[-1] + (step or 0))
        repeats_last = step is not None
    return values, starts


def _curve(block: _Block, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, starts = _ordinates(block.rows, count)
    x = np.linspace(block.number("FIRSTX"), block.number("LASTX"), count)
    factor = block.number("XFACTOR", 1.0)
    # Writers round abscissas, and some give that of the point after the check value.
    slack = 2 * np.ptp(x) / max(count - 1, 1) + abs(factor)
    for line, stated, point in starts:
        if abs(stated * factor - x[point]) > slack + 1e-4 * abs(x[point]):
            raise DamageError(
                line,
                f"the line starts at {stated * factor:g}, but should at {x[point]:g}. Points "
                "are missing or out of order.",
            )
    return x[: len(values)], np.array(values)


def _pairs(block: _Block, width: int) -> tuple[np.ndarray, np.ndarray]:
    numbers = []
    for line, text in block.rows:
        row = [number for _, number in _tokens(line, re.sub("[()]", " ", text), _PLAIN)]
        if len(row) % width or re.search(r"[@%A-DF-Za-df-z]", text):
            raise DamageError(line, f"expected plain numbers in groups of {width}.")
        numbers += row
    table = np.reshape(numbers, (-1, width))
    return table[:, 0] * block.number("XFACTOR", 1.0), table[:, 1]


def _spectrum(block: _Block, end: int, room: int) -> Spectrum:
    assert block.table
    form, line = re.sub(r"\s", "", block.header.pop(block.table)).upper(), block.lines[block.table]
    is_curve = form == "(X++(Y..Y))"
    count = int(block.number("NPOINTS", None if is_curve else -1))
    if count > room or (is_curve and count < 1):
        raise DamageError(
            block.lines["NPOINTS"], f"a file can hold from 1 to {MOST_POINTS:,} points."
        )
    if is_curve:
        x, y = _curve(block, count)
    elif form in ("(XY..XY)", "(XYW..XYW)"):
        x, y = _pairs(block, 2 + ("W" in form))
    else:
        raise DamageError(line, f"tables of the form {form} cannot be read.")
    if not len(y) or count not in (-1, len(y)):
        raise DamageError(
            end,
            f"the table ends after {len(y)} points, but ##NPOINTS is "
            f"{block.header.get('NPOINTS')}.",
        )
    x_unit, y_unit, title = (block.header.get(label, "") for label in ("XUNITS", "YUNITS", "TITLE"))
    return Spectrum(
        x,
        y * block.number("YFACTOR", 1.0),
        x_unit,
        y_unit,
        title,
        header=block.header,
        is_peaks=block.table == "PEAKTABLE",
    )


def is_jcamp(text: str) -> bool:
    return re.search(r"^[ \t]*##\s*TITLE\s*=", text, re.I | re.M) is not None


def parse(text: str) -> list[Spectrum]:
    """The spectrum of each block that has one."""
    spectra, blocks, label, room, line = [], list[_Block](), "", MOST_POINTS, 0
    for line, whole in enumerate(text.rstrip("\x1a\0 \n").split("\n"), 1):
        content = whole.partition("$$")[0].strip()
        if not content.startswith("##"):
            if blocks and content and label in _TABLES:
                blocks[-1].rows.append((line, content))
            elif blocks and content and label in blocks[-1].header:
                blocks[-1].header[label] += "\n" + content
            continue
        name, _, value = content[2:].partition("=")
        label = re.sub(r"[\s/_-]", "", name).upper()
        if label == "TITLE":
            blocks.append(_Block({}))
        if not blocks:
            if label in _TABLES:
                raise DamageError(line, "a table stands outside any block from ##TITLE to ##END.")
        elif label == "NTUPLES":
            raise DamageError(line, "##NTUPLES cannot be read. Export each spectrum by itself.")
        elif label == "END":
            block = blocks.pop()
            if block.table:
                spectra.append(_spectrum(block, line, room))
                room -= len(spectra[-1].y)
            elif block.children < block.number("BLOCKS", 0):
                raise DamageError(
                    line,
                    f"only {block.children} of the ##BLOCKS={block.header['BLOCKS']} are there.",
                )
            elif "FIRSTX" in block.header and "NPOINTS" in block.header:
                raise DamageError(line, "the block describes a table, but has none.")
            if blocks:
                blocks[-1].children += 1
        elif label in _TABLES and blocks[-1].table:
            label = ""  # such as a list of peaks that was picked from the curve above it
        else:
            blocks[-1].header[label], blocks[-1].lines[label] = value.strip(), line
            blocks[-1].table = label if label in _TABLES else blocks[-1].table
    if blocks:
        raise DamageError(line, "the file ends before its ##END, so it is cut off.")
    if not spectra:
        raise DamageError(line, "no block has ##XYDATA, ##XYPOINTS or a ##PEAK TABLE.")
    return spectra
