"""The fast LS-SVM that evaluates sets of features: low rank, float32, linear in the rows."""

from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..kernels.factory import create_kernel_operator
from ..kernels.function import Kernel
from ..kernels.partial_cholesky import PartialCholesky
from ..linalg.leave_one_out import BorderedInverse, KernelApproximation
from ..parallel.threads import split_range

# In float32, these guard against a singular system and a row with nearly all the weight.
RIDGE_PER_ROW = 2e-6
LEFT_OUT_FRACTION = 0.999

BLOCK_ROWS = 2048

# The one-sided 1% quantile of the normal distribution.
SIGNIFICANT_STANDARD_ERRORS = 2.33


def compute_loo_residuals(
    Z: Array, outputs: Array, weights: Array, gamma_sum: float, Cs: Sequence[float], rank: int
) -> Array:
    """Return the leave-one-out residuals for each C; `weights` has mean 1."""
    row_count, feature_count = Z.shape
    kernel = Kernel("rbf", np.full(feature_count, gamma_sum / feature_count))
    cholesky = PartialCholesky(create_kernel_operator(kernel, Z, dtype=np.float32), rank, weights)
    cholesky.grow(rank)
    approximation = KernelApproximation(cholesky.factor, split_range(row_count, BLOCK_ROWS), None)
    ridges = [(1 / C + RIDGE_PER_ROW * row_count) / weights for C in Cs]
    inverses = (BorderedInverse(approximation, ridge, outputs) for ridge in ridges)
    return np.array([inverse.compute_residuals((), LEFT_OUT_FRACTION) for inverse in inverses])


def compute_losses(residuals: Array) -> Array:
    """Return the squared error of each row, summed over the outputs."""
    return np.einsum("...j,...j->...", residuals, residuals, dtype=np.float64)


def is_positive_mean(
    values: Array, weights: Array, standard_errors: float = SIGNIFICANT_STANDARD_ERRORS
) -> bool:
    """Return whether the weighted mean of `values` exceeds this many of its standard errors."""
    fractions = weights / weights.sum()
    mean = values @ fractions
    return bool(mean > standard_errors * np.linalg.norm((values - mean) * fractions))
