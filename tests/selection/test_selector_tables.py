"""The selector and `feature_curve` on raw tables."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from lssvm_fast import LSSVMRegressor, PolarizationSelector, feature_curve

ROW_COUNT = 600
RELEVANT = ["size", "color", "postcode", "income", "date"]


def create_raw_table(seed=0):
    rng = np.random.default_rng(seed)
    colors = rng.integers(3, size=ROW_COUNT)
    postcodes = rng.integers(60, size=ROW_COUNT)
    is_missing = rng.random(ROW_COUNT) < 0.3
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=ROW_COUNT), "D")
    frame = pd.DataFrame(
        {
            "id": [f"row-{index}" for index in range(ROW_COUNT)],
            "size": rng.normal(size=ROW_COUNT),
            "color": np.array(["red", "green", "blue"])[colors],
            "product": np.char.add("p", rng.integers(150, size=ROW_COUNT).astype(str)),
            "postcode": pd.Categorical(np.char.add("z", postcodes.astype(str))),
            "income": np.where(is_missing, np.nan, rng.normal(size=ROW_COUNT)),
            "noise": np.where(rng.random(ROW_COUNT) < 0.3, np.nan, rng.normal(size=ROW_COUNT)),
            "date": dates,
        }
    )
    y = frame["size"] + 2 * (colors == 1) + rng.normal(size=60)[postcodes] + 2 * is_missing
    return frame, (y + 2 * (dates.day_of_week >= 5) + 0.3 * rng.normal(size=ROW_COUNT)).to_numpy()


FRAME, TARGET = create_raw_table()


@pytest.fixture(scope="module")
def selector():
    return PolarizationSelector().fit(FRAME, TARGET)


def test_categories_missingness_and_dates_count_for_their_columns(selector):
    assert selector.get_feature_names_out().tolist() == RELEVANT
    scores = pd.Series(selector.scores_, FRAME.columns)
    assert scores[RELEVANT].min() > 10
    assert scores[["product", "noise"]].max() < 2.5
    assert (scores["id"], selector.ranking_[0]) == (0, 8)
    assert selector.curve_["score"].max() > 0.7


def test_the_kept_columns_are_returned_unchanged(selector):
    pd.testing.assert_frame_equal(selector.transform(FRAME), FRAME[RELEVANT])
    restored = pickle.loads(pickle.dumps(selector))
    pd.testing.assert_frame_equal(restored.transform(FRAME[:1]), FRAME[RELEVANT][:1])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_give_the_pandas_result(convert, selector):
    table = convert(FRAME)
    actual = PolarizationSelector().fit(table, TARGET)
    assert_allclose(actual.scores_, selector.scores_)
    assert actual.transform(table).equals(table.select(RELEVANT))


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_set_output_converts_the_container_and_keeps_the_values(convert, output, selector):
    kept = (
        pickle.loads(pickle.dumps(selector)).set_output(transform=output).transform(convert(FRAME))
    )
    assert isinstance(kept, pd.DataFrame if output == "pandas" else pl.DataFrame)
    actual = kept if output == "pandas" else kept.to_pandas()
    pd.testing.assert_frame_equal(actual, FRAME[RELEVANT], check_categorical=False)


def test_row_order_changes_nothing(selector):
    order = np.random.default_rng(0).permutation(ROW_COUNT)
    actual = PolarizationSelector().fit(FRAME.iloc[order], TARGET[order])
    assert_allclose(actual.scores_, selector.scores_)


@pytest.mark.filterwarnings("ignore:No column of X")
def test_declared_codes_are_tested_as_a_category():
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(800, 3))
    y = rng.normal(size=100)[X[:, 1]] + rng.normal(size=800)
    scores = PolarizationSelector(1, categorical_features=[0, 1]).fit(X, y).scores_
    assert scores[1] > 3 * PolarizationSelector(1).fit(X, y).scores_[1] + 10
    assert scores[[0, 2]].max() < 2.5


def test_an_interaction_of_two_categories_is_found():
    codes = np.random.default_rng(0).integers(4, size=(500, 8))
    frame = pd.DataFrame(np.array(list("abcd"))[codes])
    selector = PolarizationSelector().fit(frame, (codes[:, 2] + codes[:, 5]) % 4 < 2)
    assert selector.get_support(indices=True).tolist() == [2, 5]


def test_a_list_of_mixed_rows_keeps_its_numbers():
    rows = FRAME[["size", "color", "product"]].to_numpy().tolist()
    kept = PolarizationSelector(2).fit_transform(rows, TARGET)
    assert kept.tolist() == [row[:2] for row in rows]


def test_a_masked_array_keeps_its_mask():
    X = np.ma.masked_invalid(FRAME[["size", "income", "noise"]].to_numpy())
    kept = PolarizationSelector(2).fit_transform(X, TARGET)
    assert_array_equal(kept.mask, X.mask[:, :2])


def test_the_classic_method_takes_raw_tables():
    table = FRAME[["id", "color", "noise"]][:200]
    selector = PolarizationSelector(1, method="classic").fit(table, table.color == "red")
    assert_array_equal(selector.ranking_, [3, 1, 2])


def test_a_table_of_identifiers_is_refused():
    with pytest.raises(ValueError, match="constant, empty or an identifier"):
        PolarizationSelector().fit(FRAME[["id"]], TARGET)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_feature_curve_equals_a_pipeline_on_the_raw_table(convert):
    train = convert(FRAME[:400]), TARGET[:400]
    test = convert(FRAME[400:]), TARGET[400:]
    curve = feature_curve(LSSVMRegressor(), *train, test=test, n_features=[4])
    pipeline = make_pipeline(PolarizationSelector(4), LSSVMRegressor()).fit(*train)
    assert curve["score"][0] == pytest.approx(pipeline.score(*test))
    assert curve["score"][0] > 0.4
