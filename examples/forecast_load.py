"""Forecast two days of hourly electric load from its history and a temperature forecast.

The load is simulated: a daily cycle, cooling above 22 degrees, and autocorrelated noise. The script
writes forecast.png, so it needs pandas and matplotlib.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from lssvm_fast import LSSVMForecaster, plots

HORIZON = 48
random = np.random.default_rng(0)

times = pd.date_range("2026-06-01", periods=24 * 42, freq="h")
daily_cycle = np.sin(2 * np.pi * (times.hour - 9) / 24)
weather = lfilter([0.5], [1, -0.98], random.normal(size=len(times)))
temperature = pd.Series(21 + 4 * daily_cycle + weather, times, name="Temperature")
noise = lfilter([1.5], [1, -0.8], random.normal(size=len(times)))
load = 100 + 15 * daily_cycle + 4 * (temperature - 22).clip(lower=0) + noise
load.name = "Load (MW)"

history, observed = load[:-HORIZON], load[-HORIZON:]
forecaster = LSSVMForecaster(exogenous_lags=2).fit(history, temperature[:-HORIZON])
forecast = forecaster.predict(HORIZON, temperature[-HORIZON:])
bounds = forecaster.predict_interval(HORIZON, temperature[-HORIZON:])

print(bounds.assign(forecast=forecast, observed=observed)[::6].round(1))
error = np.abs(forecast - observed).mean()
naive_error = np.abs(np.tile(history[-24:], 2) - observed).mean()
print(f"\nMean absolute error: {error:.1f} MW; repeating the last day: {naive_error:.1f} MW.")

ax = plots.plot_forecast(
    forecaster, HORIZON, temperature[-HORIZON:], history=history, observed=observed
)
ax.figure.savefig("forecast.png")
