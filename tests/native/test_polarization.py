"""Polarization and its gradient, on every instruction set and type, against direct sums."""

import numpy as np
import pytest

from lssvm_fast import kernel_polarization, reference
from lssvm_fast.kernels.polarization import CRITERIA, Polarization

TARGETS = {
    "binary": lambda rng, n: (rng.random(n) < 0.3).astype(np.int64),
    "classes": lambda rng, n: rng.integers(0, 4, n),
    "numbers": lambda rng, n: rng.normal(3, 2, (n, 1)),
    "outputs": lambda rng, n: rng.normal(size=(n, 3)),
}


def compute_exact_criterion(X, y, gamma, criterion, w=None):
    """Return the value and gradient from whole matrices, and the sizes of their terms."""
    X, w = X.astype(float), np.ones(len(X)) if w is None else w
    squares, pairs = (X[:, None] - X) ** 2, np.outer(w, w)
    K = np.exp(-squares @ gamma)
    T = y @ y.T if y.ndim == 2 else np.where(y[:, None] == y, 1.0, -1.0)

    def center_matrix(A):
        means = A @ w / w.sum()
        return A - means[:, None] - means + means @ w / w.sum()

    M = pairs * (T if criterion == "raw" else center_matrix(T))
    terms = M * K
    if criterion == "alignment":
        Kc = center_matrix(K)
        squared_norm = np.sum(pairs * Kc**2)
        norms = np.sqrt(squared_norm * np.sum(pairs * center_matrix(T) ** 2))
        M, terms = (M - terms.sum() / squared_norm * pairs * Kc) / norms, terms / norms
    gradient, sizes = -np.tensordot(M * K, squares), np.tensordot(np.abs(M) * K, squares)
    return terms.sum(), gradient, np.abs(terms).sum(), sizes


def assert_matches_exact(X, y, gamma, criterion, w=None, tolerance=None):
    tolerance = tolerance or (1e-13 if X.dtype == np.float64 else 1e-5)
    value, gradient = Polarization(X, y, criterion, w)(gamma)
    expected_value, expected_gradient, value_size, sizes = compute_exact_criterion(
        X, y, gamma, criterion, w
    )
    assert abs(value - expected_value) <= tolerance * value_size
    np.testing.assert_array_less(np.abs(gradient - expected_gradient), tolerance * sizes + 1e-300)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("target", TARGETS)
def test_ragged_sizes(isa, dtype, target):
    for n, d in [(9, 1), (47, 5), (97, 17), (146, 11), (25, 263)]:
        rng = np.random.default_rng([n, d])
        X, y = rng.normal(size=(n, d)).astype(dtype), TARGETS[target](rng, n)
        gamma = rng.uniform(0, 2, d) / d * (np.arange(d) != 3)
        for criterion in CRITERIA:
            assert_matches_exact(
                X, y, gamma, criterion, rng.uniform(0, 3, n) if d % 3 == 2 else None
            )


@pytest.mark.parametrize("criterion", CRITERIA)
def test_many_pieces(isa, criterion):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1009, 13)), rng.integers(0, 3, 1009)
    expected = np.hstack(reference.kernel_polarization(X, y, 0.1, criterion=criterion))
    for dtype, tolerance in [(np.float64, 1e-10), (np.float32, 1e-4)]:
        actual = np.hstack(kernel_polarization(X.astype(dtype), y, 0.1, criterion=criterion))
        np.testing.assert_allclose(
            actual, expected, rtol=0, atol=tolerance * np.abs(expected).max()
        )


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e8), (np.float32, 300)])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_outliers(isa, dtype, offset, criterion):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(211, 13)), rng.integers(0, 3, 211)
    X[130::2, :2] += offset
    X[199, 4] = 1e12
    assert_matches_exact(X.astype(dtype), y, np.full(13, 0.1), criterion)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("gamma_value", [1e-4, 1.5])
def test_nearly_constant_and_nearly_diagonal_kernels(criterion, gamma_value):
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(60, 20)), rng.integers(0, 2, 60)
    assert_matches_exact(X, y, np.full(20, gamma_value), criterion, tolerance=1e-11)


def test_one_object_serves_many_gammas():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(130, 20)), rng.integers(0, 2, 130)
    polarization = Polarization(X, y, "alignment")
    for fraction in (1, 0.1, 0, 0.9):
        gamma = rng.uniform(0, 0.1, 20) * (rng.random(20) < fraction)
        expected = Polarization(X, y, "alignment")(gamma)
        np.testing.assert_array_equal(np.hstack(polarization(gamma)), np.hstack(expected))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("target", TARGETS)
def test_gradient_matches_finite_differences(criterion, target):
    rng = np.random.default_rng(4)
    X, y = rng.normal(size=(70, 4)), TARGETS[target](rng, 70)
    polarization = Polarization(X, y, criterion, rng.uniform(0.5, 2, 70))
    gamma = rng.uniform(0.1, 0.5, 4)
    slopes = [
        (polarization(gamma + step)[0] - polarization(gamma - step)[0]) / 2e-5
        for step in 1e-5 * np.eye(4)
    ]
    atol = 1e-7 * np.abs(slopes).max()
    np.testing.assert_allclose(polarization(gamma)[1], slopes, rtol=0, atol=atol)
