"""The public kernel matrix."""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..inputs.parameters import check_choice
from ..inputs.tables import as_table, require_same_order
from ..kernels.families import EXP_COST, KERNEL_FAMILIES
from ..kernels.function import Kernel
from ..kernels.operators import DenseKernelOperator
from ..kernels.regions import MAX_HEIGHT, allocate_matrix, fill_cross_kernel, pack_rows
from ..kernels.sparse import SparseCrossOperator, should_stay_sparse
from ..parallel.memory import MemoryBudget
from ..parallel.threads import SERIAL_WORK, limit_threads

COMPUTED_KERNELS = tuple(
    name for name, family in KERNEL_FAMILIES.items() if not family.is_precomputed
)


def _compute_cross_kernel(kernel: Kernel, rows: Array, cols: Array, dtype: DTypeLike) -> Array:
    out, packing = allocate_matrix(len(rows), len(cols), dtype), kernel.create_packing(cols, dtype)
    if len(cols) == 1:  # as one row, it fills the vector lanes
        fill_cross_kernel(packing, rows, pack_rows(packing, cols), kernel.entry_cost, out.T, axis=1)
    elif len(rows) <= MAX_HEIGHT < len(cols):
        fill_cross_kernel(packing, cols, pack_rows(packing, rows), kernel.entry_cost, out, axis=1)
    else:
        fill_cross_kernel(packing, rows, pack_rows(packing, cols), kernel.entry_cost, out)
    return out


def _has_overflow(kernel: Kernel, tables: list[Table], K: Array) -> bool:
    if kernel.family.is_stationary:
        return False
    # Bounding the entries by the largest value is quicker than looking at a larger K.
    if kernel.origin is None and K.size > max(2**14, sum(table.size for table in tables)):
        max_value = np.float64(max(max(table.max(), -table.min()) for table in tables))
        coef0, degree = kernel.power_parameters
        with np.errstate(over="ignore", invalid="ignore"):
            if (max_value**2 * kernel.gamma.sum() + abs(coef0)) ** degree < np.finfo(
                K.dtype
            ).max / 2:
                return False
    return not (math.isfinite(K.min()) and math.isfinite(K.max()))


def kernel_matrix(
    X: Any,
    Y: Any = None,
    *,
    kernel: str = "rbf",
    gamma: str | ArrayLike = "robust",
    degree: int = 3,
    coef0: float = 1.0,
) -> Array:
    """Compute the kernel between every row of X and every row of Y.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Rows of the result.
    Y : array-like of shape (m, d), optional
        Columns of the result; X by default.
    kernel : str, default="rbf"
        With r² = Σ gamma (x - z)²: "rbf" is exp(-r²); "matern12" is exp(-r); "matern32" is
        (1 + √3 r) exp(-√3 r); "matern52" is (1 + √5 r + 5 r² / 3) exp(-√5 r). "laplacian" is
        exp(-Σ gamma |x - z|), "poly" is (Σ gamma x z + coef0)^degree, and "linear" is Σ x z.
    gamma : {"robust", "per_feature", "scale"}, float or array-like of shape (d,), default="robust"
        The weight of each column; 0 ignores it. "per_feature" is 1 / (d · variance) of each
        column (its standard deviation, for "laplacian"). "robust" is about the same on Gaussian
        columns, but is not distorted by outliers, sentinel codes or rare values; for "poly" it also
        centers columns with large means. "scale" is 1 / (d · variance of all elements). The rules
        read Y if it is given, so ``kernel_matrix(test, train)`` matches ``kernel_matrix(train)``.
    degree : int, default=3
        Degree of the polynomial kernel.
    coef0 : float, default=1.0
        Constant of the polynomial kernel.

    Returns
    -------
    ndarray of shape (n, m)
        float32 if all input is float32, and float64 otherwise.

    Examples
    --------
    >>> kernel_matrix([[0.0], [1.0]], gamma=0.5).round(3).tolist()
    [[1.0, 0.607], [0.607, 1.0]]
    """
    check_choice(kernel, "kernel", COMPUTED_KERNELS)
    rows = as_table(X)
    cols = rows if Y is None or Y is X else as_table(Y, "Y")
    if rows.shape[1] != cols.shape[1]:
        raise ValueError(f"X has {rows.shape[1]} features, but Y has {cols.shape[1]}.")
    require_same_order(X, getattr(Y, "columns", None))
    dtype = np.promote_types(rows.dtype, cols.dtype)
    MemoryBudget().require_bytes(
        rows.shape[0] * cols.shape[0] * dtype.itemsize,
        f"A {rows.shape[0]:,} x {cols.shape[0]:,} kernel matrix",
        "Compute it for fewer rows at a time; the estimators never need it whole.",
    )
    work = rows.shape[0] * cols.shape[0] * (rows.shape[1] + EXP_COST)
    with limit_threads() if work > SERIAL_WORK / 2 else nullcontext():
        resolved = Kernel.resolve(kernel, gamma, degree, coef0, cols)
        if should_stay_sparse(resolved, cols):
            K = SparseCrossOperator(resolved, cols, dtype).evaluate(rows)
            if cols is rows and resolved.family.is_stationary:
                np.fill_diagonal(K, 1)
        elif cols is rows:
            K = DenseKernelOperator(resolved, to_dense(rows), dtype).to_array()
        else:
            K = _compute_cross_kernel(resolved, to_dense(rows), to_dense(cols), dtype)
    if _has_overflow(resolved, [rows] if cols is rows else [rows, cols], K):
        raise ValueError(
            f"The {kernel} kernel overflows {dtype}. Rescale the columns, or lower gamma or degree."
        )
    return K
