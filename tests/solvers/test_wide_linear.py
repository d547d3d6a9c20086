"""With fewer rows than columns, only the ridge holds the coefficients outside the rows' span."""

import numpy as np
import pytest
from memory_usage import measure_peak_bytes
from scipy import sparse
from sklearn.linear_model import Ridge

from lssvm_fast import LSSVMRegressor
from lssvm_fast.solvers.primal import linear, linear_mixed

rng = np.random.default_rng(0)
RAW = np.exp(rng.normal(size=(90, 300)) + 2 * rng.normal(size=300) + 4)
X, Z, y = RAW[:40], RAW[40:], rng.normal(size=40)


def assert_right(model, C):
    U, s, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    coef = (y - y.mean()) @ U[:, :-1] * (s / (s**2 + 1 / C))[:-1] @ Vt[:-1]
    expected = (Z - X.mean(axis=0)) @ coef + y.mean()
    np.testing.assert_allclose(model.predict(Z), expected, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("C", [1, 100, 1e4])
def test_newton_and_streams_on_raw_columns(C):
    assert_right(LSSVMRegressor(C, kernel="linear", solver="newton").fit(X, y), C)
    stream = LSSVMRegressor(C, kernel="linear")
    for rows in np.split(np.arange(40), [1, 15]):
        stream.partial_fit(X[rows], y[rows])
    assert_right(stream, C)


def test_cg_is_right_or_refuses():
    assert_right(LSSVMRegressor(kernel="linear", solver="cg").fit(X, y), 1)
    with pytest.raises(ValueError, match="40 rows for 300 columns"):
        LSSVMRegressor(1e4, kernel="linear", solver="cg").fit(X, y)


@pytest.mark.parametrize(("mean", "dtype"), [(0, np.float64), (1e9, np.float64), (1, np.float32)])
@pytest.mark.parametrize("correlation", [0, 0.999])
def test_float32_hessian_gives_the_float64_model(correlation, mean, dtype, monkeypatch):
    monkeypatch.setattr(linear_mixed, "MIN_COLUMNS", 0)
    monkeypatch.setattr(linear_mixed, "COLUMNS_PER_OUTPUT", 0)
    monkeypatch.setattr(linear, "solve_linear", None)
    rng = np.random.default_rng(0)
    X = (1 - correlation) * rng.normal(size=(400, 300)) + correlation * rng.normal(size=(400, 1))
    X = (X + mean).astype(dtype)
    Y = rng.normal(size=(400, 2)) * [1, 1e-30]
    weights = rng.uniform(0.1, 2, 400)
    model = LSSVMRegressor(200, kernel="linear").fit(X, Y, weights)
    shifted = X.astype(float) - X[0]
    expected = Ridge(1 / 200, solver="svd").fit(shifted, Y, weights).predict(shifted)
    assert (np.abs(model.predict(X) - expected).max(axis=0) < 1e-6 * expected.max(axis=0)).all()
    assert len(model.objective_) == model.n_iter_ + 1
    mean_prediction = model.predict(np.average(X, axis=0, weights=weights)[None])
    np.testing.assert_allclose(model.predict(np.full((1, 300), np.nan)), mean_prediction, atol=1e-4)


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_dual_memory_does_not_grow_with_the_threads(convert):
    X = sparse.random_array((620, 900), density=0.05, rng=0).toarray()
    y = X[:, :50].sum(axis=1)
    table = convert(X)
    model = LSSVMRegressor(kernel="linear", solver="cholesky", n_threads=16)
    peak_bytes = measure_peak_bytes(model.fit, table, y)
    assert peak_bytes < 4 * 8 * 620**2
    np.testing.assert_allclose(model.coef_, Ridge().fit(X, y).coef_, atol=1e-8)
    if not sparse.issparse(table):  # missing values are replaced by the column means
        assert model.predict(np.full((1, 900), np.nan)) == pytest.approx(y.mean())
