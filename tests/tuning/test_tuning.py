"""The self-tuning estimators, as users call them."""

import numpy as np
import pytest
from memory_usage import measure_peak_bytes
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_classification, make_friedman1
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit

from lssvm_fast import (
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMRegressor,
    LSSVMRegressorCV,
    kernel_matrix,
)
from lssvm_fast.kernels import factory
from lssvm_fast.tuning import approximations, refinement


def make_classes(n=200, k=2, **options):
    options = {"n_informative": 4, "flip_y": 0.05, "random_state": 0, **options}
    return make_classification(n, 6, n_classes=k, **options)


def make_numbers(n=200, d=5, noise=1.0):
    return make_friedman1(n, d, noise=noise, random_state=0)


def compute_coverage(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize(
    "kernel", ["rbf", "laplacian", "matern32", "poly", "linear", "precomputed"]
)
def test_result_is_the_plain_model_at_the_best_candidate(kernel):
    X, y = make_classes(k=3)
    X = kernel_matrix(X) if kernel == "precomputed" else X
    model = LSSVMClassifierCV(kernel=kernel).fit(X, y)
    plain = LSSVMClassifier(model.C_, gamma=model.gamma_, kernel=kernel).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), plain.decision_function(X), atol=1e-9)
    results, best = model.cv_results_, model.best_index_
    assert results["mean_test_score"][best] == model.best_score_
    assert 1 - model.best_score_ < 1.05 * (1 - results["mean_test_score"].max())
    assert (results["param_C"][best], results["rank_test_score"][best]) == (model.C_, 1)
    assert (np.ptp(results["param_gamma"]) == 0) == (kernel in ("linear", "precomputed"))


@pytest.mark.parametrize("noise", [0.1, 3.0])
def test_search_matches_a_fine_grid(noise):
    X, y = make_numbers(noise=noise)
    grid = LSSVMRegressorCV(np.logspace(-2, 6, 17), gammas=2.4 * 2.0 ** np.arange(-9, 4)).fit(X, y)
    assert len(grid.cv_results_["param_C"]) == 17 * 13
    for given in ({}, {"Cs": [grid.C_]}, {"gammas": [grid.gamma_]}):
        assert 1 - LSSVMRegressorCV(**given).fit(X, y).best_score_ < 1.05 * (1 - grid.best_score_)


def test_search_crosses_a_plateau_to_a_very_large_gamma():
    X = np.random.default_rng(0).random((900, 1))
    y = np.sin(250 * X[:, 0])
    assert LSSVMRegressorCV().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.99


@pytest.mark.parametrize("unit", [1e-40, 1, 1e40])
def test_linear_search_reaches_a_column_of_tiny_scale(unit):
    X = np.random.default_rng(0).normal(size=(200, 2)) * [5000, 0.001] + [1e9, 0]
    X, y = unit * X, X[:, 1]
    assert LSSVMRegressorCV(kernel="linear").fit(X, y).score(X, y) > 0.999


@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", "r2"])
@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(3), GroupKFold(3)])
def test_folds_and_scores_are_those_of_a_grid_search(cv, scoring):
    X, y = make_numbers(60)
    groups = np.arange(60) % 7 if isinstance(cv, GroupKFold) else None
    grid = {"C": [1.0, 100.0], "gamma": [0.5]}
    peer = GridSearchCV(LSSVMRegressor(), grid, cv=cv, scoring=scoring).fit(X, y, groups=groups)
    model = LSSVMRegressorCV(grid["C"], gammas=[0.5], cv=cv, scoring=scoring)
    found = model.fit(X, y, groups=groups).cv_results_["mean_test_score"]
    np.testing.assert_allclose(found, peer.cv_results_["mean_test_score"])


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "roc_auc_ovr", "f1_macro"])
@pytest.mark.parametrize("cv", [None, 3])
def test_class_scorers(scoring, cv):
    X, y = make_blobs(90, centers=[[0, 0], [5, 0], [0, 5]], random_state=0)
    model = LSSVMClassifierCV(scoring=scoring, cv=cv).fit(X, np.array(["c", "a", "b"])[y])
    assert model.scoring_ == scoring
    assert model.best_score_ > (-0.15 if scoring == "neg_log_loss" else 0.95)


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"learn_widths": True}])
def test_groups_are_held_out_whole(options):
    rng, groups = np.random.default_rng(0), np.arange(200) // 5
    X, y = rng.normal(size=(40, 4))[groups], rng.normal(size=40)[groups]
    X += 0.01 * rng.normal(size=X.shape)
    assert LSSVMRegressorCV(cv=KFold(shuffle=True, random_state=0)).fit(X, y).best_score_ > 0.9
    assert LSSVMRegressorCV(**options).fit(X, y, groups=groups).best_score_ < 0.3


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"learn_widths": True}, {"n_landmarks": 30}])
def test_every_row_twice_changes_nothing(options):
    X, y = make_classes(120)
    once = LSSVMClassifierCV(**options).fit(X, y)
    twice = LSSVMClassifierCV(**options).fit(np.vstack([X, X]), np.append(y, y))
    weighted = LSSVMClassifierCV(**options).fit(X, y, np.full(120, 2))
    for model in (twice, weighted):
        np.testing.assert_allclose(model.predict_proba(X), once.predict_proba(X), atol=1e-5)


