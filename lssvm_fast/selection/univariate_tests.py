"""Tests of single features against a target, or against a model's residuals.

Each test returns -log p, for the probability p that an unrelated feature would do as well.
For residuals R, weighted and whitened so that RᵀR = I, and a standardized function b of an
unrelated feature, ‖Rᵀb‖² is about χ² with one degree of freedom for each column of R. It is
also the polarization of the kernel b(x) b(z), so these tests are the first terms of the
Gaussian kernel's Taylor series.
"""

import numpy as np
from scipy import sparse, special

from .._typing import Array, Table
from ..inputs.column_statistics import compute_column_statistics
from ..parallel.block_sizes import STREAM_ELEMENTS, split_into_blocks
from ..parallel.threads import parallel_for, raise_if_cancelled
from .column_blocks import split_columns
from .polynomials import compute_polynomials, compute_weight_fractions

# A trend, a smooth curve, and an oscillation or the integer code of a category.
DEGREES = (1, 3, 8)

# The largest square of a standardized cubic, on ranks without ties.
MAX_CUBIC_SQUARE = 7


def compute_neg_log_pvalue(statistic: Array | float, degrees_of_freedom: Array | float) -> Array:
    """Return -log P(χ² > statistic), or Chernoff's bound on it where P underflows."""
    degrees_of_freedom = np.maximum(degrees_of_freedom, 1.0)
    pvalue = special.chdtrc(degrees_of_freedom, np.maximum(statistic, 0.0))
    ratio = np.maximum(statistic / degrees_of_freedom, 1.0)
    chernoff_bound = degrees_of_freedom / 2 * (ratio - 1 - np.log(ratio))
    return np.maximum(-np.log(np.maximum(pvalue, 1e-300)), chernoff_bound)


def whiten_residuals(residuals: Array, weights: Array) -> Array:
    """Return R, by descending variance. A rare class then counts as much as a common one."""
    weighted = weights[:, None] * (residuals - weights @ residuals / weights.sum())
    variances, directions = np.linalg.eigh(weighted.T @ weighted)
    variances = np.maximum(variances, 1e-200)  # residuals of 0 stay 0
    kept = np.flatnonzero(variances > 1e-7 * variances[-1])[::-1]
    return (weighted @ (directions[:, kept] / np.sqrt(variances[kept]))).astype(np.float32)


def compute_chi_squares(functions: Array, R: Array, leverages: Array, max_square: float) -> Array:
    """Return ‖Rᵀb‖² for each column b of `functions`, reduced where a few rows dominate it.

    `leverages` holds the row means of R². Elements whose square exceeds `max_square` contribute
    their observed variance, so one rare value in one row of a rare class is one observation.
    """
    excess = np.square(functions)
    excess -= max_square
    variance = leverages @ np.maximum(excess, 0, out=excess)
    return np.sum(np.square(R.T @ functions), axis=0) / np.maximum(variance, 1)


def compute_leverages(R: Array) -> Array:
    """Return each row's fraction of the total variance of R."""
    return np.mean(np.square(R), axis=1)


def run_polynomial_tests(ranks: Array, weights: Array, R: Array) -> Array:
    """Test each feature separately; the result has a row for each of `DEGREES`."""
    fractions = compute_weight_fractions(weights)
    leverages = compute_leverages(R)
    degree_indices = np.subtract(DEGREES, 1)
    results = np.empty((len(DEGREES), ranks.shape[1]))

    def test_block(block: slice) -> None:
        polynomials = compute_polynomials(ranks[:, block], fractions, DEGREES[-1])
        statistics = [compute_chi_squares(B, R, leverages, MAX_CUBIC_SQUARE) for B in polynomials]
        is_nonzero = [B[0] ** 2 + B[-1] ** 2 > 0 for B in polynomials]
        results[:, block] = compute_neg_log_pvalue(
            np.cumsum(statistics, axis=0, dtype=np.float64)[degree_indices],
            R.shape[1] * np.cumsum(is_nonzero, axis=0)[degree_indices],
        )

    parallel_for(test_block, split_columns(*ranks.shape), 1000 * ranks.size)
    return results


def sum_by_level(codes: Array, values: Array) -> Array:
    """Return the sums of the rows of `values` that have each code."""
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def run_category_test(codes: Array, weights: Array, R: Array) -> float:
    """Test whether the levels differ in their mean of R: a one-way analysis of variance.

    Only products of two different rows are summed. A level with one row therefore adds neither
    evidence nor a degree of freedom, and an identifier gets p = 1.
    """
    output_count = R.shape[1]
    is_repeated = np.bincount(codes) > 1
    observed_variance = np.bincount(codes, compute_leverages(R))[is_repeated]
    expected_variance = np.bincount(codes, weights**2)[is_repeated] / (weights @ weights)
    squared_sums = np.sum(sum_by_level(codes, R)[is_repeated] ** 2, axis=1)
    cross_products = squared_sums - output_count * observed_variance
    excess = np.sum(cross_products / np.maximum(observed_variance, expected_variance))
    level_count = np.count_nonzero(is_repeated)
    statistic = excess + output_count * level_count
    # R is centered, which removes one degree of freedom unless single rows absorb it.
    degrees_of_freedom = output_count * (level_count - expected_variance.sum())
    return float(compute_neg_log_pvalue(statistic, degrees_of_freedom))


def run_trend_tests(X: Table, rows: Array, weights: Array, R: Array) -> Array:
    """Test each column of a dense or sparse table for a linear trend, in these rows."""
    row_count, column_count = X.shape
    expected = compute_column_statistics(X, np.bincount(rows, weights, row_count))
    observed = compute_column_statistics(X, np.bincount(rows, compute_leverages(R), row_count))
    products = -np.outer(expected.mean, R.sum(axis=0, dtype=np.float64))
    row_elements = R.shape[1] if sparse.issparse(X) else column_count
    for block in split_into_blocks(len(rows), row_elements, 16, STREAM_ELEMENTS):
        raise_if_cancelled()
        products += X[rows[block]].T @ R[block].astype(np.float64)
    # As in `compute_chi_squares`, a rare value contributes its observed variance.
    observed_variance = observed.variance + (observed.mean - expected.mean) ** 2
    variance = np.where(expected.varies, np.maximum(expected.variance, observed_variance), np.inf)
    return compute_neg_log_pvalue(np.sum(products**2, axis=1) / variance, R.shape[1])
