"""Recursive forecasts of the Santa Fe laser series and of electricity demand.

    python benchmarks/forecasting.py DATA_DIRECTORY [santafe] [demand] [--rows N]

DATA_DIRECTORY holds santafe.csv (set, intensity) and electricity_demand.csv (half-hourly Demand,
then the exogenous columns).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from lssvm_fast import LSSVMForecaster
from lssvm_fast.forecasting.backtest import compute_half_widths
from lssvm_fast.forecasting.recursion import Autoregression

STEPS_PER_DAY, TEST_DAY_COUNT, WINDOW_COUNT = 48, 14, 12


def read_series(directory, name):
    return pd.read_csv(next(directory.rglob(f"{name}.csv*")))


def run_santa_fe(directory):
    intensity = read_series(directory, "santafe").intensity.to_numpy(float)
    train, test = intensity[:1000], intensity[1000:1100]

    def compute_nmse(lags):
        return (
            np.mean((LSSVMForecaster(lags=lags).fit(train).predict(100) - test) ** 2) / test.var()
        )

    errors = {lags: compute_nmse(lags) for lags in range(25, 61, 5)}
    print("Santa Fe, NMSE of 100 steps by lags:", {k: f"{v:.3f}" for k, v in errors.items()})
    print(f"median {np.median([*errors.values()]):.3f}; lags='auto' {compute_nmse('auto'):.3f}")


def forecast_days(forecaster, demand, exogenous, start):
    """Return the errors of day-ahead forecasts from each midnight after `start`, without refits."""
    origins = start + STEPS_PER_DAY * np.arange(TEST_DAY_COUNT)
    values = np.diff(demand, prepend=demand[0]) if forecaster.is_differenced_ else demand
    forecasts = Autoregression(forecaster.lags_, forecaster.exogenous_lags_).forecast(
        forecaster.estimator_, values, exogenous, origins, STEPS_PER_DAY
    )
    if forecaster.is_differenced_:
        forecasts = demand[origins - 1, None] + forecasts.cumsum(axis=1)
    return demand[origins[:, None] + np.arange(STEPS_PER_DAY)] - forecasts


def run_demand(directory, row_count):
    table = read_series(directory, "electricity_demand")
    demand = table.pop("Demand").to_numpy()
    exogenous = table.to_numpy(float)
    first_day = -(-row_count // STEPS_PER_DAY)
    days = np.linspace(first_day, len(demand) // STEPS_PER_DAY - TEST_DAY_COUNT, WINDOW_COUNT)
    results = []
    for start in STEPS_PER_DAY * days.astype(int):
        training = demand[start - row_count : start], exogenous[start - row_count : start]
        ours = LSSVMForecaster().fit(*training)
        peer = LSSVMForecaster(HistGradientBoostingRegressor(random_state=0), lags=ours.lags_)
        errors = forecast_days(ours, demand, exogenous, start)
        peer_errors = forecast_days(peer.fit(*training), demand, exogenous, start)
        half_widths = compute_half_widths(ours.backtest_errors_, STEPS_PER_DAY, 0.9)
        results.append({
            "first_test_day": start // STEPS_PER_DAY,
            "lag_count": len(ours.lags_),
            "rmse": np.sqrt(np.mean(errors**2)),
            "boosting_rmse": np.sqrt(np.mean(peer_errors**2)),
            "first_week_coverage": np.mean(np.abs(errors[:7]) <= half_widths),
            "coverage": np.mean(np.abs(errors) <= half_widths),
        })  # fmt: skip
    results = pd.DataFrame(results)
    print(results.round(3).to_string(index=False))
    print("Demand, mean of the windows:", results.iloc[:, 2:].mean().round(3).to_dict())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("series", nargs="*", default=["santafe", "demand"])
    parser.add_argument("--rows", type=int, default=2400, help="training values of the demand")
    arguments = parser.parse_args()
    if "santafe" in arguments.series:
        run_santa_fe(arguments.directory)
    if "demand" in arguments.series:
        run_demand(arguments.directory, arguments.rows)


if __name__ == "__main__":
    main()
