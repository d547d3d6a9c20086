"""Small fitted estimators that between them use every field of the model format.

`python tests/saved_models.py` writes those that tests/fixtures lacks, in the current format, each
with its outputs. Existing files must never change: they represent users' stored models.
"""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import lssvm_fast
from lssvm_fast import (
    AutoLSSVMClassifier,
    AutoLSSVMRegressor,
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMForecaster,
    LSSVMRegressor,
    LSSVMRegressorCV,
    PolarizationSelector,
    TableEncoder,
)
from lssvm_fast.persistence.record import VERSION

FIXTURES = Path(__file__).resolve().parent / "fixtures"
METHODS = (
    "predict",
    "decision_function",
    "predict_proba",
    "predict_interval",
    "predict_gradient",
    "predict_novelty",
    "return_std",
    "transform",
)

ROWS = np.random.default_rng(0).normal(size=(30, 3)).round(2)
X, QUERY = ROWS[:24], ROWS[24:]
FRAME = pd.DataFrame(X, columns=["age", "größe", "a/b"])
VALUES = np.sin(X[:, 0]) + X[:, 1] ** 2
PAIRS = np.column_stack([VALUES, X[:, 2]])
CODES = X[:, 0].argsort().argsort() // 8
NAMES = np.array(["low", "mid", "high"])[CODES]
WEIGHTS = np.arange(24) % 4
WIDE = sparse.hstack([sparse.csr_array(ROWS * (ROWS > 0)), sparse.eye(30, 500)], format="csr")
# Without noise, tuning picks a C so large that predictions differ between CPUs by rounding.
SERIES = pd.Series(
    np.tile(VALUES[:6], 8) + np.arange(48) / 20 + ROWS.ravel()[:48] / 5,
    pd.date_range("2024-03-01", periods=48, tz="Europe/Paris"),
    name="load",
)

# A table as read_csv gives it: missing values, categories, and dates and numbers as text.
RAW_ROWS = pd.DataFrame(
    {
        "amount": np.where(np.arange(30) % 9 == 7, np.nan, ROWS[:, 0]),
        "region": np.array(["north", "south", "east", None])[np.arange(30) % 4],
        "date": pd.date_range("2023-01-01", periods=30, freq="37D").strftime("%Y-%m-%d"),
        "rating": [str(value) if index % 13 else "?" for index, value in enumerate(ROWS[:, 1])],
    }
)
RAW_FRAME, RAW_QUERY = RAW_ROWS[:24], RAW_ROWS[24:]

