"""The small immutable values that labels and settings are made of, each as a few plain parts."""

import dataclasses
import datetime
import decimal
import fractions
import importlib
import os
import pathlib
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

import numpy as np

_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}


@dataclasses.dataclass(frozen=True)
class Form:
    """How to take a value apart, and how to build it from those parts."""

    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _pandas() -> Any:
    return importlib.import_module("pandas")  # only for a file that holds its values


def _zone_name(moment: datetime.datetime) -> str | None:
    """Such as "Europe/Paris", in zoneinfo or pytz. The ISO text has only the offset."""
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)


def _in_zone(moment: datetime.datetime, name: str | None) -> Any:
    return moment.astimezone(zoneinfo.ZoneInfo(name)) if name else moment


def random_state(state: Any) -> np.random.RandomState:
    """The generator in this state, as `get_state` gives it: a dict, or the legacy tuple."""
    if isinstance(state, dict):
        name, position = state["bit_generator"], state["state"].get("pos", 0)
        is_within = 0 <= state.get("buffer_pos", 0) <= 4
    else:
        name, position, is_within = state[0], state[2], True
    if not (is_within and 0 <= position <= 624):  # NumPy would read past its buffer
        raise ValueError("a random generator's position is out of range")
    generator = np.random.RandomState(_BIT_GENERATORS[name]())
    generator.set_state(state)
    return generator


# By the top package and the name of the class, so that none need be imported to be recognised.
FORMS = {
    "builtins.bytes": Form(lambda value: [value.hex()], bytes.fromhex),
    "builtins.complex": Form(lambda value: [value.real, value.imag], complex),
    "builtins.range": Form(lambda value: [value.start, value.stop, value.step], range),
    "builtins.slice": Form(lambda value: [value.start, value.stop, value.step], slice),
    "datetime.date": Form(lambda value: [value.isoformat()], datetime.date.fromisoformat),
    "datetime.time": Form(lambda value: [value.isoformat()], datetime.time.fromisoformat),
    "datetime.datetime": Form(
        lambda value: [value.isoformat(), _zone_name(value)],
        lambda text, zone: _in_zone(datetime.datetime.fromisoformat(text), zone),
    ),
    "datetime.timedelta": Form(
        lambda value: [value.days, value.seconds, value.microseconds], datetime.timedelta
    ),
    "decimal.Decimal": Form(lambda value: [str(value)], decimal.Decimal),
    "fractions.Fraction": Form(
        lambda value: [value.numerator, value.denominator],
        lambda top, bottom: fractions.Fraction(top, bottom),
    ),
    "pathlib.PurePath": Form(lambda value: [os.fspath(value)], pathlib.Path),
    "uuid.UUID": Form(lambda value: [value.hex], uuid.UUID),
    "numpy.RandomState": Form(lambda value: [value.get_state(legacy=False)], random_state),
    "pandas.Timestamp": Form(
        lambda value: [value.isoformat(), value.unit, _zone_name(value)],
        lambda text, unit, zone: _in_zone(_pandas().Timestamp(text).as_unit(unit), zone),
    ),
    "pandas.Timedelta": Form(
        lambda value: [value.to_timedelta64()], lambda span: _pandas().Timedelta(span)
    ),
    "pandas.Period": Form(
        lambda value: [value.ordinal, value.freqstr],
        lambda ordinal, unit: _pandas().Period(ordinal=ordinal, freq=unit),
    ),
    "pandas.Interval": Form(
        lambda value: [value.left, value.right, value.closed],
        lambda left, right, closed: _pandas().Interval(left, right, closed),
    ),
    "pandas.NAType": Form(lambda _: [], lambda: _pandas().NA),
    "pandas.NaTType": Form(lambda _: [], lambda: _pandas().NaT),
}


def form_of(value: Any) -> str | None:
    """The key in `FORMS` of the value's class or of its nearest base; None if there is none."""
    keys = (f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(value).__mro__)
    return next((key for key in keys if key in FORMS), None)
