"""A symmetric matrix stored as strips of its lower triangle, and its Cholesky factor.

Tile (I, J) of the factor is (A_IJ - L_I,:J L_J,:Jᵀ) L_JJ⁻ᵀ. A task is a run of tiles in one
block column: single-threaded BLAS products, then compiled solves. No call sees the whole matrix.
"""

import math
import threading
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._native import lapack, loops
from .._native.batched_primal import Factors
from ..parallel.block_sizes import compute_task_length
from ..parallel.threads import get_thread_count, parallel_for, raise_if_cancelled, split_range

MAX_STRIP_HEIGHT = 10 * loops.ALIGN

# A task holds the GIL briefly, so with more threads it needs more multiply-adds.
MIN_TASK_WORK_PER_THREAD = 4e6

# A matrix of up to this size is factored in one compiled call.
MAX_UNBLOCKED_SIZE = 256


class NotPositiveDefiniteError(np.linalg.LinAlgError):
    """A Cholesky pivot was not positive."""


def _estimate_parallel_work(size: int) -> float:
    """Count the work that threads can share, which is little where tiles wait on each other."""
    return size**3 / 64


def _choose_strip_height(size: int) -> int:
    """Choose even strips, tall enough for BLAS and numerous enough for the threads."""
    strip_count = max(
        5 * get_thread_count(_estimate_parallel_work(size)) - 4, math.ceil(size / MAX_STRIP_HEIGHT)
    )
    return loops.ALIGN * max(2, math.ceil(size / strip_count / loops.ALIGN))


def count_triangle_bytes(size: int, itemsize: int) -> int:
    """Count the memory of a `BlockedLowerTriangle`."""
    return size * (size + min(size, _choose_strip_height(size))) // 2 * itemsize