MODELS = {
    "classifier_ovo": lambda: LSSVMClassifier(
        class_weight={"low": 2.0}, random_state=np.random.RandomState(1)
    ).fit(FRAME, NAMES.tolist(), WEIGHTS),
    "classifier_ovr_poly": lambda: LSSVMClassifier(
        kernel="poly", degree=2, gamma=np.array([1, 0, 0.5]), multiclass="ovr", solver="newton"
    ).fit(pd.DataFrame(X), NAMES),
    "classifier_code_matrix": lambda: LSSVMClassifier(
        kernel="laplacian", multiclass=[[1, 1], [-1, 0], [1, -1]]
    ).fit(X.astype(np.float32), CODES),
    "classifier_precomputed": lambda: LSSVMClassifier(kernel="precomputed").fit(X @ X.T, CODES),
    "classifier_linear": lambda: LSSVMClassifier(kernel="linear").fit(X, CODES > 0),
    "classifier_landmarks": lambda: LSSVMClassifier(n_landmarks=5).partial_fit(
        X, CODES, classes=[0, 1, 2, 3]
    ),
    "classifier_sparse": lambda: LSSVMClassifier(gamma=0.5).fit(WIDE[:24], CODES),
    "regressor": lambda: LSSVMRegressor(C=10).fit(X, VALUES),
    "regressor_huber": lambda: LSSVMRegressor(loss="huber").fit(X, PAIRS),
    "regressor_linear": lambda: LSSVMRegressor(kernel="linear").fit(X + 1e7, PAIRS),
    "regressor_landmarks": lambda: LSSVMRegressor(n_landmarks=5).fit(X, VALUES),
    "classifier_cv": lambda: LSSVMClassifierCV().fit(FRAME, NAMES),
    "classifier_cv_folds": lambda: LSSVMClassifierCV(
        [1, 10], gammas=["scale", 0.5], cv=KFold(3), scoring="accuracy"
    ).fit(X, CODES > 0),
    "regressor_cv": lambda: LSSVMRegressorCV(learn_widths=True).fit(X, VALUES, WEIGHTS),
    "regressor_cv_linear": lambda: LSSVMRegressorCV(kernel="linear").fit(X, PAIRS),
    "table_encoder": lambda: TableEncoder(["age"]).fit(FRAME.assign(age=CODES).mask(X > 1.3)),
    "selector_auto": lambda: (
        PolarizationSelector().set_output(transform="pandas").fit(FRAME, NAMES)
    ),
    "selector_classic": lambda: PolarizationSelector(2, method="classic").fit(
        X, X[:, 1] ** 2 > 0.5
    ),
    "classifier_squared_hinge": lambda: LSSVMClassifier(10, loss="squared_hinge").fit(X, CODES),
    "classifier_log_loss": lambda: LSSVMClassifier(kernel="matern32", loss="log_loss").fit(
        X, CODES
    ),
    "regressor_raw": lambda: LSSVMRegressor().fit(RAW_FRAME, VALUES),
    "regressor_cv_raw": lambda: LSSVMRegressorCV().fit(RAW_FRAME, VALUES),
    "selector_raw": lambda: PolarizationSelector(2).fit(RAW_FRAME, NAMES),
    "table_encoder_raw": lambda: TableEncoder().fit(RAW_FRAME),
    "auto_classifier": lambda: AutoLSSVMClassifier(cv=2).fit(RAW_FRAME, NAMES),
    "auto_regressor": lambda: AutoLSSVMRegressor(cv=2).fit(RAW_FRAME, np.exp(VALUES)),
    "forecaster": lambda: LSSVMForecaster().fit(SERIES),
    "forecaster_exogenous": lambda: LSSVMForecaster(
        LSSVMRegressor(C=10), lags=2, exogenous_lags=1
    ).fit(VALUES, X),
    "pipeline": lambda: make_pipeline(PolarizationSelector(2), LSSVMClassifier()).fit(FRAME, NAMES),
}


@cache
def get_fitted(name):
    """Return a shared instance, which tests must not modify."""
    return MODELS[name]()


def create_query(estimator):
    """Return rows that suit the estimator, or None for a forecaster without exogenous columns."""
    if getattr(estimator, "kernel", None) == "precomputed":
        return QUERY @ X.T
    if isinstance(estimator, LSSVMForecaster):
        return estimator.encoder_ and QUERY
    if (column_count := estimator.n_features_in_) == WIDE.shape[1]:
        return WIDE[-2:].toarray()
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None and set(names) <= set(RAW_QUERY):
        return RAW_QUERY[names]
    return pd.DataFrame(QUERY, columns=names) if names is not None else QUERY[:, :column_count]


def compute_outputs(estimator, rows, methods=METHODS):
    """Call each prediction method that the estimator has, and return the results as lists."""
    is_forecaster = isinstance(estimator, LSSVMForecaster)
    arguments = (len(QUERY), rows) if is_forecaster else (rows,)
    outputs = {
        method: np.asarray(getattr(estimator, method)(*arguments))
        for method in methods
        if hasattr(estimator, method)
    }
    if "return_std" in methods and hasattr(estimator, "predict_gradient"):
        outputs["return_std"] = estimator.predict(rows, return_std=True)[1]
    return {method: _replace_missing(values).tolist() for method, values in outputs.items()}


def _replace_missing(values):
    """Write NaN as None, which equals itself and is valid JSON."""
    return np.where(pd.isna(values), None, values) if pd.isna(values).any() else values


def load_query(estimator, rows):
    """Rebuild a query from the lists that a fixture stores."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if rows is None else pd.DataFrame(rows, columns=names)


def write_fixture(estimator, path):
    """Write the model file, the pickle and the expected outputs."""
    lssvm_fast.save(estimator, path)
    path.with_suffix(".pickle").write_bytes(pickle.dumps(estimator))
    query = create_query(estimator)
    rows = None if query is None else _replace_missing(np.asarray(query)).tolist()
    expected = {"X": rows, "answers": compute_outputs(estimator, load_query(estimator, rows))}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    output_directory = FIXTURES / f"format-{VERSION}"
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        if not (path := output_directory / f"{name}.npz").exists():
            write_fixture(get_fitted(name), path)
