"""Predictions and forecasts, with their intervals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from .._typing import Array
from ..forecasting.time_index import get_pandas_index, is_temporal
from ..inputs.parameters import check_count
from ..inputs.targets import as_values
from .common import LITERAL_TEXT, resolve_axes

# The history that is drawn, as a multiple of the forecast's length.
HISTORY_RATIO = 3


def plot_predictions(
    regressor: Any,
    X: Any,
    y: ArrayLike,
    *,
    coverage: float = 0.9,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw predicted against observed targets, with intervals if the regressor has them.

    Parameters
    ----------
    regressor : estimator
        Fitted. If it has ``predict_interval``, rows outside their interval are drawn in red.
        A pipeline has the intervals of its last step.
    X : array-like or data frame of shape (n, d)
        Rows that it was not fitted on.
    y : array-like of shape (n,) or (n, outputs)
        Their observed targets.
    coverage : float, default=0.9
        The coverage of the intervals.
    output : int, default=0
        The column of y to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    while isinstance(regressor, Pipeline):
        X = regressor[:-1].transform(X) if len(regressor) > 1 else X
        regressor = regressor[-1]
    predictions = np.asarray(regressor.predict(X))
    row_count = len(predictions)
    predictions = predictions.reshape(row_count, -1)
    targets = as_values(y, row_count).reshape(row_count, -1)
    if targets.shape != predictions.shape:
        raise ValueError(f"y has {targets.shape[1]} outputs, not {predictions.shape[1]}.")
    if check_count(output, "output", 0) >= targets.shape[1]:
        raise ValueError(f"output must be less than {targets.shape[1]}, not {output}.")
    observed, predicted = targets[:, output], predictions[:, output]
    bounds = None
    if hasattr(regressor, "predict_interval"):
        bounds = np.asarray(regressor.predict_interval(X, coverage=coverage))
        bounds = bounds.reshape(row_count, -1, 2)[:, output]

    ax = resolve_axes(ax, 4.8)
    colors = np.full(row_count, "C0")
    if bounds is not None:
        is_covered = (bounds[:, 0] <= observed) & (observed <= bounds[:, 1])
        colors[~is_covered] = "C3"
        label = f"{100 * coverage:g}% intervals, covering {is_covered.mean():.0%}"
        lower, upper = bounds.T
        ax.vlines(observed, lower, upper, colors=colors.tolist(), alpha=0.3, linewidth=1)
        ax.legend(ax.plot([], [], "C0", alpha=0.3), [label], loc="upper left")
    ax.scatter(observed, predicted, s=10, c=colors, zorder=3)
    ax.axline((observed[0], observed[0]), slope=1, color="0.4", linewidth=0.8)
    ax.set(xlabel="Observed", ylabel="Predicted")
    return ax


def plot_forecast(
    forecaster: Any,
    steps: int,
    X: Any = None,
    *,
    history: Any = None,
    observed: ArrayLike | None = None,
    coverage: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw a forecast with its interval as a band.

    Parameters
    ----------
    forecaster : LSSVMForecaster
        Fitted.
    steps : int
        The number of steps to forecast.
    X : array-like or data frame of shape (steps, d), optional
        The exogenous inputs at those steps.
    history : array-like or pandas Series, optional
        The series that it was fitted on. Up to 3 times `steps` of its last values are drawn.
    observed : array-like of shape (steps,), optional
        The values that occurred at those steps.
    coverage : float, default=0.9
        The coverage of the band.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    forecast = forecaster.predict(steps, X)
    bounds = np.asarray(forecaster.predict_interval(steps, X, coverage))
    past = np.empty(0) if history is None else as_values(history, len(history)).ravel()
    past = past[-HISTORY_RATIO * steps :]
    actual = None if observed is None else as_values(observed, steps).ravel()
    index = get_pandas_index(forecast)
    times = _list_times(index, len(past), steps)
    future = times[len(past) :]

    ax = resolve_axes(ax)
    if len(past):
        ax.plot(times[: len(past)], past, color="0.3", linewidth=1, label="History")
    ax.plot(future, np.asarray(forecast), color="C0", label="Forecast")
    label = f"{100 * coverage:g}% interval"
    ax.fill_between(future, *bounds.T, color="C0", alpha=0.2, linewidth=0, label=label)
    if actual is not None:
        ax.plot(future, actual, color="C1", linewidth=1, label="Observed")
    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=9))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif index is None:
        ax.set_xlabel("Steps ahead")
    else:
        ax.set_xlabel("Seconds" if is_temporal(index) else index.name or "Step", **LITERAL_TEXT)
    ax.set_ylabel(getattr(forecast, "name", None) or "Value", **LITERAL_TEXT)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize="small")
    return ax


def _list_times(index: Any, past_count: int, step_count: int) -> Array:
    """Return the positions of the past values and of the steps in `index`, in local time."""
    offsets = np.arange(-past_count, step_count)
    if index is None:
        return offsets + 1
    if not is_temporal(index):
        return index.start + index.step * offsets
    past = [index[0] + int(offset) * index.freq for offset in offsets[:past_count]]
    labels = type(index)([*past, *index])
    if hasattr(labels, "to_timestamp"):
        return labels.to_timestamp().to_numpy()
    if hasattr(labels, "total_seconds"):
        return labels.total_seconds().to_numpy()
    return labels.tz_localize(None).to_numpy()