class BlockedLowerTriangle:
    """Strip I holds rows `spans[I]` of a symmetric matrix, up to the end of the diagonal tile."""

    def __init__(
        self,
        size: int,
        dtype: DTypeLike,
        fill: Callable[[slice, NDArray[Any]], object],
        work: float = 0,
        label: str | None = None,
    ) -> None:
        self.size = size
        self.dtype = np.dtype(dtype)
        self.spans = split_range(size, _choose_strip_height(size))
        ends = np.cumsum([(rows.stop - rows.start) * rows.stop for rows in self.spans])
        # One allocation, large enough to be given huge pages.
        self.buffer = np.empty(ends[-1], dtype)
        pieces = np.split(self.buffer, ends[:-1])
        self.strips = [
            piece.reshape(-1, rows.stop) for piece, rows in zip(pieces, self.spans, strict=True)
        ]
        parallel_for(
            lambda i: fill(self.spans[i], self.strips[i]),
            range(len(self.spans))[::-1],
            work + 8 * size**2,
            label,
        )

    @classmethod
    def from_matrix(cls, matrix: NDArray[Any], dtype: DTypeLike) -> BlockedLowerTriangle:
        """Copy the lower triangle of a square array."""
        return cls(len(matrix), dtype, lambda rows, out: np.copyto(out, matrix[rows, : rows.stop]))

    def astype(self, dtype: DTypeLike) -> BlockedLowerTriangle:
        """Return a copy; the thread count must be the one under which this triangle was made."""
        height = self.spans[0].stop
        return BlockedLowerTriangle(
            self.size, dtype, lambda rows, out: np.copyto(out, self.strips[rows.start // height])
        )

    def add_to_diagonal(self, values: NDArray[Any]) -> None:
        """Add one value to each diagonal element."""
        for rows, strip in zip(self.spans, self.strips, strict=True):
            np.einsum("ii->i", strip[:, rows])[:] += values[rows]


def _list_tile_runs(strip_count: int, height: int) -> list[tuple[int, int, int]]:
    """List (column, start, stop) so that a task only ever waits for tasks that precede it."""
    min_work = MIN_TASK_WORK_PER_THREAD * get_thread_count()
    runs = []
    for column in range(strip_count):
        length = math.ceil(min_work / (height**3 * (column + 0.5)))
        # The next column waits for the first two tiles, so those are tasks of their own.
        starts = [column, column + 1, *range(column + 2, strip_count, length), strip_count]
        runs += [(column, *run) for run in pairwise(starts) if run[0] < run[1] <= strip_count]
    return runs


class CholeskyFactor:
    """L with L Lᵀ = A, computed in the memory of the triangle that held A."""

    def __init__(self, triangle: BlockedLowerTriangle, label: str | None = None) -> None:
        self.size = triangle.size
        self.dtype = triangle.dtype
        self.spans = triangle.spans
        self.strips = triangle.strips
        height = self.spans[0].stop
        self._compiled = lapack.Strips(triangle.buffer, self.size, height)
        finished_counts = [0] * len(self.spans)  # of the tiles in each strip
        changed = threading.Condition()

        def wait_for_tiles(start: int, stop: int, count: int) -> None:
            while min(finished_counts[start:stop]) < count:
                raise_if_cancelled()
                with changed:
                    changed.wait_for(lambda: min(finished_counts[start:stop]) >= count, 0.02)

        def factor_run(run: tuple[int, int, int]) -> None:
            column, start, stop = run
            wait_for_tiles(start, stop, column)
            wait_for_tiles(column, column + 1, column)
            self._compiled.update_tiles(*run)
            if start > column:
                wait_for_tiles(column, column + 1, column + 1)
            if not self._compiled.factor_tiles(*run):
                raise NotPositiveDefiniteError
            with changed:
                finished_counts[start:stop] = [column + 1] * (stop - start)
                changed.notify_all()

        runs = _list_tile_runs(len(self.spans), height)
        parallel_for(factor_run, runs, _estimate_parallel_work(self.size), label)

    def get_diagonal(self) -> NDArray[Any]:
        """Return the diagonal of L."""
        tiles = zip(self.spans, self.strips, strict=True)
        return np.concatenate([strip[:, rows].diagonal() for rows, strip in tiles])

    def substitute(self, B: NDArray[Any], transpose: bool = False) -> None:
        """Replace the row-major B by L⁻¹B, or by L⁻ᵀB."""
        strip_work = self.spans[0].stop * self.size * (8 + B.size // self.size)
        runs = split_range(len(self.spans), compute_task_length(strip_work))
        for run in reversed(runs) if transpose else runs:
            raise_if_cancelled()
            self._compiled.substitute(B, run.start, run.stop, transpose)

    def solve(self, B: NDArray[Any]) -> NDArray[Any]:
        """Return A⁻¹B, in the factor's precision."""
        solution = np.array(B, self.dtype, order="C")
        columns = solution.reshape(self.size, -1)
        column_count = columns.shape[1]

        def solve_columns(block: slice) -> None:
            self.substitute(columns[:, block])
            self.substitute(columns[:, block], transpose=True)

        # For up to three columns, passes of gemv are faster than one of gemm.
        step = 1 if column_count <= 3 else max(8, math.ceil(column_count / get_thread_count()))
        parallel_for(solve_columns, split_range(column_count, step), self.size**2 * column_count)
        return solution


def factor_stack(
    matrices: NDArray[Any], ridges: NDArray[Any]
) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Factor each matrix + diag(ridge), and return the solver for (matrices, k, size) vectors."""
    if len(matrices) == 1 and matrices.shape[1] > MAX_UNBLOCKED_SIZE:
        triangle = BlockedLowerTriangle.from_matrix(matrices[0], np.float64)
        triangle.add_to_diagonal(ridges.ravel())
        factor = CholeskyFactor(triangle)
        return lambda vectors: factor.solve(vectors[0].T).T[None]
    factors = Factors(matrices, ridges)
    if not factors.are_definite:
        raise NotPositiveDefiniteError
    return factors.solve
