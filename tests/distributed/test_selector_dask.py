import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lssvm_fast import PolarizationSelector
from lssvm_fast.distributed import sampling

X = np.random.default_rng(0).normal(size=(600, 6))
VALUES = 2 * X[:, 0] + X[:, 2] * X[:, 5]
FRAME = pd.DataFrame(X, columns=list("abcdef"))


def fail_on_compute(*args, **kwargs):
    raise AssertionError("Something was computed.")


def test_a_table_that_fits_the_sample_gives_the_in_memory_result():
    weights = np.arange(600) // 200
    expected = PolarizationSelector().fit(X, VALUES, weights)
    table = da.from_array(X, chunks=(170, 4))
    actual = PolarizationSelector().fit(table, da.from_array(VALUES, chunks=250), weights)
    assert_allclose(actual.scores_, expected.scores_)
    with dask.config.set(scheduler=fail_on_compute):
        kept = actual.transform(table)
    assert_array_equal(kept.compute(), expected.transform(X))
    assert actual.ranking_[[0, 2, 5]].max() == 3


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_frames_stay_lazy_even_with_pandas_output(dtype):
    labels = pd.Series(np.where(VALUES > 0, "high", "low")).astype(dtype)
    table = dd.from_pandas(FRAME, npartitions=4)
    selector = PolarizationSelector(3).set_output(transform="pandas")
    kept = selector.fit_transform(table, dd.from_pandas(labels, npartitions=4))
    assert isinstance(kept, dd.DataFrame)
    pd.testing.assert_frame_equal(kept.compute(), FRAME[["a", "c", "f"]], check_column_type=False)
    with pytest.raises(ValueError, match="order"):
        selector.transform(table[list("bacdef")])


def test_the_sample_is_bounded_and_holds_a_rare_class_from_the_last_chunk(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_ROWS", 600)
    rows = np.random.default_rng(1).normal(size=(40_000, 8))
    rows = rows[np.argsort(rows[:, 3] * rows[:, 6])]
    table, y = da.from_array(rows, chunks=(3000, 8)), da.arange(40_000, chunks=3000) >= 39_920
    drawn, labels, _, task = sampling.sample_rows(table, y, None, "auto", 0, None)
    assert len(drawn) <= 700
    assert (labels.sum(), task) == (75, "classification")
    assert PolarizationSelector(2).fit(table, y).get_support(indices=True).tolist() == [3, 6]


def test_raw_frames_give_the_in_memory_result():
    codes = np.arange(600) // 50  # the partitions have different levels
    frame = FRAME.assign(code=codes, text=np.where(X[:, 1] > 0, "up", "down"))
    frame.loc[X[:, 4] > 1, "d"] = np.nan
    y = VALUES + 3 * (codes % 2) + 3 * frame.d.isna()
    expected = PolarizationSelector().fit(frame.astype({"code": "category"}), y)
    table = dd.from_pandas(frame, npartitions=3).astype({"code": "category"})
    selector = PolarizationSelector().fit(table, y.to_numpy())
    assert_allclose(selector.scores_, expected.scores_)
    assert {"a", "d", "code"} <= set(selector.transform(table).columns)
