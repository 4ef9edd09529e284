"""Takes the columns out of frames, arrays and lists, as the user gave them."""

import dataclasses
import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxnn._runtime.arrays import keeping_types

GAP = ""
PRINTED_GAPS = ("None", "nan", "NaN", "<NA>", "NaT")  # what `str` makes of each kind of gap
_COPIED_NUMBERS = 2**20
_WHOLE = re.compile(r"-?\d+\.0")


def are_gaps(values: np.ndarray) -> np.ndarray:
    """Where the values are None, NaN, NaT or pandas' NA. Text is never a gap."""
    if values.dtype.kind in "fmM":
        return np.isnan(values)
    if values.dtype != object:
        return np.zeros(values.shape, bool)
    found = [not isinstance(value, str) and str(value) in PRINTED_GAPS for value in values.flat]
    return np.array(found, bool).reshape(values.shape)


@dataclasses.dataclass(frozen=True)
class Cells:
    """One column as the user gave it. `is_category` is set by a frame's categorical type."""

    label: str
    values: np.ndarray
    is_category: bool = False

    def texts(self) -> tuple[list[str], np.ndarray]:
        """The distinct values as text, with `GAP` for a gap, and each row's place among them."""
        places: dict[str, int] = {}
        printed = map(str, self.values.tolist())
        codes = np.array([places.setdefault(text, len(places)) for text in printed], int)
        for text in places.keys() & PRINTED_GAPS:
            rows = np.flatnonzero(codes == places[text])
            if len(gaps := rows[are_gaps(self.values[rows])]):
                codes[gaps] = places.setdefault(GAP, len(places))
        # A gap turns a column's 1 into 1.0.
        texts = np.array([text[:-2] if _WHOLE.fullmatch(text) else text for text in places], object)
        texts[np.bincount(codes, minlength=len(texts)) == 0] = GAP
        distinct, merged = np.unique(texts, return_inverse=True)
        return distinct.tolist(), merged[codes]


def _unmasked(values: Any) -> Any:
    """A masked array with gaps in place of what it hides; anything else as it is."""
    if not (isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)):
        return values
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)


def as_values(values: Any) -> np.ndarray:
    """An array of any shape and type, in which gaps are still gaps."""
    if hasattr(values, "to_pylist") and values.null_count:  # Arrow would fill a dictionary's gaps
        return np.array(values.to_pylist(), object)
    values = _unmasked(values.toarray() if hasattr(values, "toarray") else values)
    return keeping_types(values, np.asarray(values))


def column_names(table: Any) -> tuple[str, ...] | None:
    """A frame's column names as text; None for what is no frame."""
    if not (hasattr(table, "columns") and nw.dependencies.is_into_dataframe(table)):
        return None
    is_arrow = nw.dependencies.is_pyarrow_table(table)
    return tuple(map(str, table.column_names if is_arrow else table.columns))


def has_text_names(table: Any) -> bool:
    """Whether `table` is a frame whose columns are all named by text, not by numbers."""
    if nw.dependencies.is_pandas_dataframe(table):
        return all(isinstance(name, str) for name in table.columns)
    return column_names(table) is not None


def _of_series(series: Any) -> Cells:
    dtype = series.dtype
    if dtype.is_nested():
        raise ValueError(f"Column {series.name!r} holds {dtype}. Give each number its own column.")
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    is_category = dtype in (nw.Categorical, nw.Enum)
    if is_category and series.implementation.is_pyarrow():  # its `to_numpy` would fill the gaps
        return Cells(repr(series.name), np.array(series.to_list(), object), is_category)
    return Cells(repr(series.name), series.to_numpy(), is_category)


def as_matrix(table: Any) -> np.ndarray:
    """A 2-D array of any type, with scikit-learn's errors for sparse, empty or complex input."""
    from sklearn.utils import check_array

    return keeping_types(table, check_array(_unmasked(table), dtype=None, ensure_all_finite=False))


def as_table(table: Any) -> Any:
    """A frame as it is, and anything else as a matrix."""
    return as_matrix(table) if column_names(table) is None else table


def take_rows(table: Any, rows: np.ndarray) -> Any:
    """Those rows of a frame or a matrix."""
    if column_names(table) is None:
        return table[rows]
    return nw.from_native(table, eager_only=True)[rows].to_native()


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
    matrix = np.asarray(_unmasked(table))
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