def test_a_splitter_keeps_duplicates_together():
    X, y = make_classes(100, flip_y=1.0)
    model = LSSVMClassifierCV(cv=KFold(4, shuffle=True, random_state=0))
    assert model.fit(X.repeat(3, axis=0), y.repeat(3)).best_score_ < 0.1


def test_only_forward_splits_may_test_repeats_of_the_training_rows():
    series = np.tile([1.0, 3.0, 2.0, 5.0], 20)
    X = np.lib.stride_tricks.sliding_window_view(series[:-1], 4)
    y = series[4:]
    model = LSSVMRegressorCV(cv=TimeSeriesSplit(3)).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=0.01)
    with pytest.raises(ValueError, match="No split of cv"):
        LSSVMRegressorCV(cv=KFold(3)).fit(X, y)


def test_random_labels_score_near_chance():
    X, y = make_classes(400, flip_y=1.0)
    model = LSSVMClassifierCV().fit(X, y)
    assert abs(model.best_score_) < 0.03
    assert np.abs(model.predict_proba(make_classes(400, random_state=1)[0]) - 0.5).mean() < 0.08
    assert 0.45 < LSSVMClassifierCV(scoring="accuracy").fit(X, y).best_score_ < 0.6


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_score_that_is_not_finite_never_wins(bad):
    X, y = make_numbers(50)
    scores = iter([bad, -5.0, bad])
    model = LSSVMRegressorCV([1, 10, 100], gammas=[1], scoring=lambda *_: next(scores)).fit(X, y)
    assert (model.C_, model.best_score_) == (10, -5)
    with pytest.raises(ValueError, match="No candidate has a finite"):
        model.set_params(scoring=lambda *_: bad).fit(X, y)


@pytest.mark.parametrize("n", [100, 1500])
def test_units_do_not_matter(n):
    X, y = make_numbers(n)
    y += 10  # so that no interval is clipped at 0
    model = LSSVMRegressorCV().fit(X, y)
    units = np.array([5000, 0.001, 1, 1, 1])
    for scale, shift, rows in ((1, 1000, X), (1e6, 0, X), (1, 0, X * units + [1.7e9, 0, 0, 0, 0])):
        moved = LSSVMRegressorCV().fit(rows, y * scale + shift)
        assert model.C_ == moved.C_
        bounds = (moved.predict_interval(rows) - shift) / scale
        np.testing.assert_allclose(bounds, model.predict_interval(X), atol=2e-3)


def test_balanced_weights_find_a_rare_class():
    X, y = make_classes(6000, weights=[0.99], flip_y=0, n_clusters_per_class=1)
    model = LSSVMClassifierCV(class_weight="balanced").fit(X[:2000], y[:2000])
    plain = LSSVMClassifierCV().fit(X[:2000], y[:2000])
    found, without = (
        balanced_accuracy_score(y[2000:], m.predict(X[2000:])) for m in (model, plain)
    )
    assert found > max(0.85, without)


