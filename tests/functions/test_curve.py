"""The score of an estimator as ranked features are added."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes, load_wine
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from lssvm_fast import LSSVMClassifier, PolarizationSelector, feature_curve

FRAME, TARGET = load_diabetes(return_X_y=True, as_frame=True)
X, y = FRAME.to_numpy()[:, :4], TARGET.to_numpy()
FRAME = FRAME.iloc[:, :4].set_axis(np.arange(len(y))[::-1])
ORDER, RANKS = [2, 3, 0, 1], [3, 4, 1, 2]


@pytest.mark.parametrize(
    ("table", "source"),
    [
        (X, {"order": [2, 0, 3, 1]}),
        (X, {"ranking": [2, 4, 1, 3]}),
        (X, {"ranking": [2, 3, 1, 2]}),
        (X.tolist(), {"order": np.array([2, 0, 3, 1])}),
        (sparse.coo_matrix(X), {"order": [2, 0, 3, 1]}),
        (FRAME, {"order": ["bmi", "age", "bp", "sex"]}),
        (pl.DataFrame(X, list(FRAME)), {"order": ["bmi", "age", "bp", "sex"]}),
        (pa.Table.from_pandas(FRAME, preserve_index=False), {"order": ["bmi", "age", "bp", "sex"]}),
        (pa.Table.from_pandas(FRAME, preserve_index=False), {"order": [2, 0, 3, 1]}),
        (pd.DataFrame(X, columns=[3, 2, 1, 0]), {"ranking": [2, 4, 1, 3]}),
    ],
)
def test_each_score_is_that_of_the_first_columns(table, source):
    curve = feature_curve(Ridge(), table, TARGET, cv=3, **source)
    expected = [cross_val_score(Ridge(), X[:, [2, 0, 3, 1][:k]], y, cv=3) for k in (1, 2, 3, 4)]
    assert_array_equal(curve["n_features"], [1, 2, 3, 4])
    assert_allclose(curve["split_scores"].T, expected, atol=1e-4)
    assert_allclose(curve["score"], np.mean(expected, axis=1), atol=1e-4)


@pytest.mark.parametrize("create_selector", [lambda k: SelectKBest(k=k), PolarizationSelector])
def test_a_selector_gives_the_scores_of_a_pipeline(create_selector):
    X, y = load_wine(return_X_y=True)
    model = LSSVMClassifier()
    curve = feature_curve(model, X, y, selector=create_selector(1), n_features=[5, 2], cv=3)
    for count, score in zip([2, 5], curve["score"], strict=True):
        pipeline = make_pipeline(create_selector(count), model)
        assert score == pytest.approx(cross_val_score(pipeline, X, y, cv=3).mean())


def test_noise_scores_near_chance_even_with_a_selector_that_has_seen_it():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2000)), np.arange(60) % 2
    seen = SelectKBest().fit(X, y)
    biased = feature_curve(
        LSSVMClassifier(), X, y, order=np.argsort(-seen.scores_), n_features=[20]
    )
    unbiased = feature_curve(LSSVMClassifier(), X, y, selector=seen, n_features=[20])
    assert biased["score"][0] > 0.85
    assert unbiased["score"][0] < 0.65


def test_the_default_selector_finds_an_interaction():
    X = np.random.default_rng(0).normal(size=(240, 6))
    curve = feature_curve(LSSVMClassifier(), X, X[:, 1] * X[:, 4] > 0, n_features=2, cv=2)
    assert [sorted(order[:2]) for order in curve["order"]] == [[1, 4], [1, 4]]
    assert curve["score"][0] < 0.65 < 0.85 < curve["score"][1]


def test_ranks_and_importances_of_other_estimators_are_read():
    labels = X[:, 3] > 0
    for selector in RFE(DecisionTreeClassifier(), n_features_to_select=1), DecisionTreeClassifier():
        curve = feature_curve(DecisionTreeClassifier(), X, labels, selector=selector, n_features=1)
        assert (curve["order"][:, 0] == 3).all()


def test_held_out_rows_are_scored_with_their_weights():
    weights = np.random.default_rng(0).uniform(size=len(y))
    curve = feature_curve(
        Ridge(),
        X[:300],
        y[:300],
        order=[2, 3],
        test=(X[300:], y[300:], weights[300:]),
        scoring="neg_mean_absolute_error",
        sample_weight=weights[:300],
    )
    predicted = Ridge().fit(X[:300, 2:], y[:300], weights[:300]).predict(X[300:, 2:])
    expected = -mean_absolute_error(y[300:], predicted, sample_weight=weights[300:])
    assert curve["split_scores"].shape == (1, 2)
    assert curve["score"][1] == pytest.approx(expected)


def test_groups_reach_the_splitter():
    folds = {"cv": GroupKFold(3), "groups": np.arange(len(y)) % 7}
    curve = feature_curve(Ridge(), X, y, order=[2], **folds)
    assert_allclose(curve["split_scores"][:, 0], cross_val_score(Ridge(), X[:, [2]], y, **folds))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order": RANKS}, "Pass ranks"),
        ({"ranking": ORDER}, "Pass column indices"),
        ({"ranking": [1, 2]}, "for each column"),
        ({"order": ["bmi", "weight"]}, "'weight'"),
        ({"order": [2, "bmi"]}, "none twice"),
        ({"order": [1], "ranking": RANKS}, "only one"),
        ({"order": [1, 2], "n_features": 3}, "the 2 ranked columns"),
        ({"n_features": [0, 1]}, "n_features must be a whole number"),
        ({"selector": VarianceThreshold()}, "has no ranking_"),
        ({"groups": np.arange(len(y))}, "ignore groups"),
        ({"cv": iter(())}, "no splits"),
        ({"cv": 3, "test": (FRAME, y)}, "either test"),
        ({"test": (FRAME.iloc[:, ::-1], y)}, "same order"),
        ({"scoring": ["r2", "max_error"]}, "one score"),
        ({"X": pd.DataFrame(X, columns=ORDER), "order": [0]}, "labels or indices"),
        ({"estimator": LSSVMClassifier(kernel="precomputed")}, "precomputed"),
    ],
)
def test_ambiguous_or_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        feature_curve(**{"estimator": Ridge(), "X": FRAME, "y": y, **arguments})


@pytest.mark.parametrize(
    ("table", "target"),
    [
        (FRAME, pd.Series(y, index=FRAME.index)),
        (pl.from_pandas(FRAME), pl.Series(y)),
        (pa.Table.from_pandas(FRAME, preserve_index=False), pa.chunked_array([y])),
        (sparse.csc_array(X), y.tolist()),
        (X.tolist(), tuple(y)),
    ],
)
def test_folds_take_rows_and_columns_by_index(table, target):
    options = {"ranking": [2, 4, 1, 3], "cv": 3}
    expected = feature_curve(Ridge(), X, y, **options)["split_scores"]
    actual = feature_curve(Ridge(), table, target, **options)["split_scores"]
    assert_allclose(actual, expected, atol=1e-4)
