"""The values that replace missing numbers."""

import numpy as np

from .._typing import Array
from ..parallel.block_sizes import STREAM_ELEMENTS, split_into_blocks

# From this many rows, partitioning each column is faster than sorting them all in one call.
MIN_PARTITIONED_ROWS = 1000


def compute_means(numbers: Array, weights: Array | None) -> Array:
    """Return each column's weighted mean, which is not finite if any element is not."""
    # Unlike a sum or a matrix product, einsum does not warn of infinities.
    if weights is None:
        return np.einsum("ij->j", numbers, dtype=np.float64) / len(numbers)
    return np.einsum("i,ij->j", weights / weights.sum(), numbers)


def compute_fill_values(numbers: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return each column's fill value, and whether it has a missing value in a weighted row.

    An incomplete column gets its median, which outliers do not move. A complete column gets its
    mean, which comes free with the test for completeness.
    """
    if weights is not None and not weights.all():
        numbers, weights = numbers[weights > 0], weights[weights > 0]
    fill_values = compute_means(numbers, weights)
    has_missing = ~np.isfinite(fill_values)
    incomplete = np.flatnonzero(has_missing)
    for block in split_into_blocks(len(incomplete), len(numbers), block_elements=STREAM_ELEMENTS):
        columns = incomplete[block]
        fill_values[columns] = _compute_medians(numbers.T[columns], weights)
    return fill_values, has_missing


def _compute_medians(columns: Array, weights: Array | None) -> Array:
    """Return the lower median of each row of `columns`, ignoring NaN; `columns` is overwritten."""
    all_columns = np.arange(len(columns))
    if weights is not None:
        order = columns.argsort(axis=1)  # NaN sorts last
        halves = (~np.isnan(columns) @ weights) * (0.5 - 1e-12)  # absorbs rounding at a tie
        ranks = (weights[order].cumsum(axis=1) >= halves[:, None]).argmax(axis=1)
        return columns[all_columns, order[all_columns, ranks]]
    if columns.shape[1] < MIN_PARTITIONED_ROWS:
        columns.sort(axis=1)
        return columns[all_columns, (np.count_nonzero(columns == columns, axis=1) - 1) // 2]
    medians = np.empty(len(columns))
    for index, column in enumerate(columns):
        rank = (np.count_nonzero(column == column) - 1) // 2
        column.partition(rank)
        medians[index] = column[rank]
    return medians
