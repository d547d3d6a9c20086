"""The paths for many rows, classes and outputs, and their resources."""

import numpy as np
import pytest
from memory_usage import measure_peak_bytes
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_friedman1
from sklearn.metrics import log_loss

from lssvm_fast import LSSVMClassifierCV, LSSVMRegressorCV
from lssvm_fast.tuning import approximations, holdout_plan, subproblems, tune


def count_calls(monkeypatch, module, name):
    calls = []
    function = getattr(module, name)

    def record_call(*arguments):
        calls.append(name)
        return function(*arguments)

    monkeypatch.setattr(module, name, record_call)
    return calls


@pytest.mark.parametrize(
    ("limit", "path", "options"),
    [
        ((holdout_plan, "MAX_ROWS", 400), (holdout_plan, "sample_rows"), {}),
        ((holdout_plan, "MAX_ROWS", 400), (holdout_plan, "sample_rows"), {"n_landmarks": 60}),
        ((approximations, "MAX_FEATURES", 2), (tune, "create_folds"), {"kernel": "linear"}),
        ((approximations, "MAX_EXACT_ROWS", 50), (approximations, "partition_into_clusters"), {}),
        ((subproblems, "MAX_PAIRS_WORK", 0), (subproblems, "_sample_ring_pairs"), {}),
        ((tune, "MAX_PAIRS", 5), (tune, "create_folds"), {}),
    ],
)
def test_the_paths_for_large_data_are_about_as_good(limit, path, options, monkeypatch):
    X, y = make_blobs(2600, 4, centers=8, cluster_std=3, random_state=0)
    X = sparse.csr_array(X)
    model = LSSVMClassifierCV(**options)
    calls = count_calls(monkeypatch, *path)
    expected = log_loss(y[600:], clone(model).fit(X[:600], y[:600]).predict_proba(X[600:]))
    assert not calls
    monkeypatch.setattr(*limit)
    assert log_loss(y[600:], model.fit(X[:600], y[:600]).predict_proba(X[600:])) < 1.1 * expected
    assert calls


@pytest.mark.parametrize("cv", [None, 3])
def test_many_classes_stay_within_max_memory(cv):
    X, y = make_blobs(560, 10, centers=70, random_state=0)
    model = LSSVMClassifierCV([10], gammas=[0.01], cv=cv, max_memory=1e7)
    assert measure_peak_bytes(model.fit, X, y) < 1e7
    assert np.mean(model.oof_predictions_.argmax(axis=1) == y) > 0.95


def test_many_outputs_stay_within_max_memory():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(60, 3)), rng.normal(size=(60, 3000))
    assert measure_peak_bytes(LSSVMRegressorCV(max_memory=3e7).fit, X, Y) < 3e7


def test_many_rows_stay_within_max_memory():
    X, y = make_friedman1(300_000, 5, random_state=0)
    model = LSSVMRegressorCV(kernel="linear", max_memory=2e7)
    assert measure_peak_bytes(model.fit, X, y) < 2e7
    assert model.best_score_ == pytest.approx(model.score(X, y), abs=0.02)


def test_ctrl_c_stops_the_search(interrupt_at_task):
    model = LSSVMRegressorCV()
    started = interrupt_at_task(20)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*make_friedman1(1500, random_state=0))
    assert len(started) < 100
    assert not hasattr(model, "C_")


def test_the_search_does_not_depend_on_the_thread_count():
    X, y = make_friedman1(1300, 5, noise=2, random_state=0)
    serial, *others = (LSSVMRegressorCV(n_threads=count).fit(X, y) for count in (1, 2, 5))
    for model in others:
        for key, expected in serial.cv_results_.items():
            np.testing.assert_array_equal(model.cv_results_[key], expected)


def test_large_groups_of_a_linear_model_need_no_square_matrix():
    X, y = make_friedman1(12_000, 5, random_state=0)
    model = LSSVMRegressorCV(kernel="linear")
    assert measure_peak_bytes(model.fit, X, y, groups=np.arange(12_000) % 3) < 8 * 4000**2 / 4
    assert model.best_score_ == pytest.approx(model.score(X, y), abs=0.01)
