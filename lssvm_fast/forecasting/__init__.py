"""Autoregression: lags, recursive forecasts, backtests and time indexes."""
