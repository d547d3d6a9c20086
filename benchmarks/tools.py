"""What the benchmark scripts share: data sets, a timer, and a description of the machine."""

import platform
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
import sklearn
from threadpoolctl import threadpool_info

from lssvm_fast._native import loops

REGRESSION_SETS = ("abalone", "california", "concrete")


def find_table(directory, name):
    """Return the path of NAME.csv or NAME.csv.gz anywhere under the directory, or None."""
    return next(Path(directory).rglob(f"{name}.csv*"), None)


def read_table(directory, name):
    """Return X and y from a CSV file with a header, whose last column is the target."""
    if (path := find_table(directory, name)) is None:
        raise SystemExit(f"There is no {name}.csv or {name}.csv.gz under {directory}.")
    frame = pd.read_csv(path)
    return np.ascontiguousarray(frame.iloc[:, :-1], float), frame.iloc[:, -1].to_numpy()


def split_table(X, y, n_train, seed=0, standardize=True):
    """Return X_train, y_train, X_test, y_test from a shuffle, scaled by the training rows."""
    order = np.random.default_rng(seed).permutation(len(X))
    train, test = order[:n_train], order[n_train:]
    if standardize:
        deviation = X[train].std(axis=0)
        X = (X - X[train].mean(axis=0)) / np.where(deviation > 0, deviation, 1)
    return X[train], y[train], X[test], y[test]


def measure_best_time(call, seconds=0.5, min_calls=1):
    """Return the shortest of as many calls as fit in the given time."""
    time.sleep(0.12)  # OpenBLAS's threads spin this long after the previous peer's last call
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < min_calls or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure_best_times(calls, seconds, rounds=2):
    """Time named calls in turns, so that a slow period decides no ratio."""
    turns = [[measure_best_time(call, seconds) for call in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, np.min(turns, axis=0), strict=True))


def format_seconds(seconds):
    """Write a time with three digits."""
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def describe_machine():
    """Name what a timing depends on."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = {f"{pool.get('architecture')} kernel, {pool['num_threads']} threads" for pool in pools}
    return (
        f"{platform.machine()}; BLAS: {'; '.join(sorted(blas))}; "
        f"lssvm_fast: {loops.get_active_isa()}; "
        f"NumPy {np.__version__}, SciPy {scipy.__version__}, scikit-learn {sklearn.__version__}"
    )


def print_row(*cells, header=False):
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|---" * len(cells) + "|")


def get_peak_bytes():
    import resource  # not on Windows

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def run_in_new_process(function, *arguments):
    """Call a function where `get_peak_bytes` is its own; a spawned process would inherit ours."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()
