"""The classifiers and regressors on raw tables."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

from lssvm_fast import (
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMRegressor,
    LSSVMRegressorCV,
    TableEncoder,
    load,
    save,
)

ESTIMATORS = [
    LSSVMRegressor(),
    LSSVMRegressor(kernel="linear"),
    LSSVMRegressor(loss="huber"),
    LSSVMClassifier(n_landmarks=30),
    LSSVMRegressorCV(),
    LSSVMClassifierCV(),
]


def create_data(row_count, level_count=5):
    rng = np.random.default_rng(0)
    codes = rng.integers(level_count, size=row_count)
    size = rng.normal(size=row_count)
    y = np.sin(size) + rng.normal(size=level_count)[codes] + 0.1 * rng.normal(size=row_count)
    columns = {
        "size": np.where(rng.random(row_count) < 0.05, np.nan, size),
        "product": pd.Categorical.from_codes(codes, [f"p{code}" for code in range(level_count)]),
        "day": pd.to_datetime(rng.integers(18000, 18060, row_count), unit="D"),
    }
    return pd.DataFrame(columns), y


def compute_outputs(estimator, X):
    return estimator.decision_function(X) if is_classifier(estimator) else estimator.predict(X)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_raw_table_gives_the_model_of_its_encoding(estimator, tmp_path):
    X, y = create_data(120)
    y = y > np.median(y) if is_classifier(estimator) else y
    weights = np.arange(120) % 3
    encoder = TableEncoder().fit(X, sample_weight=weights)
    expected = clone(estimator).fit(encoder.transform(X), y, sample_weight=weights)
    model = clone(estimator).fit(X, y, sample_weight=weights)
    assert model.n_features_in_ == 3
    assert model.feature_names_in_.tolist() == ["size", "product", "day"]
    assert_array_equal(model.encoder_.transform(X), encoder.transform(X))
    outputs = compute_outputs(model, X)
    assert_allclose(outputs, compute_outputs(expected, encoder.transform(X)), atol=1e-9)
    save(model, tmp_path / "model.npz")
    assert_array_equal(compute_outputs(load(tmp_path / "model.npz"), X), outputs)


@pytest.mark.parametrize("shape", [(50, 3), (2000, 3), (30, 300)], ids=str)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_missing_values_work_in_fit_or_only_in_predict(shape, kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    weights = rng.integers(0, 3, len(X))
    model = LSSVMRegressor(kernel=kernel).fit(X, X[:, 1], weights)
    incomplete = np.where(rng.random(shape) < 0.1, np.nan, X)
    imputed = np.where(np.isnan(incomplete), np.average(X, 0, weights), X)
    assert_allclose(model.predict(incomplete), model.predict(imputed), atol=1e-9)

    encoded = TableEncoder().fit_transform(incomplete)
    expected = clone(model).fit(encoded, X[:, 1]).predict(encoded)
    assert_allclose(model.fit(incomplete, X[:, 1]).predict(incomplete), expected, atol=1e-9)


def test_missing_integer_category_is_a_level():
    X = pd.DataFrame({"a": pd.Categorical([1, 2, None] * 10), "b": np.arange(30)})
    model = LSSVMRegressor().fit(X, np.arange(30.0))
    assert_array_equal(model.support_vectors_[:3, :3], np.eye(3)[[1, 2, 0]])


def test_gamma_is_given_for_columns_or_for_encoded_features():
    X, y = create_data(80)
    model = LSSVMRegressor(gamma=[0.5, 2, 0]).fit(X, y)
    assert model.gamma_.tolist() == [0.5] * 2 + [2] * 5 + [0] * 3
    assert_array_equal(LSSVMRegressor(gamma=model.gamma_).fit(X, y).predict(X), model.predict(X))
    ambiguous = X[["size"]].assign(name=[f"id{index}" for index in range(80)])
    with pytest.raises(ValueError, match=r"ignored columns, at indices \[1\]"):
        LSSVMRegressor(gamma=[1, 2]).fit(ambiguous, y)


def test_hundreds_of_levels_are_useful():
    X, y = create_data(3000, level_count=300)
    X = X[["size", "product"]]
    model = LSSVMRegressor(C=30, gamma=[0.3, 0.3]).fit(X[:2400], y[:2400])
    assert model.score(X[2400:], y[2400:]) > 0.85


def test_prediction_never_holds_all_encoded_rows():
    X, y = create_data(100_000, level_count=250)
    model = LSSVMRegressor(kernel="linear").fit(X[:3000], y[:3000])
    tracemalloc.start()
    try:
        predictions = model.predict(X)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * len(X) * 250 / 4
    assert_allclose(predictions[-9:], model.predict(X[-9:]))


def test_sparse_and_precomputed_input_has_no_encoder():
    X = np.eye(6)
    for model, convert in (
        (LSSVMRegressor(), sparse.csr_array),
        (LSSVMRegressor(kernel="precomputed"), np.array),
    ):
        assert model.fit(convert(X), np.arange(6.0)).encoder_ is None
        with pytest.raises(ValueError, match=r"NaN.*column 0, row 0"):
            model.predict(convert(X * np.nan))


def test_partial_fit_refuses_raw_tables_with_the_remedy():
    X, y = create_data(60)
    for name in X:
        with pytest.raises(ValueError, match=f"column '{name}'.*TableEncoder"):
            LSSVMRegressor(kernel="linear").partial_fit(X[[name]], y)
    with pytest.raises(ValueError, match="TableEncoder"):
        LSSVMRegressor(kernel="linear").fit(X, y).partial_fit(X, y)


def test_partial_fit_imputes_the_mean_of_all_chunks_in_predict():
    X = np.arange(40.0).reshape(20, 2) ** 2
    model = (
        LSSVMRegressor(kernel="linear").partial_fit(X[:5], X[:5, 0]).partial_fit(X[5:], X[5:, 0])
    )
    assert_allclose(model.predict([[np.nan, None]]), model.predict([X.mean(axis=0)]))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1.0, None, 3.0], "y contains NaN.*row 1. Drop those rows"),
        (pd.Series(["1", "?", "3"]), r"y has '\?'.*row 1.*drop the row"),
        (pd.Series(["1", "2,5", "3"]), "y has '2,5'.*row 1.*decimal point"),
        (pd.DataFrame({"a": pd.Categorical([1, None, 3]), "b": 1}), "NaN.*column 'a', row 1"),
    ],
)
def test_bad_target_is_refused_with_its_row(y, message):
    with pytest.raises(ValueError, match=message):
        LSSVMRegressor().fit(np.eye(3), y)
