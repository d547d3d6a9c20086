"""The linear kernel under every solver, against a centered least-squares solve."""

import pickle

import numpy as np
import pandas as pd
import pytest
from memory_usage import measure_peak_bytes
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import Ridge, RidgeClassifier

from lssvm_fast import LSSVMClassifier, LSSVMRegressor
from lssvm_fast.solvers.primal import linear as linear_solver

SOLVERS = ["auto", "newton", "cholesky", "cg"]


def least_squares(X, y, C, weights=None):
    """Solve the stacked, centered problem by SVD; return the coefficients and the function."""
    X, weights = np.asarray(X, float), np.ones(len(X)) if weights is None else weights
    origin = X[weights.argmax()]
    mean, y_mean = np.average(X - origin, 0, weights), np.average(y, 0, weights)
    roots, d = np.sqrt(weights)[:, None], X.shape[1]
    A = np.vstack([(X - origin - mean) * roots, np.eye(d) / np.sqrt(C)])
    b = ((y - y_mean).T * roots.T).T.reshape(len(X), -1)
    norms = np.linalg.norm(A, axis=0)
    coef = np.linalg.lstsq(A / norms, np.vstack([b, np.zeros((d, b.shape[1]))]), rcond=1e-15)[0]
    coef = (coef / norms[:, None]).reshape(d, *y.shape[1:])
    return coef.T, lambda Z: (Z - origin - mean) @ coef + y_mean


def assert_close(actual, expected, tol=1e-6):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tol * np.abs(expected).max()


def create_data(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X[:, 0] - 2 * X[:, -1] + rng.normal(size=n), rng


def create_linear_model(**options):
    return LSSVMRegressor(kernel="linear", **options)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(200, 7), (40, 90), (700, 170), (760, 730)])
@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, sparse.csr_array])
def test_regression_matches_ridge(solver, shape, form):
    X, y, rng = create_data(*shape)
    X = np.where(rng.random(shape) < 0.3, X + 1, 0).astype(np.float32).astype(float)
    Y, weights = np.column_stack([y, 1000 + y**2]), rng.integers(0, 4, len(y))
    model = create_linear_model(C=2, solver=solver).fit(form(X), Y, weights)
    ridge, queries = Ridge(0.5).fit(X, Y, weights), X[:, ::-1]
    assert_close(model.coef_, ridge.coef_)
    assert_close(model.predict(form(queries)) - Y.mean(0), ridge.predict(queries) - Y.mean(0))
    assert model.solver_ == solver or solver == "auto"


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("k", "d"), [(2, 5), (4, 5), (9, 180)])
def test_one_against_rest_matches_ridge_classifier(solver, k, d):
    X, _, rng = create_data(400, d)
    y = (X[:, :2] @ rng.normal(size=(2, k))).argmax(axis=1)
    y[:k] = range(k)
    options = {"class_weight": "balanced"}
    model = LSSVMClassifier(kernel="linear", solver=solver, multiclass="ovr", **options).fit(X, y)
    assert_close(
        model.decision_function(X), RidgeClassifier(**options).fit(X, y).decision_function(X)
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "code", ["ovo", [[1, 1, 0, -1], [-1, 0, 1, 1], [0, -1, -1, 0], [0, 1, -1, 0]]]
)
@pytest.mark.parametrize(
    ("d", "form"), [(6, np.asarray), (6, sparse.csc_matrix), (170, np.asarray)]
)
def test_each_output_sees_only_its_classes(solver, code, d, form):
    X, _, rng = create_data(500, d)
    y, weights = rng.integers(0, 4, 500), rng.random(500)
    X[:, 0] += y
    model = LSSVMClassifier(kernel="linear", solver=solver, multiclass=code).fit(
        form(X), y, weights
    )
    for output, targets in enumerate(model.code_matrix_[y].T):
        seen = targets != 0
        _, function = least_squares(X[seen], targets[seen], 1, weights[seen])
        assert_close(X @ model.coef_[output] + model.intercept_[output], function(X))


def test_auto_takes_the_smaller_system():
    assert create_linear_model().fit(*create_data(60, 10)[:2]).solver_ == "newton"
    assert create_linear_model().fit(*create_data(10, 60)[:2]).solver_ == "cholesky"