@pytest.mark.parametrize(
    "options", [{}, {"class_weight": "balanced"}, {"cv": KFold(3)}, {"multiclass": "ovr"}]
)
def test_a_class_of_one_row(options):
    X, y = make_blobs(80, centers=[[0, 0], [6, 0]], random_state=0)
    X[0], y[0] = [3, 9], 2
    model = LSSVMClassifierCV(**options).fit(X, y)
    assert model.predict_proba(X).shape == (80, 3)
    assert model.score(X[1:], y[1:]) > 0.95


@pytest.mark.parametrize(
    ("k", "multiclass"), [(2, "ovo"), (5, "ovo"), (5, "ovr"), (3, 2 * np.eye(3) - 1)]
)
def test_probabilities_are_calibrated_and_agree_with_predict(k, multiclass):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5600, k))
    truth = np.exp(2 * X + np.linspace(-1, 1, k))
    truth /= truth.sum(axis=1, keepdims=True)
    y = (truth.cumsum(axis=1) > rng.random((5600, 1))).argmax(axis=1)
    model = LSSVMClassifierCV(multiclass=multiclass).fit(X[:600], y[:600])
    P = model.predict_proba(X[600:])
    assert log_loss(y[600:], P) < 1.12 * log_loss(y[600:], truth[600:])
    np.testing.assert_allclose(P.sum(axis=1), 1)
    for rows in (X, 100 * X):
        np.testing.assert_array_equal(model.predict_proba(rows).argmax(axis=1), model.predict(rows))


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (500, {}),
        (2000, {}),
        (500, {"cv": 5}),
        (2000, {"n_landmarks": 50}),
        (2000, {"kernel": "linear"}),
    ],
)
def test_intervals_cover(n, options):
    X, y = make_numbers(n + 4000)
    model = LSSVMRegressorCV(**options).fit(X[:n], y[:n])
    for coverage in (0.5, 0.9):
        assert compute_coverage(model, X[n:], y[n:], coverage) == pytest.approx(coverage, abs=0.05)


