"""Fits near the limits of float64 are within `tol` of a 50-digit solve, or refused."""

from contextlib import suppress
from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, load, save
from lssvm_fast.solvers import exact

to_decimal = np.vectorize(Decimal, otypes=[object])


@pytest.fixture(autouse=True)
def use_50_digits():
    with localcontext(prec=50):
        yield


def predict_precisely(K, y, C, query_kernel):
    """Solve the dual system by Gauss-Jordan elimination on Decimal arrays."""
    n = len(y)
    matrix = np.column_stack([K + to_decimal(np.eye(n)) / Decimal(C), to_decimal(y), [1] * n])
    for pivot in range(n):
        row = matrix[pivot] / matrix[pivot, pivot]
        matrix -= matrix[:, [pivot]] * row
        matrix[pivot] = row
    intercept = matrix[:, n].sum() / matrix[:, n + 1].sum()
    return (query_kernel @ (matrix[:, n] - intercept * matrix[:, n + 1]) + intercept).astype(float)


def assert_within_tolerance(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


def create_spectra(row_count, seed=0):
    """Mixtures of three peaks on 12 channels, and a smooth function of the concentrations."""
    rng = np.random.default_rng(seed)
    concentrations = rng.uniform(size=(row_count, 3))
    peaks = np.exp(-(((np.arange(12) - np.array([[2], [5], [9]])) / 3) ** 2))
    X = concentrations @ peaks + 1e-4 * rng.normal(size=(row_count, 12))
    y = concentrations[:, 0] + concentrations[:, 1] ** 2 + 0.01 * rng.normal(size=row_count)
    return X, y - y.mean()


@pytest.mark.parametrize("solver", ["auto", "newton", "cg"])
@pytest.mark.parametrize("gamma", [1e-6, 1e-8])
def test_large_c_with_tiny_gamma_is_accurate(gamma, solver, tmp_path):
    X, y = create_spectra(40)
    precise = to_decimal(X)
    K = np.exp(-Decimal(gamma) * ((precise[:, None] - precise[:30]) ** 2).sum(axis=2))
    model = LSSVMRegressor(1e13, gamma=gamma, solver=solver).fit(X[:30], y[:30])
    assert_within_tolerance(model.predict(X), predict_precisely(K[:30], y[:30], 1e13, K))
    save(model, tmp_path / "model.npz")
    assert np.array_equal(load(tmp_path / "model.npz").predict(X), model.predict(X))


@pytest.mark.parametrize("row_count", [60, 1200])
@pytest.mark.parametrize("loss", ["squared", "log_loss"])
def test_vanishing_gamma_gives_the_linear_classifier(loss, row_count):
    """exp(-gamma r²) tends to 2 gamma x·z, plus terms that the intercept absorbs."""
    X, y = create_spectra(row_count)
    labels = np.digitize(y, [-0.2, 0.2])
    model = LSSVMClassifier(1e13, gamma=1e-13, loss=loss).fit(X, labels)
    expected = LSSVMClassifier(2, kernel="linear", loss=loss).fit(X, labels)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=2e-5)


@pytest.mark.parametrize("seed", range(6))
def test_poly_is_accurate_up_to_the_largest_accepted_c(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 1 + seed % 2)) + 3
    y = np.sin(X[:20, 0]) + 0.3 * rng.normal(size=20)
    degree = 2 + seed % 3
    model = LSSVMRegressor(kernel="poly", degree=degree, gamma=1.0)
    for C in np.logspace(12, -4, 33):
        with suppress(np.linalg.LinAlgError):
            model.set_params(C=C).fit(X[:20], y)
            break
    assert C < 1e12
    K = (to_decimal(X) @ to_decimal(X[:20]).T + 1) ** degree
    assert_within_tolerance(model.predict(X), predict_precisely(K[:20], y, C, K))


@pytest.mark.parametrize("solver", ["auto", "newton", "cg"])
@pytest.mark.parametrize("C", [1e16, 1e30, 1e200])
def test_conflicting_duplicates_at_huge_c_are_refused(C, solver):
    rng = np.random.default_rng(0)
    for _ in range(10):
        X = np.tile(rng.normal(size=(5, 20)), (2, 1))
        with pytest.raises(np.linalg.LinAlgError, match=r"C is (too )?large"):
            LSSVMRegressor(C, solver=solver).fit(X, rng.normal(size=10))


@pytest.mark.parametrize("solver", ["auto", "cholesky", "newton", "cg"])
@pytest.mark.parametrize("row_count", [20, 700])
def test_zero_kernel_gives_the_weighted_mean(row_count, solver):
    y = np.arange(float(row_count))
    model = LSSVMRegressor(kernel="poly", coef0=0, gamma=1, solver=solver)
    model.fit(np.zeros((row_count, 2)), y, 1 + y)
    assert model.predict([[1, 1]]) == pytest.approx(np.average(y, weights=1 + y))


def test_exact_fit_past_the_row_limit_is_refused():
    X = np.arange(250_001.0)[:, None]
    with pytest.raises(ValueError, match=r"at most 250,000 rows.*250,001.*n_landmarks"):
        LSSVMRegressor(gamma=1).fit(X, X[:, 0])


def test_row_limit_applies_to_each_pair_of_classes(monkeypatch):
    monkeypatch.setattr(exact, "MAX_EXACT_ROWS", 20)
    X = np.arange(30.0)[:, None]
    labels = np.arange(30) // 10
    assert LSSVMClassifier(10).fit(X, labels).score(X, labels) == 1
    with pytest.raises(ValueError, match="this one has 30"):
        LSSVMClassifier(multiclass="ovr").fit(X, labels)