def test_newton_reports_its_objective():
    X, y, _ = create_data(300, 5)
    model = create_linear_model(C=0.1).fit(X, y + 3)
    minimum = model.coef_ @ model.coef_ / 0.2 + ((model.predict(X) - y - 3) ** 2).sum() / 2
    assert model.n_iter_ == 2
    assert_allclose(model.objective_, [((y + 3) ** 2).sum() / 2, minimum, minimum])
    assert_allclose(
        create_linear_model(C=0.1, max_iter=1).fit(X, y + 3).objective_, model.objective_[:2]
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(300, 6), (30, 80)])
def test_large_means_and_collinear_columns(solver, form, shape):
    X, y, _ = create_data(*shape)
    X[:, 1] = X[:, 0]
    X[:, 2] = 5
    X += 1e9
    X[:, 3] += 1e13
    coef, function = least_squares(X, y, 1)
    model = create_linear_model(solver=solver).fit(form(X), y)
    assert_close(model.coef_, coef)
    assert_close(model.predict(form(X)), function(X))


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_scales_and_a_sentinel_in_the_first_row(solver):
    X, y, _ = create_data(20_000, 4)
    X *= [5000, 1, 1, 0.001]
    X[0, 1] = 1e12
    _, function = least_squares(X[::-1], y[::-1], 1)
    assert_close(create_linear_model(solver=solver).fit(X, y).predict(X), function(X))


