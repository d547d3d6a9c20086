"""Tests features among rows that are neighbors under a kernel on other features.

With W_ij = K_ij R_i·R_j for i ≠ j, the derivative of the polarization in a new feature's gamma
is proportional to

    Q = Σ_ij W_ij b_i b_j        unrelated: mean 0, variance 2 Σ_ij W_ij² b_i² b_j²

Its tail is taken as that of a χ² with ‖W‖² / λ_max(W)² degrees of freedom, which is
conservative. Only pairs within a block of rows are summed, so the time is linear in the rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._native import lapack
from .._typing import Array
from ..kernels.factory import create_kernel_operator
from ..kernels.function import Kernel
from ..parallel.threads import parallel_for, raise_if_cancelled
from .column_blocks import split_columns
from .polynomials import compute_polynomials, compute_weight_fractions
from .sample import Sample
from .univariate_tests import compute_leverages, compute_neg_log_pvalue, whiten_residuals

BLOCK_ROWS = 1024

# Smaller kernel values are raised to this, since their squares would be slow subnormal numbers.
MIN_KERNEL_VALUE = 1e-6

# Enough features for efficient matrix products, and for one kernel block to be worth its cost.
TASK_FEATURES = 512


class KernelTest(NamedTuple):
    """Polynomials of `features` up to `degree`, tested under a kernel that gives them gamma 0."""

    gamma: Array
    features: Array
    degree: int


def split_interleaved(row_count: int) -> list[slice]:
    """Return interleaved blocks of about `BLOCK_ROWS` rows."""
    block_count = max(1, round(row_count / BLOCK_ROWS))
    return [slice(start, row_count, block_count) for start in range(block_count)]


def _compute_quadratic_forms(W: Array, B: Array) -> Array:
    """Return bᵀ W b for each column b of B; W is symmetric with a zero diagonal."""
    products = B.copy(order="F")
    lapack.multiply_lower(W, products)
    return 2 * np.einsum("ij,ij->j", products, B)


def _sum_block(ranks: Array, weights: Array, residuals: Array, test: KernelTest) -> Array:
    """Return Q, its variance and its degrees of freedom for each feature, on one block of rows."""
    active = np.flatnonzero(test.gamma)
    kernel = Kernel("rbf", test.gamma[active])
    W = create_kernel_operator(kernel, ranks[:, active], dtype=np.float32).to_array()
    np.maximum(W, MIN_KERNEL_VALUE, out=W)
    np.fill_diagonal(W, 0)
    leverages = compute_leverages(residuals)
    max_eigenvalue = leverages @ (W @ leverages) / (leverages.sum() or 1.0)
    if residuals.shape[1] == 1:
        W *= residuals
        W *= residuals.T
    else:
        W *= residuals @ np.ascontiguousarray(residuals.T)
    squared_W = np.square(W)
    ones = np.ones(len(W), np.float32)
    row_variance = 4 * np.mean(np.square(W @ ones)) / len(W) ** 2

    fractions = compute_weight_fractions(weights)
    sums = np.empty((3, len(test.features)))
    sums[2] = np.sum(squared_W @ ones) / max(max_eigenvalue**2, 1e-30)
    for block in split_columns(len(W) // 4 + 1, len(test.features)):
        raise_if_cancelled()
        B = np.hstack(compute_polynomials(ranks[:, test.features[block]], fractions, test.degree))
        statistics = _compute_quadratic_forms(W, B)
        np.square(B, out=B)
        variances = 2 * _compute_quadratic_forms(squared_W, B)
        # The variance of a feature with rare values depends on the few rows that have them.
        variances += row_variance * np.einsum("ij,ij->j", B, B)
        sums[:2, block] = np.reshape([statistics, variances], (2, test.degree, -1)).sum(axis=1)
    return sums


def run_kernel_tests(sample: Sample, tests: Sequence[KernelTest]) -> list[Array]:
    """Return -log p for the features of each test."""
    residuals = whiten_residuals(sample.outputs, sample.weights) * np.float32(np.sqrt(len(sample)))
    row_blocks = split_interleaved(len(sample))
    sums = [np.empty((len(row_blocks), 3, len(test.features))) for test in tests]
    tasks = [
        (test_index, block_index, slice(start, start + TASK_FEATURES))
        for test_index, test in enumerate(tests)
        for start in range(0, len(test.features), TASK_FEATURES)
        for block_index in range(len(row_blocks))
    ]

    def run_task(task: tuple[int, int, slice]) -> None:
        test_index, block_index, part = task
        rows = row_blocks[block_index]
        test = tests[test_index]._replace(features=tests[test_index].features[part])
        sums[test_index][block_index, :, part] = _sum_block(
            sample.ranks[rows], sample.weights[rows], residuals[rows], test
        )

    parallel_for(run_task, tasks, 100 * len(tasks) * min(len(sample), BLOCK_ROWS) ** 2)
    results = []
    for test_sums in sums:
        statistic, variance, degrees_of_freedom = test_sums.sum(axis=0)
        degrees_of_freedom = np.maximum(degrees_of_freedom, 1)
        scale = np.sqrt(2 * degrees_of_freedom / np.maximum(variance, 1e-30))
        chi_square = degrees_of_freedom + scale * statistic
        results.append(compute_neg_log_pvalue(chi_square, degrees_of_freedom))
    return results
