"""Landmark models, against a dense solve on the same landmarks."""

import pickle

import numpy as np
import pytest
from memory_usage import measure_peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, reference


def create_data(n, d=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.1 * rng.normal(size=n), rng


def predict_by_nystroem(model, X, y, weights, queries):
    """Fit the linear model on the features K_nm K_mm^-½, and evaluate it."""
    options = {"kernel": model.kernel, "gamma": model.gamma_}
    centers = model.support_vectors_
    values, vectors = np.linalg.eigh(reference.kernel_matrix(centers, **options))
    kept = values > 1e-13 * values[-1]

    def compute_features(rows):
        return reference.kernel_matrix(rows, centers, **options) @ (
            vectors[:, kept] / np.sqrt(values[kept])
        )

    return reference.fit(compute_features(X), y, C=model.C, kernel="linear", sample_weight=weights)(
        compute_features(queries)
    )


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize("m", [1, 30, 200])
def test_regression_matches_a_dense_solve(kernel, m):
    X, y, rng = create_data(1500)
    Y, weights = np.column_stack([y, y**2]), rng.integers(0, 3, len(y))
    model = LSSVMRegressor(C=5, kernel=kernel, n_landmarks=m).fit(X, Y, weights)
    assert model.dual_coef_.shape == (2, m)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert weights[model.support_].all()
    assert_allclose(
        model.predict(X[:200]), predict_by_nystroem(model, X, Y, weights, X[:200]), atol=2e-5
    )


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("m", [40, 300])
def test_binary_classifiers_match_a_dense_solve(multiclass, m):
    X, y, _ = create_data(900, 6)
    y = np.digitize(y, [-1, 0, 1])
    model = LSSVMClassifier(multiclass=multiclass, n_landmarks=m).fit(X, y)
    K = reference.kernel_matrix(X, model.support_vectors_, gamma=model.gamma_)
    outputs = K @ model.dual_coef_.T + model.intercept_
    for actual, targets in zip(outputs.T, model.code_matrix_[y].T, strict=True):
        seen = targets != 0
        assert_allclose(
            actual, predict_by_nystroem(model, X[seen], targets[seen], None, X), atol=1e-6
        )
    assert model.score(X, y) > 0.6


def test_enough_landmarks_give_the_exact_model():
    X, y, _ = create_data(150, 2)
    model = LSSVMRegressor(C=10, n_landmarks=10**9).fit(X, y)
    assert_array_equal(model.support_, np.arange(150))
    assert_allclose(model.predict(X), reference.fit(X, y, C=10)(X), atol=1e-6)


@pytest.mark.parametrize("C", [1, 1e6, 1e14])
def test_nearly_dependent_landmarks(C):
    x = np.random.default_rng(0).uniform(-3, 3, (3000, 1))
    model = LSSVMRegressor(C=C, n_landmarks=300).fit(x, np.sinc(x[:, 0]))
    between = np.linspace(-2.9, 2.9, 500)
    error = np.abs(model.predict(between[:, None]) - np.sinc(between)).max()
    assert error < {1: 0.2, 1e6: 5e-3, 1e14: 1e-3}[C]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_distant_clusters_timestamps_and_a_sentinel(form):
    X, y, _ = create_data(800, 3)
    X[:400, 1] += 1e8
    X[:, 2] += 1e13
    X[0, 0] = -1e12
    model = LSSVMRegressor(gamma=0.5, n_landmarks=40).fit(form(X), y)
    assert 8 <= np.count_nonzero(model.support_ < 400) <= 32
    K = np.exp(-0.5 * ((X[:, None] - X[model.support_]) ** 2).sum(axis=2))
    compute_features = np.linalg.solve(np.linalg.cholesky(K[model.support_]), K.T).T
    expected = reference.fit(compute_features, y, kernel="linear")(compute_features)
    assert_allclose(model.predict(form(X)), expected, atol=1e-7)


def test_fewer_distinct_rows_than_landmarks():
    X, y, _ = create_data(12)
    model = LSSVMRegressor(n_landmarks=50).fit(np.tile(X, (300, 1)), np.tile(y, 300))
    assert len(model.support_) == 50
    assert_allclose(model.predict(X), reference.fit(X, y, C=300)(X), atol=1e-6)


def test_rare_classes_are_covered():
    X, _, _ = create_data(20_000)
    y = (X[:, 0] > 0).astype(int)
    y[:5], y[5] = 2, 3
    X[:5] = 8 + 0.3 * X[:5]
    model = LSSVMClassifier(C=10, n_landmarks=32).fit(X, y)
    assert (np.bincount(y[model.support_]) >= [8, 8, 2, 1]).all()
    assert_array_equal(model.predict(X[:5]), 2)


def test_landmarks_are_spread_like_the_rows():
    x = np.arange(50_000.0)[:, None]
    chosen = LSSVMRegressor(n_landmarks=400).fit(x, x[:, 0]).support_
    assert np.bincount(chosen // 5000, minlength=10).min() >= 20


def test_the_model_ignores_order_units_repeats_and_storage():
    X, y, rng = create_data(3000)
    X = np.where(X > 0, np.round(X * 1024) / 1024, 0)
    counts, order = rng.integers(0, 3, 3000), rng.permutation(3000)
    model = LSSVMRegressor(n_landmarks=25)
    expected = model.fit(X, y, counts).predict(X)
    assert_allclose(model.fit(X[order], y[order], counts[order]).predict(X), expected, atol=1e-7)
    assert_allclose(
        model.fit(X.repeat(counts, 0), y.repeat(counts)).predict(X), expected, atol=1e-7
    )
    for form in (
        sparse.coo_array,
        np.float32,
        np.asfortranarray,
        lambda X: X * [5000, 1, 1, 1e-3] + [0, 1.7e9, 0, 0],
    ):
        assert_allclose(model.fit(form(X), y, counts).predict(form(X)), expected, atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_wide_sparse_rows_stay_sparse(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1500)) * (rng.random((400, 1500)) < 0.01)
    y, weights, thin = X.sum(axis=1), rng.integers(0, 3, 400), sparse.csr_array(X)
    expected = LSSVMRegressor(kernel=kernel, gamma=0.02, n_landmarks=30).fit(X, y, weights)
    model = LSSVMRegressor(kernel=kernel, gamma=0.02, n_landmarks=30).fit(thin, y, weights)
    assert sparse.issparse(model.support_vectors_)
    assert_allclose(model.predict(thin), expected.predict(X), atol=1e-8)
    assert_allclose(
        model.partial_fit(X, y).predict(X), expected.partial_fit(thin, y).predict(X), atol=1e-8
    )


def test_random_state_changes_the_landmarks():
    X, y, _ = create_data(500)
    first, again, other = (
        LSSVMRegressor(n_landmarks=20, random_state=seed).fit(X, y).support_ for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert len(np.intersect1d(first, other)) < 8


def test_memory_does_not_grow_with_the_rows():
    X, y, _ = create_data(60_000)
    model = LSSVMRegressor(n_landmarks=200, n_threads=2)
    peak = measure_peak_bytes(model.fit, X, y)
    assert peak < 60_000 * 200 * 8 / 8
    assert len(pickle.dumps(model)) < 20_000 + 8 * 200**2  # with the matrix for return_std


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_landmarks": 0}, ValueError, "n_landmarks must be"),
        ({"n_landmarks": 0.5}, ValueError, "n_landmarks must be"),
        ({"n_landmarks": 5, "solver": "cg"}, ValueError, "n_landmarks needs"),
        ({"n_landmarks": 5, "kernel": "precomputed"}, ValueError, "n_landmarks needs"),
        ({"n_landmarks": 90, "max_memory": 4e5}, MemoryError, "Lower n_landmarks"),
        ({"n_landmarks": 90, "kernel": "poly", "coef0": -1, "C": 1e-3}, ValueError, "coef0"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        LSSVMRegressor(**options).fit(*create_data(100, 100)[:2])


@pytest.mark.filterwarnings("ignore:The first chunk")
@parametrize_with_checks(
    [
        LSSVMClassifier(kernel="linear"),
        LSSVMRegressor(kernel="linear"),
        LSSVMClassifier(n_landmarks=60),
        LSSVMRegressor(n_landmarks=60),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
