"""Encodes a table of mixed types as the matrix that a network takes."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxnn.core import samples
from jaxnn.core.scaling import Scaling
from jaxnn.tabular import cells, columns, copies, dates, outliers, scales
from jaxnn.tabular.cells import Cells
from jaxnn.tabular.columns import DATE, NAME, NUMBER, Column
from jaxnn.tabular.metrics import Metric

MOST_ENCODED_NUMBERS = 2**31
_BLOCK_NUMBERS = 2**16
_FEW_UNKNOWN = 2  # rows with a new name are ordinary, even in a table of so few


@dataclasses.dataclass(frozen=True)
class TableEncoder:
    """Its outputs are scaled numbers, with 0 for a gap; gap flags; one-hot names; calendars.

    Attributes:
        names: the columns' names, if the table had any.
        scaling: of the numbers and dates.
        keeps_gaps: whether a gap in numbers stays NaN instead, for a network that can skip it.
        dtype: of the outputs.
        metric: maps the outputs on to the coordinates in which a network measures distance.
    """

    names: tuple[str, ...] | None
    columns: tuple[Column, ...]
    scaling: Scaling
    keeps_gaps: bool = False
    dtype: str = "float32"
    metric: Metric | None = None

    @property
    def n_numbers(self) -> int:
        return len(self.scaling.center)

    @functools.cached_property
    def _reads_plain_numbers(self) -> bool:
        return all(
            column.kind == NUMBER and not (column.fences or column.is_duration)
            for column in self.columns
        )

    @functools.cached_property
    def _flagged(self) -> list[int]:
        numbers = (column for column in self.columns if column.kind != NAME)
        return [place for place, column in enumerate(numbers) if column.flags_gaps]

    @functools.cached_property
    def n_outputs(self) -> int:
        return len(self.sources)

    @functools.cached_property
    def calendar_start(self) -> int:
        """The first output that comes from a calendar."""
        return self.n_outputs - sum(len(column.calendar_names) for column in self.columns)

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
            *(f"{name} {part}" for name, column in pairs for part in column.calendar_names),
        ]

    @functools.cached_property
    def places(self) -> list[slice]:
        """Each column's outputs: its one number, or its one-hot names. No flag or calendar."""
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
        flags = [numbers[place] for place in self._flagged]
        calendars = [i for i, column in enumerate(self.columns) for _ in column.calendar_names]
        return np.array([*numbers, *flags, *names, *calendars], int)

    def narrowed(self, outputs: np.ndarray) -> tuple["TableEncoder", np.ndarray]:
        """An encoder of only the columns behind these outputs, and which outputs it still has."""
        needed = np.isin(np.arange(len(self.columns)), self.sources[outputs])
        read = tuple(
            column if is_needed else Column(NAME)
            for column, is_needed in zip(self.columns, needed, strict=True)
        )
        kept = np.flatnonzero(needed[self.sources])
        scaling = self.scaling.of(kept[kept < self.n_numbers])
        return dataclasses.replace(self, columns=read, scaling=scaling), kept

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

    def with_metric(
        self, metric: Metric | None, x: np.ndarray
    ) -> tuple["TableEncoder", np.ndarray]:
        """An encoder with this metric, and what it makes of the rows that this one made `x` of."""
        return dataclasses.replace(self, metric=metric), x if metric is None else metric(x)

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

    def _write_calendars(self, numbers: list[np.ndarray], out: np.ndarray) -> None:
        measured, start = (c for c in self.columns if c.kind != NAME), self.calendar_start
        for column, seconds in zip(measured, numbers, strict=True):
            if column.calendar:
                inputs = column.calendar.inputs(seconds)
                out[:, start : start + inputs.shape[1]] = inputs
                start += inputs.shape[1]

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

    def transform(self, table: Any, width: int | None = None, learns: bool = False) -> np.ndarray:
        """Encodes `table`, adding columns of zeros up to `width`.

        It warns of a column whose names are mostly unknown; or of any unknown one, if the model
        `learns` from these rows and so will miss it.
        """
        encoded = self._encode(table, width or self.n_outputs, learns)
        return encoded if self.metric is None else self.metric(encoded)

    def _encode(self, table: Any, width: int, learns: bool) -> np.ndarray:
        order = self._order(cells.column_names(table))
        block = max(_BLOCK_NUMBERS // len(self.columns), 256)
        is_numeric = order is None and self._reads_plain_numbers
        if is_numeric and (matrix := cells.plain_numbers(table)) is not None:
            out = self._allocate(len(matrix), width)
            for start in range(0, len(out), block):
                self._write_numbers(matrix[start : start + block], out[start : start + block])
            return out

        given = cells.read(table)
        pairs = list(zip(self.columns, [given[i] for i in order] if order else given, strict=True))
        out = self._allocate(len(given[0].values), width)
        numbers = [column.numbers(found) for column, found in pairs if column.kind != NAME]
        for start in range(0, len(out) if numbers else 0, block):
            rows = slice(start, start + block)
            self._write_numbers(
                np.stack([values[rows] for values in numbers], axis=1, dtype=float), out[rows]
            )
        self._write_calendars(numbers, out)
        for (column, found), place in zip(pairs, self.places, strict=True):
            if column.categories:
                which, is_unknown = column.category_numbers(found)
                out[which >= 0, place.start + which[which >= 0]] = 1
                if is_unknown.sum() > (0 if learns else max(len(out) / 2, _FEW_UNKNOWN)):
                    _report_unknown(found, is_unknown)
        return out


def _report_unknown(given: Cells, is_unknown: np.ndarray) -> None:
    warnings.warn(
        f"Column {given.label} has values that were unseen or rare when its categories were fixed, "
        f"such as {str(given.values[is_unknown.argmax()])!r}, in {is_unknown.sum():,} of "
        f"{len(is_unknown):,} rows. The model ignores them; only a new `fit` can learn them.",
        stacklevel=3,
    )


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


def _records(numbers: list[np.ndarray], y: np.ndarray | None, rows: int) -> np.ndarray:
    """A number for each row, which copies share. Only measurements can tell copies from chance."""
    levels = (len(np.unique(samples.take(values, 4096))) for values in numbers)
    if all(count <= copies.FEW_LEVELS for count in levels):
        return np.arange(rows)
    targets = None if y is None else np.unique(y, return_inverse=True)[1].reshape(y.shape)
    return copies.distinct_rows((numbers, targets))


def _describe(
    given: list[Cells], y: np.ndarray | None, flags_gaps: bool
) -> tuple[tuple[Column, ...], list[np.ndarray]]:
    """How to read each column, and the numbers of those that have any."""
    described, numbers = {}, []
    for place, one in enumerate(given):
        if column := columns.as_measurements(one):
            values = column.numbers(one)
            gaps = np.isnan(values)
            if gaps.all():
                described[place] = Column(NAME)  # so that whatever it holds later is ignored
                continue
            described[place] = dataclasses.replace(
                column, flags_gaps=flags_gaps and bool(gaps.any())
            )
            numbers.append(values)
    records = functools.cache(lambda: _records(numbers, y, len(given[0].values)))
    read = (
        described.get(place) or columns.as_names(one, records) for place, one in enumerate(given)
    )
    return tuple(read), numbers


def _with_fences(
    read: tuple[Column, ...],
    numbers: list[np.ndarray],
    suspects: Iterable[bool],
    y: np.ndarray | None,
) -> tuple[tuple[Column, ...], list[np.ndarray]]:
    """The columns and their numbers, with the wild cells of the suspects turned into gaps."""
    fenced, numbers = list(read), list(numbers)
    places = [place for place, column in enumerate(read) if column.kind != NAME]
    for number, (place, is_suspect) in enumerate(zip(places, suspects, strict=True)):
        if is_suspect and (fences := outliers.fences(numbers[number], y)):
            flags_gaps = read[place].flags_gaps or y is not None
            fenced[place] = dataclasses.replace(read[place], fences=fences, flags_gaps=flags_gaps)
            numbers[number] = fenced[place].fenced(numbers[number])
    return tuple(fenced), numbers


def _with_calendars(read: tuple[Column, ...], numbers: list[np.ndarray]) -> tuple[Column, ...]:
    places = [place for place, column in enumerate(read) if column.kind != NAME]
    values = dict(zip(places, numbers, strict=True))
    return tuple(
        dataclasses.replace(c, calendar=dates.fit(values[place])) if c.kind == DATE else c
        for place, c in enumerate(read)
    )


def _report_fences(encoder: TableEncoder) -> None:
    """Without a target, nothing shows that far cells are not a small cluster of their own."""
    for name, column in zip(encoder.column_names, encoder.columns, strict=True):
        if column.fences:
            warnings.warn(
                f"Column {name!r} has a few wild values, which count as gaps. If they are true, "
                "take the column's logarithm.",
                stacklevel=3,
            )


def _ranges(table: Any, numbers: list[np.ndarray]) -> np.ndarray:
    if type(table) is np.ndarray and table.dtype.kind in "iuf" and table.shape[1] == len(numbers):
        # A matrix is quicker as a whole than by columns.
        return np.fmax.reduce(table).astype(float) - np.fmin.reduce(table)
    return np.array([float(np.nanmax(values)) - float(np.nanmin(values)) for values in numbers])


def fit(
    table: Any,
    scale: Callable[[list[np.ndarray]], Scaling] = scales.by_quartiles,
    *,
    y: np.ndarray | None = None,
    nominal: Any = None,
    sets_fences: bool = False,
    reads_calendars: bool = False,
    keeps_gaps: bool = False,
    dtype: str = "float32",
) -> TableEncoder:
    """Works out how to read each column of `table`.

    Args:
        table: a frame or a matrix.
        scale: one of `scales`, for the numbers.
        y: the target, which helps to tell copies from other rows, and slips from true extremes.
        nominal: the names or numbers of further columns that hold categories.
        sets_fences: whether wild cells count as gaps. Otherwise `scale` may tame them.
        reads_calendars: whether dates also give their weekday, season and time of day.
        keeps_gaps, dtype: as in `TableEncoder`.
    """
    if type(table) is np.ndarray and nominal is None and _is_whole(table):
        read, numbers = (Column(NUMBER),) * table.shape[1], list(table.T)
    else:
        read, numbers = _describe(_marking_names(table, nominal), y, not keeps_gaps)
    scaling = scale(numbers)
    if sets_fences and numbers:
        suspects = (
            outliers.may_be_wild(numbers, _ranges(table, numbers)) if y is None else scaling.tamed
        )
        plain, (read, numbers) = read, _with_fences(read, numbers, suspects, y)
        scaling = scaling if read == plain else scale(numbers)
    if y is not None and y.dtype.kind == "f":
        scaling = scales.straightened(scaling, numbers, y)
    if reads_calendars:
        read = _with_calendars(read, numbers)
    encoder = TableEncoder(cells.column_names(table), read, scaling, keeps_gaps, dtype)
    if y is None:
        _report_fences(encoder)
    if not encoder.n_outputs:
        raise ValueError("X has no usable column: all are empty, identifiers or free text.")
    return encoder
