"""The posterior variance of f at one value of C, in units of the kernel.

The intercept has a flat prior. Centering the features on their weighted mean eliminates it, so
with W the total weight, each form is that of a model without an intercept, plus 1 / (C W):

    dual        k(x, x) - kᵀ(K + diag(1 / (C w)))⁻¹k,    k and K centered
    linear      zᵀ(I + C S)⁻¹z,                           z = x - mean, S = the scatter matrix
    inducing    k(x, x) - kᵀK⁻¹k + zᵀ(K + C S)⁻¹z,       z = k - mean, on the inducing rows only
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg, sparse

from .._native import lapack, loops
from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..kernels.factory import create_cross_operator, create_kernel_operator
from ..kernels.function import Kernel
from ..linalg.cholesky import BlockedLowerTriangle, CholeskyFactor
from ..parallel.threads import raise_if_cancelled
from .training_summary import TrainingSummary

# Maps a block of rows to their variances.
type VarianceFunction = Callable[[Table], Array]

# From this many rows, float32 saves more than the check of its accuracy costs.
MIN_FLOAT32_ROWS = 1500

# In float32 a variance has an error of about 3e-7 k(x, x), and its relative error from the factor
# grows with C w k(x, x). These limits keep the deviation within about 2e-4.
MIN_FLOAT32_VARIANCE, MAX_FLOAT32_PRECISION = 2e-3, 300.0

# From this C w, variances are small enough to need the digits of k - 1. Centering removes the 1.
MIN_OFFSET_PRECISION = 1e6


def _compute_diagonal(kernel: Kernel, X: Table) -> Array:
    if sparse.issparse(X):
        return create_kernel_operator(kernel, X).diagonal()
    return kernel.compute_diagonal(X.astype(np.float64, copy=False))


def _solve_rows(factor: CholeskyFactor, B: Array) -> None:
    """Replace B by B L⁻ᵀ, with the steps that factorize a strip."""
    for columns, strip in zip(factor.spans, factor.strips, strict=True):
        raise_if_cancelled()
        lapack.add_product(B[:, : columns.start], strip[:, : columns.start].T, B[:, columns], -1.0)
        loops.factor_rows(B[:, columns], strip[:, columns])


class DualVariance:
    """The exact variance of a kernel model of `centers`, from a Cholesky factor."""

    def __init__(self, kernel: Kernel, centers: Table, weights: Array, C: float) -> None:
        if kernel.family.is_stationary and C * weights.max() > MIN_OFFSET_PRECISION:
            kernel = replace(kernel, is_offset=True)
        self._kernel = kernel
        self._cross = create_cross_operator(kernel, centers)
        self._fractions = weights / weights.sum()
        self._intercept_variance = 1 / (C * weights.sum())
        operator = create_kernel_operator(kernel, centers)
        row_means = operator.multiply(self._fractions[:, None])[:, 0]
        self._grand_mean = row_means @ self._fractions
        self._column_shifts = row_means - self._grand_mean
        ridge = 1 / np.maximum(C * weights, 1e-150)

        def compute_factor(dtype: DTypeLike) -> CholeskyFactor:
            def fill_strip(rows: slice, out: Array) -> None:
                strip = out if out.dtype == np.float64 else np.empty(out.shape)
                operator.fill_strip(rows, strip)
                strip -= row_means[rows, None]
                np.subtract(strip, self._column_shifts[: rows.stop], out=out, casting="same_kind")

            work = operator.size**2 * operator.entry_cost / 2
            triangle = BlockedLowerTriangle(operator.size, dtype, fill_strip, work)
            triangle.add_to_diagonal(ridge)
            return CholeskyFactor(triangle)

        prior = (operator.diagonal() - row_means - self._column_shifts).max()
        is_well_conditioned = prior < MAX_FLOAT32_PRECISION * ridge.min() and ridge.max() < 1e30
        if operator.size >= MIN_FLOAT32_ROWS and is_well_conditioned and 1e-15 < prior < 1e15:
            self._factor = compute_factor(np.float32)
            # The variance is smallest at the rows that are most similar to all others.
            probes = np.sort(np.argsort(row_means)[-32:])
            if self(centers[probes]).min() > MIN_FLOAT32_VARIANCE * prior:
                return
            del self._factor
        self._factor = compute_factor(np.float64)

    def __call__(self, X: Table) -> Array:
        """Return the variance at each row."""
        K = self._cross.evaluate(X)
        means = K @ self._fractions
        K -= means[:, None]
        solved = K if self._factor.dtype == K.dtype else np.empty(K.shape, self._factor.dtype)
        np.subtract(K, self._column_shifts, out=solved, casting="same_kind")
        _solve_rows(self._factor, solved)
        prior = _compute_diagonal(self._kernel, X) - 2 * means + self._grand_mean
        explained = np.einsum("ij,ij->i", solved, solved, dtype=np.float64)
        return np.maximum(prior - explained, 0) + self._intercept_variance


def _invert_cholesky(matrix: Array) -> Array:
    """Return L⁻ᵀ for L Lᵀ = `matrix`, whose diagonal is first raised by its rounding error."""
    jitter = 4 * len(matrix) * np.finfo(float).eps * matrix.diagonal() + 1e-300
    try:  # lapack.invert_factor is not stable enough for a kernel matrix without a ridge
        factor = linalg.cholesky(matrix + np.diag(jitter), lower=True)
    except linalg.LinAlgError as error:
        raise ValueError(
            "The kernel is not positive semidefinite on the training rows, so the model has no "
            "posterior variance. With kernel='poly', use coef0 >= 0."
        ) from error
    return linalg.solve_triangular(factor, np.eye(len(matrix)), lower=True).T


def _sum_squares(rows: Array) -> Array:
    return np.vecdot(rows, rows)


def create_inducing_variance(
    kernel: Kernel, centers: Table, summary: TrainingSummary, C: float
) -> VarianceFunction:
    """Return the variance when the training rows inform only the values of f at `centers`."""
    assert summary.scatter is not None
    cross = create_cross_operator(kernel, centers)
    offset = float(kernel.is_offset)
    gram = cross.evaluate(centers) + offset
    prior_root = _invert_cholesky(gram)
    posterior_root = _invert_cholesky(gram + C * summary.scatter)

    def compute_variances(X: Table) -> Array:
        K = cross.evaluate(X)
        prior = _compute_diagonal(kernel, X) + offset
        unexplained = np.maximum(prior - _sum_squares((K + offset) @ prior_root), 0)
        K -= summary.mean
        return unexplained + _sum_squares(K @ posterior_root) + 1 / (C * summary.total_weight)

    return compute_variances


def create_linear_variance(summary: TrainingSummary, C: float) -> VarianceFunction:
    """Return the variance of a linear model, from whichever form of S the summary holds."""
    mean = summary.mean
    assert mean is not None
    if summary.scatter_diagonal is not None:
        gains = 1 / (1 + C * summary.scatter_diagonal)
        compute_quadratic = partial(_compute_diagonal_quadratic, gains, mean)
    elif summary.scatter_factor is not None:
        _, singular_values, basis = linalg.svd(summary.scatter_factor, full_matrices=False)
        gains = 1 / (1 + C * singular_values**2)
        compute_quadratic = partial(_compute_low_rank_quadratic, gains, basis, mean)
    else:
        assert summary.scatter is not None
        root = _invert_cholesky(np.eye(len(mean)) + C * summary.scatter)
        compute_quadratic = partial(_compute_full_quadratic, root, mean)
    return lambda X: compute_quadratic(X) + 1 / (C * summary.total_weight)


def _compute_full_quadratic(root: Array, mean: Array, X: Table) -> Array:
    return _sum_squares((to_dense(X) - mean) @ root)


def _compute_low_rank_quadratic(gains: Array, basis: Array, mean: Array, X: Table) -> Array:
    centered = to_dense(X) - mean
    projections = centered @ basis.T
    return _sum_squares(centered - projections @ basis) + projections**2 @ gains


def _compute_diagonal_quadratic(gains: Array, mean: Array, X: Table) -> Array:
    rows = sparse.csr_array(X, dtype=np.float64)
    return np.maximum(rows**2 @ gains - 2 * (rows @ (mean * gains)) + mean**2 @ gains, 0)
