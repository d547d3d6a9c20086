"""The self-tuning estimators beside a grid-searched SVM and gradient boosting.

    python benchmarks/tuning.py --data DIR [--quick] [--cache FILE] [--sets NAME ...] [--parts ...]

DIR holds CSV files, at any depth, whose last column is the target. Each set is split at random:
70% of the rows, and at most 5,000, train, and the rest test. Every method gets standardized
columns and two threads. The peers take minutes, so `--cache` keeps their figures in a JSON file.
`--quick` runs only our estimators, on one thread, and reports their CPU time.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, PredefinedSplit, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from threadpoolctl import threadpool_limits
from tools import describe_machine, format_seconds, measure_best_time, print_row, read_table

import lssvm_fast

SMALL = ["iris", "wine", "sonar", "heart", "ionosphere", "breast", "australian", "pima", "vehicle"]
LARGE = ["oilflow", "madelon", "spambase", "satimage", "letter", "magic", "shuttle"]
CLASSIFICATION = SMALL + LARGE
REGRESSION = ["concrete", "abalone", "california"]
MAX_ROWS = 5000
PARTS = ("peers", "widths", "sizes")


def generate_splits(directory, name):
    """Yield X_train, X_test, y_train, y_test; small sets are noisy, and get three splits."""
    X, y = read_table(directory, name)
    if name in REGRESSION:
        y = (y - y.mean()) / y.std()  # SVR's C and epsilon depend on the target's units
    size = min(MAX_ROWS, int(0.7 * len(X)))
    strata = None if name in REGRESSION else y
    for seed in range(3 if size < 1000 else 1):
        train, test, *targets = train_test_split(
            X, y, train_size=size, stratify=strata, random_state=seed
        )
        scaler = StandardScaler().fit(train)
        yield scaler.transform(train), scaler.transform(test), *targets


def measure_model(model, X, X_test, y, y_test, clock=time.perf_counter):
    if clock is time.perf_counter:
        time.sleep(0.12)  # the previous method's threads may still be spinning
    start = clock()
    model.fit(X, y)
    figures = {"seconds": clock() - start, "score": model.score(X_test, y_test)}
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X_test[:10_000])
        figures["log loss"] = log_loss(y_test[:10_000], probabilities, labels=model.classes_)
    return figures


def measure_peers(name, X, X_test, y, y_test):
    is_regression = name in REGRESSION
    Cs = np.logspace(-1, 2 if is_regression else 3, 5)  # SVR takes minutes at C = 1,000
    grid = {"C": Cs, "gamma": 4.0 ** np.arange(-2, 3) / X.shape[1]}
    search = GridSearchCV(SVR() if is_regression else SVC(), grid, cv=5, n_jobs=2)
    boosting = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    with warnings.catch_warnings(action="ignore"):  # shuttle has classes of fewer than 5 rows
        svm = measure_model(search, X, X_test, y, y_test)
        if not is_regression:
            # Unstratified folds are the only ones that it accepts for such classes.
            has_rare_class = np.unique(y, return_counts=True)[1].min() < 5
            folds = list(PredefinedSplit(np.arange(len(y)) % 5).split()) if has_rare_class else 5
            calibrated = CalibratedClassifierCV(search.best_estimator_, cv=folds)
            svm["log loss"] = measure_model(calibrated, X, X_test, y, y_test)["log loss"]
        trees = measure_model(boosting(random_state=0), X, X_test, y, y_test)
    return {"SVM": svm, "boosting": trees}


def create_estimator(name, **options):
    if name in REGRESSION:
        return lssvm_fast.LSSVMRegressorCV(**options)
    return lssvm_fast.LSSVMClassifierCV(**options)


def compare_methods(directory, name, cache):
    """Return the set's shape and each method's mean figures; without a cache, only ours."""
    rows = []
    for seed, split in enumerate(generate_splits(directory, name)):
        clock = time.process_time if cache is None else time.perf_counter
        results = {"ours": measure_model(create_estimator(name), *split, clock)}
        if cache is not None:
            if (key := f"{name} {seed}") not in cache:
                cache[key] = measure_peers(name, *split)
            results |= cache[key]
        rows.append(pd.DataFrame(results).unstack())
    return split[0].shape, pd.DataFrame(rows).mean()


def report_peers(directory, names, cache):
    results = {name: compare_methods(directory, name, cache) for name in names}
    table = pd.DataFrame({name: figures for name, (_, figures) in results.items()}).T
    metrics = [metric for metric in ("score", "log loss") if ("ours", metric) in table]

    def format_row(figures, seconds):
        speedup = "" if cache is None else f"{seconds['SVM'] / seconds['ours']:.0f}×"
        scores = [" / ".join(f"{value:.3f}" for value in figures[:, metric]) for metric in metrics]
        return " / ".join(map(format_seconds, seconds)), speedup, *scores

    print_row("Set", "Rows × columns", "Time", "Grid / ours", *metrics, header=True)
    for name, ((n, d), figures) in results.items():
        print_row(name, f"{n:,} × {d}", *format_row(figures, figures[:, "seconds"]))
    print_row("Mean", "", *format_row(table.mean(), table.apply(gmean)[:, "seconds"]))
    print()


def report_widths(directory):
    print_row("Set", "As it is", "With 30 noise columns", header=True)
    for name in ("sonar", "heart", "ionosphere", "vehicle", "concrete"):
        scores = []
        for X, X_test, y, y_test in generate_splits(directory, name):
            for noise_count in (0, 30):
                rng = np.random.default_rng(0)
                train, test = (
                    np.c_[A, rng.normal(size=(len(A), noise_count))] for A in (X, X_test)
                )
                models = [create_estimator(name, learn_widths=learns) for learns in (False, True)]
                scores.append([model.fit(train, y).score(test, y_test) for model in models])
        means = np.reshape(scores, (-1, 2, 2)).mean(axis=0)
        print_row(name, *(f"{plain:.3f} → {learned:.3f}" for plain, learned in means))


def report_sizes():
    print_row("Rows", "Tuning and the final fit", "The final fit alone", header=True)
    for n in (100, 1000, 5000, 20_000, 50_000):
        X, y = make_classification(n, 10, n_informative=6, flip_y=0.1, random_state=0)
        tuned = lssvm_fast.LSSVMClassifierCV()
        total_seconds = measure_best_time(partial(tuned.fit, X, y))
        plain = lssvm_fast.LSSVMClassifier(tuned.C_, gamma=tuned.gamma_)
        print_row(
            f"{n:,}",
            format_seconds(total_seconds),
            format_seconds(measure_best_time(partial(plain.fit, X, y))),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--sets", nargs="+", default=CLASSIFICATION + REGRESSION)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    parts = ["peers"] if options.quick else options.parts
    cache = None
    if not options.quick:
        has_cache = options.cache and options.cache.exists()
        cache = json.loads(options.cache.read_text()) if has_cache else {}
        GridSearchCV(SVC(), {"C": [1, 2]}, n_jobs=2).fit(np.eye(10), [0, 1] * 5)  # starts workers
    with threadpool_limits(1 if options.quick else 2):
        print(
            describe_machine(),
            "Columns list ours / SVM / boosting." * (not options.quick),
            sep="\n",
        )
        for task_sets in (CLASSIFICATION, REGRESSION) if "peers" in parts else ():
            if names := [name for name in options.sets if name in task_sets]:
                report_peers(options.data, names, cache)
            if options.cache and cache:
                options.cache.write_text(json.dumps(cache))
        if "widths" in parts:
            report_widths(options.data)
        if "sizes" in parts:
            report_sizes()


if __name__ == "__main__":
    main()
