"""Runs a per-row computation of a fitted estimator over a user's table, in bounded memory."""

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array, Table
from ..distributed import is_dask
from ..parallel.block_sizes import BUFFER_ELEMENTS, split_into_blocks
from ..parallel.threads import limit_threads
from .validation import check_thread_count, evaluate_dask_table, evaluate_table

# Stands for the per-row temporaries of a block, however narrow the table is.
MIN_ROW_ELEMENTS = 512

type Compute = Callable[[Any, Table], Array]


def map_query_rows(estimator: Any, X: Any, compute: Compute, row_shape: tuple[int, ...]) -> Any:
    """Stack `compute(estimator, block)` over blocks of the encoded rows; lazily, for Dask.

    The result has the shape (rows, *row_shape).
    """
    if is_dask(X):
        # A copy, so that a later fit does not change a graph that has not run yet.
        task = partial(_compute_blocks, copy(estimator), compute, row_shape)
        return evaluate_dask_table(estimator, X, task, np.empty((1, *row_shape)))
    return evaluate_table(estimator, X, partial(_compute_blocks, estimator, compute, row_shape))


def _compute_blocks(
    estimator: Any, compute: Compute, row_shape: tuple[int, ...], table: Table
) -> Array:
    row_count = table.shape[0]
    row_elements = max(table.size / row_count, MIN_ROW_ELEMENTS) + 4 * math.prod(row_shape)
    results = np.empty((row_count, *row_shape))
    with limit_threads(check_thread_count(estimator)):
        for rows in split_into_blocks(row_count, row_elements, 1, BUFFER_ELEMENTS):
            results[rows] = compute(estimator, table[rows]).reshape(-1, *row_shape)
    return results
