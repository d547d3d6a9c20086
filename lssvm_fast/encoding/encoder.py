"""Stage 2 of the encoding: a parsed table to a complete matrix, with indicator columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..parallel.block_sizes import split_into_blocks
from .calendar import CYCLE_SECONDS
from .imputation import compute_fill_values
from .indicators import Indicators
from .parser import CYCLE, ParsedTable, TableParser
from .values import NUMBER


class _Layout(NamedTuple):
    """The index of each output. The last four arrays join the `Indicators` of all features."""

    output_columns: Array
    number_outputs: Array
    missing_outputs: Array  # -1 for a feature without an indicator
    code_offsets: Array
    first: Array
    second: Array | None
    values: Array


@dataclass(eq=False)
class Encoding:
    """A parser, and what stage 2 has learned of each of its numeric features.

    Outputs are in the order of the original columns: a value, its cycles, then its missing-value
    indicator; or a categorical column's indicators.
    """

    parser: TableParser
    fill_values: Array
    # The numeric features that have a missing-value indicator.
    missing_features: Array = field(default_factory=lambda: np.empty(0, np.intp))

    @cached_property
    def is_passthrough(self) -> bool:
        """Whether a complete numeric table is its own encoding."""
        kinds = self.parser.column_kinds
        return not len(self.missing_features) and kinds.count(NUMBER) == len(kinds)

    @property
    def output_columns(self) -> Array:
        """The original column of each output."""
        return self._layout.output_columns

    @property
    def output_count(self) -> int:
        """The number of outputs."""
        return len(self.fill_values if self.is_passthrough else self.output_columns)

    @cached_property
    def _indicators(self) -> list[Indicators]:
        return [Indicators.from_levels(levels) for levels in self.parser.levels.values()]

    @cached_property
    def _layout(self) -> _Layout:
        parser, indicators = self.parser, self._indicators
        widths = np.array([len(feature.names) for feature in indicators], np.intp)
        sources = np.concatenate(
            [
                parser.number_columns,
                parser.number_columns[self.missing_features],
                np.repeat(parser.code_columns, widths),
            ]
        )
        order = sources.argsort(kind="stable")
        outputs = order.argsort()
        number_count = len(parser.number_columns)
        code_start = number_count + len(self.missing_features)
        missing_outputs = np.full(number_count, -1)
        missing_outputs[self.missing_features] = outputs[number_count:code_start]
        lengths = parser.level_counts + 1
        starts = np.repeat(outputs[code_start + widths.cumsum() - widths], lengths)
        empty = np.empty(0, np.intp)
        first = starts + np.concatenate([empty, *(feature.first for feature in indicators)])
        second = starts + np.concatenate([empty, *(feature.second for feature in indicators)])
        return _Layout(
            output_columns=sources[order],
            number_outputs=outputs[:number_count],
            missing_outputs=missing_outputs,
            code_offsets=lengths.cumsum() - lengths + 1,
            first=first,
            second=second if (first != second).any() else None,
            values=np.concatenate([empty, *(feature.values for feature in indicators)]),
        )

    def expand_table(self, parsed: ParsedTable) -> Array:
        """Return the complete float64 matrix of shape (rows, `output_count`)."""
        layout, row_count = self._layout, len(parsed.numbers)
        # Built transposed and in blocks of columns, so that temporaries stay in the cache.
        transposed = np.zeros((len(layout.output_columns), row_count))
        numbers, codes = parsed.numbers.T, parsed.codes.T
        for block in split_into_blocks(len(numbers), row_count):
            is_missing = np.isnan(numbers[block])
            outputs = layout.number_outputs[block]
            if len(outputs) == 1:  # a long column is written in place
                transposed[outputs[0]] = numbers[block.start]
                transposed[outputs[0], is_missing[0]] = self.fill_values[block.start]
            else:
                transposed[outputs] = np.where(
                    is_missing, self.fill_values[block, None], numbers[block]
                )
            outputs = layout.missing_outputs[block]
            has_indicator = outputs >= 0
            transposed[outputs[has_indicator]] = is_missing[has_indicator]
        elements, rows = transposed.reshape(-1), np.arange(row_count)
        for block in split_into_blocks(len(codes), row_count):
            slots = codes[block] + layout.code_offsets[block, None]
            values = layout.values.take(slots)
            for table in (layout.first, layout.second):
                if table is not None:
                    elements[table.take(slots) * row_count + rows] = values
        return transposed.T

    def list_output_names(self, column_names: Sequence[str]) -> list[str]:
        """Return a distinct name for each output, such as "age", "age_missing" and "city_Oslo"."""
        suffixes: list[list[str]] = [[] for _ in column_names]
        parser = self.parser
        for index in np.unique(parser.number_columns).tolist():
            cycles = parser.cycles.get(index, ())
            suffixes[index] = [""] + [f"_{name}_{f}" for name in cycles for f in ("sin", "cos")]
        for index in parser.number_columns[self.missing_features].tolist():
            suffixes[index].append("_missing")
        for index, indicators in zip(parser.levels, self._indicators, strict=True):
            suffixes[index] = [f"_{name}" for name in indicators.names]
        names, used = [], set(column_names)
        for column_name, column_suffixes in zip(column_names, suffixes, strict=True):
            for suffix in column_suffixes:
                name = column_name + suffix
                while suffix and name in used:
                    name += "_"
                used.add(name)
                names.append(name)
        return names

    def convert_gradient(self, encoded: Array, gradient: Array) -> Array:
        """Apply the chain rule to a gradient in the outputs, at the rows `encoded`.

        The last axis of the result has the original columns: per second for dates and times, NaN
        for categories, which have no derivative, and 0 for ignored columns.
        """
        parser, outputs = self.parser, self._layout.number_outputs
        is_value = parser.number_kinds != CYCLE
        result = np.zeros((*gradient.shape[:-1], len(parser.column_kinds)))
        result[..., parser.code_columns] = np.nan
        result[..., parser.number_columns[is_value]] = gradient[..., outputs[is_value]]
        points = np.expand_dims(encoded, tuple(range(1, gradient.ndim - 1)))
        for index, cycles in parser.cycles.items():
            sines = outputs[parser.number_columns == index][1::2]
            for name, sine in zip(cycles, sines, strict=True):
                slope = gradient[..., sine] * points[..., sine + 1]
                slope -= gradient[..., sine + 1] * points[..., sine]
                result[..., index] += 2 * np.pi / CYCLE_SECONDS[name] * slope
        return result


def fit_encoding(
    parser: TableParser, parsed: ParsedTable, weights: Array | None = None
) -> Encoding:
    """Learn stage 2 from the training rows that `fit_parser` returned."""
    if not len(parser.number_columns) and not parser.levels:
        raise ValueError(
            "X has no usable column: each is empty, or is text that never repeats (an identifier "
            "or free text). If X was read from a file, check the separator."
        )
    fill_values, has_missing = compute_fill_values(parsed.numbers, weights)
    is_cycle = parser.number_kinds == CYCLE
    fill_values[is_cycle] = 0  # equally far from every phase
    return Encoding(parser, fill_values, np.flatnonzero(has_missing & ~is_cycle))


def create_passthrough_encoding(means: Array) -> Encoding:
    """Return the encoding of a complete numeric table with these column means."""
    return Encoding(_get_numeric_parser(len(means)), means)


@lru_cache(maxsize=4)
def _get_numeric_parser(column_count: int) -> TableParser:
    return TableParser((NUMBER,) * column_count)
