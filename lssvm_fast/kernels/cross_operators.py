"""Kernel functions centered on fixed rows, evaluated at query rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, override

import numpy as np
from numpy.typing import DTypeLike

from .._native import loops
from .._native.pair_sums import compute_region_gradient
from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..parallel.block_sizes import compute_task_length
from ..parallel.threads import get_thread_count, parallel_for, raise_if_cancelled, split_range
from .function import Kernel
from .gradients import scatter_columns
from .regions import (
    MAX_HEIGHT,
    fill_cross_kernel,
    pack_rows,
    round_up_to_alignment,
    split_columns,
)

# Maps query rows X to k(X, centers) @ coefficients, of shape (rows, segments, outputs).
type Multiplier = Callable[[Table], Array]

# The cost of gathering one precomputed entry, in multiply-adds.
GATHER_COST = 20


def list_segments(size: int, segment_ends: Array | None) -> list[slice]:
    """Return the ranges of centers that are summed separately."""
    ends = [size] if segment_ends is None else segment_ends.tolist()
    return list(map(slice, [0, *ends[:-1]], ends, strict=True))


class CrossOperator(ABC):
    """The functions k(·, c) for `size` centers c. Queries may be dense or sparse."""

    size: int
    dtype: np.dtype[Any]
    entry_cost: float  # in multiply-adds

    @abstractmethod
    def evaluate(self, X: Table) -> Array:
        """Return the matrix k(x, c), with a row for each row of X."""

    @abstractmethod
    def create_multiplier(
        self, coefficients: Array, segment_ends: Array | None = None
    ) -> Multiplier:
        """Bind `coefficients`, of shape (size, outputs), for repeated single-threaded products.

        The centers up to each of `segment_ends` are summed separately. No kernel is stored.
        """

    @abstractmethod
    def compute_gradient(self, X: Table, coefficients: Array) -> Array:
        """Differentiate k(X, centers) @ coefficients in X, on this thread, storing no kernel.

        The result has shape (rows, outputs, columns of X).
        """

    def multiply(self, X: Table, coefficients: Array) -> Array:
        """Return k(X, centers) @ coefficients in float64, in parallel, storing no kernel."""
        multiplier = self.create_multiplier(coefficients)
        row_count, output_count = X.shape[0], coefficients.shape[1]
        products = np.empty((row_count, output_count))
        work = row_count * self.size * (self.entry_cost + output_count)
        task_count = 4 * get_thread_count(work) - 3
        step = round_up_to_alignment(min(row_count / task_count, 8 * MAX_HEIGHT))
        parallel_for(
            lambda rows: np.copyto(products[rows], multiplier(X[rows])[:, 0]),
            split_range(row_count, step),
            work,
        )
        return products


class DenseCrossOperator(CrossOperator):
    """Dense centers, packed once. float32 has low precision: it may guide a solver or search."""

    def __init__(self, kernel: Kernel, centers: Array, dtype: DTypeLike = np.float64) -> None:
        self.size, self.entry_cost, self.dtype = len(centers), kernel.entry_cost, np.dtype(dtype)
        self._packing = kernel.create_packing(centers, dtype, is_low_precision=True)
        self._points = pack_rows(self._packing, centers)
        self._kernel, self._centers = kernel, centers

    @cached_property
    def _derivative_points(self) -> tuple[loops.PackingParameters, loops.PackedRows]:
        packing = self._kernel.create_packing(self._centers, self.dtype, is_derivative=True)
        return packing, loops.PackedRows(packing, self._centers)

    @override
    def evaluate(self, X: Table) -> Array:
        out = np.empty((X.shape[0], self.size), self.dtype)
        fill_cross_kernel(self._packing, to_dense(X), self._points, self.entry_cost, out)
        return out

    @override
    def create_multiplier(
        self, coefficients: Array, segment_ends: Array | None = None
    ) -> Multiplier:
        arranged = loops.arrange_vectors(coefficients, self.dtype)
        segment_count = 1 if segment_ends is None else len(segment_ends)
        padded_count, output_count = arranged.shape[1], coefficients.shape[1]
        entry_work, all_centers = self.entry_cost + padded_count, [slice(0, self.size)]
        max_unsplit_rows = compute_task_length(self.size * entry_work)

        def multiply_rows(X: Table) -> Array:
            points = loops.PackedRows(self._packing, X if type(X) is np.ndarray else to_dense(X))
            out = np.zeros((points.size, segment_count * padded_count), self.dtype)
            parts = all_centers
            if points.size > max_unsplit_rows:
                parts = split_columns(points.size, self.size, entry_work)
            for part in parts:
                raise_if_cancelled()
                region = loops.Region(points, 0, points.size, self._points, part.start, part.stop)
                region.multiply(arranged, out, 0, segment_ends)
            return out.reshape(points.size, segment_count, padded_count)[:, :, :output_count]

        return multiply_rows

    @override
    def compute_gradient(self, X: Table, coefficients: Array) -> Array:
        packing, centers = self._derivative_points
        points = loops.PackedRows(packing, to_dense(X))
        region = loops.Region(points, 0, points.size, centers, 0, self.size)
        targets = np.ascontiguousarray(coefficients.T, self.dtype)
        return scatter_columns(compute_region_gradient(region, targets, False), self._kernel)


class PrecomputedCrossOperator(CrossOperator):
    """The columns `support` of queries that are already kernel values."""

    entry_cost = GATHER_COST

    def __init__(self, support: Array, dtype: DTypeLike = np.float64) -> None:
        self._support, self.size, self.dtype = support, len(support), np.dtype(dtype)

    @override
    def evaluate(self, X: Table) -> Array:
        return to_dense(X[:, self._support]).astype(self.dtype, copy=False)

    @override
    def create_multiplier(
        self, coefficients: Array, segment_ends: Array | None = None
    ) -> Multiplier:
        segments = list_segments(self.size, segment_ends)
        return lambda X: np.stack(
            [X[:, self._support[segment]] @ coefficients[segment] for segment in segments], axis=1
        )

    @override
    def compute_gradient(self, X: Table, coefficients: Array) -> Array:
        gradient = np.zeros((X.shape[0], coefficients.shape[1], X.shape[1]))
        gradient[:, :, self._support] = coefficients.T
        return gradient
