"""Splits kernel matrices into tasks: balanced across threads, and short enough to interrupt."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._native import loops
from .._typing import Array
from ..parallel.block_sizes import (
    STREAM_ELEMENTS,
    compute_block_length,
    compute_task_length,
    split_into_blocks,
)
from ..parallel.threads import get_thread_count, parallel_for, raise_if_cancelled, split_range

MAX_HEIGHT = 8 * loops.ALIGN

# Entries of more multiply-adds than this take longer to compute than to store.
STORE_COST = 50

# Tasks of fewer multiply-adds cost more in calls than they gain in balance.
MIN_TASK_WORK = 2e6

# Packing this many elements takes about as long as waking a thread.
MAX_SERIAL_ELEMENTS = STREAM_ELEMENTS

CACHE_LINE, HUGE_PAGE = 64, 2**21


class Submatrix(NamedTuple):
    """Some rows and columns of a matrix; a mirrored submatrix stands for its transpose too."""

    rows: slice
    cols: slice
    mirror: bool = False

    @property
    def entry_count(self) -> int:
        """The number of entries."""
        return (self.rows.stop - self.rows.start) * (self.cols.stop - self.cols.start)

    def bind_points(
        self, row_points: loops.PackedRows, col_points: loops.PackedRows
    ) -> loops.Region:
        """Return the region that evaluates these entries."""
        rows, cols = self.rows, self.cols
        return loops.Region(
            row_points, rows.start, rows.stop, col_points, cols.start, cols.stop, self.mirror
        )


def round_up_to_alignment(length: float) -> int:
    """Round up to a length at which a region may start."""
    return loops.ALIGN * max(1, math.ceil(length / loops.ALIGN))


def allocate_matrix(height: int, width: int, dtype: DTypeLike) -> Array:
    """Allocate a matrix that starts on a cache line or, if it is large, on a huge page."""
    byte_count = height * width * np.dtype(dtype).itemsize
    if byte_count < 2**18:
        return np.empty((height, width), dtype)
    boundary = HUGE_PAGE if byte_count > 16 * HUGE_PAGE else CACHE_LINE
    buffer = np.empty(byte_count + -byte_count % boundary + boundary, np.uint8)
    start = -buffer.ctypes.data % boundary
    return buffer[start : start + byte_count].view(dtype).reshape(height, width)


def take_rows(X: Array, rows: Array) -> Array:
    """Return X[rows], copied in parallel if it is large."""
    if len(rows) * X.shape[1] <= MAX_SERIAL_ELEMENTS:
        return X[rows]
    out = np.empty((len(rows), X.shape[1]), X.dtype)
    blocks = split_into_blocks(len(rows), X.shape[1], min_length=8)
    parallel_for(lambda block: np.copyto(out[block], X[rows[block]]), blocks)
    return out


def pack_rows(
    packing: loops.PackingParameters, X: Array, max_feature_term: float = math.inf
) -> loops.PackedRows:
    """Pack the rows of X, in parallel if there are many."""
    if X.size <= MAX_SERIAL_ELEMENTS:
        return loops.PackedRows(packing, X, max_feature_term)
    step = round_up_to_alignment(min(len(X) / 8, 8 * MAX_SERIAL_ELEMENTS / X.shape[1]))
    blocks = split_range(len(X), step)
    return loops.PackedRows(packing, X, max_feature_term, lambda task: parallel_for(task, blocks))


def split_columns(height: int, width: int, entry_cost: float) -> list[slice]:
    """Split a strip's columns into tasks."""
    return split_range(width, round_up_to_alignment(compute_task_length(height * entry_cost)))


def _list_mirrored_strips(size: int, step: int, entry_cost: float) -> list[Submatrix]:
    return [
        Submatrix(rows, cols, True)
        for rows in split_range(size, step)
        for cols in split_columns(step, rows.stop, entry_cost)
    ]


def partition_lower_triangle(
    size: int, entry_cost: float, thread_count: int | None = None
) -> list[Submatrix]:
    """Cover a symmetric matrix with mirrored strips up to the diagonal, largest first."""
    work = size**2 * entry_cost
    if work <= MIN_TASK_WORK:
        return [Submatrix(slice(0, size), slice(0, size), True)]
    strip_count = 12 * (thread_count or get_thread_count(work / 2)) - 11
    height = max(size / strip_count, MIN_TASK_WORK / (size * entry_cost))
    step = min(MAX_HEIGHT, 2 * round_up_to_alignment(height / 2))
    strips = _list_mirrored_strips(size, step, entry_cost)
    return sorted(strips, key=lambda strip: -strip.entry_count)


def partition_strip(strip: slice, entry_cost: float) -> list[Submatrix]:
    """Cover some rows of a symmetric matrix, up to the end of their diagonal tile."""
    parts = []
    height = min(MAX_HEIGHT / 2, 5 * MIN_TASK_WORK / (strip.stop * entry_cost))
    step = 2 * round_up_to_alignment(height)
    for top in range(strip.start, strip.stop, step):
        rows = slice(top, min(top + step, strip.stop))
        parts += [Submatrix(rows, cols) for cols in split_columns(step, strip.start, entry_cost)]
        parts.append(Submatrix(rows, slice(strip.start, rows.stop), True))
    return parts


def partition_square(size: int, entry_cost: float) -> list[Submatrix]:
    """Cover a symmetric matrix that is to be stored whole."""
    step = 2 * loops.ALIGN
    if size < 10 * step * get_thread_count():
        return partition_lower_triangle(size, entry_cost)
    # From the top down, a strip is the first to touch its pages, and finds them still in cache.
    return _list_mirrored_strips(size, step, entry_cost)


def fill_cross_kernel(
    packing: loops.PackingParameters,
    X: Array,
    centers: loops.PackedRows,
    entry_cost: float,
    out: Array,
    axis: int = 0,
) -> None:
    """Write the kernel between `centers` and X, whose rows run along `axis` of `out`.

    Each task packs its own rows of X, which then never leave the cache.
    """
    work = len(X) * max(centers.size, loops.ALIGN) * entry_cost
    task_count = 8 * get_thread_count(work) - 7
    max_length = compute_block_length(entry_cost / 2, MAX_HEIGHT)
    step = round_up_to_alignment(min(len(X) / task_count, max_length))

    def fill_rows(rows: slice) -> None:
        points = loops.PackedRows(packing, X[rows])
        all_points = slice(0, points.size)
        for cols in split_columns(step, centers.size, entry_cost):
            raise_if_cancelled()
            if axis == 0:
                Submatrix(all_points, cols).bind_points(points, centers).fill(out[rows, cols])
            else:
                Submatrix(cols, all_points).bind_points(centers, points).fill(out[cols, rows])

    parallel_for(fill_rows, split_range(len(X), step), work)
