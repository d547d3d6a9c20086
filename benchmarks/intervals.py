"""Prediction intervals, novelty and posterior deviations, beside their usual alternatives.

    python benchmarks/intervals.py DATA_DIRECTORY [intervals] [novelty] [deviations] [--auto]

DATA_DIRECTORY holds index.csv (name, task), a NAME.csv with a "target" column for each regression
table in it, satimage.csv, and the spectra tecator.csv, corn.csv and gasoline.csv.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import lssvm_fast

COVERAGE = 0.9
SPECTRA_CHANNEL_COUNTS = {"tecator": 100, "corn": 700, "gasoline": 401}


def read_frame(directory, name):
    """Return the table NAME.csv or NAME.csv.gz under the directory, shuffled."""
    frame = pd.read_csv(next(directory.rglob(f"{name}.csv*")), low_memory=False)
    return frame.iloc[np.random.default_rng(0).permutation(len(frame))]


def compute_interval_score(lower, upper, y):
    """Return Winkler's score: the width, plus a penalty on the distance of each miss."""
    misses = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.mean(upper - lower + 2 / (1 - COVERAGE) * misses))


def compute_conformal_quantile(scores):
    return np.sort(scores)[int(np.ceil(COVERAGE * (len(scores) + 1))) - 1]


def score_quantile_boosting(X, y, X_test, y_test):
    """Score conformalized quantile regression, calibrated on a quarter of the training rows."""
    encoder = lssvm_fast.TableEncoder().fit(X)
    X, X_test = encoder.transform(X), encoder.transform(X_test)
    count = 3 * len(y) // 4
    lower, upper = (
        HistGradientBoostingRegressor(loss="quantile", quantile=level).fit(X[:count], y[:count])
        for level in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
    )
    excess = np.maximum(lower.predict(X[count:]) - y[count:], y[count:] - upper.predict(X[count:]))
    margin = compute_conformal_quantile(excess)
    bounds = lower.predict(X_test) - margin, upper.predict(X_test) + margin
    return compute_interval_score(*bounds, y_test)


def run_intervals(directory, regressor_class, max_row_count, cache_path):
    index = pd.read_csv(next(directory.rglob("index.csv")))
    cache = json.loads(cache_path.read_text()) if cache_path.exists() else {}
    results = {}
    for name in index.name[index.task == "regression"]:
        X = read_frame(directory, name)
        y = X.pop("target").to_numpy(float)
        count = min(max_row_count, 2 * len(y) // 3)
        X, y, X_test, y_test = X[:count], y[:count], X[count:][-3000:], y[count:][-3000:]
        if (key := f"{name} {count}") not in cache:
            cache[key] = score_quantile_boosting(X, y, X_test, y_test)
        model = regressor_class().fit(X, y)
        predictions = model.predict(X_test)
        lower, upper = model.predict_interval(X_test, coverage=COVERAGE).T
        residuals = np.abs(y - model.oof_predictions_)
        radius = compute_conformal_quantile(residuals[np.isfinite(residuals)])
        constant = compute_interval_score(predictions - radius, predictions + radius, y_test)
        score = compute_interval_score(lower, upper, y_test)
        is_covered = ((lower <= y_test) & (y_test <= upper))[predictions.argsort()]
        results[name] = {
            "test_rows": len(y_test),
            "coverage": is_covered.mean(),
            "worst_fifth": min(fifth.mean() for fifth in np.array_split(is_covered, 5)),
            "over_constant": score / constant,
            "over_boosting": score / cache[key],
        }
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    cache_path.write_text(json.dumps(cache))
    table = pd.DataFrame.from_dict(results, "index")
    print(table.round(3).to_string())
    print("Geometric means:", np.exp(np.log(table.iloc[:, 1:]).mean()).round(3).to_dict())


def run_novelty(directory, regressor_class, classifier_class):
    print("The fraction of rows with p < 0.05:")
    for name, channel_count in SPECTRA_CHANNEL_COUNTS.items():
        values = read_frame(directory, name).drop(columns="set").to_numpy(float)
        X, y = values[:, :channel_count], values[:, channel_count]
        count = 2 * len(y) // 3
        model = regressor_class().fit(X[:count], y[:count])
        ordinary = np.mean(model.predict_novelty(X[count:]) < 0.05)
        (zero,) = model.predict_novelty(np.zeros((1, channel_count)))
        print(f"{name}: {ordinary:.3f} of {len(y) - count} ordinary; all zeros has p = {zero:.3f}")
    X = read_frame(directory, "satimage")
    y = X.pop("target").to_numpy()
    for label in np.unique(y):
        known, labels = X[y != label], y[y != label]
        model = classifier_class().fit(known[:1500], labels[:1500])
        ordinary, novel = (
            np.mean(model.predict_novelty(rows) < 0.05) for rows in (known[1500:], X[y == label])
        )
        print(f"satimage without {label}: {ordinary:.3f} of ordinary, {novel:.3f} of that class")


def run_deviations(row_count=5000, column_count=10, C=10.0):
    random = np.random.default_rng(0)
    X, queries = random.normal(size=(2, row_count, column_count))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=row_count)
    models = {
        "lssvm_fast": lssvm_fast.LSSVMRegressor(C, gamma=1 / column_count),
        "GaussianProcessRegressor": GaussianProcessRegressor(
            RBF(np.sqrt(column_count / 2)), alpha=1 / C, optimizer=None
        ),
    }
    for query_count in (1000, row_count):
        for name, model in models.items():
            start, cpu_start = time.perf_counter(), time.process_time()
            model.fit(X, y).predict(queries[:query_count], return_std=True)
            seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
            print(f"{name}, {query_count} queries: {seconds:.2f} s ({cpu_seconds:.2f} CPU s)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("parts", nargs="*", default=["intervals", "novelty", "deviations"])
    parser.add_argument("--auto", action="store_true", help="use the Auto estimators")
    parser.add_argument("--rows", type=int, default=2000, help="the most training rows")
    parser.add_argument("--cache", type=Path, default=Path("build/quantile_boosting.json"))
    arguments = parser.parse_args()
    pattern = "AutoLSSVM{}" if arguments.auto else "LSSVM{}CV"
    regressor_class = getattr(lssvm_fast, pattern.format("Regressor"))
    classifier_class = getattr(lssvm_fast, pattern.format("Classifier"))
    if "intervals" in arguments.parts:
        run_intervals(arguments.directory, regressor_class, arguments.rows, arguments.cache)
    if "novelty" in arguments.parts:
        run_novelty(arguments.directory, regressor_class, classifier_class)
    if "deviations" in arguments.parts:
        run_deviations()


if __name__ == "__main__":
    main()
