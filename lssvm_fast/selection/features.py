"""The numeric features that represent each original column in the tests.

A column has one primary feature and possibly some secondary ones:

    number     the value, imputed with the median; an indicator of missing values
    date       seconds; calendar cycles and the indicator of missing values
    category   the level code; indicators of the most frequent levels
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Table
from ..encoding.parser import CYCLE, ParsedTable, TableParser
from ..inputs.column_statistics import standardize_columns
from .univariate_tests import sum_by_level

# Indicators let a category take part in interactions. The category test covers all levels.
MAX_LEVEL_INDICATORS = 8

FOLD_COUNT = 5

# A level's effect is shrunk as if it had this many more rows with an effect of 0.
PRIOR_ROW_COUNT = 2


class FeatureTable(NamedTuple):
    """Finite features, with each column's primary feature before its secondary ones."""

    values: Table
    source_columns: Array  # the original column of each feature
    is_category: Array  # whether each feature holds level codes, from 0
    column_count: int

    @classmethod
    def from_numeric(cls, X: Table) -> FeatureTable:
        """Use each column of a finite table as its only feature."""
        column_count = X.shape[1]
        return cls(X, np.arange(column_count), np.zeros(column_count, bool), column_count)

    def mark_primary_features(self) -> Array:
        """Return whether each feature is the first of its column."""
        is_primary = np.zeros(len(self.source_columns), bool)
        is_primary[np.unique(self.source_columns, return_index=True)[1]] = True
        return is_primary

    def compute_penalties(self) -> Array:
        """Return the log test counts that make a column's secondary features count as one."""
        secondary_counts = np.maximum(np.bincount(self.source_columns) - 1, 1)
        penalties = np.log(secondary_counts)[self.source_columns]
        return np.where(self.mark_primary_features(), 0, penalties)


def expand_features(parser: TableParser, parsed: ParsedTable, weights: Array) -> FeatureTable:
    """Build the features of parsed rows, whose `weights` are positive."""
    numbers = np.array(parsed.numbers, order="F")
    is_missing = np.isnan(numbers)
    is_incomplete = is_missing.any(axis=0)
    for index in np.flatnonzero(is_incomplete):
        is_known = ~is_missing[:, index]
        known = numbers[is_known, index]
        numbers[~is_known, index] = (
            np.quantile(known, 0.5, method="inverted_cdf", weights=weights[is_known])
            if len(known)
            else 0
        )
    has_indicator = is_incomplete & (parser.number_kinds != CYCLE)
    codes = parsed.codes + 1  # 0 pools the rare levels
    # With two values, the code is already an indicator.
    is_category = np.array([np.count_nonzero(np.bincount(c)) > 2 for c in codes.T], bool)
    for index in np.flatnonzero(~is_category):
        # In the order of the names, not of the counts, a 0/1 category equals a 0/1 number.
        names = parser.levels[parser.code_columns[index]].names
        codes[:, index] = np.argsort(np.argsort(["", *names], kind="stable"))[codes[:, index]]
    blocks = [numbers, codes, is_missing[:, has_indicator]]
    sources = [parser.number_columns, parser.code_columns, parser.number_columns[has_indicator]]
    for index in np.flatnonzero(is_category):
        indicator_count = min(parser.level_counts[index], MAX_LEVEL_INDICATORS)
        blocks.append(parsed.codes[:, index, None] == np.arange(indicator_count))
        sources.append(np.full(indicator_count, parser.code_columns[index]))

    source_columns = np.concatenate(sources)
    holds_codes = np.zeros(len(source_columns), bool)
    holds_codes[numbers.shape[1] + np.flatnonzero(is_category)] = True
    values = np.concatenate(blocks, axis=1, dtype=np.float64)
    return FeatureTable(values, source_columns, holds_codes, len(parser.column_kinds))


def compute_level_effects(codes: Array, outputs: Array, weights: Array) -> Array:
    """Return each row's level mean of the outputs, estimated without the row's own fold.

    This one standardized feature represents a category of any size in the models. Several
    outputs are projected on the direction in which the levels differ most. Rows must be shuffled.
    """
    weights = weights / weights.mean()
    weighted = weights[:, None] * outputs
    level_sums = sum_by_level(codes, weighted)
    level_weights = np.bincount(codes, weights) + PRIOR_ROW_COUNT
    between_scatter = level_sums.T @ (level_sums / level_weights[:, None])
    projected = weighted @ np.linalg.eigh(between_scatter).eigenvectors[:, -1]

    fold_codes = codes * FOLD_COUNT + np.arange(len(codes)) % FOLD_COUNT
    sums = np.bincount(codes, projected)[codes] - np.bincount(fold_codes, projected)[fold_codes]
    effects = sums / (level_weights[codes] - np.bincount(fold_codes, weights)[fold_codes])
    return standardize_columns(effects[:, None], weights)[:, 0]