@pytest.mark.parametrize("C", [1, 1e12])
def test_duplicates_of_a_wide_column(C):
    X, y, _ = create_data(3000, 4)
    X[:, :2] = X[:, :1] * 1e7
    assert_close(
        create_linear_model(C=C).fit(X, y).predict(X), least_squares(X[:, 1:], y, C)[1](X[:, 1:])
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_difference_of_timestamps_is_refined_from_the_rows(form):
    X, _, rng = create_data(5000, 3)
    X[:, 0] = 1.7e9 + 3e7 * rng.random(5000)
    duration = rng.random(5000)
    X[:, 1] = X[:, 0] + duration
    y = duration + 0.1 * X[:, 2]
    assert_close(
        create_linear_model().fit(form(X), y).predict(form(X)), least_squares(X, y, 1)[1](X)
    )

    labels = np.digitize(y, [0.3, 0.7])
    model = LSSVMClassifier(kernel="linear").fit(form(X), labels)
    coef, _ = least_squares(X[labels < 2], 2.0 * labels[labels < 2] - 1, 1)
    assert_close(model.coef_[0], coef)


@pytest.mark.parametrize("solver", SOLVERS)
def test_wide_data_with_a_huge_c_is_right_or_refused(solver):
    X, y, rng = create_data(20, 50)
    queries = rng.normal(size=X.shape)
    expected = (queries - X.mean(0)) @ np.linalg.pinv(X - X.mean(0), 1e-10) @ y + y.mean()
    if solver == "cg":
        with pytest.raises(np.linalg.LinAlgError, match="Lower C"):
            create_linear_model(C=1e12, solver=solver).fit(X, y)
    else:
        assert_close(
            create_linear_model(C=1e12, solver=solver).fit(X, y).predict(queries), expected
        )


@pytest.mark.parametrize("solver", SOLVERS)
def test_degenerate_tables(solver):
    assert create_linear_model(solver=solver).fit([[1.0, 2]], [7]).predict(
        [[5, 5]]
    ) == pytest.approx(7)
    assert_allclose(
        create_linear_model(solver=solver).fit(np.ones((4, 2)), [1, 2, 3, 6]).predict([[0, 9]]), 3
    )
    empty = sparse.csr_array((4, 3))
    assert_allclose(create_linear_model(solver=solver).fit(empty, [1, 2, 3, 6]).predict(empty), 3)
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert_allclose(
        create_linear_model(solver=solver).fit(corners, [0, 1, 1, 0]).coef_, 0, atol=1e-12
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("d", [3, 730])
def test_missing_elements_are_encoded(solver, d):
    X, y, _ = create_data(30, d)
    X[7, 2] = np.nan
    model = create_linear_model(solver=solver).fit(X, y)
    encoded = model.encoder_.transform(X)
    assert_allclose(
        model.predict(X), create_linear_model().fit(encoded, y).predict(encoded), atol=1e-5
    )


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("d", [3, 730])
@pytest.mark.parametrize(
    ("bad", "message"), [(np.inf, "infinity.*'c2', row 7"), (1e200, "too large")]
)
def test_invalid_elements_are_named(solver, d, bad, message):
    X, y, _ = create_data(30, d)
    X[7, 2] = bad
    frame = pd.DataFrame(X).add_prefix("c")
    with pytest.raises(ValueError, match=message):
        create_linear_model(solver=solver).fit(frame, y)
    if not np.isfinite(bad):
        with pytest.raises(ValueError, match=message):
            create_linear_model(solver=solver).fit(frame, y, np.arange(30) != 7)
        with pytest.raises(ValueError, match=message):
            create_linear_model().fit(frame.drop(7), y[1:]).predict(frame)


def test_conjugate_gradients_raise_at_max_iter():
    with pytest.raises(np.linalg.LinAlgError, match="max_iter"):
        create_linear_model(solver="cg", max_iter=2).fit(*create_data(100, 30)[:2])


def test_a_hessian_beyond_the_memory_limit():
    X, y, _ = create_data(1500, 300)
    with pytest.raises(MemoryError, match="solver='cg'"):
        create_linear_model(solver="newton", max_memory=1e6).fit(X, y)
    model = create_linear_model(max_memory=1e6).fit(X, y)
    assert model.solver_ == "cg"
    assert_close(model.coef_, least_squares(X, y, 1)[0])


def test_wide_sparse_data_stays_sparse():
    n, d, rng = 20_000, 30_000, np.random.default_rng(0)
    values = rng.random(10 * n), (np.arange(10 * n) // 10, rng.integers(0, d, 10 * n))
    X, y, model = sparse.csr_array(values, (n, d)), rng.normal(size=n), create_linear_model()
    assert measure_peak_bytes(lambda: model.fit(X, y)) < 3e7
    assert model.solver_ == "cg"
    assert_close(model.predict(X), Ridge(tol=1e-12).fit(X, y).predict(X))


def test_threads_agree_and_x_is_not_copied():
    X, y, _ = create_data(100_000, 40)
    X += 1e6
    one, three = create_linear_model(n_threads=1).fit(X, y), create_linear_model(n_threads=3)
    assert measure_peak_bytes(lambda: three.fit(X, y).predict(X)) < X.nbytes / 4
    assert_close(three.coef_, one.coef_, 1e-11)


@pytest.mark.parametrize("d", [3, 13, 40])
@pytest.mark.parametrize("outputs", [1, 3, 300])
@pytest.mark.parametrize("mean", [0, 2**20])
def test_predictions_ignore_the_storage_format(d, outputs, mean):
    X, _, rng = create_data(2500, d)
    X = (X + mean).astype(np.float32).astype(float)
    Y = (X[:, :3] - mean) @ rng.normal(size=(3, outputs))
    model, expected = create_linear_model().fit(X, Y), least_squares(X, Y, 1)[1](X)
    unsorted = sparse.csr_matrix(X[:, ::-1])
    unsorted = sparse.csr_matrix((unsorted.data, d - 1 - unsorted.indices, unsorted.indptr))
    strided, backward = X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1]
    for held in (X, np.asfortranarray(X, np.float32), np.float32(X), strided, backward, unsorted):
        assert_close(model.predict(held), expected, 1e-11)


@pytest.mark.parametrize(("part", "value"), [("indices", 4), ("indices", -1), ("indptr", 10**6)])
def test_a_corrupt_sparse_matrix_is_refused(part, value):
    X, y, _ = create_data(50, 4)
    model, corrupt = create_linear_model().fit(X, y), sparse.csr_array(X)
    getattr(corrupt, part)[20] = value
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        model.predict(corrupt)


def test_a_linear_model_keeps_no_row():
    X, y, _ = create_data(40, 3)
    stored = pickle.dumps(
        [create_linear_model().fit(X, y), create_linear_model().partial_fit(X, y)]
    )
    assert not any(element.tobytes() in stored for element in X.ravel())


def test_many_classes_against_the_rest():
    X, _, rng = create_data(3000, 3)
    y = rng.permutation(3000) % 1200
    model = LSSVMClassifier(kernel="linear", multiclass="ovr").fit(X, y)
    assert_close(model.coef_, least_squares(X, 2.0 * np.eye(1200)[y] - 1, 1)[0])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("d", [256, 257, 400])
def test_two_weighted_classes_on_many_columns(d, form):
    rng = np.random.default_rng(d)
    X, y, weights = rng.normal(3, 1, (600, d)), rng.random(600) < 0.3, rng.random(600)
    options = {"class_weight": {False: 1, True: 3}}
    ours = LSSVMClassifier(kernel="linear", solver="newton", **options).fit(form(X), y, weights)
    peer = RidgeClassifier(**options).fit(X, y, weights)
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("class_count", [0, 2, 5])
@pytest.mark.parametrize("column_scale", [1, 1e5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_small_fit_equals_the_general_path(class_count, column_scale, dtype, monkeypatch):
    rng = np.random.default_rng(class_count)
    X = np.asfortranarray((rng.normal(size=(90, 4)) + 3) * [1, 1, column_scale, 0], dtype)
    y = rng.integers(class_count, size=90) if class_count else rng.normal(size=(90, 3)) + 5
    weights = rng.integers(3, size=90)
    estimator = LSSVMClassifier if class_count else LSSVMRegressor
    with monkeypatch.context() as patch:
        patch.setattr(linear_solver, "solve_linear", None)
        actual = estimator(3, kernel="linear").fit(X, y, weights)
    monkeypatch.setattr(linear_solver, "try_small_linear_fit", lambda *_: None)
    expected = estimator(3, kernel="linear").fit(X, y, weights)
    for _ in range(2):
        for name in ("coef_", "intercept_", "objective_"):
            assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-9)
        actual.partial_fit(X[:9], y[:9])
        expected.partial_fit(X[:9], y[:9])
