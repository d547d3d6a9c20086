"""Fits on a real cluster of two worker processes, against fits in memory."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, TableEncoder

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

MODELS = [{"kernel": "linear"}, {"n_landmarks": 40}]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(params=["cluster", "threads"])
def scheduler(request):
    chosen = request.getfixturevalue("client") if request.param == "cluster" else "threads"
    with dask.config.set(scheduler=chosen):
        yield


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=1000)
    order = np.argsort(y)  # so that most chunks hold one class
    return X[order] + [0, 0, 0, 1.7e9], y[order], rng.integers(0, 3, 1000)


@pytest.mark.parametrize("options", MODELS)
@pytest.mark.usefixtures("scheduler")
def test_arrays_with_different_chunks(data, options):
    X, y, weights = data
    Y = np.column_stack([y, y**2])
    weights[:150] = 0
    expected = LSSVMRegressor(**options).fit(X, Y, weights)
    lazy = da.from_array(X, (150, 3))
    model = clone(expected).fit(lazy, da.from_array(Y, (400, 1)), weights)
    predictions = model.predict(lazy)
    assert isinstance(predictions, da.Array)
    assert predictions.shape == Y.shape
    assert_allclose(predictions.compute(), expected.predict(X), atol=1e-6)
    if "n_landmarks" in options:
        assert_array_equal(model.support_, expected.support_)


@pytest.mark.parametrize("options", MODELS)
@pytest.mark.usefixtures("scheduler")
def test_frames_with_an_empty_partition(data, options):
    X, y, weights = data
    frame = pd.DataFrame(X, columns=list("abcd")).assign(w=weights, row=range(1000))
    frame["label"] = np.array(["low", "mid", "top"])[np.digitize(y, [-1.5, 0.5])]
    lazy = dd.from_pandas(frame, npartitions=5)
    frame, lazy = (rows[(rows.row < 200) | (rows.row >= 400)] for rows in (frame, lazy))
    columns = list("abcd")
    expected = LSSVMClassifier(class_weight="balanced", **options)
    expected.fit(frame[columns], frame.label, frame.w)
    model = clone(expected).fit(lazy[columns], lazy.label, lazy.w)
    assert model.feature_names_in_.tolist() == columns
    assert_array_equal(model.predict(lazy[columns]).compute(), expected.predict(frame[columns]))
    scores = model.decision_function(lazy[columns]).compute()
    assert_allclose(scores, expected.decision_function(frame[columns]), atol=1e-6)
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[columns[::-1]])


def test_targets_held_in_other_ways(data):
    X, y, _ = data
    expected = LSSVMRegressor(kernel="linear").fit(X, y).coef_
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=3)
    sparse_chunks = da.from_array(X, (300, 4)).map_blocks(sparse.csr_array)
    for lazy, targets in [
        (frame, y.tolist()),
        (frame, da.from_array(y, 450)),
        (frame.values, dd.from_pandas(pd.Series(y), npartitions=7)),
        (sparse_chunks, y),
    ]:
        assert_allclose(LSSVMRegressor(kernel="linear").fit(lazy, targets).coef_, expected)


def test_landmarks_of_sparse_chunks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1500)) * (rng.random((300, 1500)) < 0.01)
    y, model = X.sum(axis=1), LSSVMRegressor(gamma=0.02, n_landmarks=20)
    lazy = da.from_array(X, (70, 1500)).map_blocks(sparse.csr_array)
    found = clone(model).fit(lazy, y).predict(lazy).compute()
    assert_allclose(found, model.fit(X, y).predict(X), atol=1e-8)


def test_nearly_collinear_columns_are_refined_on_the_workers(data, client):
    X, y, _ = data
    X = np.column_stack([1e7 * X[:, 2], 1e7 * X[:, 2] + y])
    with dask.config.set(scheduler=client):
        model = LSSVMRegressor(kernel="linear", C=1e9).fit(da.from_array(X, (300, 2)), y)
    assert_allclose(model.predict(X), y, atol=1e-6)


def test_a_lazy_prediction_outlives_a_refit(data):
    X, y, _ = data
    model = LSSVMClassifier(kernel="linear").fit(X, y > 0)
    expected, lazy = model.predict(X), model.predict(da.from_array(X, (300, 4)))
    model.fit(X, np.digitize(y, [-1, 1]))
    assert_array_equal(lazy.compute(), expected)


def test_nothing_is_gathered(data):
    X, y, _ = data
    unreadable = da.from_delayed(dask.delayed(pytest.fail)("X was read"), X.shape, float)
    with pytest.raises(ValueError, match="n_landmarks"):
        LSSVMClassifier().fit(unreadable, y > 0)
    with pytest.raises(ValueError, match="loss='squared'"):
        LSSVMRegressor(kernel="linear", loss="huber").fit(unreadable, y)
    with pytest.raises(TypeError, match="X is not"):
        LSSVMRegressor().fit(X, unreadable[:, 0])
    assert LSSVMRegressor().fit(X[:50], y[:50]).predict(unreadable).shape == (1000,)


@pytest.mark.parametrize("options", MODELS)
def test_bad_data_is_named(data, options):
    X, y, _ = data
    model, lazy = LSSVMRegressor(**options), da.from_array(X, (300, 4))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(lazy, y[1:])
    with pytest.raises(ValueError, match="zero for every row"):
        model.fit(lazy, y, np.zeros(1000))
    frame = pd.DataFrame(X).add_prefix("c")
    frame.iloc[700, 2] = np.nan
    with pytest.raises(ValueError, match=r"(?s)NaN.*'c2'.*chunk 1"):
        model.fit(dd.from_pandas(frame, npartitions=2), y)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 2)), columns=["u", "v"])
    return table.assign(y=3 * table.u - table.v, key=rng.permutation(200))


def test_separate_runs_of_a_shuffle_are_refused(frame):
    lazy = dd.from_pandas(frame, npartitions=3)
    joined = lazy[["key", "u", "v"]].merge(lazy[["key", "y"]])
    model = LSSVMRegressor(kernel="linear", C=1e9)
    X = joined[["u", "v"]]
    for table, y in (X.to_dask_array(), joined.y.to_dask_array()), (X, joined.y.compute()):
        with pytest.raises(ValueError, match=r"may not match.*DataFrame"):
            model.fit(table, y)
    assert_allclose(model.fit(X, joined.y).coef_, [3, -1])
    persisted = joined.persist()
    assert_allclose(model.fit(persisted[["u", "v"]].values, persisted.y.compute()).coef_, [3, -1])
    by_key = lazy.set_index("key")[["u", "v"]]
    assert_allclose(model.fit(by_key, frame.sort_values("key").y).coef_, [3, -1])


def test_target_with_other_divisions_is_realigned(frame):
    X = dd.from_pandas(frame[["u", "v"]], npartitions=3)
    y = dd.from_pandas(frame.y, npartitions=1).repartition(divisions=[0, 5, 150, 199])
    assert_allclose(LSSVMRegressor(kernel="linear", C=1e9).fit(X, y).coef_, [3, -1])


@pytest.mark.parametrize("chunk_rows", [None, 50, 70])
def test_masked_target_is_refused(frame, chunk_rows):
    y = np.ma.array(frame.y, mask=np.arange(200) == 77)
    y = y if chunk_rows is None else da.from_array(y, chunk_rows)
    with pytest.raises(ValueError, match="masked"):
        LSSVMRegressor(kernel="linear").fit(da.from_array(frame[["u", "v"]].values, (50, 2)), y)


@pytest.mark.parametrize("model", [LSSVMRegressor(C=0.1), LSSVMClassifier(C=0.1)], ids=repr)
def test_raw_frame_is_predicted_and_scored_lazily(frame, model):
    frame = frame.assign(y=(frame.y > 0) * 1, v=np.where(frame.v > 0, "up", None))
    lazy = dd.from_pandas(frame, npartitions=3)
    X, lazy_X = frame[["u", "v"]], lazy[["u", "v"]]
    model.fit(X, frame.y)
    assert_allclose(model.predict(lazy_X).compute(), model.predict(X))
    expected = model.score(X, frame.y, frame.key)
    assert model.score(lazy_X, lazy.y, lazy.key) == pytest.approx(expected)


@pytest.mark.parametrize("dtype", ["category", "str"])
def test_raw_frame_is_refused_in_fit_with_a_remedy_that_works(frame, dtype):
    X = frame[["u"]].assign(group=frame.key % 3 if dtype == "category" else list("abcd") * 50)
    lazy = dd.from_pandas(X := X.astype({"group": dtype}), npartitions=2)
    model = LSSVMRegressor(kernel="linear")
    with pytest.raises(ValueError, match=r"'group'.*TableEncoder"):
        model.fit(lazy, frame.y)
    encoded = TableEncoder().fit(X).transform(lazy)
    assert_allclose(clone(model).fit(encoded, frame.y).coef_, model.fit(X, frame.y).coef_)


def test_xarray_is_lazy_only_if_it_is_chunked(frame):
    xarray = pytest.importorskip("xarray")
    X, y = xarray.DataArray(frame[["u", "v"]].values), xarray.DataArray(frame.y.values)
    expected = LSSVMRegressor().fit(X.values, y.values).predict(X.values)
    assert_allclose(LSSVMRegressor().fit(X, y).predict(X), expected, strict=True)
    model = LSSVMRegressor(kernel="linear", C=1e9).fit(X.chunk(50), y.chunk(70))
    assert_allclose(model.coef_, [3, -1])


def test_dask_is_not_needed_for_arrays():
    script = """
import sys
sys.modules["dask"] = None
import lssvm_fast
from sklearn.datasets import load_iris
X, y = load_iris(return_X_y=True)
model = lssvm_fast.LSSVMClassifier(kernel="linear")
columns = lssvm_fast.PolarizationSelector(2).fit_transform(X, y)
print(model.fit(columns, y).score(columns, y))
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) > 0.9
