"""What splitters, scorers and metadata routing may expect of the self-tuning estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import config_context
from sklearn.model_selection import GroupKFold, cross_validate

from lssvm_fast import LSSVMRegressorCV


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    return {"x": rng.normal(size=60), "site": rng.choice(["north", "south"], 60)}


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_splitters_and_scorers_receive_the_frame(create_frame, columns):
    class SiteSplitter:
        def split(self, X, y=None, groups=None):
            is_north = np.asarray(X["site"]) == "north"
            yield np.flatnonzero(is_north), np.flatnonzero(~is_north)

    def score_south(model, X, y):
        assert set(np.asarray(X["site"])) == {"south"}
        np.testing.assert_array_equal(2 * np.asarray(X["x"]), y)
        return model.score(X, y)

    model = LSSVMRegressorCV(cv=SiteSplitter(), scoring=score_south)
    assert model.fit(create_frame(columns), 2 * columns["x"]).best_score_ > 0.99
    assert model.cv_strategy_ == "cv"


def test_a_scorer_without_weights_is_called_without_them(columns):
    X, y = columns["x"][:, None], np.sin(columns["x"])
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model = LSSVMRegressorCV(scoring="neg_max_error").fit(X, y, np.linspace(1, 2, 60))
    assert model.best_score_ == pytest.approx(-np.abs(y - model.oof_predictions_).max())


def test_weights_and_groups_are_routed_by_default(columns):
    X, y = columns["x"][:, None], columns["x"] + np.sin(np.arange(60))
    metadata = {"sample_weight": np.linspace(1, 3, 60), "groups": np.arange(60) // 5}
    with config_context(enable_metadata_routing=True):
        results = cross_validate(
            LSSVMRegressorCV(), X, y, cv=GroupKFold(2), params=metadata, return_estimator=True
        )
    train = next(GroupKFold(2).split(X, groups=metadata["groups"]))[0]
    subset = {name: values[train] for name, values in metadata.items()}
    expected = LSSVMRegressorCV().fit(X[train], y[train], **subset)
    assert results["estimator"][0].best_score_ == expected.best_score_
