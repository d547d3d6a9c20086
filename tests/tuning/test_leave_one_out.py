"""The tuner's held-out outputs, against refits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from lssvm_fast import (
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMRegressor,
    LSSVMRegressorCV,
    kernel_matrix,
)
from lssvm_fast._native import lapack
from lssvm_fast.tuning import approximations, refinement


def make_table(n=30, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=n), rng.uniform(0.2, 3, n)


def capture_held_out(model, X, y, method, **options):
    """Return the outputs that a scorer receives."""
    seen = []

    def record_outputs(estimator, X, y, sample_weight=None):
        seen.append(getattr(estimator, method)(X))
        return 0.0

    model.set_params(scoring=record_outputs).fit(X, y, **options)
    return seen[0]


def predict_by_refits(model, X, y, weights, method):
    options = {"cv": LeaveOneOut(), "params": {"sample_weight": weights}, "method": method}
    return cross_val_predict(model, X, y, **options)


def solve_dense(K, ridge, y):
    ones = np.ones((len(K), 1))
    bordered = np.block([[K + np.diag(ridge), ones], [ones.T, np.zeros((1, 1))]])
    return np.linalg.solve(bordered, np.append(y, 0))


def compute_dense_residuals(K, ridge, y, fractions):
    residuals = []
    for row, fraction in enumerate(fractions):
        reduced_ridge = ridge.copy()
        reduced_ridge[row] /= max(1 - fraction, 1e-14)
        solution = solve_dense(K, reduced_ridge, y)
        residuals.append(y[row] - K[row] @ solution[:-1] - solution[-1])
    return np.array(residuals)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 32, 33, 150])
def test_inverse_factor_and_its_products(n, dtype):
    A = kernel_matrix(make_table(n)[0], gamma=0.5) + np.eye(n)
    expected, inverse = np.linalg.inv(np.linalg.cholesky(A)), A.astype(dtype)
    assert lapack.invert_factor(inverse)
    np.testing.assert_allclose(inverse, expected, atol=100 * np.finfo(dtype).eps)
    B = make_table(n)[0]
    for order in "CF":
        for transpose in (False, True):
            product = np.array(B, dtype, order=order)
            lapack.multiply_lower(inverse, product, transpose)
            expected_product = (expected.T if transpose else expected) @ B
            np.testing.assert_allclose(product, expected_product, atol=1000 * np.finfo(dtype).eps)
    A[-1, -1] = -1
    assert not lapack.invert_factor(A.astype(dtype))


@pytest.mark.parametrize(
    ("kernel", "d", "form"),
    [
        *[
            (name, 3, np.asarray)
            for name in ("rbf", "laplacian", "matern12", "matern52", "poly", "linear")
        ],
        ("precomputed", 3, kernel_matrix),
        ("linear", 50, np.asarray),
        ("linear", 50, sparse.csr_array),
        ("linear", 3, sparse.csr_array),
        ("rbf", 3, sparse.csr_array),
    ],
)
def test_regression_equals_refits(kernel, d, form):
    X, y, weights = make_table(d=d)
    X, y = form(X), np.column_stack([y, 1e3 * X[:, 2] ** 2])
    expected = predict_by_refits(
        LSSVMRegressor(5.0, gamma=0.4, kernel=kernel), X, y, weights, "predict"
    )
    model = LSSVMRegressorCV([5.0], gammas=[0.4], kernel=kernel)
    found = capture_held_out(model, X, y, "predict", sample_weight=weights)
    np.testing.assert_allclose(found / y.std(axis=0), expected / y.std(axis=0), atol=1e-6)
    scales = y.std(axis=0)
    np.testing.assert_allclose(model.oof_predictions_ / scales, expected / scales, atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(
    ("k", "multiclass"),
    [(2, "ovo"), (4, "ovo"), (4, "ovr"), (3, [[1, 1, 0], [-1, 0, 1], [-1, -1, -1]])],
)
def test_classification_equals_refits(k, multiclass, kernel):
    X, y, weights = make_table(36)
    y = y.argsort().argsort() % k
    options = {"multiclass": multiclass, "class_weight": {0: 3.0}, "kernel": kernel}
    plain = LSSVMClassifier(5.0, gamma=0.4, **options)
    model = LSSVMClassifierCV([5.0], gammas=[0.4], **options)
    found = capture_held_out(model, X, y, "decision_function", sample_weight=weights)
    np.testing.assert_allclose(
        found, predict_by_refits(plain, X, y, weights, "decision_function"), atol=1e-6
    )
    model.set_params(scoring=None).fit(X, y, weights)
    refitted = LSSVMClassifierCV([5.0], gammas=[0.4], cv=LeaveOneOut(), **options).fit(
        X, y, weights
    )
    assert model.best_score_ == pytest.approx(refitted.best_score_, abs=1e-6)
    np.testing.assert_allclose(model.predict_proba(X), refitted.predict_proba(X), atol=1e-5)


def test_duplicates_are_left_out_together():
    X, y, _ = make_table()
    counts = np.resize([1, 2, 5], len(y))
    expected = predict_by_refits(LSSVMRegressor(50.0, gamma=0.4), X, y, counts, "predict").repeat(
        counts
    )
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    for kernel, rows in (
        ("rbf", X),
        ("rbf", sparse.csr_array(X)),
        ("precomputed", kernel_matrix(X, gamma=0.4)),
    ):
        model = LSSVMRegressorCV([50.0], gammas=[0.4], kernel=kernel)
        np.testing.assert_allclose(capture_held_out(model, rows, y, "predict"), expected, atol=1e-6)


def test_rows_that_coincide_by_chance_are_left_out_one_by_one():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(60, 3)).astype(float)
    y = (X[:, 0] != X[:, 1]) ^ (rng.random(60) < 0.1)
    expected = predict_by_refits(LSSVMClassifier(gamma=1.0), X, y, np.ones(60), "decision_function")
    found = capture_held_out(LSSVMClassifierCV([1.0], gammas=[1.0]), X, y, "decision_function")
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert log_loss(y, LSSVMClassifierCV().fit(X, y).predict_proba(X)) < 0.4


def test_landmarks_equal_refits_on_the_same_landmarks():
    X, y, weights = make_table(50)
    model = LSSVMRegressorCV([5.0], gammas=[0.4], n_landmarks=8)
    found = capture_held_out(model, X, y, "predict", sample_weight=weights)
    cross = kernel_matrix(X, model.support_vectors_, gamma=0.4)
    K = cross @ np.linalg.solve(kernel_matrix(model.support_vectors_, gamma=0.4), cross.T)
    assert cross.shape == (50, 8)
    np.testing.assert_allclose(
        y - found, compute_dense_residuals(K, 0.2 / weights, y, np.ones(50)), atol=1e-7
    )


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
@pytest.mark.parametrize("gamma", [0.05, 1.0, 10.0])
def test_low_rank_path_follows_the_exact_one(gamma, kernel, monkeypatch):
    X, y, _ = make_table(1000)
    X = kernel_matrix(X, gamma=gamma) if kernel == "precomputed" else X
    model = LSSVMRegressorCV([0.1, 10, 1e4], gammas=[gamma], kernel=kernel)
    exact = 1 - model.fit(X, y).cv_results_["mean_test_score"]
    deviation = np.std(y - model.oof_predictions_)
    monkeypatch.setattr(approximations, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(refinement, "MAX_RELATIVE_CHANGE", np.inf)
    fits = (model.set_params(random_state=seed).fit(X, y) for seed in range(3))
    errors = 1 - np.mean([fit.cv_results_["mean_test_score"] for fit in fits], axis=0)
    assert (errors != exact).all()
    np.testing.assert_allclose(errors, exact, rtol=0.25)
    assert exact[model.best_index_] < 1.03 * exact.min()
    assert np.std(y - model.oof_predictions_) == pytest.approx(deviation, rel=0.08)
