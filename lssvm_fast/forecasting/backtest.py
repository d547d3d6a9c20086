"""Errors of recursive forecasts from origins within the series, and intervals from them.

The second half of the series is cut into periods. Forecasts that start in a period come from a
regressor that was trained on the rows before it.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize

from .._typing import Array
from .recursion import Autoregression

PERIOD_COUNT, ORIGINS_PER_PERIOD, MAX_HORIZON = 4, 64, 256

# A series is differenced if this fraction of the backtest's values sets a new range.
MAX_OUT_OF_RANGE_FRACTION = 0.2


def _list_periods(start: int, stop: int) -> list[tuple[int, int]]:
    edges = np.linspace((start + stop + 1) // 2, stop, PERIOD_COUNT + 1).astype(int)
    return list(pairwise(np.unique(edges).tolist()))


def has_trend(values: Array) -> bool:
    """Tell whether the series keeps leaving its earlier range, which a kernel cannot follow."""
    is_outside = [
        (values[start:stop] < values[:start].min()) | (values[start:stop] > values[:start].max())
        for start, stop in _list_periods(0, len(values))
    ]
    return bool(np.concatenate(is_outside).mean() > MAX_OUT_OF_RANGE_FRACTION)


def run_backtest(
    autoregression: Autoregression,
    train: Callable[[Array, Array], Any],
    values: Array,
    exogenous: Array,
    first_time: int,
) -> Array:
    """Return observed less forecast values as (origins, horizons); NaN beyond the series.

    The origins depend only on `first_time`, which is at least the history length.
    """
    rows, targets = autoregression.build_rows(values, exogenous)
    length = autoregression.history_length
    horizon = int(np.clip((len(values) - first_time) // 4, 1, MAX_HORIZON))
    padded = np.append(values, np.full(horizon, np.nan))
    limit = 1e6 * np.abs(values).max()  # a diverging recursion must not overflow
    random = np.random.default_rng(0)
    errors = []
    for start, stop in _list_periods(first_time, len(values)):
        regressor = train(rows[: start - length], targets[: start - length])
        # One random origin in each stratum: a fixed stride could alias with a season.
        strata = np.unique(np.linspace(start, stop, ORIGINS_PER_PERIOD + 1).astype(int))
        origins = random.integers(strata[:-1], strata[1:])
        forecasts = autoregression.forecast(regressor, values, exogenous, origins, horizon, limit)
        errors.append(padded[origins[:, None] + np.arange(horizon)] - forecasts)
    return np.vstack(errors)


def _compute_quantile(errors: Array, coverage: float) -> float:
    """Return the conformal quantile of serially dependent |errors|, which count as fewer."""
    sizes = np.abs(errors[np.isfinite(errors)])
    ranks = sizes.argsort().argsort() - (len(sizes) - 1) / 2
    correlation = max(0, ranks[1:] @ ranks[:-1]) / max(1, ranks @ ranks)
    effective_count = len(sizes) * (1 - correlation) / (1 + correlation)
    level = min(1, coverage * (1 + 1 / effective_count) - 1e-9)
    return float(np.quantile(sizes, max(0, level), method="inverted_cdf"))


def compute_half_widths(errors: Array, step_count: int, coverage: float) -> Array:
    """Return a non-decreasing conformal quantile of |errors| for each of the next steps.

    Beyond the last horizon with enough errors, it grows like a random walk's deviation.
    """
    counts = np.count_nonzero(np.isfinite(errors), axis=0)
    horizons = np.flatnonzero(coverage * (counts + 1) <= counts + 1e-9)
    if not len(horizons):
        return np.full(step_count, np.inf)
    quantiles = [_compute_quantile(errors[:, horizon], coverage) for horizon in horizons]
    widths = optimize.isotonic_regression(quantiles, weights=counts[horizons]).x
    steps = np.arange(step_count)
    growth = np.sqrt(np.maximum(1, (steps + 1) / len(widths)))
    return widths[np.minimum(steps, len(widths) - 1)] * growth
