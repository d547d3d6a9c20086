"""gamma="robust": its definition, its invariances, and the faults that it prevents."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from lssvm_fast import LSSVMRegressor, kernel_matrix, reference
from lssvm_fast.inputs import robust_scales
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.kernels.gamma_rules import summarize_columns


def draw_mixed_table(seed, n):
    rng = np.random.default_rng(seed)
    normal, uniform = rng.normal(size=(12, n)), rng.random((12, n))
    columns = [
        normal[0],
        np.exp(3 * normal[1]),
        rng.standard_cauchy(n),
        uniform[3] < 0.03,
        np.arange(n) % 2,
        rng.integers(0, 5, n),
        np.where(uniform[6] < 0.3, 9999, normal[6]),
        np.where(uniform[7] < 0.05, -999, rng.integers(1, 4, n)),
        normal[8] * (uniform[8] < 0.1),
        normal[9] + 1e4 * (np.arange(n) % 2),
        np.full(n, 0.1),
        np.zeros(n),
    ]
    return np.column_stack(columns), rng


def compute_gamma(X, weights=None, name="rbf", summary=None):
    return Kernel.resolve(name, "robust", 3, 1.0, X, weights, summary).gamma


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n", [2, 7, 40, 300])
def test_definition_and_invariances(seed, n):
    X, rng = draw_mixed_table(seed, n)
    weights = rng.integers(0, 4, n).astype(float)
    weights[0] = 1
    scales, fractions = np.transpose([reference.compute_robust_scale(x, weights) for x in X.T])
    expected = np.divide(1, scales**2 * fractions.sum(), out=np.zeros(12), where=scales > 0)
    order = rng.permutation(n)
    chunks = [
        summarize_columns("robust", storage(X[rows]), weights[rows])
        for rows, storage in zip(
            np.array_split(order, 3), [np.asarray, sparse.csr_array, np.asarray], strict=True
        )
    ]
    units = 10 ** rng.uniform(-6, 6, 12) * rng.choice([-1, 1], 12)
    for actual in [
        compute_gamma(X, weights),
        compute_gamma(np.asfortranarray(X[order]), weights[order]),
        compute_gamma(np.repeat(X, weights.astype(int), axis=0)),
        compute_gamma(sparse.csr_array(X), weights),
        compute_gamma(X[:0], summary=reduce(add, chunks)),
        compute_gamma((X + rng.normal(size=12) * 100) * units, weights) * units**2,
    ]:
        assert_allclose(actual, expected, rtol=1e-8)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern32", "poly"])
def test_gaussian_columns_match_per_feature(name):
    X = np.random.default_rng(0).normal(size=(1000, 300)) * np.geomspace(1e-3, 5e3, 300)
    expected = Kernel.resolve(name, "per_feature", 3, 1.0, X).gamma
    assert_allclose(compute_gamma(X, name=name), expected, rtol=1e-10)


@pytest.mark.parametrize("fraction", [0.001, 0.05, 0.3, 0.49])
@pytest.mark.parametrize("codes", [[9999], [-999, 999], [9998, 9999], [1e30], [1e200]])
def test_sentinel_codes_do_not_change_the_scale(fraction, codes):
    column = np.random.default_rng(0).normal(size=2000)
    column[: int(2000 * fraction)] = np.resize(codes, int(2000 * fraction))
    scale = robust_scales.compute_robust_scales(column[:, None]).scale
    assert_allclose(scale, 1, atol=0.2)


def test_rounding_is_not_variation():
    rng = np.random.default_rng(0)
    intervals = np.diff(np.arange(3001) * 0.1)
    flags = rng.random(3000) < 0.9
    X = np.column_stack([intervals, intervals * flags, 1e13 + 100 * flags, 1e13 + rng.random(3000)])
    scales = robust_scales.compute_robust_scales(X).scale
    assert_allclose(scales, [0, 0.1 / 2**0.5, 100 / 2**0.5, 12**-0.5], rtol=0.03)


def test_pooled_summary_stays_close(monkeypatch):
    monkeypatch.setattr(robust_scales, "MAX_DISTINCT_VALUES", 2048)
    X = draw_mixed_table(0, 20_000)[0]
    summary = reduce(add, [summarize_columns("robust", chunk) for chunk in np.split(X, 10)])
    assert np.diff(summary.starts).max() <= 2048
    assert_allclose(summary.compute_scales().variance, X.var(axis=0), rtol=1e-9, atol=1e-20)
    assert_allclose(compute_gamma(X[:0], summary=summary), compute_gamma(X), rtol=0.01)


@pytest.mark.parametrize(("factor", "size"), [(1e-170, "small"), (1e170, "large")])
def test_unrepresentable_gamma_names_the_column(factor, size):
    X = np.random.default_rng(0).normal(size=(50, 2)) * [1, factor]
    with pytest.raises(ValueError, match=f"Column 1 is too {size}"):
        kernel_matrix(X)


def test_indicators_and_a_sentinel_cost_little_accuracy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    X[0, 0] = 9999
    X = np.column_stack([X, np.eye(40)[rng.integers(0, 40, 1200)]])
    model = LSSVMRegressor(10, gamma="robust").fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.9


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_polynomial_accepts_raw_columns(storage):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(300, 3))
    y = Z[:, 0] * Z[:, 1] + Z[:, 2] ** 2
    X = Z * [5, 1e-3, 3e4] + [2010, 0, 1.7e9]
    X = np.column_stack([X, np.eye(300)[np.arange(300) % 2]])
    model = LSSVMRegressor(10, kernel="poly", gamma="robust").fit(storage(X[:200]), y[:200])
    assert model.score(storage(X[200:]), y[200:]) > 0.98
    expected = reference.fit(X[:200], y[:200], C=10, kernel="poly", gamma="robust")(X[200:])
    assert_allclose(model.predict(X[200:]), expected, atol=1e-6)
