"""A forecaster's regressor, lags, recent history, backtest and time index."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from ...estimators.forecaster import LSSVMForecaster
from ...estimators.table_encoder import TableEncoder
from ...forecasting.recursion import Autoregression
from ...forecasting.time_index import KINDS, TimeIndex
from ..record import MAX_INTEGER, Fields, Part, Record, add_prefix, require_field


def _write_forecaster(forecaster: Any) -> Fields:
    time_index = forecaster._time_index
    return {
        "regressor": forecaster.estimator_,
        "encoder": forecaster.encoder_,
        "lags": forecaster.lags_,
        "exogenous_lags": forecaster.exogenous_lags_,
        "differenced": forecaster.is_differenced_,
        "backtest_errors": forecaster.backtest_errors_,
        "recent_values": forecaster._recent_values,
        "recent_exogenous": forecaster._recent_exogenous,
        "last_level": forecaster._last_level,
        "nonnegative": forecaster._is_nonnegative,
        "series_name": forecaster._series_name,
    } | add_prefix("time_index", vars(time_index) if time_index else {})


def _take_lags(record: Record, name: str, minimum: int) -> Any:
    lags = record.take_integers(name, (None,), minimum)
    require_field(len(lags) and (np.diff(lags) > 0).all(), name, "is empty or not ascending")
    return lags


def _read_time_index(record: Record) -> TimeIndex:
    time_index = TimeIndex(
        record.take_choice("kind", KINDS),
        record.take_integer("last", -MAX_INTEGER),
        record.take_value("frequency", str),
        record.take_optional(record.take_choice, "unit", ("s", "ms", "us", "ns")),
        record.take_optional(record.take_value, "time_zone", str),
        record.take_optional(record.take_value, "weekmask", str),
        record.take_optional(record.take_strings, "holidays"),
        record.take_optional(record.take_value, "name", str),
    )
    time_index.create_future_index(1)  # pandas validates the frequency, unit and time zone
    return time_index


def _read_forecaster(record: Record, forecaster: Any) -> None:
    forecaster.estimator_ = record.take_estimator("regressor", BaseEstimator)
    forecaster.encoder_ = record.take_optional(record.take_estimator, "encoder", TableEncoder)
    forecaster.lags_ = _take_lags(record, "lags", 1)
    forecaster.exogenous_lags_ = _take_lags(record, "exogenous_lags", 0)
    forecaster.is_differenced_ = record.take_value("differenced", bool)
    forecaster.backtest_errors_ = record.take_scores("backtest_errors", (None, None))
    length = Autoregression(forecaster.lags_, forecaster.exogenous_lags_).history_length
    column_count = 0 if forecaster.encoder_ is None else len(forecaster.encoder_.output_columns_)
    forecaster._recent_values = record.take_floats("recent_values", (length,))
    forecaster._recent_exogenous = record.take_floats("recent_exogenous", (length, column_count))
    forecaster._last_level = record.take_number("last_level")
    forecaster._is_nonnegative = record.take_value("nonnegative", bool)
    forecaster._series_name = record.take_optional(record.take_value, "series_name", str)
    view = record.select_prefix("time_index")
    forecaster._time_index = _read_time_index(view) if view.has_field("kind") else None
    feature_count = len(forecaster.lags_) + len(forecaster.exogenous_lags_) * column_count
    regressor = forecaster.estimator_
    is_match = getattr(regressor, "n_features_in_", feature_count) == feature_count
    is_flat = getattr(regressor, "_is_flat", hasattr(regressor, "predict"))
    require_field(is_match and is_flat, "regressor", "does not map these lags to one value")


PARTS = [Part(_write_forecaster, _read_forecaster, order=30).bind_to(LSSVMForecaster)]
