"""Forks, worker processes and threads give the results of a plain fit, and do not hang."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_info

from lssvm_fast import (
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMRegressor,
    LSSVMRegressorCV,
    PolarizationSelector,
)

ESTIMATORS = [
    LSSVMClassifier(n_threads=2),
    LSSVMRegressor(n_landmarks=200, n_threads=2),
    LSSVMClassifierCV([1, 10], n_threads=2),
    LSSVMRegressorCV([1, 10], n_threads=2),
    PolarizationSelector(n_threads=2),
]

# Large enough for a fit to start its threads.
X = np.random.default_rng(0).normal(size=(700, 8))
VALUES = X[:, 0] * X[:, 1] + X[:, 2]


def get_target(estimator):
    return VALUES if is_regressor(estimator) else VALUES > 0


def compute_outputs(estimator):
    if isinstance(estimator, PolarizationSelector):
        return estimator.scores_
    return estimator.predict(X) if is_regressor(estimator) else estimator.decision_function(X)


def fit_and_evaluate(estimator):
    return compute_outputs(clone(estimator).fit(X, get_target(estimator)))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_fit_then_fork_then_fit_again():
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    before = [fit_and_evaluate(estimator) for estimator in ESTIMATORS]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        in_child = pool.map_async(fit_and_evaluate, ESTIMATORS).get(timeout=60)
    np.testing.assert_equal(in_child, before)
    np.testing.assert_equal([fit_and_evaluate(estimator) for estimator in ESTIMATORS], before)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_two_threads_fit_and_predict_at_once(estimator):
    blas_before = threadpool_info()
    fitted = clone(estimator).fit(X, get_target(estimator))
    with ThreadPoolExecutor(2) as pool:
        actual = [
            *pool.map(fit_and_evaluate, [estimator] * 2),
            *pool.map(compute_outputs, [fitted] * 4),
        ]
    np.testing.assert_equal(actual, [compute_outputs(fitted)] * 6)
    assert threadpool_info() == blas_before


@pytest.mark.parametrize("regression", [False, True])
def test_a_grid_search_in_worker_processes_gives_the_serial_scores(regression):
    models = [
        clone(model).set_params(n_threads=None)
        for model in ESTIMATORS
        if hasattr(model, "predict") and is_regressor(model) == regression
    ]
    pipeline = Pipeline([("select", PolarizationSelector(3)), ("model", models[0])])
    serial, parallel = (
        GridSearchCV(pipeline, {"model": models}, cv=2, n_jobs=n_jobs, refit=False)
        .fit(X[:200], get_target(models[0])[:200])
        .cv_results_["mean_test_score"]
        for n_jobs in (1, 2)
    )
    assert serial.min() > 0.5
    np.testing.assert_allclose(parallel, serial, atol=1e-5)
