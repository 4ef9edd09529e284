"""Encodes a table of mixed types as the float32 matrix that a network takes."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnn.core import scaling
from jaxnn.core.scaling import Scaling
from jaxnn.estimators import cells
from jaxnn.estimators.cells import GAP, Cells

NUMBER, DATE, NAME = "number", "date", "name"

MOST_CATEGORIES = 256
MOST_ENCODED_NUMBERS = 2**31
_FEW_VALUES = 20
_BLOCK_NUMBERS = 2**16


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is read.

    Attributes:
        kind: "number", "date" or "name".
        categories: the names that get an input of their own; "" stands for a gap.
        flags_gaps: whether a number gets a second input that is 1 at its gaps.
    """

    kind: str
    categories: tuple[str, ...] = ()
    flags_gaps: bool = False

    @property
    def is_used(self) -> bool:
        return self.kind != NAME or bool(self.categories)


def _kind(column: Cells, texts: list[str]) -> str:
    """The kind of a column of objects or text."""
    filled = [text for text in texts if text != GAP]
    if column.is_category:
        return NAME
    if filled and all(cells.parse(text, as_date=True) is not None for text in filled):
        return DATE
    numeric = [cells.parse(text.replace(",", ".")) is not None for text in filled]
    if all(numeric) and not any(isinstance(value, str) for value in column.values):
        return NUMBER
    # Numbers with a little text, or with decimal commas, are numbers: reading them names the fault.
    return NUMBER if sum(numeric) > max(_FEW_VALUES, 0.8 * len(filled)) else NAME


def _categories(column: Cells, texts: list[str], codes: np.ndarray) -> tuple[str, ...]:
    counts = np.bincount(codes)
    if len(texts) > _FEW_VALUES and (counts == 1).sum() > len(codes) / 2:
        warnings.warn(
            f"Column {column.label} is left out: most of its values occur once, "
            "as in identifiers or free text.",
            stacklevel=2,
        )
        return ()
    commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    return tuple(texts[i] for i in sorted(commonest) if counts[i] > 1 or len(texts) <= _FEW_VALUES)


def _describe(column: Cells, flags: bool) -> tuple[Column, np.ndarray | None]:
    """How to read a column, and its numbers if it has them."""
    kind = DATE if column.values.dtype.kind == "M" else NUMBER
    if column.is_category or column.values.dtype.kind not in "biufmM":
        texts, codes = column.texts()
        if (kind := _kind(column, texts)) == NAME:
            return Column(NAME, _categories(column, texts, codes)), None
    numbers = column.numbers(kind == DATE)
    gaps = np.isnan(numbers)
    if gaps.all():
        return Column(NAME), None  # so that whatever it holds later is ignored
    return Column(kind, flags_gaps=flags and bool(gaps.any())), numbers


