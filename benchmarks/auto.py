"""Measures the Auto estimators where boosting is not the peer.

    python benchmarks/auto.py {messy,smooth,growth}
    python benchmarks/auto.py spectra --data DIRECTORY

`messy` gives the R² lost to flaws in a table. `smooth` and `spectra` give the RMSE over that of the
better of LSSVMRegressorCV and a Gaussian process with a length scale for each column. `growth`
gives time and memory against the rows.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tools import describe_machine, find_table, get_peak_bytes, print_row, run_in_new_process

from lssvm_fast import AutoLSSVMRegressor, LSSVMRegressorCV


def create_signal(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count))
    y = 2 * np.sin(1.5 * X[:, 0]) + X[:, 1] + X[:, 2] * X[:, 3] + 0.3 * rng.normal(size=row_count)
    return X, y


def measure_messy_tables(train_count=1500):
    X, y = create_signal(2 * train_count, 6)
    rng = np.random.default_rng(1)
    is_missing = rng.random(X.shape) < 0.3
    clean = pd.DataFrame(X).add_prefix("x")
    identifiers = rng.permutation(len(y)) + 10**6
    cases = {
        "ID columns": (
            clean.assign(number=identifiers, text=[f"c{i}" for i in identifiers]),
            clean,
        ),
        "a row number": (clean.assign(row=np.arange(len(y))), clean),
        "log-normal columns": (np.exp(2 * clean), clean),
        "30% coded 9999": (clean.mask(is_missing, 9999), clean.mask(is_missing)),
    }
    scores = {}
    print_row("flaw", "R²", "cleaned", header=True)
    for name, frames in cases.items():
        for frame in frames:
            if id(frame) not in scores:
                model = AutoLSSVMRegressor().fit(frame[:train_count], y[:train_count])
                scores[id(frame)] = model.score(frame[train_count:], y[train_count:])
        print_row(name, *(f"{scores[id(frame)]:.3f}" for frame in frames))


def compute_branin(U):
    x, z = 15 * U[:, 0] - 5, 15 * U[:, 1]
    valley = z - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def compute_borehole(U):
    lower = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    upper = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    radius, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity = (
        lower + U * (upper - lower)
    ).T
    logarithm = np.log(reach / radius)
    resistance = 2 * length * upper_flow / (logarithm * radius**2 * conductivity)
    resistance += 1 + upper_flow / lower_flow
    return 2 * np.pi * upper_flow * (upper_head - lower_head) / (logarithm * resistance)


def compare_with_peers(name, X, y, X_test, y_test):
    kernel = ConstantKernel(1, (1e-3, 1e7)) * RBF(np.full(X.shape[1], np.sqrt(X.shape[1])))
    process = GaussianProcessRegressor(kernel + WhiteKernel(1e-4, (1e-10, 1)), normalize_y=True)
    models = [AutoLSSVMRegressor(), LSSVMRegressorCV(), make_pipeline(StandardScaler(), process)]
    with warnings.catch_warnings(action="ignore"):
        errors = [
            root_mean_squared_error(y_test, each.fit(X, y).predict(X_test)) for each in models
        ]
    print_row(name, *(f"{error:.3g}" for error in errors), f"{errors[0] / min(errors[1:]):.2f}")


def measure_smooth_functions():
    print_row("function", "Auto", "CV", "Gaussian process", "ratio", header=True)
    for name, function, d in (("Branin", compute_branin, 2), ("borehole", compute_borehole, 8)):
        for n in (60, 200, 600):
            U = np.random.default_rng(n).random((n + 2000, d))
            compare_with_peers(f"{name}, {n}", U[:n], function(U[:n]), U[n:], function(U[n:]))


def measure_spectra(directory):
    print_row("target", "Auto", "CV", "Gaussian process", "ratio", header=True)
    for name in ("corn", "gasoline", "tecator"):
        frame = pd.read_csv(find_table(directory, name))
        channels = frame.filter(regex=r"^(nm|ch)")
        train, test = frame.set.isin(["train", "C", "M"]), frame.set.isin(["test", "T"])
        for target, y in frame.drop(columns=list(channels)).select_dtypes("float").items():
            compare_with_peers(
                f"{name} {target}", channels[train], y[train], channels[test], y[test]
            )


def measure_fit(row_count):
    X, y = create_signal(row_count + 5000, 24)
    start = time.perf_counter()
    model = AutoLSSVMRegressor().fit(X[5000:], y[5000:])
    return time.perf_counter() - start, get_peak_bytes(), model.score(X[:5000], y[:5000])


def measure_growth():
    print_row("rows × 24", "fit", "peak of the process", "R²", header=True)
    for row_count in (3000, 30_000, 300_000):
        seconds, peak, score = run_in_new_process(measure_fit, row_count)
        print_row(f"{row_count:,}", f"{seconds:.1f} s", f"{peak / 1e9:.2f} GB", f"{score:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=["messy", "smooth", "spectra", "growth"])
    parser.add_argument("--data")
    arguments = parser.parse_args()
    print(describe_machine())
    parts = {"messy": measure_messy_tables, "smooth": measure_smooth_functions}
    parts |= {"spectra": lambda: measure_spectra(arguments.data), "growth": measure_growth}
    parts[arguments.part]()
