"""The closed form for holding groups out, against dense refits."""

import numpy as np
import pytest

from lssvm_fast import kernel_matrix
from lssvm_fast.linalg.leave_one_out import BorderedInverse, KernelApproximation, stack_groups


def build_bordered_system(K, ridge):
    ones = np.ones((len(K), 1))
    return np.block([[K + np.diag(ridge), ones], [ones.T, np.zeros((1, 1))]])


@pytest.mark.parametrize(("rank", "has_blocks"), [(0, True), (5, True), (5, False)])
def test_residuals_and_variances_equal_refits(rank, has_blocks):
    rng = np.random.default_rng(0)
    X, y, ridge = rng.normal(size=(40, 5)), rng.normal(size=(40, 2)), rng.uniform(0.2, 3, 40)
    F, clusters = X.T[:rank].copy(), [slice(0, 17), slice(17, 18), slice(18, 40)]
    blocks = [kernel_matrix(X[rows], gamma=0.3) for rows in clusters]
    K = F.T @ F
    for rows, block in zip(clusters, blocks, strict=True):
        K[rows, rows] += has_blocks * block
    labels = rng.permutation(np.repeat(np.arange(20), [12, 3, 3, 3, 2, 2, 2] + [1] * 13))
    fractions = np.where(labels > 15, 0.25, 1)
    approximation = KernelApproximation(F, clusters, blocks if has_blocks else None)
    inverse = BorderedInverse(approximation, ridge, y, has_groups=True)
    residuals = inverse.compute_residuals(stack_groups(labels), fractions)
    variances = inverse.compute_variances(stack_groups(labels), fractions)
    for row in range(40):
        remaining = np.where(labels == labels[row], max(1 - fractions[row], 1e-13), 1)
        bordered = np.append(K[row], 1)
        solution = np.linalg.solve(build_bordered_system(K, ridge / remaining), bordered)
        np.testing.assert_allclose(residuals[row], y[row] - solution[:-1] @ y, atol=1e-8)
        assert variances[row] == pytest.approx(K[row, row] - solution @ bordered, abs=1e-8)
    expected = np.linalg.slogdet(build_bordered_system(K, ridge))[1]
    assert inverse.compute_log_determinant() == pytest.approx(expected)
