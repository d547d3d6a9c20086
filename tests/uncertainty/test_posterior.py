"""Posterior deviations against dense solves, and gradients against finite differences."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from memory_usage import measure_peak_bytes
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

import lssvm_fast
from lssvm_fast import LSSVMRegressor, LSSVMRegressorCV
from lssvm_fast.uncertainty import posterior, variance_functions

KERNELS = {
    "rbf": lambda A, B: np.exp(-0.3 * cdist(A, B, "sqeuclidean")),
    "laplacian": lambda A, B: np.exp(-0.3 * cdist(A, B, "cityblock")),
    "matern12": lambda A, B: np.exp(-np.sqrt(0.3) * cdist(A, B)),
    "poly": lambda A, B: (0.3 * A @ B.T + 1) ** 3,
    "linear": lambda A, B: A @ B.T,
}


def make_data(row_count=120, column_count=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, column_count))
    y = 5 + np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * random.normal(size=row_count)
    return X, y, np.vstack([X[:5], 1.5 * random.normal(size=(20, column_count))])


def solve_deviations(kernel, X, y, queries, C, prior=None):
    """Evaluate the documented formula on the bordered system."""
    count = len(y)
    A = np.block([[kernel(X, X) + np.eye(count) / C, np.ones((count, 1))], [np.ones(count), 0]])
    alpha = np.linalg.solve(A, np.append(y, 0))[:count]
    borders = np.vstack([kernel(X, queries), np.ones(len(queries))])
    priors = (prior or kernel)(queries, queries).diagonal()
    variances = priors - np.sum(borders * np.linalg.solve(A, borders), axis=0)
    return np.sqrt(y @ alpha / (count - 1) * variances)


def compute_deviations(model, queries):
    return model.predict(queries, return_std=True)[1]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("C", [0.1, 1e4])
def test_deviations_match_a_dense_solve(kernel, C):
    X, y, queries = make_data()
    model = LSSVMRegressor(C, kernel=kernel, gamma=0.3).fit(X, y)
    predictions, deviations = model.predict(queries, return_std=True)
    assert_allclose(predictions, model.predict(queries), rtol=1e-12)
    assert_allclose(deviations, solve_deviations(KERNELS[kernel], X, y, queries, C), rtol=1e-4)


@pytest.mark.parametrize(("column_count", "dtype"), [(12, np.float32), (2, np.float64)])
def test_float32_is_used_only_where_it_is_accurate(monkeypatch, column_count, dtype):
    monkeypatch.setattr(variance_functions, "MIN_FLOAT32_ROWS", 100)
    X, y, queries = make_data(700, column_count)
    model = LSSVMRegressor(30, gamma=0.3).fit(X, y)
    expected = solve_deviations(KERNELS["rbf"], X, y, queries, 30)
    assert_allclose(compute_deviations(model, queries), expected, rtol=2e-4)
    assert model._posterior._functions[0][0]._factor.dtype == dtype


@pytest.mark.parametrize(
    "options", [{}, {"kernel": "linear"}, {"kernel": "linear", "solver": "cg"}]
)
def test_integer_weights_act_like_repeated_rows(options):
    X, y, queries = make_data()
    weights = np.arange(len(y)) % 4
    model = LSSVMRegressor(3, gamma=0.3, **options).fit(X, y, weights)
    repeated = X.repeat(weights, 0), y.repeat(weights)
    expected = solve_deviations(KERNELS[model.kernel], *repeated, queries, 3)
    assert_allclose(compute_deviations(model, queries), expected, rtol=1e-4)


def test_a_tiny_gamma_with_a_huge_c_keeps_its_digits():
    X, y, queries = make_data()
    model = LSSVMRegressor(1e13, gamma=1e-13).fit(X, y)
    expected = solve_deviations(lambda A, B: 2 * A @ B.T, X, y, queries, 1)  # the linear limit
    assert_allclose(compute_deviations(model, queries), expected, rtol=1e-3)


def test_each_output_has_its_own_scale_and_c():
    X, y, queries = make_data()
    targets, values = np.column_stack([y, 1e3 * X[:, 2] ** 2]), [2.0, 50.0]
    deviations = compute_deviations(LSSVMRegressor(values, gamma=0.3).fit(X, targets), queries)
    for output, C in enumerate(values):
        expected = solve_deviations(KERNELS["rbf"], X, targets[:, output], queries, C)
        assert_allclose(deviations[:, output], expected, rtol=1e-4)


def test_landmarks_match_the_nystrom_process():
    X, y, queries = make_data(300)
    model = LSSVMRegressor(10, gamma=0.3, n_landmarks=40).fit(X, y)
    rbf, landmarks = KERNELS["rbf"], model.support_vectors_

    def compute_nystrom(A, B):
        return rbf(A, landmarks) @ np.linalg.solve(rbf(landmarks, landmarks), rbf(landmarks, B))

    expected = solve_deviations(compute_nystrom, X, y, queries, 10, prior=rbf)
    assert_allclose(compute_deviations(model, queries), expected, rtol=1e-4)


def test_large_models_approximate_the_exact_deviation(monkeypatch):
    X, y, queries = make_data(900, 2)
    expected = solve_deviations(KERNELS["rbf"], X, y, queries, 10)
    many_landmarks = LSSVMRegressor(10, gamma=0.3, n_landmarks=600).fit(X, y)
    ratios = compute_deviations(many_landmarks, queries) / expected
    assert 0.85 < np.median(ratios) < 1.15
    monkeypatch.setattr(posterior, "MAX_EXACT_ROWS", 600)
    model = LSSVMRegressor(10, gamma=0.3).fit(X, y)
    assert not model._posterior.is_exact
    assert_allclose(compute_deviations(model, queries), expected, rtol=0.05)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_tables_are_exact_after_saving(tmp_path, convert, kernel):
    X, y, queries = make_data(60, 700)
    X, queries = X * (X > 2.5), queries * (queries > 3.5)
    model = LSSVMRegressor(5, kernel=kernel, gamma=0.3).fit(convert(X), y)
    expected = solve_deviations(KERNELS[kernel], X, y, queries, 5)
    assert_allclose(compute_deviations(model, convert(queries)), expected, rtol=1e-4)
    lssvm_fast.save(model, tmp_path / "model.npz")
    for restored in (lssvm_fast.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_allclose(compute_deviations(restored, queries), expected, rtol=1e-4)


def test_a_large_sparse_linear_model_uses_the_diagonal_of_the_scatter_matrix():
    X = sparse.random_array((3000, 600), density=0.01, rng=0, format="csr")
    y = X @ np.ones(600) + np.random.default_rng(0).normal(size=3000)
    deviations = compute_deviations(LSSVMRegressor(kernel="linear").fit(X, y), X[:20])
    centered = X.toarray() - X.mean(axis=0)
    precision = np.eye(600) + centered.T @ centered
    energy = y.var() * 3000 - y @ centered @ np.linalg.solve(precision, centered.T @ y)
    variances = np.diag(centered[:20] @ np.linalg.solve(precision, centered[:20].T)) + 1 / 3000
    assert_allclose(deviations, np.sqrt(energy / 2999 * variances), rtol=0.1)


def test_chunks_and_dask_give_the_same_deviations():
    X, y, queries = make_data()
    expected = solve_deviations(KERNELS["linear"], X, y, queries, 1)
    streamed = LSSVMRegressor(kernel="linear").partial_fit(X[:50], y[:50])
    compute_deviations(streamed, queries)  # a cached factor must not survive the next chunk
    assert_allclose(compute_deviations(streamed.partial_fit(X[50:], y[50:]), queries), expected)
    model = LSSVMRegressor(kernel="linear").fit(da.from_array(X, (50, 4)), y)
    assert_allclose(compute_deviations(model, da.from_array(queries, (9, 4))).compute(), expected)


def test_a_tuned_model_has_the_deviations_of_its_plain_model():
    X, y, queries = make_data()
    tuned = LSSVMRegressorCV(gammas=[0.3]).fit(X, y)
    expected = solve_deviations(KERNELS["rbf"], X, y, queries, tuned.C_)
    assert_allclose(compute_deviations(tuned, queries), expected, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"n_landmarks": 30}])
def test_an_outlier_does_not_inflate_a_robust_deviation(options):
    X, y, queries = make_data()
    model = LSSVMRegressor(10, loss="huber", **options)
    expected = compute_deviations(model.fit(X, y), queries)
    assert_allclose(
        compute_deviations(model.fit(X, np.append(y[:-1], 1e3)), queries), expected, 0.2
    )


def test_memory_does_not_grow_with_queries_times_training_rows():
    X, y, _ = make_data(200)
    model = LSSVMRegressor(n_threads=1).fit(X, y)
    queries = np.random.default_rng(1).normal(size=(60_000, 4))
    peak_bytes = measure_peak_bytes(compute_deviations, model, queries)
    assert peak_bytes < 8 * len(queries) * len(X) / 4


def test_a_precomputed_kernel_has_no_deviation():
    X, y, _ = make_data()
    with pytest.raises(ValueError, match=r"needs k\(x, x\)"):
        LSSVMRegressor(kernel="precomputed").fit(X @ X.T, y).predict(X @ X.T, return_std=True)


@pytest.mark.parametrize("kernel", [*KERNELS, "matern52"])
@pytest.mark.parametrize("n_landmarks", [None, 30])
def test_gradients_match_finite_differences(kernel, n_landmarks):
    X, y, queries = make_data()
    units = np.array([1, 1e3, 1e-2, 1])
    X, queries = X * units, queries[5:] * units
    gamma = 0.3 / units ** (1 if kernel == "laplacian" else 2)
    model = LSSVMRegressor(kernel=kernel, gamma=gamma, n_landmarks=n_landmarks)
    model.fit(X, np.column_stack([y, y**2]))
    differences = [
        (model.predict(queries + step) - model.predict(queries - step)) / 2e-6
        for step in 1e-6 * np.diag(units)
    ]
    expected = np.stack(differences, axis=-1)
    assert_allclose(model.predict_gradient(queries) * units, expected, rtol=1e-5, atol=1e-6)


def test_gradients_refer_to_the_original_columns():
    X, y, _ = make_data()
    frame = pd.DataFrame({"color": np.where(X[:, 2] > 0, "red", "blue"), "size": X[:, 0]})
    frame.loc[::7, "size"] = np.nan
    model = LSSVMRegressor().fit(frame, y)
    queries = frame.dropna()
    gradient = model.predict_gradient(queries)
    above, below = (model.predict(queries.assign(size=queries["size"] + h)) for h in (1e-6, -1e-6))
    assert np.isnan(gradient[:, 0]).all()
    assert_allclose(gradient[:, 1], (above - below) / 2e-6, atol=1e-6)
