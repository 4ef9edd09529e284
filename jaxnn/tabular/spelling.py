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
_CURRENCY = re.compile(r"[A-Z]{0,2}[$£¥€₩₪₫₱₴₹₺₽]|USD|EUR|GBP|CHF")
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?)\s*(?P<before>(?:{_CURRENCY.pattern})?)\s*(?P<minus>-?)"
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
_PERIOD = re.compile(
    r"(?P<month>0[1-9]|1[0-2])/(?P<year>(19|20)\d\d)|(?P<of>\d{4})[- ]?Q(?P<quarter>[1-4])"
)
_LONGEST_DATE = 64
_LAST_SHORT_YEAR = 2040  # a later year of two digits is of the century before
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


def decimal_mark(texts: Sequence[str]) -> str | None:
    """The point or the comma, whichever makes numbers of more texts; None if nothing tells."""
    readable = {mark: [a for text in texts if (a := amount(text, mark))] for mark in ".,"}
    if len(readable["."]) != len(readable[","]):
        return max(readable, key=lambda mark: len(readable[mark]))
    # Every mark has three digits after it. Decimals of a fixed length are on every number.
    is_money = any(_CURRENCY.match(found.unit) for found in readable["."])
    if texts and all("," in text for text in texts):
        return "." if is_money else None
    with_points = [text for text in texts if "." in text]
    keeps_zeros = any(re.search(r"\.\d\d0", text) for text in with_points)
    if keeps_zeros and len(with_points) < len(texts):
        return "," if is_money else None
    return "."


def looks_like_date(text: str) -> bool:
    """Whether `text` names a year and a month. A parser alone would take "May" or "12" too."""
    text = text.strip()
    layouts = (_YEAR_FIRST.match, _YEAR_LAST.match, _MONTH_NAME.search, _PERIOD.fullmatch)
    return len(text) <= _LONGEST_DATE and any(matches(text) for matches in layouts)


def are_seasons(texts: Sequence[str]) -> bool:
    """Whether all are pairs of years such as 2008-09, and so no months."""
    pairs = (re.fullmatch(r"(\d{4})-(\d\d)", text.strip()) for text in texts)
    return all(pair and (int(pair[1]) + 1) % 100 == int(pair[2]) for pair in pairs)


def may_start_with_year(texts: Sequence[str]) -> bool:
    """Whether dates such as 20/01/31 would span fewer years if the year came first."""
    found = [_YEAR_LAST.match(text.strip()) for text in texts]
    if not all(match and len(match[1]) == len(match[4]) == 2 for match in found):
        return False
    first, month, last = np.array([match.group(1, 3, 4) for match in found if match], int).T
    are_dates = month.max() <= 12 and 0 < last.min() <= last.max() <= 31
    return bool(are_dates and np.ptp(first) < np.ptp(last))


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
    if period := _PERIOD.fullmatch(text):
        month = int(period["month"] or 3 * int(period["quarter"]) - 2)
        text = f"{period['year'] or period['of']}-{month:02d}-01"
    try:
        moment = datetime.datetime.fromisoformat(text)  # much faster, where it serves
    except ValueError:
        try:
            moment = parser.parse(
                text, default=_FIRST_OF_JANUARY, dayfirst=bool(orders and day_first)
            )
        except (ValueError, OverflowError):
            return None
    if moment.year > _LAST_SHORT_YEAR and str(moment.year) not in text:
        moment = moment.replace(year=moment.year - 100)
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
        number = decimal.Decimal(_TRUTHS.get(text, text))
        is_whole = number == number.to_integral_value()
    except decimal.DecimalException:
        return GAP if text in _GAP_WORDS else text
    if number.is_nan():
        return GAP
    return str(number.normalize()) if is_whole else f"{float(number):.7g}"  # as float32 has it


def usual_spellings(texts: Sequence[str], counts: np.ndarray) -> list[str]:
    """For each text, the commonest one that differs from it only in blanks or letter case.

    Case counts in a column of codes that it tells apart, such as AA and Aa, or mPa and MPa.
    """
    tidy = list(map(_tidy, texts))
    variants = collections.defaultdict(set)
    for text in tidy:
        variants[text.casefold()].add(text)

    def tells_apart(folded: str, alike: set[str]) -> bool:
        is_code = len(folded) <= 2 or re.fullmatch(r"((\w)\2)+", folded) is not None
        styles = {folded, folded.upper(), folded.title(), folded.capitalize()}
        return len(alike if is_code else alike - styles) > 1

    case_counts = any(tells_apart(folded, alike) for folded, alike in variants.items())
    keys = tidy if case_counts else [text.casefold() for text in tidy]
    usual = {GAP: GAP}
    for place in np.argsort(-counts, kind="stable"):
        usual.setdefault(keys[place], tidy[place])
    return [usual[key] for key in keys]
