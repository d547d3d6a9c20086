"""The kernel matrix of the training rows, as an operator that solvers can query."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._native import loops
from .._typing import Array, Table
from ..linalg.cholesky import BlockedLowerTriangle
from ..parallel.block_sizes import STREAM_ELEMENTS, split_into_blocks
from ..parallel.threads import parallel_for, parallel_reduce, raise_if_cancelled
from .function import Kernel
from .regions import (
    STORE_COST,
    Submatrix,
    allocate_matrix,
    pack_rows,
    partition_lower_triangle,
    partition_square,
    partition_strip,
    split_columns,
)

# Writes some fixed rows of K, at the given columns, into the given array.
RowReader = Callable[[slice, Array], object]

# The cost of reading one stored byte, in multiply-adds.
BYTE_COST = 1.5


def _sum_products[Part](
    add_part: Callable[[Part, Array, Array], object],
    parts: Sequence[Part],
    vectors: Array,
    dtype: DTypeLike,
    entry_cost: float,
) -> Array:
    padded = loops.arrange_vectors(vectors, dtype)
    totals = parallel_reduce(
        lambda part, total: add_part(part, padded, total),
        parts,
        lambda: np.zeros_like(padded),
        len(padded) ** 2 * (entry_cost / 2 + padded.shape[1]),
    )
    for total in totals[1:]:
        totals[0] += total
    return totals[0][:, : vectors.shape[1]].astype(np.float64, copy=False)


def multiply_triangle(triangle: BlockedLowerTriangle, vectors: Array) -> Array:
    """Return K V for a stored K, reading each entry once."""
    cost = BYTE_COST * triangle.dtype.itemsize
    return _sum_products(
        loops.multiply_stored, triangle.strips[::-1], vectors, triangle.dtype, cost
    )


class KernelOperator(ABC):
    """A symmetric kernel matrix that need not be stored."""

    size: int
    dtype: np.dtype[Any]
    entry_cost: float  # in multiply-adds
    own_bytes: int  # what using it allocates
    centers: Table  # the rows as a model stores them; no columns for a precomputed kernel

    @abstractmethod
    def diagonal(self) -> Array:
        """Return the diagonal, in float64."""

    @abstractmethod
    def multiply(self, vectors: Array) -> Array:
        """Return K V for V of shape (size, k), in float64."""

    @abstractmethod
    def fill_strip(self, rows: slice, out: Array) -> None:
        """Write K[rows, :rows.stop]."""

    @abstractmethod
    def create_row_reader(self, indices: Array) -> RowReader:
        """Prepare to read the rows `indices`."""

    @abstractmethod
    def take_subset(self, indices: Array) -> KernelOperator:
        """Return the matrix of the rows and columns `indices`."""

    @abstractmethod
    def astype(self, dtype: DTypeLike) -> KernelOperator:
        """Return the same matrix, evaluated in another precision; float32 has low precision."""

    def to_array(self) -> Array:
        """Store the whole matrix."""
        out = np.empty((self.size, self.size), self.dtype)
        self.create_row_reader(np.arange(self.size))(slice(0, self.size), out)
        return out

    def store_triangle(self) -> BlockedLowerTriangle:
        """Store the lower triangle."""
        work = self.size**2 * self.entry_cost / 2
        return BlockedLowerTriangle(self.size, self.dtype, self.fill_strip, work, "Kernel matrix")


class DenseKernelOperator(KernelOperator):
    """Entries computed from the rows of a dense X whenever they are needed."""

    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        dtype: DTypeLike = np.float64,
        packing: loops.PackingParameters | None = None,
    ) -> None:
        self.kernel, self.X, self.dtype = kernel, X, np.dtype(dtype)
        self.size, self.entry_cost, self.centers = len(X), kernel.entry_cost, X
        self.own_bytes = X.size * self.dtype.itemsize
        self.packing = packing or kernel.create_packing(X, dtype)

    @cached_property
    def points(self) -> loops.PackedRows:
        """The rows, packed."""
        return pack_rows(self.packing, self.X)

    def diagonal(self) -> Array:
        return self.kernel.compute_diagonal(self.X)

    def multiply(self, vectors: Array) -> Array:
        points = self.points
        return _sum_products(
            lambda part, padded, total: part.bind_points(points, points).multiply(padded, total),
            partition_lower_triangle(self.size, self.entry_cost + 2 * vectors.shape[1]),
            vectors,
            self.dtype,
            self.entry_cost,
        )

    def fill_strip(self, rows: slice, out: Array) -> None:
        for cols in split_columns(len(out), rows.stop, self.entry_cost):
            raise_if_cancelled()
            Submatrix(rows, cols).bind_points(self.points, self.points).fill(out[:, cols])

    def store_triangle(self) -> BlockedLowerTriangle:
        if self.entry_cost <= STORE_COST:
            return super().store_triangle()
        # Expensive entries are worth smaller tasks than strips, and mirrors in the diagonal tiles.
        stored = BlockedLowerTriangle(self.size, self.dtype, lambda rows, out: None)
        points = self.points

        def fill_part(task: tuple[Submatrix, int, Array]) -> None:
            part, top, strip = task
            rows, cols = (slice(s.start - top, s.stop - top) for s in (part.rows, part.cols))
            mirrored = strip[cols, part.rows] if part.mirror else None
            part.bind_points(points, points).fill(strip[rows, part.cols], mirrored)

        tasks = [
            (part, rows.start, strip)
            for rows, strip in zip(stored.spans, stored.strips, strict=True)
            for part in partition_strip(rows, self.entry_cost)
        ]
        tasks.sort(key=lambda task: -task[0].entry_count)
        parallel_for(fill_part, tasks, self.size**2 * self.entry_cost / 2, "Kernel matrix")
        return stored

    def create_row_reader(self, indices: Array) -> RowReader:
        rows, points = loops.PackedRows(self.packing, self.X[indices]), self.points
        return lambda cols, out: (
            Submatrix(slice(0, rows.size), cols).bind_points(rows, points).fill(out)
        )

    def take_subset(self, indices: Array) -> DenseKernelOperator:
        return DenseKernelOperator(self.kernel, self.X[indices], self.dtype, self.packing)

    def astype(self, dtype: DTypeLike) -> DenseKernelOperator:
        if self.dtype == dtype:
            return self
        return DenseKernelOperator(
            self.kernel,
            self.X,
            dtype,
            self.kernel.create_packing(self.X, dtype, is_low_precision=True),
        )

    def to_array(self) -> Array:
        out, points = allocate_matrix(self.size, self.size, self.dtype), self.points
        parallel_for(
            lambda part: part.bind_points(points, points).fill(
                out[part.rows, part.cols], out[part.cols, part.rows]
            ),
            partition_square(self.size, self.entry_cost),
            self.size**2 * self.entry_cost / 2,
        )
        return out


class BlockKernelOperator(KernelOperator):
    """A matrix whose entries come as NumPy blocks, at the same cost in either precision."""

    @abstractmethod
    def _read_block(self, rows: slice, cols: slice) -> Array:
        """Return a block, or a view of it."""

    def multiply(self, vectors: Array) -> Array:
        def add_strip(rows: slice, padded: Array, total: Array) -> None:
            strip = self._read_block(rows, slice(0, rows.stop))
            if strip.dtype != np.float64 or strip.strides[1] != strip.itemsize:
                strip = np.ascontiguousarray(strip, np.float64)
            loops.multiply_stored(strip, padded, total)

        strips = split_into_blocks(self.size, self.size, 8, STREAM_ELEMENTS)[::-1]
        return _sum_products(add_strip, strips, vectors, np.float64, self.entry_cost)

    def fill_strip(self, rows: slice, out: Array) -> None:
        for part in split_into_blocks(len(out), rows.stop):
            raise_if_cancelled()
            block_rows = slice(rows.start + part.start, rows.start + part.stop)
            out[part] = self._read_block(block_rows, slice(0, rows.stop))

    def astype(self, dtype: DTypeLike) -> BlockKernelOperator:
        other = copy(self)
        other.dtype = np.dtype(dtype)
        return other


class PrecomputedKernelOperator(BlockKernelOperator):
    """The rows and columns `indices` of a user's symmetric matrix, read in place."""

    own_bytes = 0

    def __init__(
        self, K: Array, indices: Array | None = None, dtype: DTypeLike = np.float64
    ) -> None:
        self.K = K.T if K.flags.f_contiguous else K
        self.indices, self.dtype = indices, np.dtype(dtype)
        self.size = len(K if indices is None else indices)
        self.centers = np.empty((self.size, 0))
        conversion_cost = 0 if K.dtype == np.float64 and self.K.flags.c_contiguous else 2
        self.entry_cost = BYTE_COST * 8 * (1.4 + (conversion_cost if indices is None else 12))

    def _read_block(self, rows: slice | Array, cols: slice) -> Array:
        if self.indices is None:
            return self.K[rows, cols]
        return self.K[self.indices[rows, None], self.indices[cols]]

    def diagonal(self) -> Array:
        return self.K.diagonal()[slice(None) if self.indices is None else self.indices].astype(
            float
        )

    def create_row_reader(self, indices: Array) -> RowReader:
        return lambda cols, out: np.copyto(out, self._read_block(indices, cols))

    def take_subset(self, indices: Array) -> PrecomputedKernelOperator:
        return PrecomputedKernelOperator(
            self.K, indices if self.indices is None else self.indices[indices], self.dtype
        )
