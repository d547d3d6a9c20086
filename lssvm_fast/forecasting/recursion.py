"""The rows of an autoregression, and forecasts that feed each prediction back as a lag."""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array


class Autoregression(NamedTuple):
    """Row t holds values[t - lag] for each lag, then exogenous[t - lag] for each exogenous lag."""

    lags: Array
    exogenous_lags: Array

    @property
    def history_length(self) -> int:
        """The number of past steps that a row reads."""
        return int(max(self.lags[-1], self.exogenous_lags[-1]))

    def build_rows(self, values: Array, exogenous: Array) -> tuple[Array, Array]:
        """Return the rows and targets of every step that has a full history."""
        times = np.arange(self.history_length, len(values))
        rows = self._join_columns(values[times[:, None] - self.lags], exogenous, times)
        return rows, values[times]

    def _join_columns(self, lagged: Array, exogenous: Array, times: Array) -> Array:
        lagged_exogenous = exogenous[times[:, None] - self.exogenous_lags]
        return np.hstack([lagged, lagged_exogenous.reshape(len(times), -1)])

    def forecast(
        self,
        regressor: Any,
        values: Array,
        exogenous: Array,
        origins: Array,
        step_count: int,
        limit: float = np.inf,
    ) -> Array:
        """Forecast values[origin : origin + step_count] from the values before each origin.

        Predictions are clipped to ±`limit`. Steps beyond the rows of `exogenous` are NaN.
        """
        length = self.history_length
        paths = np.full((len(origins), length + step_count), np.nan)
        paths[:, :length] = values[origins[:, None] + np.arange(-length, 0)]
        for step in range(step_count):
            active = np.flatnonzero(origins + step < len(exogenous))
            if not len(active):
                break
            lagged = paths[active[:, None], length + step - self.lags]
            rows = self._join_columns(lagged, exogenous, origins[active] + step)
            paths[active, length + step] = np.clip(regressor.predict(rows), -limit, limit)
        return paths[:, length:]
