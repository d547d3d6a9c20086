"""Measures how well fits use several threads.

Speed-up is the wall time on one thread over that on two, and needs two idle cores. The serial
fraction is the time that a fit with n_threads=16 spends outside parallel loops, over the time on
one thread. Both of those are CPU times, so the fraction can be measured on any machine. It leaves
out the time for which tasks hold the GIL.
"""

import argparse
import math
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import lssvm_fast
from lssvm_fast.parallel import threads

MANY_THREADS = 16

# Each case's estimator, parameters, rows and columns.
CASES = {
    "exact": ("LSSVMClassifier", {"C": 10}, 12_000, 20),
    "tuning": ("LSSVMClassifierCV", {}, 5_000, 20),
    "selection": ("PolarizationSelector", {}, 5_000, 100),
    "auto": ("AutoLSSVMRegressor", {}, 3_000, 20),
}


def create_fit(case):
    """Return a function that fits the case on a given number of threads."""
    class_name, parameters, row_count, column_count = CASES[case]
    estimator_class = getattr(lssvm_fast, class_name)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * X[:, 3] + 0.3 * rng.normal(size=row_count)
    if "Regressor" not in class_name:
        y = y > 0
    estimator_class(**parameters).fit(X[:300], y[:300])  # imports the modules
    return lambda thread_count: estimator_class(n_threads=thread_count, **parameters).fit(X, y)


def measure_times(function):
    """Return the wall time of a call, and the CPU time of the calling thread."""
    wall_start, cpu_start = time.perf_counter(), time.thread_time()
    function()
    return time.perf_counter() - wall_start, time.thread_time() - cpu_start


def measure_serial_times(fit):
    """Total the CPU time outside parallel loops, by the location of the loop that follows it."""
    serial_times, run_loop = Counter(), threads.run_loop

    def run_timed_loop(task, items, work, advance):
        nonlocal start
        if min(threads.get_thread_count(work), len(items)) <= 1:
            return run_loop(task, items, work, advance)
        serial_times[locate_caller()] += time.thread_time() - start
        run_loop(task, items, work, advance)
        start = time.thread_time()

    with mock.patch.object(threads, "run_loop", run_timed_loop):
        start = time.thread_time()
        fit(MANY_THREADS)
        serial_times["the end"] += time.thread_time() - start
    return serial_times


def locate_caller():
    frame = sys._getframe(2)
    while frame.f_globals["__name__"].startswith("lssvm_fast.parallel"):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


def report_case(case, repeat_count, shows_locations):
    fit = create_fit(case)
    one_thread = two_threads = (math.inf, math.inf)
    for _ in range(repeat_count):
        one_thread = np.minimum(one_thread, measure_times(partial(fit, 1)))
        two_threads = np.minimum(two_threads, measure_times(partial(fit, 2)))
    serial_times = min((measure_serial_times(fit) for _ in range(repeat_count)), key=Counter.total)
    (wall_time, cpu_time), parallel_wall_time = one_thread, two_threads[0]
    print(
        f"| {case} | {CASES[case][2]:,} × {CASES[case][3]} | {wall_time:.2f} s "
        f"| {wall_time / parallel_wall_time:.2f}× | {serial_times.total() / cpu_time:.1%} |"
    )
    if shows_locations:
        for location, seconds in serial_times.most_common(6):
            print(f"    {seconds / cpu_time:.1%} before {location}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--locations", action="store_true", help="list the longest serial parts")
    arguments = parser.parse_args()
    print(f"| Fit | Data | One thread | Speed-up on two | Serial fraction at {MANY_THREADS} |")
    print("|---|---|---|---|---|")
    for case in arguments.cases or CASES:
        report_case(case, arguments.repeats, arguments.locations)
