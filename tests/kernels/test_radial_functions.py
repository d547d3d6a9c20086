"""Matérn kernels, offset kernels and row gradients, against independent answers."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process.kernels import Matern

from lssvm_fast import kernel_matrix, reference
from lssvm_fast.kernels.factory import create_cross_operator, create_kernel_operator
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.kernels.gradients import compute_row_gradient

STATIONARY = ["rbf", "laplacian", "matern12", "matern32", "matern52"]


@pytest.mark.parametrize("library", [kernel_matrix, reference.kernel_matrix])
@pytest.mark.parametrize("order", [1, 3, 5])
def test_matern_matches_scikit_learn(library, order):
    X, Z = np.random.default_rng(0).normal(size=(2, 60, 4))
    gamma = np.array([0.1, 0.5, 1, 2])
    expected = Matern(gamma**-0.5, nu=order / 2)(X, Z)
    assert_allclose(library(X, Z, kernel=f"matern{order}2", gamma=gamma), expected, atol=1e-13)


def compute_exact_offset(name, distance):
    with localcontext(prec=80):
        r = Decimal(distance)
        if name in ("rbf", "laplacian"):
            return float((-r * r if name == "rbf" else -r).exp() - 1)
        order = int(name[-2])
        a = Decimal(order).sqrt() * r
        return float((1 + (order > 1) * a + (order > 3) * a * a / 3) * (-a).exp() - 1)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 2e-14), (np.float32, 1e-5)])
@pytest.mark.parametrize("name", STATIONARY)
def test_offset_kernel_keeps_relative_precision(name, dtype, rtol, storage):
    distances = np.geomspace(1e-12, 20, 150)
    operator = create_cross_operator(
        Kernel(name, np.ones(1), is_offset=True), storage(np.zeros((1, 1))), dtype
    )
    expected = np.array([[compute_exact_offset(name, r)] for r in distances])
    assert_allclose(operator.evaluate(distances[:, None]), expected, rtol=rtol)
    assert_allclose(operator.multiply(distances[:, None], np.ones((1, 1))), expected, rtol=rtol)


def test_offset_operator_with_tiny_gamma():
    X = 100 + np.random.default_rng(0).normal(size=(70, 200))
    operator = create_kernel_operator(Kernel("rbf", np.full(200, 1e-14), is_offset=True), X)
    expected = np.expm1(-1e-14 * np.square(X[:, None] - X).sum(axis=2))
    assert_allclose(operator.to_array(), expected, rtol=1e-13)
    assert not operator.diagonal().any()
    with pytest.raises(ValueError, match="stationary kernel, not 'poly'"):
        Kernel("poly", np.ones(1), is_offset=True)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 3e-5)])
@pytest.mark.parametrize("name", [*STATIONARY, "poly"])
def test_row_gradient_matches_reference(name, dtype, tolerance):
    rng = np.random.default_rng(0)
    for n, d in [(1, 1), (50, 3), (101, 150), (530, 5)]:
        Z = rng.normal(size=(n, d)).round(1).astype(dtype)  # with ties
        Z[-1] = Z[0]
        G = rng.normal(size=(n, n))
        G += G.T
        gamma = rng.uniform(0.5, 2, d) / d * (np.arange(d) != 1)
        rows = Z.astype(float)
        expected = 2 * reference.compute_kernel_gradient(rows, rows, G, kernel=name, gamma=gamma)
        actual = compute_row_gradient(Kernel(name, gamma), Z, G)
        assert actual.dtype == dtype
        # The reference's own Matérn 3/2 slope takes the root of a rounded squared distance.
        limit = max(tolerance, 1e-8 * (name == "matern32")) * max(1, np.abs(expected).max())
        assert_allclose(actual, expected, rtol=0, atol=limit)


@pytest.mark.parametrize("name", [*STATIONARY, "poly"])
def test_row_gradient_matches_finite_differences(name):
    rng = np.random.default_rng(0)
    Z, direction = rng.normal(size=(2, 60, 4))
    G = rng.normal(size=(60, 60))
    G += G.T
    above, below = (
        np.vdot(G, kernel_matrix(Z + step * direction, kernel=name, gamma=0.3))
        for step in (1e-7, -1e-7)
    )
    gradient = compute_row_gradient(Kernel(name, np.full(4, 0.3)), Z, G)
    assert_allclose(np.vdot(gradient, direction), (above - below) / 2e-7, rtol=1e-5)
