"""Reads numbers, dates and categories from text as people write it."""

import collections
import datetime
import decimal
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxnn.tabular.cells import GAP, PRINTED_GAPS

_GAP_WORDS = {GAP, "na", "n/a", "#n/a", "null", *map(str.lower, PRINTED_GAPS)}
_TRUTHS = {"true": 1.0, "false": 0.0}
_AMOUNT = re.compile(
    r"(?P<sign>[-+(]?)\s*(?P<before>(?:[A-Z]{0,2}[$£¥€₩₪₫₱₴₹₺₽]|USD|EUR|GBP|CHF)?)\s*(?P<minus>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?)\s*(?P<after>[^\d\s().,+-]{0,8})\s*\)?"
)
_GROUPED = {
    ".": re.compile(r"([1-9]\d{0,2}([,' ]\d{2,3})*[,' ]\d{3}|\d*)(\.\d+)?([eE][-+]?\d+)?"),
    ",": re.compile(r"([1-9]\d{0,2}([.' ]\d{3})+|\d*)(,\d+)?([eE][-+]?\d+)?"),
}
_YEAR_FIRST = re.compile(r"\d{4}(([-/.])\d\d?\2\d\d?|-[01]\d$)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?=$|[ T,])")
_MONTH_NAME = re.compile(
    r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W.*(\d{4}|-\d\d$)"
    r"|\d\d?[- ]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[- ]?\d\d|\d{4}\W[a-z]{3}",
    re.IGNORECASE,
)
_FIRST_OF_JANUARY = datetime.datetime(2000, 1, 1)  # fills what a date leaves out


def is_gap(text: str) -> bool:
    """Whether `text` stands for a gap in a column of numbers or dates."""
    return text.strip().lower() in _GAP_WORDS


class Amount(NamedTuple):
    """A number, and the currency or other unit that was written with it."""

    value: float
    unit: str


def amount(text: str, decimal_mark: str = ".") -> Amount | None:
    """What `text` spells, or None if it is no number.

    >>> amount("$1,234.50"), amount("-1.234,5 %", ",")
    (Amount(value=1234.5, unit='$'), Amount(value=-1234.5, unit='%'))
    """
    text = " ".join(text.split()).replace("\N{MINUS SIGN}", "-")
    found = _AMOUNT.fullmatch(text)
    if found and _GROUPED[decimal_mark].fullmatch(found["digits"]):
        value = float(re.sub(rf"[^\deE+{decimal_mark}-]", "", found["digits"]).replace(",", "."))
        is_negative = found["sign"] in ("-", "(") or bool(found["minus"])
        return Amount(-value if is_negative else value, found["before"] + found["after"])
    try:
        return Amount(float(_TRUTHS.get(text.lower(), text)), "")
    except ValueError:
        return None


def decimal_mark(texts: Sequence[str]) -> str:
    """A comma if more of the texts are numbers that way, and otherwise a point."""
    with_commas = [text for text in texts if "," in text]
    readable = {mark: sum(amount(t, mark) is not None for t in with_commas) for mark in ".,"}
    return "," if readable[","] > readable["."] else "."


def looks_like_date(text: str) -> bool:
    """Whether `text` names a year and a month. A parser alone would take "May" or "12" too."""
    text = text.strip()
    return bool(_YEAR_FIRST.match(text) or _YEAR_LAST.match(text) or _MONTH_NAME.search(text))


def day_orders(texts: Sequence[str]) -> set[bool] | None:
    """For dates such as 07/02/2016, the values of `day_first` that fit all; None without any."""
    found = [match for text in texts if (match := _YEAR_LAST.match(text.strip()))]
    if not found:
        return None
    first, second = (max(int(match[group]) for match in found) for group in (1, 3))
    return {day_first for day_first, month in ((True, second), (False, first)) if month <= 12}


def seconds(text: str, day_first: bool | None) -> float | None:
    """The date that `text` spells, in seconds since 1970, or None. No zone means UTC."""
    from dateutil import parser

    text, orders = text.strip(), day_orders([text])
    if orders is not None and day_first is None and len(orders) == 1:
        (day_first,) = orders
    if not looks_like_date(text) or (orders is not None and day_first not in orders):
        return None
    try:
        moment = datetime.datetime.fromisoformat(text)  # fifty times as fast, where it serves
    except ValueError:
        try:
            moment = parser.parse(
                text, default=_FIRST_OF_JANUARY, dayfirst=bool(orders and day_first)
            )
        except (ValueError, OverflowError):
            return None
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def loose(text: str) -> str:
    """What all spellings of a category share: no case, no spare blanks, one form of a number.

    >>> loose(" AYR "), loose("2.50") == loose("2.5")
    ('ayr', True)
    """
    text = _tidy(text).casefold()
    try:
        return GAP if text in _GAP_WORDS else str(decimal.Decimal(text).normalize())
    except decimal.DecimalException:
        return text


def usual_spellings(texts: Sequence[str], counts: np.ndarray) -> list[str]:
    """For each text, the commonest one that differs from it only in blanks or letter case.

    Case counts in a column of codes that it tells apart, such as the genotypes AA, Aa and aa.
    """
    tidy = list(map(_tidy, texts))
    variants = collections.defaultdict(set)
    for text in tidy:
        variants[text.casefold()].add(text)

    def is_code(text: str) -> bool:
        return len(text) <= 2 or re.fullmatch(r"((\w)(?i:\2))+", text) is not None

    case_counts = any(len(alike) > 1 and is_code(folded) for folded, alike in variants.items())
    keys = tidy if case_counts else [text.casefold() for text in tidy]
    usual = {GAP: GAP}
    for place in np.argsort(-counts, kind="stable"):
        usual.setdefault(keys[place], tidy[place])
    return [usual[key] for key in keys]