@dataclasses.dataclass(frozen=True)
class TableEncoder:
    """Its outputs are the scaled numbers, with 0 for a gap; their gap flags; then one-hot names.

    Attributes:
        names: the columns' names, if the table had any.
        scaling: of the numbers and dates.
        keeps_gaps: whether a gap in numbers stays NaN instead, for a network that can skip it.
        dtype: of the outputs.
    """

    names: tuple[str, ...] | None
    columns: tuple[Column, ...]
    scaling: Scaling
    keeps_gaps: bool = False
    dtype: str = "float32"

    @property
    def n_numbers(self) -> int:
        return len(self.scaling.center)

    @functools.cached_property
    def _flagged(self) -> list[int]:
        numbers = (column for column in self.columns if column.kind != NAME)
        return [place for place, column in enumerate(numbers) if column.flags_gaps]

    @functools.cached_property
    def n_outputs(self) -> int:
        return (
            self.n_numbers
            + len(self._flagged)
            + sum(len(column.categories) for column in self.columns)
        )

    @property
    def output_names(self) -> list[str]:
        """A name for each encoded column, such as "age", "age missing" or "sex = F"."""
        pairs = list(zip(self.column_names, self.columns, strict=True))
        return [
            *(name for name, column in pairs if column.kind != NAME),
            *(f"{name} missing" for name, column in pairs if column.flags_gaps),
            *(
                f"{name} = {value}" if value else f"{name} missing"
                for name, column in pairs
                for value in column.categories
            ),
        ]

    @functools.cached_property
    def places(self) -> list[slice]:
        """Each column's outputs: its one number, or its one-hot names. Gap flags are in none."""
        made, numbers, names = [], 0, self.n_numbers + len(self._flagged)
        for column in self.columns:
            if column.kind == NAME:
                made.append(slice(names, names := names + len(column.categories)))
            else:
                made.append(slice(numbers, numbers := numbers + 1))
        return made

    @functools.cached_property
    def sources(self) -> np.ndarray:
        """For each output, the number of the column that it comes from."""
        numbers = [i for i, column in enumerate(self.columns) if column.kind != NAME]
        names = [i for i, column in enumerate(self.columns) for _ in column.categories]
        return np.array([*numbers, *(numbers[place] for place in self._flagged), *names], int)

    def narrowed(self, outputs: np.ndarray) -> tuple["TableEncoder", np.ndarray]:
        """An encoder of only the columns behind these outputs, and which outputs it still has."""
        needed = np.isin(np.arange(len(self.columns)), self.sources[outputs])
        columns = tuple(
            column if is_needed else Column(NAME)
            for column, is_needed in zip(self.columns, needed, strict=True)
        )
        kept = np.flatnonzero(needed[self.sources])
        scaling = self.scaling.of(kept[kept < self.n_numbers])
        return dataclasses.replace(self, columns=columns, scaling=scaling), kept

    @property
    def column_names(self) -> list[str]:
        return list(self.names or [f"x{i + 1}" for i in range(len(self.columns))])

    def in_users_units(self, encoded: np.ndarray) -> np.ndarray:
        """Encoded rows with the scaling of their numbers undone."""
        numbers = self.scaling.undo(encoded[..., : self.n_numbers])
        return np.concatenate([numbers, encoded[..., self.n_numbers :]], axis=-1)

    def keeping_constants(self) -> "TableEncoder":
        """For a first batch, in which a column that varies later may be constant."""
        pairs = zip(self.scaling.center, self.scaling.factor, strict=True)
        factor = tuple(factor or 1 / (abs(center) or 1) for center, factor in pairs)
        return dataclasses.replace(self, scaling=dataclasses.replace(self.scaling, factor=factor))

    def _order(self, names: tuple[str, ...] | None) -> list[int] | None:
        """Where the fitted columns are among `names`; None if they stand as they did."""
        if names is None or self.names is None or names == self.names:
            return None
        used = {name for name, c in zip(self.names, self.columns, strict=True) if c.is_used}
        missing, extra = sorted(used - set(names)), sorted(set(names) - set(self.names))
        if missing or extra:
            raise ValueError(
                f"X has other columns than at fit. Missing: {missing}. Not seen at fit: {extra}."
            )
        places = {name: place for place, name in enumerate(names)}
        return [places.get(name, 0) for name in self.names]  # an unused one is never read

    def _write_numbers(self, numbers: np.ndarray, out: np.ndarray) -> None:
        written = out[:, : self.n_numbers]
        self.scaling(numbers).clip(-1e15, 1e15, out=written)  # so that float32 outputs stay finite
        if not self.keeps_gaps and (gaps := np.isnan(written)).any():
            written[gaps] = 0
            out[:, self.n_numbers : self.n_numbers + len(self._flagged)] = gaps[:, self._flagged]

    def _allocate(self, rows: int, width: int) -> np.ndarray:
        if rows * width > MOST_ENCODED_NUMBERS:
            raise ValueError(
                f"Encoded, X would have {rows:,} rows of {width:,} numbers, beyond the limit of "
                f"{MOST_ENCODED_NUMBERS:,} in all. Use fewer rows at a time, or fewer categories."
            )
        if rows * width < _BLOCK_NUMBERS:
            return np.zeros((rows, width), self.dtype)
        # JAX can share an array that starts on a 64-byte boundary, and would copy any other.
        room = np.zeros(rows * width + 16, self.dtype)
        start = -room.ctypes.data % 64 // room.itemsize
        return room[start : start + rows * width].reshape(rows, width)

    def transform(self, table: Any, width: int | None = None) -> np.ndarray:
        """Encodes `table`, adding columns of zeros up to `width`."""
        order, width = self._order(cells.column_names(table)), width or self.n_outputs
        block = max(_BLOCK_NUMBERS // len(self.columns), 256)
        is_numeric = order is None and self.n_numbers == len(self.columns)
        if is_numeric and (matrix := cells.plain_numbers(table)) is not None:
            out = self._allocate(len(matrix), width)
            for start in range(0, len(out), block):
                self._write_numbers(matrix[start : start + block], out[start : start + block])
            return out

        given = cells.read(table)
        pairs = list(zip(self.columns, [given[i] for i in order] if order else given, strict=True))
        out = self._allocate(len(given[0].values), width)
        numbers = [
            found.numbers(column.kind == DATE) for column, found in pairs if column.kind != NAME
        ]
        for start in range(0, len(out) if numbers else 0, block):
            rows = slice(start, start + block)
            self._write_numbers(
                np.stack([values[rows] for values in numbers], axis=1, dtype=float), out[rows]
            )
        for (column, found), place in zip(pairs, self.places, strict=True):
            if column.categories:
                texts, codes = found.texts()
                place_of = {name: i for i, name in enumerate(column.categories, place.start)}
                ones = np.array([place_of.get(text, -1) for text in texts])[codes]
                out[ones >= 0, ones[ones >= 0]] = 1
        return out


def _marking_names(table: Any, nominal: Any) -> list[Cells]:
    """The columns, of which those that `nominal` lists by name or by number are categories."""
    given, names = cells.read(table), cells.column_names(table) or ()
    wanted = np.atleast_1d(np.array([] if nominal is None else nominal, object)).tolist()
    if wanted and len(wanted) == len(given) and all(isinstance(w, bool | np.bool_) for w in wanted):
        wanted = np.flatnonzero(wanted).tolist()
    for one in wanted:
        place = names.index(one) if one in names else one
        if isinstance(place, bool) or place not in range(len(given)):
            raise ValueError(f"categorical_features lists {one!r}, which is no column of X.")
        given[place] = dataclasses.replace(given[place], is_category=True)
    return given


def _is_whole(matrix: np.ndarray) -> bool:
    return matrix.dtype.kind in "biuf" and bool(np.isfinite([matrix.min(), matrix.max()]).all())


def fit(
    table: Any,
    scale: Callable[[list[np.ndarray]], Scaling] = scaling.fit,
    nominal: Any = None,
    keeps_gaps: bool = False,
    dtype: str = "float32",
) -> TableEncoder:
    """Works out how to read each column of `table`."""
    if isinstance(table, np.ndarray) and nominal is None and _is_whole(table):
        columns, numbers = (Column(NUMBER),) * table.shape[1], tuple(table.T)
    else:
        described = (_describe(one, not keeps_gaps) for one in _marking_names(table, nominal))
        columns, numbers = zip(*described, strict=True)
    fitted = scale([n for n in numbers if n is not None])
    encoder = TableEncoder(cells.column_names(table), columns, fitted, keeps_gaps, dtype)
    if not encoder.n_outputs:
        raise ValueError("X has no usable column: all are empty, identifiers or free text.")
    return encoder
