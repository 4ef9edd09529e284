"""Reads pandas and polars frames, arrays and lists as columns of numbers, dates or text."""

import dataclasses
import datetime
import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from jaxnn.core.arrays import keeping_types

GAP = ""
_COPIED_NUMBERS = 2**20
_GAP_SPELLINGS = {"", "None", "nan", "NaN", "<NA>", "NaT"}
_WHOLE = re.compile(r"-?\d+\.0")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclasses.dataclass(frozen=True)
class Cells:
    """One column as the user gave it. `is_category` is set by a frame's categorical type."""

    label: str
    values: np.ndarray
    is_category: bool = False

    def texts(self) -> tuple[list[str], np.ndarray]:
        """The distinct values as text, with `GAP` for a gap, and each row's place among them."""
        places: dict[str, int] = {}
        codes = [places.setdefault(text, len(places)) for text in map(str, self.values.tolist())]
        # A gap turns a column's 1 into 1.0.
        texts = [
            GAP if t in _GAP_SPELLINGS else t[:-2] if _WHOLE.fullmatch(t) else t for t in places
        ]
        distinct, merged = np.unique(np.array(texts, object), return_inverse=True)
        return distinct.tolist(), merged[codes]

    def numbers(self, as_dates: bool = False) -> np.ndarray:
        """The values with NaN for a gap. Dates and durations are in seconds."""
        values = self.values
        if values.dtype.kind in "mM":
            since = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
            return since / np.timedelta64(1, "s")
        if values.dtype.kind not in "biuf":
            texts, codes = self.texts()
            parsed = [parse(text, as_dates) for text in texts]
            if None in parsed:
                odd, kind = parsed.index(None), "dates" if as_dates else "numbers"
                raise ValueError(
                    f"Column {self.label} holds {kind}, but also the text "
                    f"{texts[odd]!r} in row {np.argmax(codes == odd)}. "
                    "Convert it, or make it a gap (NaN)."
                )
            values = np.array(parsed)[codes]
        if values.dtype.kind == "f" and np.isinf(values).any():
            raise ValueError(
                f"Column {self.label} holds an infinite value in row {np.isinf(values).argmax()}. "
                "Replace it with a number or with a gap (NaN)."
            )
        return values


def parse(text: str, as_date: bool = False) -> float | None:
    """The number, or the date in seconds, that `text` spells; NaN for a gap; otherwise None."""
    if text == GAP:
        return np.nan
    try:
        if as_date:
            if not _ISO_DATE.match(text):
                return None
            moment = datetime.datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()
        return float({"True": 1, "False": 0}.get(text, text))
    except ValueError:
        return None


def column_names(table: Any) -> tuple[str, ...] | None:
    is_frame = hasattr(table, "columns") and nw.dependencies.is_into_dataframe(table)
    return tuple(map(str, table.columns)) if is_frame else None


def _of_series(series: Any) -> Cells:
    dtype = series.dtype
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return Cells(repr(series.name), series.to_numpy(), dtype in (nw.Categorical, nw.Enum))


def as_matrix(table: Any) -> np.ndarray:
    """A 2-D array of any type, with scikit-learn's errors for sparse, empty or complex input."""
    return keeping_types(table, check_array(table, dtype=None, ensure_all_finite=False))


def plain_numbers(table: Any) -> np.ndarray | None:
    """The table as one matrix, which is quicker than by columns, if it is all numbers.

    A long frame gives None, since the matrix would be a copy.
    """
    shape: Any = getattr(table, "shape", ())
    if len(shape) != 2 or 0 in shape:
        return None
    if not isinstance(table, np.ndarray):
        if shape[0] * shape[1] > _COPIED_NUMBERS:
            return None
        # pandas gives objects where dates meet numbers, but polars gives numbers in another unit.
        if not nw.dependencies.is_pandas_dataframe(table):
            types = nw.from_native(table, eager_only=True).schema.values()
            if not all(dtype.is_numeric() for dtype in types):
                return None
    matrix = np.asarray(table)
    return matrix if matrix.dtype.kind in "biuf" and not np.isinf(matrix).any() else None


def read(table: Any) -> list[Cells]:
    """The columns of `table`, without copying them where that is possible."""
    if column_names(table) is None:
        return [Cells(str(number), values) for number, values in enumerate(as_matrix(table).T)]
    frame = nw.from_native(table, eager_only=True)
    if 0 in frame.shape:
        raise ValueError(
            f"X has no {'rows' if frame.shape[1] else 'columns'}: its shape is {frame.shape}."
        )
    return [_of_series(series) for series in frame.iter_columns()]
