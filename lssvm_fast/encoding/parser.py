"""Stage 1 of the encoding: raw columns to a matrix of numbers and a matrix of level codes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from .calendar import choose_cycles, write_cycles
from .inference import create_value_error, infer_kind
from .levels import Levels
from .readers import RawColumn, TableReader, open_table
from .values import (
    CATEGORY,
    DATETIME,
    IGNORED,
    MISSING,
    NUMBER,
    TIME,
    DistinctValues,
    convert_temporal_array,
    factorize_column,
)

CYCLE = "cycle"


class ParsedTable(NamedTuple):
    """Rows in compact form. Both matrices may be read-only, and of either memory order."""

    numbers: Array  # (rows, numeric features) float64; NaN is missing; never infinite
    codes: Array  # (rows, categorical features) int32; -1 is a rare or unseen level

    def take_rows(self, rows: Array | slice) -> ParsedTable:
        """Keep some rows."""
        return ParsedTable(self.numbers[rows], self.codes[rows])


@dataclass(frozen=True, eq=False)
class TableParser:
    """How to read each original column. Features are in the order of their columns.

    A kind is "number", "datetime", "time", "duration", "category" or "ignored". An ignored column
    (empty, or an identifier) has no feature. `levels` and `cycles` are keyed by column index.
    """

    column_kinds: tuple[str, ...]
    levels: dict[int, Levels] = field(default_factory=dict)
    cycles: dict[int, tuple[str, ...]] = field(default_factory=dict)

    @cached_property
    def _kinds(self) -> Array:
        return np.array(self.column_kinds)

    @cached_property
    def number_columns(self) -> Array:
        """The original column of each numeric feature."""
        feature_counts = ((self._kinds != CATEGORY) & (self._kinds != IGNORED)).astype(np.intp)
        for index, cycles in self.cycles.items():
            feature_counts[index] += 2 * len(cycles)
        return np.repeat(np.arange(len(feature_counts)), feature_counts)

    @cached_property
    def number_kinds(self) -> Array:
        """The kind of each numeric feature: its column's, or "cycle" for a sine or cosine."""
        is_first = np.diff(self.number_columns, prepend=-1) > 0
        return np.where(is_first, self._kinds[self.number_columns], CYCLE)

    @cached_property
    def code_columns(self) -> Array:
        """The original column of each categorical feature."""
        return np.array(list(self.levels), np.intp)

    @cached_property
    def level_counts(self) -> Array:
        """The number of levels of each categorical feature. Code 0 is the most frequent."""
        return np.array([len(levels.names) for levels in self.levels.values()], np.intp)

    @cached_property
    def _value_features(self) -> tuple[Array, Array, Array]:
        """The features other than cycles, their columns, and which of those hold plain numbers."""
        features = np.flatnonzero(self.number_kinds != CYCLE)
        return features, self.number_columns[features], self.number_kinds[features] == NUMBER

    def parse_table(self, X: Any) -> ParsedTable:
        """Convert a dense table with the training columns, whatever their dtypes are now."""
        reader = open_table(X, needs_dtypes=False)
        if reader.column_count != len(self.column_kinds):
            raise ValueError(
                f"X has {reader.column_count} features, but {len(self.column_kinds)} are expected."
            )
        codes = np.empty((reader.row_count, len(self.levels)), np.int32, order="F")
        for feature, (index, levels) in enumerate(self.levels.items()):
            codes[:, feature] = levels.find_codes(factorize_column(reader.read_column(index)))
        return ParsedTable(self._parse_numbers(reader), codes)

    def _parse_numbers(self, reader: TableReader) -> Array:
        features, columns, is_number = self._value_features
        is_native = is_number & reader.is_numeric[columns]
        native_count = np.count_nonzero(is_native)
        if 0 < native_count == len(self.number_columns):
            numbers = reader.read_numbers(columns)
        else:
            numbers = np.empty((reader.row_count, len(self.number_columns)), order="F")
            if native_count:
                numbers[:, features[is_native]] = reader.read_numbers(columns[is_native])
            remaining = zip(
                features[~is_native].tolist(), columns[~is_native].tolist(), strict=True
            )
            for feature, index in remaining:
                values = _convert_column(reader, index, self.column_kinds[index])
                numbers[:, feature] = values
                if index in self.cycles:
                    write_cycles(values, self.cycles[index], numbers[:, feature + 1 :])
        if (is_infinite := np.isinf(numbers)).any():
            row, feature = np.argwhere(is_infinite)[0].tolist()
            column = reader.describe_column(int(self.number_columns[feature]))
            raise ValueError(
                f"X contains infinity in {column}, row {row}. Replace it with a finite number, "
                "or with NaN to have it imputed."
            )
        return numbers


