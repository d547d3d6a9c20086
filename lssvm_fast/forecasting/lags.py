"""Checks or chooses the lags of an autoregression."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import fft

from .._typing import Array

MIN_ORDER, MAX_ORDER, MIN_VALUES_PER_LAG = 3, 64, 20

# Beyond the order, this many seasonal lags are chosen among those up to MAX_LAG.
MAX_SEASONAL_LAGS, MAX_LAG = 12, 400


def check_lags(lags: Any, name: str, first: int, value_count: int) -> Array:
    """Return sorted lags from a list, or all from `first` up to an integer."""
    is_list = np.iterable(lags) and not isinstance(lags, str)
    listed: list[Any] = list(lags) if is_list else [lags]
    is_valid = all(
        isinstance(lag, Integral) and not isinstance(lag, bool) and int(lag) >= first
        for lag in listed
    )
    if not (listed and is_valid):
        choices = "'auto', an integer" if first else "an integer"
        raise ValueError(
            f"{name} must be {choices} or a list of integers, each at least {first}, not {lags!r}."
        )
    if max(listed) >= value_count:
        raise ValueError(
            f"{name} reaches back {max(listed)} steps, but y has {value_count} values."
        )
    return np.unique(listed) if is_list else np.arange(first, lags + 1)


def compute_partial_autocorrelations(values: Array, max_lag: int) -> Array:
    """Return those of the lags 1 to `max_lag`, by the Levinson-Durbin recursion."""
    centered = values - values.mean()
    size = fft.next_fast_len(2 * len(values), real=True)
    spectrum = fft.rfft(centered / (np.abs(centered).max() or 1), size)
    covariances = fft.irfft(np.abs(spectrum) ** 2, size)[: max_lag + 1]
    variance = covariances[0] * (1 + 1e-9) + 1e-300
    coef = np.empty(0)
    correlations = np.empty(max_lag)
    for order in range(max_lag):
        reflection = (covariances[order + 1] - coef @ covariances[order:0:-1]) / variance
        coef = np.append(coef - reflection * coef[::-1], reflection)
        variance *= 1 - reflection**2
        correlations[order] = reflection
    return correlations


def list_lag_candidates(values: Array) -> list[Array]:
    """Return one or two sets of recent lags, each with the significant seasonal lags.

    The first is the order of the linear autoregression with the best AIC, and the second is twice
    that: nonlinear dynamics can need values that have no linear effect on the next one.
    """
    count = len(values)
    correlations = compute_partial_autocorrelations(values, int(np.clip(count / 4, 1, MAX_LAG)))
    criteria = np.cumsum(count * np.log1p(-(correlations[:MAX_ORDER] ** 2)) + 2)
    order = min(max(MIN_ORDER, int(criteria.argmin()) + 1), len(correlations))
    strengths = np.abs(correlations[order:])
    strongest = np.argsort(-strengths, kind="stable")[:MAX_SEASONAL_LAGS]
    seasonal = order + strongest[strengths[strongest] > 4 / np.sqrt(count)]
    can_double = 2 * order <= min(MAX_ORDER, count / MIN_VALUES_PER_LAG)
    orders = [order, 2 * order] if can_double else [order]
    return [np.union1d(np.arange(length), seasonal) + 1 for length in orders]
