"""Kernels between wide sparse rows, from the columns that each pair shares.

With each row scaled so that gamma is 1, and the sums over the shared columns only:

    product            s = Σ x z
    squared_euclidean  s = ‖x‖² + ‖z‖² - 2 Σ x z
    manhattan          s = ‖x‖₁ + ‖z‖₁ - Σ (|x| + |z| - |x - z|)
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._native.sparse_kernel import fill_sparse_block, fill_sparse_gradient
from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..linalg.centering import shift_sparse
from ..parallel.block_sizes import STREAM_ELEMENTS, split_into_blocks
from ..parallel.threads import parallel_for, raise_if_cancelled
from .cross_operators import CrossOperator, Multiplier, list_segments
from .function import Kernel
from .operators import BlockKernelOperator, RowReader
from .regions import allocate_matrix

# In multiply-adds: initializing and finishing an entry, and one column that its rows share.
ENTRY_COST, SHARED_COLUMN_COST = 60, 100

# Between two rows with norms beyond this, the forms above would lose the promised digits.
MAX_NORM = 500.0


class _ScaledMatrix(NamedTuple):
    """A scaled CSR or CSC matrix, and the norms of its rows."""

    starts: Array
    indices: Array
    values: Array
    norms: Array


def _compute_scales(kernel: Kernel, gamma: Array) -> Array:
    """Return the factors that put columns with this `gamma` in the units of the compiled loops."""
    gamma = gamma * kernel.family.radial.exponent_scale
    return gamma if kernel.family.distance_power == 1 else np.sqrt(gamma)


def _scale_rows(kernel: Kernel, X: Table) -> _ScaledMatrix:
    if kernel.origin is not None:
        X = shift_sparse(X, kernel.origin)
    starts, columns = np.array(X.indptr, np.int64), np.array(X.indices, np.int64)
    norms, is_filled = np.zeros(X.shape[0]), starts[1:] > starts[:-1]
    with np.errstate(over="ignore"):
        values = X.data * _compute_scales(kernel, kernel.gamma.take(columns))
        terms = np.abs(values) if kernel.family.distance_power == 1 else values**2
        norms[is_filled] = np.add.reduceat(terms, starts[:-1][is_filled])
    return _ScaledMatrix(starts, columns, values, norms)


def estimate_sparse_entry_cost(X: Table) -> float:
    """Count the multiply-adds that an entry between two rows of X is worth."""
    counts = np.bincount(X.indices)
    return ENTRY_COST + SHARED_COLUMN_COST * float(counts @ counts) / X.shape[0] ** 2


def should_stay_sparse(kernel: Kernel, X: Table) -> bool:
    """Tell whether X is sparse, and its kernel both cheaper and exact if it is kept so."""
    if not sparse.issparse(X) or estimate_sparse_entry_cost(X) > kernel.entry_cost:
        return False
    max_norm = MAX_NORM * kernel.family.radial.exponent_scale
    return not kernel.family.is_stationary or _scale_rows(kernel, X).norms.max() <= max_norm


class SparseCrossOperator(CrossOperator):
    """Centers that are the rows of a CSR matrix."""

    def __init__(self, kernel: Kernel, centers: Table, dtype: DTypeLike = np.float64) -> None:
        self.kernel, self.size, self._centers = kernel, centers.shape[0], centers
        self.dtype, self.entry_cost = np.dtype(dtype), estimate_sparse_entry_cost(centers)
        self._by_row = starts, columns, values, norms = _scale_rows(kernel, centers)
        csc = sparse.csr_array((values, columns, starts), centers.shape).tocsc()
        self._by_column = _ScaledMatrix(
            np.asarray(csc.indptr, np.int64), np.asarray(csc.indices, np.int64), csc.data, norms
        )

    def prepare_queries(self, X: Table) -> _ScaledMatrix:
        """Convert rows to the form that `evaluate_block` takes."""
        if X is self._centers:
            return self._by_row
        return _scale_rows(self.kernel, X if sparse.issparse(X) else sparse.csr_array(X))

    def evaluate_block(
        self,
        queries: _ScaledMatrix,
        rows: slice,
        cols: slice,
        out: Array | None = None,
        is_derivative: bool = False,
    ) -> Array:
        """Return the float64 kernel between some prepared queries and some centers."""
        if out is None:
            out = np.empty((len(queries.norms[rows]), len(self._by_row.norms[cols])))
        formula = self.kernel.get_formula(is_derivative)
        fill_sparse_block(
            queries, rows.start, self._by_row, self._by_column, cols.start, formula, out
        )
        return out

    def evaluate(self, X: Table) -> Array:
        queries, out = self.prepare_queries(X), allocate_matrix(X.shape[0], self.size, self.dtype)

        def fill_rows(rows: slice) -> None:
            if out.dtype == np.float64:
                self.evaluate_block(queries, rows, slice(0, self.size), out[rows])
            else:
                with np.errstate(over="ignore"):
                    out[rows] = self.evaluate_block(queries, rows, slice(0, self.size))

        blocks = split_into_blocks(len(out), self.size, 4, STREAM_ELEMENTS)
        parallel_for(fill_rows, blocks, ENTRY_COST * out.size)
        return out

    def create_multiplier(
        self, coefficients: Array, segment_ends: Array | None = None
    ) -> Multiplier:
        segments = list_segments(self.size, segment_ends)

        def multiply_rows(X: Table) -> Array:
            queries = self.prepare_queries(X)
            out = np.empty((X.shape[0], len(segments), coefficients.shape[1]))
            for rows in split_into_blocks(len(out), self.size):
                raise_if_cancelled()
                block = self.evaluate_block(queries, rows, slice(0, self.size))
                for index, segment in enumerate(segments):
                    out[rows, index] = block[:, segment] @ coefficients[segment]
            return out

        return multiply_rows

    def compute_gradient(self, X: Table, coefficients: Array) -> Array:
        queries, formula = self.prepare_queries(X), self.kernel.get_formula()
        scales = _compute_scales(self.kernel, self.kernel.gamma)
        gradient = np.empty((X.shape[0], coefficients.shape[1], X.shape[1]))
        for rows in split_into_blocks(len(gradient), self.size + X.shape[1]):
            raise_if_cancelled()
            slopes = self.evaluate_block(queries, rows, slice(0, self.size), is_derivative=True)
            scaled = np.multiply(to_dense(X[rows]), scales, order="C")
            for output, column in enumerate(coefficients.T):
                out = gradient[rows, output]
                fill_sparse_gradient(scaled, self._by_row, slopes * column, formula, out)
        gradient *= scales
        return gradient


class SparseKernelOperator(BlockKernelOperator):
    """Entries computed from the rows of a CSR matrix whenever they are needed."""

    def __init__(self, kernel: Kernel, X: Table, dtype: DTypeLike = np.float64) -> None:
        self.centers, self._full_kernel = X, kernel
        if X.shape[1] > 8 * X.nnz > 0 and kernel.origin is None:
            # The transpose would otherwise pay for every empty column.
            used, columns = np.unique(X.indices, return_inverse=True)
            X = sparse.csr_array((X.data, columns, X.indptr), (X.shape[0], len(used)))
            kernel = replace(kernel, gamma=kernel.gamma[used])
        self.kernel, self.X, self.dtype = kernel, X, np.dtype(dtype)
        self._cross = SparseCrossOperator(kernel, X)
        self._rows = self._cross.prepare_queries(X)
        self.size, self.entry_cost = X.shape[0], self._cross.entry_cost
        self.own_bytes = 48 * X.nnz

    def _read_block(self, rows: slice, cols: slice) -> Array:
        return self._cross.evaluate_block(self._rows, rows, cols)

    def diagonal(self) -> Array:
        if self.kernel.family.is_stationary:
            return np.full(self.size, 0.0 if self.kernel.is_offset else 1.0)
        with np.errstate(over="ignore"):
            return self.kernel.apply_radial(self._rows.norms)

    def create_row_reader(self, indices: Array) -> RowReader:
        queries, rows = self._cross.prepare_queries(self.X[indices]), slice(0, len(indices))
        return lambda cols, out: np.copyto(out, self._cross.evaluate_block(queries, rows, cols))

    def take_subset(self, indices: Array) -> SparseKernelOperator:
        return SparseKernelOperator(self._full_kernel, self.centers[indices], self.dtype)