def fit_parser(
    X: Any, weights: Array | None = None, categorical_features: Any = "from_dtype"
) -> tuple[TableParser, ParsedTable]:
    """Learn how to read the columns of a dense table, and return it parsed.

    `weights` are checked sample weights; rows of weight 0 are parsed but decide nothing.
    """
    reader = open_table(X)
    is_categorical = _resolve_categorical_features(reader, categorical_features)
    # A whole number counts as repeated rows, and a weight below 1 as one row.
    row_counts = None if weights is None else np.where(weights > 0, np.maximum(weights, 1), 0)
    rows = slice(None) if weights is None else np.flatnonzero(weights)
    kinds = [NUMBER] * reader.column_count
    all_levels = {}
    all_cycles: dict[int, tuple[str, ...]] = {}
    for index in np.flatnonzero(is_categorical | ~reader.is_numeric).tolist():
        column = reader.read_column(index)
        if is_categorical[index]:
            column = factorize_column(column)
        if isinstance(column, DistinctValues):
            counts = np.bincount(column.codes, row_counts, len(column.values))
            kind = CATEGORY if is_categorical[index] else infer_kind(reader, index, column, counts)
            if kind == CATEGORY:
                levels = Levels.from_counts(column, counts)
                if any(levels.names):
                    all_levels[index] = levels
                else:
                    kind = IGNORED
        else:
            kind, values = _convert_array(column)
            kind = IGNORED if np.isnan(values[rows]).all() else kind
        if kind == TIME:
            all_cycles[index] = ("day",)
        elif kind == DATETIME:
            seconds = _convert_column(reader, index, kind)[rows]
            if cycles := choose_cycles(seconds[~np.isnan(seconds)]):
                all_cycles[index] = cycles
        kinds[index] = kind
    parser = TableParser(tuple(kinds), all_levels, all_cycles)
    return _ignore_empty_columns(parser, parser.parse_table(reader), rows)


def _ignore_empty_columns(
    parser: TableParser, parsed: ParsedTable, rows: Array | slice
) -> tuple[TableParser, ParsedTable]:
    is_empty = np.isnan(parsed.numbers[0 if isinstance(rows, slice) else rows[0]])
    is_empty[is_empty] = np.isnan(parsed.numbers[:, is_empty])[rows].all(axis=0)
    if not is_empty.any():
        return parser, parsed
    kinds = list(parser.column_kinds)
    for index in parser.number_columns[is_empty]:
        kinds[index] = IGNORED
    parser = TableParser(tuple(kinds), parser.levels, parser.cycles)
    return parser, ParsedTable(parsed.numbers[:, ~is_empty], parsed.codes)


def _convert_array(column: Array) -> tuple[str, Array]:
    return convert_temporal_array(column) if column.dtype.kind in "Mm" else (NUMBER, column)


def _convert_column(reader: TableReader, index: int, kind: str) -> Array:
    """Return a column as numbers, or raise if it has a value of another kind."""
    column: RawColumn = reader.read_column(index)
    if not isinstance(column, DistinctValues):
        found_kind, values = _convert_array(column)
        if found_kind == kind or np.isnan(values).all():
            return values
        column = factorize_column(column)
    types, numbers = column.parsed
    if not set(types) <= {kind, MISSING}:
        # A categorical dtype can list values that no row has.
        is_invalid = ~np.isin(types, (kind, MISSING))[column.codes]
        if is_invalid.any():
            reason = (
                f"which is not a {kind} like the column's training values. Convert it (dates in "
                "ISO format, numbers with a decimal point), or replace it with a missing value."
            )
            code = column.codes[is_invalid.argmax()]
            raise create_value_error(reader, index, column, code, reason)
    return numbers.take(column.codes)


def _resolve_categorical_features(reader: TableReader, selection: Any) -> Array:
    """Mark the columns that `categorical_features` declares to be categorical."""
    if isinstance(selection, str) and selection == "from_dtype":
        return reader.find_categorical_dtypes()
    is_categorical = np.zeros(reader.column_count, bool)
    if selection is None:
        return is_categorical
    selected = np.asarray(selection)
    if selected.ndim != 1 or (selected.size and selected.dtype.kind not in "biuUOT"):
        raise ValueError(
            "categorical_features must be 'from_dtype', None, a boolean mask, or a list of column "
            f"indices or names, not {selection!r}."
        )
    if selected.dtype.kind == "b":
        if len(selected) != reader.column_count:
            raise ValueError(
                f"categorical_features is a boolean mask of length {len(selected)}, but X has "
                f"{reader.column_count} columns."
            )
        return selected
    for key in selected.tolist():
        if isinstance(key, str):
            if reader.labels is None or key not in reader.labels:
                found = "no column names" if reader.labels is None else f"columns {reader.labels}"
                raise ValueError(f"categorical_features names {key!r}, but X has {found}.")
            key = reader.labels.index(key)
        elif not 0 <= key < reader.column_count:
            raise ValueError(
                f"categorical_features has index {key}, but X has {reader.column_count} columns."
            )
        is_categorical[key] = True
    return is_categorical
