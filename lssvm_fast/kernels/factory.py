"""Chooses the dense, sparse or precomputed operator for a kernel and its rows."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..parallel.memory import MemoryBudget
from .cross_operators import CrossOperator, DenseCrossOperator, PrecomputedCrossOperator
from .function import Kernel
from .operators import DenseKernelOperator, KernelOperator, PrecomputedKernelOperator
from .regions import take_rows
from .sparse import SparseCrossOperator, SparseKernelOperator, should_stay_sparse


def create_kernel_operator(
    kernel: Kernel,
    X: Table,
    rows: Array | None = None,
    dtype: DTypeLike = np.float64,
    budget: MemoryBudget | None = None,
) -> KernelOperator:
    """Return the kernel matrix of X[rows], which is a copy, or of X itself if `rows` is None.

    Sparse rows are converted, within `budget`, if that is faster or more accurate. For a
    precomputed kernel X is the square matrix, which the caller checks with `require_symmetric`.
    """
    if kernel.family.is_precomputed:
        is_whole = rows is None or np.array_equal(rows, np.arange(X.shape[0]))
        return PrecomputedKernelOperator(to_dense(X, budget), None if is_whole else rows, dtype)
    if rows is not None:
        X = take_rows(X, rows) if isinstance(X, np.ndarray) else X[rows]
    if should_stay_sparse(kernel, X):
        return SparseKernelOperator(kernel, X, dtype)
    return DenseKernelOperator(kernel, to_dense(X, budget), dtype)


def create_cross_operator(
    kernel: Kernel, centers: Table, dtype: DTypeLike = np.float64, support: Array | None = None
) -> CrossOperator:
    """Return the functions k(·, c) for the rows c of `centers`, such as an operator's `centers`.

    A precomputed kernel reads the columns `support` of the queries; by default, all of them.
    """
    if kernel.family.is_precomputed:
        columns = np.arange(centers.shape[0]) if support is None else support
        return PrecomputedCrossOperator(columns, dtype)
    if sparse.issparse(centers):
        return SparseCrossOperator(kernel, centers, dtype)
    return DenseCrossOperator(kernel, centers, dtype)
