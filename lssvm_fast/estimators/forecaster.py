"""Recursive forecasts of a time series, around any regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from .._typing import Array
from ..forecasting.backtest import compute_half_widths, has_trend, run_backtest
from ..forecasting.exogenous import require_known_values
from ..forecasting.lags import check_lags, list_lag_candidates
from ..forecasting.recursion import Autoregression
from ..forecasting.time_index import get_pandas_index, is_temporal, read_time_index
from ..inputs.dense_conversion import to_dense
from ..inputs.parameters import check_count
from ..inputs.targets import as_values
from .pickling import VersionedPickleMixin
from .regressor import LSSVMRegressor
from .regressor_cv import LSSVMRegressorCV
from .table_encoder import TableEncoder
from .uncertainty_mixins import check_coverage

MIN_ROW_COUNT = 8

# The forward splits of tuning. Their size is bounded, as each candidate is fitted on each.
SPLIT_COUNT, MAX_TRAIN_SIZE, MAX_TEST_SIZE = 3, 2000, 500


class LSSVMForecaster(VersionedPickleMixin, BaseEstimator):
    """Autoregressive forecaster with exogenous inputs, and intervals that widen with the horizon.

    A regressor learns each value from earlier ones. Forecasts are recursive: each prediction is an
    input to the next. `fit` also forecasts from origins within the series, for the intervals.

    Parameters
    ----------
    estimator : regressor, optional
        Cloned, and trained on the lagged rows. If it has ``cv=None``, it is tuned on forward
        splits. The default is `LSSVMRegressorCV`, on the differences of y if y has a trend.
    lags : "auto", int or list of int, default="auto"
        The earlier values that each prediction reads: 1 to `lags` steps back, or those listed.
        "auto" chooses recent and seasonal lags, up to 400, from the partial autocorrelations
        and the backtest.
    exogenous_lags : int or list of int, default=0
        The rows of X that each prediction reads: 0 to `exogenous_lags` steps back, or those
        listed. Lag 0 is the row of the predicted step itself.

    Attributes
    ----------
    estimator_ : regressor
        The fitted regressor. Its columns are y at each of `lags_`, then the encoded columns of X
        at each of `exogenous_lags_`.
    lags_, exogenous_lags_ : ndarray of int
        The lags, in ascending order.
    encoder_ : TableEncoder or None
        The encoder of X, if there was one.
    is_differenced_ : bool
        Whether `estimator_` models the differences of y.
    backtest_errors_ : ndarray of shape (origins, horizons)
        Observed less forecast values, from regressors that were trained on earlier rows only. NaN
        beyond the end of the series.

    Examples
    --------
    >>> y = np.tile([1.0, 3.0, 2.0, 5.0], 20)
    >>> LSSVMForecaster(lags=4).fit(y).predict(5).round(1).tolist()
    [1.0, 3.0, 2.0, 5.0, 1.0]
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        lags: str | int | ArrayLike = "auto",
        exogenous_lags: int | ArrayLike = 0,
    ) -> None:
        self.estimator = estimator
        self.lags = lags
        self.exogenous_lags = exogenous_lags

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, y: Any, X: Any = None) -> Self:
        """Train on a series.

        Parameters
        ----------
        y : array-like or pandas Series of shape (n,)
            Evenly spaced values, oldest first. An index of times, ISO date strings or integers
            must have no gap.
        X : array-like or data frame of shape (n, d) or (n,), optional
            The exogenous inputs at each step. They may hold categories and missing values.

        Returns
        -------
        self
        """
        levels, index = _read_series(y), get_pandas_index(y)
        time_index = read_time_index(index)
        encoder = None if X is None else TableEncoder().fit(_as_columns(X))
        exogenous = _encode_exogenous(encoder, X, len(levels), index)

        is_differenced = self.estimator is None and has_trend(levels)
        values = np.diff(levels) if is_differenced else levels
        exogenous = exogenous[len(levels) - len(values) :]
        candidates = self._resolve_lags(values, X is not None)
        first_time = candidates[-1].history_length
        fits = [self._fit_lags(lags, values, exogenous, first_time) for lags in candidates]
        if is_differenced:
            fits = [(lags, regressor, errors.cumsum(axis=1)) for lags, regressor, errors in fits]
        autoregression, regressor, errors = min(fits, key=lambda fit: np.nanmean(np.abs(fit[2])))

        self.estimator_ = regressor
        self.encoder_ = encoder
        self.lags_, self.exogenous_lags_ = autoregression
        self.is_differenced_ = is_differenced
        self.backtest_errors_ = errors
        self._recent_values = values[-autoregression.history_length :].copy()
        self._recent_exogenous = exogenous[-autoregression.history_length :].copy()
        self._last_level = float(levels[-1])
        self._is_nonnegative = bool(levels.min() >= 0)
        self._time_index = time_index
        name = getattr(y, "name", None)
        self._series_name = name if isinstance(name, str) else None
        return self

    def _resolve_lags(self, values: Array, has_exogenous: bool) -> list[Autoregression]:
        """Return the candidates, of which the last has the longest history."""
        if isinstance(self.lags, str) and self.lags == "auto":
            lag_sets = list_lag_candidates(values)
        else:
            lag_sets = [check_lags(self.lags, "lags", 1, len(values))]
        exogenous_lags = check_lags(self.exogenous_lags, "exogenous_lags", 0, len(values))
        exogenous_lags = exogenous_lags if has_exogenous else np.arange(1)
        candidates = [Autoregression(lags, exogenous_lags) for lags in lag_sets]
        if (row_count := len(values) - candidates[-1].history_length) < MIN_ROW_COUNT:
            raise ValueError(
                f"A lag of {candidates[-1].history_length} leaves {row_count} training rows, but "
                f"at least {MIN_ROW_COUNT} are needed. Use shorter lags, or a longer y."
            )
        return candidates

    def _fit_lags(
        self, autoregression: Autoregression, values: Array, exogenous: Array, first_time: int
    ) -> tuple[Autoregression, Any, Array]:
        """Return `autoregression`, its fitted regressor and the errors of its backtest."""
        rows, targets = autoregression.build_rows(values, exogenous)
        is_constant = self.estimator is None and not np.ptp(targets)  # there is nothing to tune
        regressor = LSSVMRegressor() if is_constant else self._create_regressor(len(rows))
        regressor.fit(rows, targets)

        def train(rows: Array, targets: Array) -> Any:
            return self._clone_tuned(regressor, len(rows)).fit(rows, targets)

        errors = run_backtest(autoregression, train, values, exogenous, first_time)
        return autoregression, regressor, errors

    def _create_regressor(self, row_count: int) -> Any:
        # One event without precedent would dominate the squared error of a forward split.
        default = LSSVMRegressorCV(scoring="neg_mean_absolute_error")
        regressor = default if self.estimator is None else clone(self.estimator)
        splitter = TimeSeriesSplit(
            min(SPLIT_COUNT, row_count // 2),
            max_train_size=MAX_TRAIN_SIZE,
            test_size=int(np.clip(row_count // (3 * SPLIT_COUNT), 1, MAX_TEST_SIZE)),
        )
        # In a pipeline, the parameter belongs to a step.
        names = [
            name
            for name, value in regressor.get_params().items()
            if name.rpartition("__")[2] == "cv" and value is None
        ]
        return regressor.set_params(**dict.fromkeys(names, splitter))

    def _clone_tuned(self, regressor: Any, row_count: int) -> Any:
        """Return an unfitted regressor like the fitted one, without a new search if possible."""
        if type(regressor) is LSSVMRegressor:
            return clone(regressor)
        if type(regressor) is not LSSVMRegressorCV:
            return self._create_regressor(row_count)
        plain = LSSVMRegressor(regressor.C_, gamma=regressor.gamma_)
        shared = plain.get_params().keys() & regressor.get_params().keys()
        return plain.set_params(**{name: getattr(regressor, name) for name in shared})

    def predict(self, steps: int, X: Any = None) -> Any:
        """Forecast the steps that follow the series.

        Parameters
        ----------
        steps : int
            The number of steps.
        X : array-like or data frame of shape (steps, d) or (steps,), optional
            The exogenous inputs at those steps; required if `fit` had them. A column that was
            complete in `fit` must be complete.

        Returns
        -------
        ndarray or pandas Series of shape (steps,)
            A series, whose index continues that of y, if y had an index of times or integers.
        """
        forecast, index = self._compute_forecast(steps, X)
        return forecast if index is None else pd.Series(forecast, index, name=self._series_name)

    def predict_interval(self, steps: int, X: Any = None, coverage: float = 0.9) -> Any:
        """Bound each of the next values, by a quantile of the backtest's errors at its horizon.

        Parameters
        ----------
        steps : int
            The number of steps.
        X : array-like or data frame of shape (steps, d) or (steps,), optional
            The exogenous inputs at those steps; required if `fit` had them. They count as exact.
        coverage : float, default=0.9
            The probability that an interval contains the value of its own step.

        Returns
        -------
        ndarray or pandas DataFrame of shape (steps, 2)
            The lower and upper bounds; a frame with the columns "lower" and "upper" if `predict`
            returns a series. If no value of y was negative, the bounds are clipped at 0, though
            `predict` is not. The interval is unbounded if the backtest had fewer than
            coverage / (1 - coverage) origins.
        """
        coverage = check_coverage(coverage)
        forecast, index = self._compute_forecast(steps, X)
        half_widths = compute_half_widths(self.backtest_errors_, steps, coverage)
        limit = 0 if self._is_nonnegative else -np.inf
        centers = np.maximum(forecast, limit)
        bounds = np.maximum(centers[:, None] + half_widths[:, None] * [-1, 1], limit)
        return bounds if index is None else pd.DataFrame(bounds, index, ["lower", "upper"])

    def _compute_forecast(self, steps: Any, X: Any) -> tuple[Array, Any]:
        """Return the forecast, and its pandas index if there is one."""
        check_is_fitted(self)
        step_count = check_count(steps, "steps")
        if self.encoder_ is None and X is not None:
            raise ValueError("X was given, but the forecaster was fitted without X.")
        if self.encoder_ is not None and X is None:
            raise ValueError(f"The forecaster was fitted with X, so it needs X for {steps} steps.")
        index = self._time_index and self._time_index.create_future_index(step_count)
        future = _encode_exogenous(self.encoder_, X, step_count, index)
        if self.encoder_ is not None:
            require_known_values(self.encoder_.encoding_, _as_columns(X))
        (forecast,) = Autoregression(self.lags_, self.exogenous_lags_).forecast(
            self.estimator_,
            self._recent_values,
            np.vstack([self._recent_exogenous, future]),
            np.array([len(self._recent_values)]),
            step_count,
        )
        return self._last_level + forecast.cumsum() if self.is_differenced_ else forecast, index


def _read_series(y: Any) -> Array:
    shape = np.shape(y)
    if not shape or shape[1:] not in ((), (1,)) or shape[0] <= MIN_ROW_COUNT:
        raise ValueError(
            f"y must be one series of more than {MIN_ROW_COUNT} values, but has the shape {shape}. "
            "The arguments are fit(y, X), in that order."
        )
    return as_values(y, shape[0]).ravel()


def _as_columns(X: Any) -> Any:
    """Return a single exogenous series as a table of one column."""
    if np.ndim(X) != 1:
        return X
    return X.to_frame() if hasattr(X, "to_frame") else np.reshape(X, (-1, 1))


def _encode_exogenous(encoder: TableEncoder | None, X: Any, step_count: int, index: Any) -> Array:
    """Return the encoded X, whose rows must be the `step_count` steps of `index`."""
    if encoder is None:
        return np.empty((step_count, 0))
    encoded = np.asarray(to_dense(encoder.transform(_as_columns(X))), np.float64)
    if len(encoded) != step_count:
        raise ValueError(
            f"X has {len(encoded)} rows, but needs one for each of {step_count} steps."
        )
    labels = get_pandas_index(X)
    if is_temporal(index) and is_temporal(labels) and (is_different := labels != index).any():
        row = is_different.argmax()
        raise ValueError(
            f"Row {row} of X has the label {labels[row]}, but its step is {index[row]}."
        )
    return encoded
