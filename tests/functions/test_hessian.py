"""The public Hessian and Newton step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

from lssvm_fast import assemble_hessian, newton_step, reference


@pytest.mark.parametrize("shape", [(1, 1), (77, 7), (30_000, 17), (900, 65), (1100, 730)])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
def test_against_the_definition(shape, form):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) * (rng.random(shape) < 0.4)).astype(np.float32).astype(float)
    y, weights = rng.normal(size=len(X)), np.append(1, rng.integers(0, 3, len(X) - 1))
    H, g = assemble_hessian(form(X), y, C=4, sample_weight=weights)
    A = np.column_stack([X, np.ones(len(X))])
    assert H.dtype == g.dtype == np.float64
    assert_array_equal(H, H.T)
    assert_allclose(H, A.T * weights @ A + np.diag([0.25] * shape[1] + [0]), atol=1e-9)
    assert_allclose(g, -A.T @ (weights * y), atol=1e-9)
    ridge = Ridge(0.25).fit(X, y, weights)
    assert_allclose(newton_step(H, g), np.append(ridge.coef_, ridge.intercept_), atol=1e-9)


def test_large_means_and_several_outputs():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(5000, 3)) + 1e9, rng.normal(size=(5000, 2)) + 5
    for actual, expected in zip(
        assemble_hessian(X, Y, C=1), reference.assemble_hessian(X, Y, C=1), strict=True
    ):
        assert_allclose(actual, expected, rtol=1e-13)
    with pytest.raises(np.linalg.LinAlgError, match="center columns"):
        newton_step(*assemble_hessian(X, Y, C=1))


@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_step_does_not_modify_its_input(dtype, tol):
    A = np.random.default_rng(0).normal(size=(1500, 450))
    H, g = (A.T @ A).astype(dtype), A[:3].T.astype(dtype)
    H.flags.writeable = g.flags.writeable = False
    step = newton_step(H, g)
    assert step.dtype == dtype
    assert_allclose(H @ step, -g, atol=tol)


@pytest.mark.parametrize(
    ("H", "g", "message"),
    [
        ([[1, 2], [2, 1]], [1, 1], "not positive definite"),
        ([[0, 0], [0, 0]], [1, 1], "not positive definite"),
        ([[2, 1], [0, 2]], [1, 1], "symmetric"),
        ([[2, np.nan], [0, 2]], [1, 1], "H contains NaN"),
        ([[np.inf, 0], [0, 2]], [1, 1], "H contains infinity"),
        ([[2, 0], [0, 2]], [1, np.inf], "g contains infinity"),
        ([[2, 0], [0, 2]], [1, 1, 1], "shapes"),
        ([[2, 0]], [1], "square"),
    ],
)
def test_invalid_step_arguments(H, g, message):
    with pytest.raises(ValueError, match=message):
        newton_step(H, g)


@pytest.mark.parametrize(
    ("element", "C", "message"),
    [(np.nan, 1, "NaN.*column 1"), (1e200, 1, "too large"), (1, 0, "C must")],
)
def test_invalid_hessian_arguments(element, C, message):
    with pytest.raises(ValueError, match=message):
        assemble_hessian([[0, 1], [2, element]], [1, -1], C=C)
