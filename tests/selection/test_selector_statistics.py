"""The selector's components, each against a slow, independent answer."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from lssvm_fast.selection.collinear import fit_ridge, order_greedily
from lssvm_fast.selection.column_blocks import compute_doubled_ranks
from lssvm_fast.selection.features import FeatureTable
from lssvm_fast.selection.interaction_tests import search_pairs, search_triples
from lssvm_fast.selection.kernel_tests import KernelTest, run_kernel_tests
from lssvm_fast.selection.proxy_model import compute_loo_residuals
from lssvm_fast.selection.sample import draw_sample
from lssvm_fast.selection.univariate_tests import (
    compute_neg_log_pvalue,
    run_category_test,
    run_polynomial_tests,
    whiten_residuals,
)


def create_sample(X, target):
    """Return the sample of a table, and its whitened target."""
    table = FeatureTable.from_numeric(X)
    sample = draw_sample(table, target, np.ones(len(X)), np.arange(X.shape[1]), 0)
    return sample, whiten_residuals(sample.outputs, sample.weights)


def test_ties_get_their_mean_rank():
    X = np.random.default_rng(0).integers(6, size=(50, 7)).astype(float)
    X[:, 2:4] = 5
    assert_array_equal(compute_doubled_ranks(X), 2 * stats.rankdata(X, axis=0) - 1)


def test_neg_log_pvalue_is_exact_and_keeps_growing_past_underflow():
    statistics = np.array([0.1, 4, 50, 1000])
    assert_allclose(compute_neg_log_pvalue(statistics, 3), -stats.chi2.logsf(statistics, 3))
    assert_allclose(compute_neg_log_pvalue(np.array([1e4, 1e6]), 1), [5e3, 5e5], rtol=2e-3)


def test_the_trend_test_equals_the_spearman_test():
    X = np.random.default_rng(0).normal(size=(200, 6))
    y = X @ np.linspace(0, 1, 6)
    sample, R = create_sample(X, y[:, None])
    actual = run_polynomial_tests(sample.ranks, sample.weights, R)[0]
    expected = [-stats.chi2.logsf(200 * stats.spearmanr(x, y)[0] ** 2, 1) for x in X.T]
    assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", ["normal", "counts", "rare"])
def test_unrelated_columns_keep_the_nominal_error_rate(kind):
    rng = np.random.default_rng(0)
    shape = 400, 2000
    X = {
        "normal": rng.normal(size=shape),
        "counts": rng.poisson(1, shape),
        "rare": rng.random(shape) < 0.01,
    }[kind].astype(float)
    X[:, 0] = rng.normal(size=400)
    sample, R = create_sample(X, np.digitize(X[:, 0], [0, 1.5]))
    univariate = run_polynomial_tests(sample.ranks, sample.weights, R)
    kernel = run_kernel_tests(sample, [KernelTest(np.eye(1, 2000)[0], np.arange(1, 2000), 1)])
    for neg_log_pvalues in [*univariate[:, 1:], *kernel]:
        assert np.mean(neg_log_pvalues > np.log(100)) < 0.02
        assert neg_log_pvalues.max() < 14


def test_the_category_test_approximates_the_chi_square_test_of_independence():
    rng = np.random.default_rng(0)
    codes = rng.integers(6, size=3000)
    y = rng.random(3000) < 0.45 + 0.02 * codes
    R = whiten_residuals(y[:, None].astype(float), np.ones(3000))
    expected = -np.log(stats.chi2_contingency(stats.contingency.crosstab(codes, y).count).pvalue)
    assert run_category_test(codes, np.ones(3000), R) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("level_count", [3, 30, 300, 10**4])
@pytest.mark.parametrize("minority_fraction", [0.5, 0.02])
def test_unrelated_categories_keep_the_nominal_error_rate(level_count, minority_fraction):
    rng = np.random.default_rng(0)
    weights = np.ones(600)
    R = whiten_residuals((np.arange(600) < 600 * minority_fraction)[:, None] * 1.0, weights)
    results = [
        run_category_test(rng.integers(level_count, size=600), weights, R) for _ in range(300)
    ]
    assert np.mean(np.array(results) > np.log(100)) < 0.03


@pytest.mark.parametrize(("search", "order"), [(search_pairs, 2), (search_triples, 3)])
def test_every_product_is_searched(search, order):
    X = np.random.default_rng(0).normal(size=(300, 6))
    for members in combinations(range(6), order):
        sample, R = create_sample(X, (X[:, members].prod(axis=1) > 0).astype(np.int64))
        products = search(sample.ranks, sample.weights, R)
        assert tuple(products.members[products.neg_log_pvalues.argmax()]) == members


def test_a_nearly_constant_column_inherits_no_evidence():
    X = np.random.default_rng(0).normal(size=(500, 3))
    X[:, :2] = X[:, :2] > 1.5
    X[:, 2] = np.arange(500) == 7
    sample, R = create_sample(X, X[:, :1] + X[:, 1:2])
    assert search_pairs(sample.ranks, sample.weights, R).neg_log_pvalues.max(initial=0) < 6


def test_leave_one_out_equals_refits():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(30, 4))
    Y = rng.normal(size=(30, 2))
    weights = rng.random(30) + 0.5
    K = np.exp(-np.sum((Z[:, None] - Z) ** 2, axis=2) * 2 / 4)
    expected = np.empty_like(Y)
    for row in range(30):
        others = np.arange(30) != row
        regularized = K[others][:, others] + np.diag(1 / (5 * weights[others]))
        system = np.pad(regularized, (0, 1), constant_values=1)
        system[-1, -1] = 0
        solution = np.linalg.solve(system, np.vstack([Y[others], [0, 0]]))
        expected[row] = Y[row] - np.append(K[row, others], 1) @ solution
    assert_allclose(compute_loo_residuals(Z, Y, weights, 2.0, [5.0], 30)[0], expected, atol=1e-2)


def test_ridge_residuals_and_greedy_order_equal_refits():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(30, 6)) @ rng.normal(size=(6, 6))
    y = Z @ rng.normal(size=6) + rng.normal(size=30)
    weights = rng.random(30) + 0.5
    Z -= np.average(Z, 0, weights)
    y -= np.average(y, 0, weights)
    fit = fit_ridge(Z, y[:, None], weights)
    model = Ridge(fit.ridge)
    predicted = cross_val_predict(model, Z, y, cv=LeaveOneOut(), params={"sample_weight": weights})
    assert_allclose(fit.residuals[:, 0], y - predicted, atol=1e-8)

    fitted = model.fit(Z, y, weights).predict(Z)

    def compute_objective(columns):
        residuals = fitted - model.fit(Z[:, columns], fitted, weights).predict(Z[:, columns])
        return weights @ residuals**2 + fit.ridge * model.coef_ @ model.coef_

    expected = []
    for _ in range(6):
        remaining = set(range(6)) - set(expected)
        expected.append(min(remaining, key=lambda j: compute_objective([*expected, j])))
    assert order_greedily(fit).tolist() == expected
