"""Recursive forecasts against a manual recursion, their intervals, and time indexes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, signal, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import lssvm_fast
from lssvm_fast import LSSVMForecaster, LSSVMRegressor, LSSVMRegressorCV
from lssvm_fast.forecasting.lags import compute_partial_autocorrelations, list_lag_candidates

NOISE = np.random.default_rng(0).normal(size=4000)
SERIES = np.sin(np.arange(80) / 2) + 0.05 * NOISE[:80]


def create_forecaster(**options):
    return LSSVMForecaster(LSSVMRegressor(10), **{"lags": 3} | options)


def test_forecasts_match_a_manual_recursion():
    inputs = NOISE[100:186]
    forecaster = create_forecaster(lags=[4, 1], exogenous_lags=1).fit(SERIES, inputs[:80])

    def build_row(values, time):
        return [values[time - 1], values[time - 4], inputs[time], inputs[time - 1]]

    regressor = LSSVMRegressor(10).fit([build_row(SERIES, t) for t in range(4, 80)], SERIES[4:])
    values = list(SERIES)
    for time in range(80, 86):
        values.append(regressor.predict([build_row(values, time)])[0])
    assert_allclose(forecaster.predict(6, inputs[80:]), values[80:], rtol=1e-9)


def test_intervals_widen_like_those_of_the_true_process():
    series = signal.lfilter([1], [1, -0.9], NOISE)
    forecaster = LSSVMForecaster(LinearRegression(), lags=1).fit(series)
    bounds = forecaster.predict_interval(300)
    half_widths = np.diff(bounds)[:, 0] / 2
    expected = stats.norm.ppf(0.95) * np.sqrt(np.cumsum(0.81 ** np.arange(30)))
    assert_allclose(half_widths[:30], expected, rtol=0.2)
    assert (np.diff(half_widths) >= -1e-12).all()
    assert_allclose(forecaster.predict_interval(5), bounds[:5])


def test_too_few_origins_give_an_unbounded_interval_that_respects_zero():
    bounds = create_forecaster().fit(SERIES[:15] + 2).predict_interval(2)
    assert_array_equal(bounds, [[0, np.inf]] * 2)


def test_a_trend_is_continued():
    times = np.arange(170)
    series = 0.5 * times + 3 * np.sin(times * np.pi / 6) + 0.1 * NOISE[:170]
    forecaster = LSSVMForecaster().fit(series[:146])
    assert forecaster.is_differenced_
    assert np.abs(forecaster.predict(24) - series[146:]).max() < 1.5
    assert not LSSVMForecaster(lags=3).fit(SERIES).is_differenced_


def test_a_constant_series_is_continued():
    assert_allclose(LSSVMForecaster().fit(np.full(40, 7.0)).predict(3), 7)


def test_partial_autocorrelations_solve_the_yule_walker_equations():
    centered = SERIES - SERIES.mean()
    covariances = np.correlate(centered, centered, "full")[79:]
    expected = [linalg.solve_toeplitz(covariances[:k], covariances[1 : k + 1])[-1] for k in (1, 5)]
    assert_allclose(compute_partial_autocorrelations(SERIES, 5)[[0, 4]], expected, rtol=1e-5)


def test_automatic_lags_find_a_long_season():
    denominator = np.zeros(169)
    denominator[[0, 1, 168]] = 1, -0.3, -0.6
    assert {1, 168} <= set(list_lag_candidates(signal.lfilter([1], denominator, NOISE))[0])


def test_tuning_uses_forward_splits_without_changing_the_parameter():
    pipeline = make_pipeline(StandardScaler(), LSSVMRegressorCV([1, 10], gammas=[0.3]))
    forecaster = LSSVMForecaster(pipeline, lags=2).fit(SERIES)
    assert isinstance(forecaster.estimator_[-1].cv, TimeSeriesSplit)
    assert pipeline[-1].cv is None


def test_exogenous_frames_may_hold_categories_and_missing_values():
    is_open = NOISE[:90] > 0
    frame = pl.DataFrame({"state": np.where(is_open, "open", "shut"), "size": [None, *NOISE[:89]]})
    series = 10.0 * is_open
    forecaster = LSSVMForecaster(LSSVMRegressor(1e6, kernel="linear"), lags=1)
    forecaster.fit(pl.Series(series[:80]), frame[:80])
    assert_allclose(forecaster.predict(10, frame[80:]), series[80:], atol=1e-3)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("name", ["temperature", "state", "day"])
def test_a_column_that_was_complete_must_be_complete(convert, name):
    columns = {
        "size": [None, *NOISE[:79].tolist()],
        "color": [None, "red", "blue", "red"] * 20,
        "temperature": NOISE[100:180].tolist(),
        "state": ["open", "shut"] * 40,
        "day": pd.date_range("2026-01-01", periods=80).date.tolist(),
    }
    forecaster = create_forecaster().fit(SERIES, convert(columns))
    future = {key: values[:3] for key, values in columns.items()}
    assert np.isfinite(forecaster.predict(3, convert(future))).all()
    for row, values in enumerate([[None] * 3, [future[name][0], None, None]]):
        for method in (forecaster.predict, forecaster.predict_interval):
            with pytest.raises(ValueError, match=f"missing value in .*{name}.*, row {row}"):
                method(3, convert(future | {name: values}))


def test_a_complete_exogenous_array_must_be_complete():
    with pytest.raises(ValueError, match=r"missing value in .*, row 1"):
        create_forecaster().fit(SERIES, NOISE[:80]).predict(2, [0.0, np.nan])


HOLIDAYS = pd.offsets.CustomBusinessDay(holidays=["2026-04-27"])
INDEXES = [
    pd.date_range("2026-03-25 20:00", periods=90, freq="h", tz="Europe/Oslo", name="time"),
    pd.date_range("2026-01-05", periods=90, freq="D", tz="Europe/Oslo", unit="s"),
    pd.date_range("2026-01-01", periods=90, freq="30min", tz="UTC+05:30"),
    pd.date_range("2019-01-31", periods=90, freq="ME"),
    pd.date_range("2026-01-01", periods=90, freq="B"),
    pd.date_range("2026-01-01", periods=90, freq=HOLIDAYS),
    pd.period_range("2000Q1", periods=90, freq="Q"),
    pd.timedelta_range("1s", periods=90, freq="250ms"),
    pd.Index(np.arange(1900, 2080, 2)),
]


@pytest.mark.parametrize("index", INDEXES)
def test_the_index_continues_after_saving(tmp_path, index):
    has_holidays = getattr(index, "freq", None) == HOLIDAYS
    labels = index[:80] if has_holidays else pd.Index(index[:80].tolist(), index.dtype)
    forecaster = create_forecaster().fit(pd.Series(SERIES, labels.rename(index.name), name="load"))
    lssvm_fast.save(forecaster, tmp_path / "model.npz")
    expected = pd.Series(create_forecaster().fit(SERIES).predict(10), index[80:], name="load")
    for restored in (
        lssvm_fast.load(tmp_path / "model.npz"),
        pickle.loads(pickle.dumps(forecaster)),
    ):
        pd.testing.assert_series_equal(restored.predict(10), expected, check_freq=False)
        assert restored.predict_interval(10).index.equals(index[80:])


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("row", [1, 42])
def test_a_gap_is_named(index, row):
    with pytest.raises(ValueError, match="has a gap") as caught:
        create_forecaster().fit(pd.Series(SERIES, index[:81].delete(row)))
    assert f"not by {index[row]}" in str(caught.value)


@pytest.mark.parametrize("dtype", ["str", object])
@pytest.mark.parametrize("index", [INDEXES[row] for row in (0, 2, 3, 4)])
def test_iso_strings_are_a_time_index(index, dtype):
    labels = index.astype(str).astype(dtype)
    series, exogenous = pd.Series(SERIES, labels[:80]), pd.Series(NOISE[:90], labels)
    forecaster = create_forecaster().fit(series, exogenous[:80])
    assert forecaster.predict(10, exogenous[80:]).index.tolist() == index[80:].tolist()
    with pytest.raises(ValueError, match="Row 0 of X has the label"):
        forecaster.predict(10, exogenous[79:89])
    with pytest.raises(ValueError, match="has a gap"):
        create_forecaster().fit(series.drop(labels[42]))
    with pytest.raises(ValueError, match="'total' in row 79"):
        create_forecaster().fit(series.rename({labels[79]: "total"}))


def test_other_strings_are_not_a_time_index():
    series = pd.Series(SERIES, np.arange(1000, 1080).astype(str))
    assert type(create_forecaster().fit(series).predict(2)) is np.ndarray


def test_bad_input_is_named():
    series = pd.Series(SERIES, INDEXES[0][:80])
    fitted = create_forecaster().fit(series, series)
    for message, call in [
        ("must increase", lambda: create_forecaster().fit(series[::-1])),
        ("NaN", lambda: create_forecaster().fit(series.mask(series > 1))),
        (r"fit\(y, X\)", lambda: create_forecaster().fit(np.ones((80, 2)), SERIES)),
        ("lags must be", lambda: create_forecaster(lags=0).fit(SERIES)),
        ("lags must be", lambda: create_forecaster(lags="all").fit(SERIES)),
        ("exogenous_lags must be", lambda: create_forecaster(exogenous_lags=[-1]).fit(SERIES)),
        ("reaches back 1000000000000", lambda: create_forecaster(lags=10**12).fit(SERIES)),
        ("leaves 5 training rows", lambda: create_forecaster(lags=75).fit(SERIES)),
        ("X has 79 rows", lambda: create_forecaster().fit(SERIES, SERIES[1:])),
        ("needs X", lambda: fitted.predict(3)),
        ("Row 0 of X has the label", lambda: fitted.predict(3, series[:3])),
        ("without X", lambda: create_forecaster().fit(SERIES).predict(1, [1.0])),
        ("steps must be", lambda: fitted.predict(0)),
        ("coverage must be", lambda: fitted.predict_interval(1, [1.0], coverage=90)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(1)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_scikit_learn_conventions(check):
    check("LSSVMForecaster", LSSVMForecaster())
