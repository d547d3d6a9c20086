"""Column-major arrays that are computed in parallel, one block of columns at a time.

The blocks do not depend on the thread count, so neither does the rounding.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._typing import Array, Table
from ..inputs.column_statistics import standardize_columns
from ..parallel.block_sizes import split_into_blocks
from ..parallel.threads import parallel_for

# The cost of gathering one element, and of sorting it, in multiply-adds.
GATHER_COST = 100
SORT_COST = 600


def split_columns(row_count: int, column_count: int) -> list[slice]:
    """Return blocks of columns that fit in the cache."""
    return split_into_blocks(column_count, row_count, min_length=2)


def map_column_blocks(
    compute_block: Callable[[slice], Array],
    shape: tuple[int, int],
    dtype: DTypeLike = np.float32,
    element_cost: float = GATHER_COST,
) -> Array:
    """Return the array whose `[:, block]` is `compute_block(block)`."""
    result = np.empty(shape, dtype, order="F")
    parallel_for(
        lambda block: np.copyto(result[:, block], compute_block(block), casting="unsafe"),
        split_columns(*shape),
        element_cost * result.size,
    )
    return result


def take_elements(X: Table, rows: Array, columns: Array | None = None) -> Array:
    """Return `X[rows][:, columns]` as a dense, column-major array."""
    indices = np.arange(X.shape[1]) if columns is None else columns
    if sparse.issparse(X):
        return X[rows][:, indices].toarray(order="F")

    def gather_block(block: slice) -> Array:
        if X.flags.f_contiguous and len(X) <= 8 * len(rows):
            return X.T[indices[block]].take(rows, axis=1).T
        return X[rows[:, None], indices[block]]

    return map_column_blocks(gather_block, (len(rows), len(indices)), X.dtype)


def compute_doubled_ranks(X: Array) -> Array:
    """Return 2 * rank + 1 within each column, counted from 0; ties get their mean rank."""
    row_count = len(X)

    def rank_block(block: slice) -> Array:
        columns = np.ascontiguousarray(X[:, block].T)
        offsets = row_count * np.arange(len(columns))[:, None]
        order = (np.argsort(columns) + offsets).ravel()
        values = columns.ravel()[order]
        is_run_start = np.ones(len(order) + 1, bool)
        is_run_start[1:-1] = values[1:] != values[:-1]
        is_run_start[::row_count] = True
        edges = np.flatnonzero(is_run_start)
        ranks = np.empty(columns.shape, np.int64)
        ranks.ravel()[order] = np.repeat(edges[:-1] + edges[1:], np.diff(edges))
        return (ranks - 2 * offsets).T

    return map_column_blocks(rank_block, X.shape, np.uint32, SORT_COST)


def clip_outliers(X: Array) -> Array:
    """Return a float64 copy without the few extreme values that would dominate a variance."""
    values = np.array(X, np.float64, order="F")
    tail_count = min(1 + len(X) // 400, (len(X) - 1) // 2)
    ordered = np.sort(values, axis=0)
    low = ordered[tail_count]
    high = ordered[-1 - tail_count]
    margin = np.where(high > low, high - low, np.inf)
    return np.clip(values, low - margin, high + margin, out=values)


def standardize_clipped(X: Array, weights: Array, dtype: DTypeLike = np.float64) -> Array:
    """Standardize each column after clipping its outliers."""
    return map_column_blocks(
        lambda block: standardize_columns(clip_outliers(X[:, block]), weights),
        X.shape,
        dtype,
        SORT_COST,
    )