@pytest.mark.parametrize("max_work", [0, 1e10])
def test_a_rank_that_is_too_low_is_increased(max_work, monkeypatch):
    X, y = make_numbers(5000, 8, noise=0)
    exact = LSSVMRegressorCV([1e3, 1e5], gammas=[0.05, 0.2]).fit(X[:1000], y[:1000])
    monkeypatch.setattr(approximations, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(approximations, "MAX_RANK", 64)
    monkeypatch.setattr(refinement, "MAX_CANDIDATE_WORK", max_work)
    model = clone(exact).fit(X[:1000], y[:1000])
    assert (model.best_score_ == exact.best_score_) == bool(max_work)
    errors = model.oof_predictions_ - y[:1000], model.predict(X[1000:]) - y[1000:]
    assert np.median(abs(errors[0])) == pytest.approx(np.median(abs(errors[1])), rel=0.25)


@pytest.mark.parametrize("max_work", [0, 1e10])
def test_intervals_cover_after_the_rank_was_too_low(max_work, monkeypatch):
    monkeypatch.setattr(approximations, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(approximations, "MAX_RANK", 64)
    monkeypatch.setattr(refinement, "MAX_CANDIDATE_WORK", max_work)
    X, y = make_numbers(5000, 8, noise=0)
    model = LSSVMRegressorCV([1e3, 1e5], gammas=[0.05, 0.2])
    # Conformal coverage is a mean over training sets; that of one set deviates by about 0.01.
    coverages = [
        compute_coverage(model.fit(X[train], y[train]), X[test], y[test])
        for test, train in KFold(5).split(X)
    ]
    assert 0.87 < np.mean(coverages) < 0.94


def test_too_few_rows_give_an_unbounded_interval():
    X, y = make_numbers(9)
    model = LSSVMRegressorCV().fit(X, y)
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    assert model.predict_interval(X[:1], 0.95).tolist() == [[0, np.inf]]  # no target is negative
    for coverage in (0, 1, 90, np.nan):
        with pytest.raises(ValueError, match="coverage"):
            model.predict_interval(X, coverage)


def test_learned_gammas_ignore_noise_columns_and_stay_calibrated():
    X, y = make_numbers(3200, 20)
    plain = LSSVMRegressorCV().fit(X[:200], y[:200])
    model = LSSVMRegressorCV(learn_widths=True).fit(X[:200], y[:200])
    assert model.gamma_[:3].min() > model.gamma_[5:].max()
    assert model.score(X[200:], y[200:]) > plain.score(X[200:], y[200:]) + 0.1
    assert 0.87 < compute_coverage(model, X[200:], y[200:]) < 0.97


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_learned_gammas_on_time_ordered_rows_whose_last_class_comes_late(kernel, multiclass):
    X, y = make_blobs(90, centers=[[0, 0, 0], [6, 0, 0], [0, 6, 0]], random_state=0)
    order = np.argsort(y == 2, kind="stable")
    options = {"cv": TimeSeriesSplit(3), "kernel": kernel, "multiclass": multiclass}
    model = LSSVMClassifierCV(learn_widths=True, **options).fit(X[order], y[order])
    assert model.score(X, y) > 0.9


def test_max_memory_is_kept_or_refused():
    X, y = make_numbers(3000)
    model = LSSVMRegressorCV([1, 10], gammas=[1.0], max_memory=8e6)
    assert measure_peak_bytes(lambda: model.fit(X, y)) < 8e6
    assert model.best_score_ > 0.9
    with pytest.raises(MemoryError, match=r"Tuning on 3,000 rows needs about .* max_memory"):
        model.set_params(max_memory=1e5).fit(X, y)


@pytest.mark.parametrize("exact_rows", [50, 1000])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_wide_sparse_rows_give_the_dense_result(kernel, exact_rows, monkeypatch):
    rng = np.random.default_rng(0)
    X = (rng.random((300, 1000)) < 0.02) * rng.random((300, 1000))
    y, model = X[:, :100].sum(axis=1), LSSVMRegressorCV(kernel=kernel)
    dense = clone(model).fit(X, y)
    monkeypatch.setattr(approximations, "MAX_EXACT_ROWS", exact_rows)
    monkeypatch.delattr(factory, "DenseKernelOperator")
    model.fit(sparse.csr_array(X), y)
    assert model.best_score_ == pytest.approx(
        dense.best_score_, abs=0.02 if exact_rows < 300 else 1e-6
    )


def test_constant_columns_and_targets():
    X, y = make_numbers(40)
    np.testing.assert_allclose(LSSVMRegressorCV().fit(X, np.full(40, 0.1)).oof_predictions_, 0.1)
    for kernel in ("rbf", "linear", "poly"):
        model = LSSVMRegressorCV(kernel=kernel).fit(np.ones((40, 2)), y)
        np.testing.assert_allclose(model.predict([[1, 1]]), y.mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 10}, "Cs must be None or a list"),
        ({"Cs": [1, -1]}, "each of Cs"),
        ({"gammas": []}, "gammas must be None or a list"),
        ({"gammas": [-1]}, "gamma must be finite"),
        ({"cv": 1}, "cv must be"),
        ({"scoring": ["r2"]}, "scoring must be"),
        ({"learn_widths": "yes"}, "True or False"),
        ({"learn_widths": True, "kernel": "linear"}, "kernel that has a gamma"),
        ({"kernel": "precomputed"}, "square"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        LSSVMRegressorCV(**options).fit(*make_numbers(20))


def test_bad_data():
    X, y = make_numbers(20)
    with pytest.raises(ValueError, match="two different rows"):
        LSSVMRegressorCV().fit(X[[0, 0, 0]], y[[0, 0, 0]])
    with pytest.raises(ValueError, match="the whole X"):
        LSSVMRegressorCV(scoring=lambda model, X, y: model.score(X[:5], y[:5])).fit(X, y)
    with pytest.raises(ValueError, match="groups has 3"):
        LSSVMRegressorCV().fit(X, y, groups=[1, 2, 3])
    with pytest.raises(ValueError, match="indefinite"):
        LSSVMRegressorCV([10], kernel="precomputed").fit(kernel_matrix(X) - 0.9 * np.eye(20), y)


def test_dask_is_not_gathered():
    X, y = make_numbers(20)
    lazy = pytest.importorskip("dask.array").from_array(X, chunks=(10, 5))
    with pytest.raises(TypeError, match="Tune on a sample"):
        LSSVMRegressorCV().fit(lazy, y)
    model = LSSVMRegressorCV().fit(X, y)
    np.testing.assert_allclose(model.predict_interval(lazy).compute(), model.predict_interval(X))
