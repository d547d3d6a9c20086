"""Held-out scores must hold on new rows when the training rows depend on one another."""

import numpy as np
import pytest
from scipy import signal
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from lssvm_fast import LSSVMClassifierCV, LSSVMRegressor, LSSVMRegressorCV
from lssvm_fast.tuning import approximations


def make_rows(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    return X, X[:, 0] - np.sin(X[:, 1]) + 0.8 * rng.normal(size=row_count)


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"kernel": "matern32"}])
def test_groups_in_closed_form_equal_refits(options):
    X, y = make_rows(60)
    groups = np.minimum(np.arange(60) // 4, 11)
    model = LSSVMRegressorCV([3.0], gammas=[0.3], **options).fit(X, y, groups=groups)
    plain = LSSVMRegressor(3.0, gamma=0.3, **options)
    expected = cross_val_predict(plain, X, y, groups=groups, cv=LeaveOneGroupOut())
    assert model.cv_strategy_ == "groups"
    np.testing.assert_allclose(model.oof_predictions_, expected, atol=1e-6)
    assert model.best_score_ == pytest.approx(r2_score(y, expected))


@pytest.mark.parametrize("max_exact_rows", [100, 1000])
@pytest.mark.parametrize("jitter", [0, 0.005])
def test_replicates_are_not_memorized(jitter, max_exact_rows, monkeypatch):
    monkeypatch.setattr(approximations, "MAX_EXACT_ROWS", max_exact_rows)
    X, y = make_rows(150)
    rng = np.random.default_rng(1)
    replicates = X.repeat(3, axis=0) + jitter * rng.normal(size=(450, 4))
    model = LSSVMRegressorCV().fit(replicates, y.repeat(3) + 0.2 * rng.normal(size=450))
    clean = LSSVMRegressorCV().fit(X, y)
    assert (model.cv_strategy_, clean.cv_strategy_) == ("duplicates", "leave_one_out")
    assert model.best_score_ == pytest.approx(clean.best_score_, abs=0.04)
    assert model.score(*make_rows(1000, 2)) > clean.score(*make_rows(1000, 2)) - 0.03


@pytest.mark.parametrize("estimator_class", [LSSVMRegressorCV, LSSVMClassifierCV])
def test_large_integer_weights_on_discrete_columns_are_not_memorized(estimator_class):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(300, 7)).astype(float)
    y = X[:, 0] + rng.normal(size=300)
    y = y > 1.5 if estimator_class is LSSVMClassifierCV else y
    weighted = estimator_class().fit(X, y, rng.integers(200, 900, 300))
    assert weighted.best_score_ == pytest.approx(estimator_class().fit(X, y).best_score_, abs=0.08)


def test_a_table_of_counts_gives_its_frequencies():
    X, y = [[0], [0], [1], [1], [2], [2]], [0, 1] * 3
    model = LSSVMClassifierCV().fit(X, y, [900, 100, 500, 500, 200, 800])
    np.testing.assert_allclose(model.predict_proba([[0], [2]])[:, 1], [0.1, 0.8], atol=0.04)


def make_series(row_count, noise_memory):
    innovations = np.random.default_rng(0).normal(size=(row_count, 7))
    X = signal.lfilter([0.2], [1, -0.98], innovations[:, :6], axis=0)
    noise = signal.lfilter([np.sqrt(1 - noise_memory**2)], [1, -noise_memory], innovations[:, 6])
    return X, 2 * X[:, 0] + noise


def test_serially_dependent_rows_are_held_out_in_blocks():
    X, y = make_series(6000, 0.95)
    model = LSSVMRegressorCV().fit(X[:800], y[:800])
    order = np.random.default_rng(0).permutation(800)
    shuffled = LSSVMRegressorCV().fit(X[order], y[order])
    score = model.score(X[800:], y[800:])
    assert (model.cv_strategy_, shuffled.cv_strategy_) == ("blocks", "leave_one_out")
    assert score > shuffled.score(X[800:], y[800:]) + 0.1
    assert model.best_score_ == pytest.approx(score, abs=0.2)


@pytest.mark.parametrize("kind", ["sorted", "functions_of_the_key", "independent_noise"])
def test_ordered_rows_with_independent_noise_give_the_shuffled_model(kind):
    X, y = make_series(300, 0) if kind == "independent_noise" else make_rows(300)
    if kind != "independent_noise":
        X, y = X[X[:, 0].argsort()], y[X[:, 0].argsort()]
    if kind == "functions_of_the_key":
        X = np.column_stack([X[:, 0], np.sin(3 * X[:, 0]), np.cos(3 * X[:, 0])])
    order = np.random.default_rng(0).permutation(300)
    model = LSSVMRegressorCV().fit(X, y)
    assert model.cv_strategy_ == "leave_one_out"
    expected = LSSVMRegressorCV().fit(X[order], y[order]).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-4)


def test_an_approximate_search_depends_on_random_state_but_not_on_row_order(monkeypatch):
    monkeypatch.setattr(approximations, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(approximations, "MAX_RANK", 64)
    X, y = make_rows(400)
    order = np.random.default_rng(0).permutation(400)

    def compute_scores(rows, seed):
        model = LSSVMRegressorCV([1, 10], gammas=[0.3], random_state=seed)
        return model.fit(X[rows], y[rows]).cv_results_["mean_test_score"]

    expected = compute_scores(np.arange(400), 1)
    np.testing.assert_allclose(compute_scores(order, 1), expected, atol=1e-7)
    assert np.abs(compute_scores(order, 2) - expected).max() > 1e-5
