"""A scale for each column that outliers, sentinel codes and rare values do not distort.

A column is diffuse if no two adjacent bins, with edges at ±0.27 and ±0.82 standard deviations from
its mean, hold half of its weight. Its scale is then its standard deviation. For any other column:

1. values that differ only by rounding are equal;
2. the core is the shortest interval that holds a fifth of the unequal pairs of rows;
3. differences beyond 15 core lengths (more in a small sample) are dropped;
4. 2 scale² is the mean square of the remaining nonzero differences.

Each step depends only on the weighted distribution of the column, and follows its unit and origin.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._native.robust_scales import measure_value_counts, screen_columns
from .._native.value_counts import count_sorted_rows, count_sparse_columns, merge_value_counts
from .._typing import Array, Table
from ..parallel.block_sizes import STREAM_ELEMENTS, split_into_blocks, split_into_tasks
from ..parallel.threads import parallel_for

# The maximum number of distinct values that a merged summary keeps for one column.
MAX_DISTINCT_VALUES = 2**17

# For one element, in multiply-adds.
SCREEN_COST, SORT_COST = 15, 250

# By the size of an element in bytes; np.finfo is slow for a tiny fit.
EPSILONS = {4: 2.0**-23, 8: 2.0**-52}


class ColumnScales(NamedTuple):
    """Weighted statistics with one entry for each column."""

    mean: Array
    variance: Array
    scale: Array  # 0 for a column that is constant up to rounding
    unequal_fraction: Array  # of the pairs of rows; 1 for a diffuse column


@dataclass(frozen=True)
class ValueCounts:
    """Each column's sorted distinct values and their weights; `+` pools two sets of rows.

    A sum is exact up to `MAX_DISTINCT_VALUES` in a column. Beyond that it pools neighboring
    quantiles, which keeps the mean and variance exact.
    """

    starts: Array  # column m has the entries [starts[m], starts[m + 1])
    values: Array
    weights: Array
    lost_squares: Array  # each column's sum of squares within pooled values
    epsilon: float  # the precision of the input

    def __add__(self, other: ValueCounts) -> ValueCounts:
        starts, values, weights, lost_squares = merge_value_counts(
            (self.starts, self.values, self.weights),
            (other.starts, other.values, other.weights),
            MAX_DISTINCT_VALUES,
        )
        lost_squares += self.lost_squares + other.lost_squares
        return ValueCounts(starts, values, weights, lost_squares, max(self.epsilon, other.epsilon))

    def compute_scales(self) -> ColumnScales:
        """Apply the rule to every column."""
        out = np.empty((4, len(self.lost_squares)))
        measure_value_counts(
            self.starts, self.values, self.weights, self.lost_squares, self.epsilon, out
        )
        return ColumnScales(*out)


def count_column_values(X: Table, weights: Array | None = None) -> ValueCounts:
    """Summarize a dense or CSR table; rows of weight 0 are left out."""
    if sparse.issparse(X):
        columns, row_weights = X.tocsc(), np.ones(X.shape[0]) if weights is None else weights
        starts, values, counts = count_sparse_columns(
            np.asarray(columns.indptr, np.int64),
            np.asarray(columns.data, np.float64),
            row_weights.take(columns.indices),
            row_weights.sum(),
            int(np.count_nonzero(row_weights)),
        )
    else:
        values = np.array(X.T, np.float64, order="C")
        counts = np.ones(values.shape) if weights is None else weights.take(values.argsort())
        values.sort()
        starts = count_sorted_rows(values, counts)
        values, counts = values.ravel()[: starts[-1]], counts.ravel()[: starts[-1]]
    return ValueCounts(starts, values, counts, np.zeros(X.shape[1]), EPSILONS[X.dtype.itemsize])


def compute_robust_scales(X: Table, weights: Array | None = None) -> ColumnScales:
    """Return `count_column_values(X, weights).compute_scales()`, sorting only where necessary."""
    n, d = X.shape
    if sparse.issparse(X) and d > 4 * X.nnz > 0:
        columns, indices = np.unique(X.indices, return_inverse=True)
        out = np.zeros((4, d))
        narrow = sparse.csr_array((X.data, indices, X.indptr), (n, len(columns)))
        out[:, columns] = compute_robust_scales(narrow, weights)
        return ColumnScales(*out)
    if sparse.issparse(X) or not n:
        return count_column_values(X, weights).compute_scales()
    out, epsilon = np.empty((4, d)), EPSILONS[X.itemsize]
    weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
    if X.size <= STREAM_ELEMENTS:
        screen_columns(X, weights, epsilon, out)
    else:
        parallel_for(
            lambda columns: screen_columns(X[:, columns], weights, epsilon, out[:, columns]),
            split_into_tasks(d, SCREEN_COST * n, min_length=4),
            SCREEN_COST * X.size,
        )
    if np.count_nonzero(out[3]) < d:
        remaining = np.flatnonzero(out[3] == 0)

        def measure_columns(block: slice) -> None:
            columns = remaining[block]
            out[:, columns] = count_column_values(X.T[columns].T, weights).compute_scales()

        blocks = split_into_blocks(len(remaining), n, 1, STREAM_ELEMENTS)
        parallel_for(measure_columns, blocks, SORT_COST * n * len(remaining))
    return ColumnScales(out[0], out[1], out[2], out[3])
