"""Exact kernel fits and predictions beside KernelRidge, SVC and scikit-learn-intelex's SVC.

    python benchmarks/exact.py fit|hard|predict --data DIR [--intelex PYTHON] [SET ...]
    python benchmarks/exact.py growth|large

All use the rbf kernel on standardized columns, with C = 10 and gamma = 1/d unless stated.
intelex.py explains `--intelex`. `large` needs 4 GB and a few minutes.
"""

import argparse
from functools import partial

import intelex
import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import LabelBinarizer
from sklearn.svm import SVC, SVR
from tools import (
    REGRESSION_SETS,
    describe_machine,
    format_seconds,
    get_peak_bytes,
    measure_best_time,
    print_row,
    read_table,
    run_in_new_process,
    split_table,
)

from lssvm_fast import LSSVMClassifier, LSSVMRegressor

TRAINING_ROW_COUNTS = {
    "magic": 15_000,
    "letter": 15_000,
    "california": 15_000,
    "shuttle": 15_000,
    "spambase": 4_000,
    "satimage": 6_000,
    "abalone": 3_500,
}


def create_fit_calls(name, X, y, C=10, gamma_factor=1):
    """Return calls that fit our model, KernelRidge and the SVM."""
    gamma = gamma_factor / X.shape[1]
    is_regression = name in REGRESSION_SETS
    lssvm = LSSVMRegressor if is_regression else LSSVMClassifier
    svm = SVR if is_regression else SVC
    targets = y if is_regression else LabelBinarizer(neg_label=-1).fit_transform(y)
    return (
        partial(lssvm(C, gamma=gamma).fit, X, y),
        partial(KernelRidge(alpha=1 / C, kernel="rbf", gamma=gamma).fit, X, targets),
        partial(svm(C=C, gamma=gamma).fit, X, y),
    )


def format_time_and_speedups(lssvm, *peers, seconds=1.0):
    lssvm_time = measure_best_time(lssvm, seconds, min_calls=3)
    return format_seconds(lssvm_time), *(
        f"{measure_best_time(peer, seconds) / lssvm_time:.1f}×" for peer in peers
    )


def report_fit_times(datasets, python):
    print_row("fit", "rows", "ours", "KernelRidge", "SVC or SVR", "intelex", header=True)
    for name, data in datasets:
        lssvm, *peers = create_fit_calls(name, *data[:2])
        lssvm_time = measure_best_time(lssvm, 1.0, min_calls=3)
        times = [measure_best_time(peer, 1.0) for peer in peers]
        if python:
            estimator = "SVR" if name in REGRESSION_SETS else "SVC"
            times.append(intelex.time_and_score(python, estimator, *data)[0])
        print_row(
            name,
            f"{len(data[0]):,}",
            format_seconds(lssvm_time),
            *(f"{t / lssvm_time:.1f}×" for t in times),
        )


def report_hard_settings(datasets):
    print_row("fit", "C = 1,000", "gamma × 10", "both", "solver='cholesky'", header=True)
    for name, (X, y, _, _) in datasets:
        calls = [
            create_fit_calls(name, X, y, *setting)[0]
            for setting in ((1000, 1), (10, 10), (1000, 10))
        ]
        calls.append(create_fit_calls(name, X, y, 1000, 10)[0])
        calls[-1].func.__self__.set_params(solver="cholesky")
        print_row(name, *(format_seconds(measure_best_time(call)) for call in calls))


def report_predict_times(datasets):
    print_row("4,000 rows", "ours", "KernelRidge", "SVC or SVR", "1 row", "SVC or SVR", header=True)
    for name, (X, y, _, _) in datasets:
        lssvm, ridge, svm = (call() for call in create_fit_calls(name, X, y))
        queries = np.resize(X + 0.01, (4000, X.shape[1]))
        batch_results = format_time_and_speedups(
            *(partial(model.predict, queries) for model in (lssvm, ridge, svm)), seconds=0.4
        )
        single_row_results = format_time_and_speedups(
            *(partial(model.predict, queries[:1]) for model in (lssvm, svm)), seconds=0.1
        )
        print_row(name, *batch_results, *single_row_results)


def measure_synthetic_fit(n, options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 10))
    y = X[:, 0] * X[:, 1] + X[:, 2] + 0.5 * rng.normal(size=n) > 0
    model = LSSVMClassifier(10, gamma=0.1, **options)
    initial_peak = get_peak_bytes()
    seconds = measure_best_time(partial(model.fit, X, y))
    megabytes = (get_peak_bytes() - initial_peak) / 1e6
    residual = np.abs(2.0 * y - 1 - model.decision_function(X) - model.dual_coef_[0] / 10).max()
    return format_seconds(seconds), f"{megabytes:,.0f} MB", model.n_iter_, f"{residual:.0e}"


def report_growth(runs):
    print_row("rows × 10", "options", "fit", "added memory", "iterations", "residual", header=True)
    for n, options in runs:
        print_row(f"{n:,}", options or "", *run_in_new_process(measure_synthetic_fit, n, options))


SYNTHETIC_RUNS = {
    "growth": [(n, {}) for n in (1_000, 3_000, 10_000, 30_000)],
    "large": [(100_000, {"max_memory": 3e9}), (28_000, {"solver": "cholesky"})],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("table", choices=["fit", "hard", "predict", *SYNTHETIC_RUNS])
    parser.add_argument("sets", nargs="*", default=list(TRAINING_ROW_COUNTS))
    parser.add_argument("--data", default=".")
    parser.add_argument("--intelex", metavar="PYTHON")
    arguments = parser.parse_intermixed_args()
    print(describe_machine())
    if arguments.table in SYNTHETIC_RUNS:
        report_growth(SYNTHETIC_RUNS[arguments.table])
    else:
        reports = {
            "fit": partial(report_fit_times, python=arguments.intelex),
            "hard": report_hard_settings,
            "predict": report_predict_times,
        }
        reports[arguments.table](
            (
                name,
                split_table(*read_table(arguments.data, name), TRAINING_ROW_COUNTS.get(name, 5000)),
            )
            for name in arguments.sets
        )
