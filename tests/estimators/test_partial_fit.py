"""Training by chunks, against one fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, reference


@pytest.fixture
def labeled_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 5))
    y = X[:, 0] + np.sin(X[:, 1]) + 0.1 * rng.normal(size=600)
    return X, y, np.array(["low", "mid", "top"])[np.digitize(y, [-1, 0.3])], rng


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", [[1, 0], [-1, 1], [0, -1]]])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"low": 3}])
@pytest.mark.parametrize("starts_with_fit", [False, True])
def test_linear_classes_in_any_chunks(labeled_data, multiclass, class_weight, starts_with_fit):
    X, _, labels, rng = labeled_data
    X, weights = X + 1e9, rng.integers(1, 4, 600)
    whole = LSSVMClassifier(kernel="linear", multiclass=multiclass, class_weight=class_weight)
    model, rows = clone(whole), np.arange(600)
    if starts_with_fit:
        model.fit(X[:50], labels[:50], weights[:50])
        rows = rows[50:]
    for chunk in np.split(rows[np.argsort(labels[rows])], [1, 3, 60, 400]):
        model.partial_fit(X[chunk], labels[chunk], ["top", "low", "mid"], weights[chunk])
    whole.fit(X, labels, weights)
    assert_allclose(model.decision_function(X), whole.decision_function(X), atol=1e-9)


def test_a_class_not_yet_seen_is_not_predicted(labeled_data):
    X, _, labels, _ = labeled_data
    for multiclass in ("ovo", "ovr"):
        model = LSSVMClassifier(kernel="linear", multiclass=multiclass)
        model.partial_fit(X[:9], ["mid"] * 9, classes=np.unique(labels))
        assert_array_equal(model.predict(X), "mid")


@pytest.mark.parametrize("d", [5, 730])
def test_linear_regression_in_mixed_chunks(labeled_data, d):
    *_, rng = labeled_data
    X, Y = rng.normal(size=(600, d)), rng.normal(size=(600, 2))
    X[:, 0] = X[:, 1] = 1.7e9 + 1e6 * X[:, 0]
    model = LSSVMRegressor(kernel="linear")
    for rows, form in zip(
        np.split(np.arange(600), [2, 300]), (np.asarray, sparse.csr_array, list), strict=True
    ):
        model.partial_fit(form(X[rows]), Y[rows])
        model.partial_fit(form(X[rows] * 2), Y[rows], sample_weight=0)
        model = pickle.loads(pickle.dumps(model))
    expected = reference.fit(X[:, 1:], Y, kernel="linear")(X[:, 1:])
    assert_allclose(model.predict(X), expected, atol=1e-7)


def test_the_first_chunk_fixes_landmarks_and_gamma(labeled_data):
    X, y, _, _ = labeled_data
    first = LSSVMRegressor(n_landmarks=30).fit(X[:200], y[:200])
    model = clone(first)
    for rows in np.split(np.arange(600), [200, 201, 450]):
        model.partial_fit(X[rows], y[rows])
    assert_array_equal(model.support_vectors_, first.support_vectors_)
    assert_array_equal(model.gamma_, first.gamma_)
    K = reference.kernel_matrix(X, first.support_vectors_, gamma=first.gamma_)
    features = np.linalg.solve(np.linalg.cholesky(K[first.support_]), K.T).T
    assert_allclose(
        model.predict(X), reference.fit(features, y, kernel="linear")(features), atol=1e-7
    )
    assert_allclose(first.partial_fit(X[200:], y[200:]).predict(X), model.predict(X), atol=1e-7)


def test_a_short_first_chunk_gives_a_warning(labeled_data):
    X, y, _, _ = labeled_data
    with pytest.warns(UserWarning, match="only 10 of n_landmarks=30"):
        LSSVMRegressor(n_landmarks=30).partial_fit(X[:10], y[:10])


def test_an_invalid_chunk_changes_nothing(labeled_data):
    X, _, labels, _ = labeled_data
    frame, model = pd.DataFrame(X, columns=list("abcde")), LSSVMClassifier(kernel="linear")
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(frame, labels)
    model.partial_fit(frame[:300], labels[:300], np.unique(labels))
    for arguments, message in [
        ((frame.assign(c=np.nan), labels), "NaN.*'c'"),
        ((frame * 1e200, labels), "too large"),
        ((frame[list("edcba")], labels), "same order"),
        ((frame, ["new"] * 600), "'new'.*not among"),
        ((frame, labels, ["low", "mid"]), "not the same"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    model.partial_fit(frame[300:], labels[300:])
    assert_allclose(model.coef_, clone(model).fit(frame, labels).coef_)


def test_a_stream_refuses_what_rounding_would_decide(labeled_data):
    X, y, _, _ = labeled_data
    X = np.column_stack([1e7 * X[:, 2], 1e7 * X[:, 2] + y])
    with pytest.raises(np.linalg.LinAlgError, match="use fit"):
        LSSVMRegressor(kernel="linear").partial_fit(X, y)


def test_only_models_with_moments_can_continue(labeled_data):
    X, y, _, _ = labeled_data
    for options in (
        {},
        {"kernel": "linear", "solver": "cg"},
        {"kernel": "linear", "loss": "huber"},
    ):
        assert not hasattr(LSSVMRegressor(**options), "partial_fit")
    with pytest.raises(ValueError, match="kept no sums"):
        LSSVMRegressor(n_landmarks=300).fit(X, y).partial_fit(X, y)
    model = LSSVMRegressor(kernel="linear").partial_fit(X, y)
    with pytest.raises(ValueError, match="2 outputs"):
        model.partial_fit(X, X[:, :2])
    with pytest.raises(ValueError, match="cannot change"):
        model.set_params(kernel="rbf", n_landmarks=5).partial_fit(X, y)
