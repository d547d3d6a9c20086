"""The numeric features that a metric is learned on: imputed numbers, then 0/1 indicators."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..encoding.parser import ParsedTable, TableParser

# An indicator needs this many rows, and a column has at most this many; see `ensemble.effects`.
MIN_INDICATOR_ROWS = 3
MAX_INDICATORS = 40

# A repeated extreme value is a code for "missing" if it lies this many ranges beyond the others.
SENTINEL_DISTANCE = 3
MIN_VALUES_BESIDE_SENTINEL = 12


class FeatureLayout(NamedTuple):
    """For each feature: its original column, and the index of the variable that it is part of."""

    columns: Array
    variables: Array


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Turns a `ParsedTable` into a complete float64 matrix with at least one column."""

    sentinels: Array  # (2, numbers): the low and the high code for "missing", or NaN
    fill_values: Array  # (numbers,)
    number_indices: Array  # the numbers that vary
    missing_indices: Array  # indicators, as flat indices of (NaN | low code | high code, number)
    level_indices: Array  # for each level indicator, its categorical feature
    level_codes: Array  # its level,
    level_defaults: Array  # and its value for an unseen level

    @classmethod
    def fit(cls, table: ParsedTable) -> FeatureMap:
        """Choose the features from the training rows."""
        number_count = table.numbers.shape[1]
        sentinels = np.full((2, number_count), np.nan)
        fill_values = np.zeros(number_count)
        varies = np.zeros(number_count, bool)
        has_indicator = np.zeros((3, number_count), bool)
        for index, column in enumerate(table.numbers.T):
            values = np.sort(column[~np.isnan(column)])
            if not len(values):
                continue
            sentinels[:, index] = -_find_high_sentinel(-values[::-1]), _find_high_sentinel(values)
            values = values[(values != sentinels[:, index, None]).all(axis=0)]
            fill_values[index] = values[len(values) // 2]
            varies[index] = values[0] < values[-1]
            has_indicator[0, index] = np.count_nonzero(np.isnan(column)) >= MIN_INDICATOR_ROWS
        has_indicator[1:] = ~np.isnan(sentinels)
        levels = [
            (index, code)
            for index, codes in enumerate(table.codes.T)
            for code in _choose_levels(codes)
        ]
        level_indices, level_codes = np.array(levels, np.int64).reshape(-1, 2).T.copy()
        # One indicator stands for two levels, so an unseen level lies between them.
        is_binary = np.bincount(level_indices)[level_indices] == 1
        is_binary &= (table.codes >= 0).all(axis=0)[level_indices]
        return cls(
            sentinels,
            fill_values,
            np.flatnonzero(varies),
            np.flatnonzero(has_indicator),
            level_indices,
            level_codes,
            is_binary / 2,
        )

    @property
    def feature_count(self) -> int:
        """The columns of `compute_values`; a table without information gets one of zeros."""
        return len(self.number_indices) + len(self.missing_indices) + len(self.level_codes) or 1

    def compute_values(self, table: ParsedTable) -> Array:
        """Return the (rows, features) matrix."""
        numbers = table.numbers
        flags = np.stack([np.isnan(numbers), *(numbers == each for each in self.sentinels)], axis=1)
        codes = table.codes[:, self.level_indices]
        parts = [
            np.where(flags.any(axis=1), self.fill_values, numbers)[:, self.number_indices],
            flags.reshape(len(numbers), -1)[:, self.missing_indices],
            np.where(codes < 0, self.level_defaults, codes == self.level_codes),
        ]
        values = np.concatenate(parts, axis=1)
        return values if values.shape[1] else np.zeros((len(values), 1))

    def create_layout(self, parser: TableParser) -> FeatureLayout:
        """Relate the features to the original columns. A category's levels are one variable."""
        numbers = np.append(
            self.number_indices, self.missing_indices % max(1, len(self.fill_values))
        )
        columns = np.append(parser.number_columns[numbers], parser.code_columns[self.level_indices])
        if not len(columns):
            return FeatureLayout(np.zeros(1, np.int64), np.zeros(1, np.int64))
        categories = np.unique(self.level_indices, return_inverse=True)[1]
        return FeatureLayout(columns, np.append(np.arange(len(numbers)), len(numbers) + categories))


def _find_high_sentinel(values: Array) -> float:
    """Return the largest of the sorted `values` if it is a code such as 9999, and else NaN."""
    others = values[: values.searchsorted(values[-1])]
    if len(values) - len(others) < MIN_INDICATOR_ROWS:
        return np.nan
    if np.count_nonzero(others[1:] > others[:-1]) + 1 < MIN_VALUES_BESIDE_SENTINEL:
        return np.nan
    # The range starts at a quantile, so that a low code does not hide a high one.
    distance = values[-1] / 2 - others[-1] / 2
    half_range = others[-1] / 2 - others[len(others) // 2] / 2
    is_far = distance / (2 * SENTINEL_DISTANCE) > half_range > 0
    return values[-1] if is_far else np.nan


def _choose_levels(codes: Array) -> Array:
    """Return the most frequent levels; of two levels, only one."""
    counts = np.bincount(codes + 1)
    level_count = np.count_nonzero(counts)
    order = np.argsort(-counts[1:], kind="stable")
    return order[counts[1:][order] > 0][: MAX_INDICATORS if level_count > 2 else level_count - 1]
