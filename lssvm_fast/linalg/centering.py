"""A table minus its column means, as an operator: X is neither copied whole nor made dense."""

import numpy as np
from scipy import sparse

from .._native import csr
from .._typing import Array, Table
from ..parallel.block_sizes import STREAM_ELEMENTS, split_into_blocks, split_into_tasks
from ..parallel.sums import parallel_sum
from ..parallel.threads import parallel_for

# The cost of one stored value of a sparse matrix, in multiply-adds.
SPARSE_VALUE_COST = 40

# Column means within this many standard deviations of 0 cost too few digits to need an origin.
MAX_UNSHIFTED_MEAN = 10


class NotFiniteError(ValueError):
    """A sum overflowed, or an element that went into it was not finite."""


def get_csr_parts(X: Table, rows: slice = slice(None)) -> tuple[Array, Array, Array]:
    """Return a run of rows as the compiled loops take it."""
    start, stop, _ = rows.indices(X.shape[0])
    indptr = np.ascontiguousarray(X.indptr[start : stop + 1], X.indices.dtype)
    return indptr, np.ascontiguousarray(X.indices), np.ascontiguousarray(X.data)


def estimate_origin(X: Table, weights: Array | None) -> Array:
    """Take the median of a few rows that carry weight; 0 where a sparse column needs no origin."""
    n, d = X.shape
    count = 15 if sparse.issparse(X) else 3
    quantiles = (np.arange(count) + 0.5) / count
    if weights is None:
        rows = (n * quantiles).astype(int)
    else:
        cumulative = weights.cumsum()
        rows = np.searchsorted(cumulative, cumulative[-1] * quantiles)
    if not sparse.issparse(X):
        a, b, c = X[rows].astype(np.float64)
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    # Only a column that is nearly full can have a mean far beyond its deviation.
    lengths = X.indptr[rows + 1] - X.indptr[rows]
    row_indices = np.arange(count).repeat(lengths)
    value_indices = (
        np.arange(len(row_indices)) + (X.indptr[rows + 1] - lengths.cumsum())[row_indices]
    )
    columns, column_indices = np.unique(X.indices[value_indices], return_inverse=True)
    sample = np.zeros((len(columns), count))
    sample[column_indices, row_indices] = X.data[value_indices]
    sample.sort(axis=1)
    low, median, high = sample.T[[2, 7, 12]]
    origin = np.zeros(d)
    with np.errstate(over="ignore", invalid="ignore"):
        origin[columns] = np.where(np.abs(median) > 4 * (high - low), median, 0)
    return origin


def shift_sparse(X: Table, origin: Array) -> Table:
    """Subtract an origin that is 0 outside a few full columns from each row of a CSR matrix."""
    columns = np.flatnonzero(origin)
    n = X.shape[0]
    if not len(columns):
        return X
    parts = np.tile(origin[columns], n), np.tile(columns, n), np.arange(n + 1) * len(columns)
    return X - sparse.csr_array(parts, X.shape)


class CenteredTable:
    """Z = X - origin - offset, where `offset` is the weighted mean of X - origin."""

    def __init__(self, X: Table, weights: Array | None, origin: Array, offset: Array) -> None:
        n, d = X.shape
        self.origin = origin
        self.offset = offset
        self.weights = np.ones(n) if weights is None else weights
        self.is_sparse = sparse.issparse(X)
        self.X = shift_sparse(X, origin) if self.is_sparse else X
        if self.is_sparse:
            self.work = SPARSE_VALUE_COST * X.nnz
            self.blocks = split_into_tasks(n, self.work / n)
        else:
            self.work = 24 * n * d
            self.blocks = split_into_blocks(n, d, 8)
        self._needs_copy = (
            self.is_sparse or X.dtype != np.float64 or not X.flags.forc or origin.any()
        )

    def read_block(self, rows: slice, columns: slice = slice(None)) -> Array:
        """Return a float64 block of the dense X - origin; it may be a view of X."""
        block = self.X[rows, columns]
        return block - self.origin[columns] if self._needs_copy else block

    @classmethod
    def from_rows(cls, X: Table, weights: Array | None) -> tuple[CenteredTable, Array]:
        """Find the means; also return each column's weighted sum of squares about its mean."""
        d = X.shape[1]
        table = cls(X, weights, estimate_origin(X, weights), np.zeros(d))

        def add_block(rows: slice, sums: Array) -> None:
            if table.is_sparse:
                csr.add_column_sums(*get_csr_parts(table.X, rows), table.weights[rows], sums)
                return
            block = X[rows] - table.origin
            sums[:, 0] += table.weights[rows] @ block
            sums[:, 1] += table.weights[rows] @ np.square(block, out=block)

        with np.errstate(over="ignore", invalid="ignore"):
            total_weight = table.weights.sum()
            sums, raw_squares = parallel_sum(add_block, table.blocks, (d, 2), table.work).T
            table.offset = sums / total_weight
            squares = np.maximum(raw_squares - sums * table.offset, 0)
            mean = table.origin + table.offset
            has_small_means = (total_weight * mean**2 <= MAX_UNSHIFTED_MEAN**2 * squares).all()
        if has_small_means and not table.is_sparse:  # then X can be read in place
            table = cls(X, weights, np.zeros(d), mean)
        return table, squares

    def combine_rows(self, factors: Array) -> Array:
        """Return F Z for F of shape (k, n)."""
        n, d = self.X.shape
        work = n * d * (12 + len(factors))
        if self.is_sparse:
            total = (self.X.T @ factors.T).T
        elif n > d:
            total = parallel_sum(
                lambda rows, sums: np.add(sums, factors[:, rows] @ self.read_block(rows), out=sums),
                self.blocks,
                (len(factors), d),
                work,
            )
        else:
            total = np.empty((len(factors), d))

            def fill_columns(columns: slice) -> None:
                total[:, columns] = factors @ self.read_block(slice(None), columns)

            parallel_for(fill_columns, split_into_blocks(d, n, 8, STREAM_ELEMENTS), work)
        return total - factors.sum(axis=1)[:, None] * self.offset

    def multiply_scatter(self, vectors: Array) -> Array:
        """Return V Zᵀ diag(w) Z for V of shape (k, d), reading X once."""
        V = np.ascontiguousarray(vectors.T)
        shift = -(vectors @ self.offset)

        def add_block(rows: slice, total: Array) -> None:
            if self.is_sparse:
                csr.add_normal_product(
                    *get_csr_parts(self.X, rows), self.weights[rows], V, shift, total
                )
                return
            block = self.read_block(rows)
            values = (block @ V + shift) * self.weights[rows, None]
            total[:-1] += block.T @ values
            total[-1] += values.sum(axis=0)

        work = self.work * (1 + len(vectors) / 8)
        total = parallel_sum(add_block, self.blocks, (len(V) + 1, len(vectors)), work)
        return total[:-1].T - total[-1, :, None] * self.offset
