"""Compares the Auto estimators with LightGBM and CatBoost on a directory of tables.

    python benchmarks/boosting.py DIRECTORY [NAME ...] [--peers PYTHON] [--max-rows 4000] [--tuned]

Each CSV file under DIRECTORY has a column "target". An index.csv with the columns "name" and
"task" chooses the tables; without one, a numeric target of over 20 values means regression. Two
thirds of the shuffled rows train. The error is RMSE or log loss, and times are those of `fit`.

PYTHON has pandas and the peers; those that it lacks are skipped. CatBoost needs Python 3.14:

    python3.14 -m venv peer && peer/bin/pip install pandas scikit-learn lightgbm catboost
"""

import argparse
import json
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

MAX_TEST_ROWS = 6000
TUNING_TRIAL_COUNT = 20


def list_tables(directory):
    """Map each table's name to whether it is a regression, or to None if that is not stated."""
    if (index := next(directory.rglob("index.csv"), None)) is not None:
        return {row.name: row.task == "regression" for row in pd.read_csv(index).itertuples()}
    return dict.fromkeys(sorted(path.name.split(".")[0] for path in directory.rglob("*.csv*")))


def read_split(directory, name, is_regression, max_rows):
    frame = pd.read_csv(next(directory.rglob(f"{name}.csv*")), low_memory=False)
    target = frame.pop("target")
    if is_regression is None:
        is_regression = target.dtype.kind in "fiu" and target.nunique() > 20
    y = target.to_numpy(float) if is_regression else pd.factorize(target, sort=True)[0]
    order = np.random.default_rng(0).permutation(len(y))
    train, test = np.split(order, [min(max_rows, 2 * len(y) // 3)])
    return frame, y, train, test[-MAX_TEST_ROWS:]


def convert_for_trees(frame):
    """Turn ISO dates into seconds, and other text into categories."""
    columns = {}
    for index, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "fiub":
            is_date = column.dropna().astype(str).str.match(r"\d{4}-\d\d-\d\d").all()
            if is_date and column.notna().any():
                column = (pd.to_datetime(column) - pd.Timestamp(0)).dt.total_seconds()
            else:
                column = pd.Series(pd.factorize(column, use_na_sentinel=False)[0], dtype="category")
        columns[f"column_{index}"] = column
    return pd.DataFrame(columns)


def fit_auto(X, y):
    import lssvm_fast

    is_regression = y.dtype.kind == "f"
    estimator = lssvm_fast.AutoLSSVMRegressor if is_regression else lssvm_fast.AutoLSSVMClassifier
    return [estimator().fit(X, y)]


def fit_catboost(X, y):
    import catboost

    estimator = catboost.CatBoostRegressor if y.dtype.kind == "f" else catboost.CatBoostClassifier
    categories = list(X.select_dtypes("category"))
    return [estimator(verbose=0, allow_writing_files=False, cat_features=categories).fit(X, y)]


def create_lightgbm(y, **parameters):
    import lightgbm

    estimator = lightgbm.LGBMRegressor if y.dtype.kind == "f" else lightgbm.LGBMClassifier
    return estimator(verbose=-1, **parameters)


def fit_lightgbm(X, y):
    return [create_lightgbm(y).fit(X, y)]


def fit_tuned_lightgbm(X, y):
    """Search at random on one fold with early stopping, and bag the best three on five folds."""
    from lightgbm import early_stopping
    from scipy.stats import loguniform, randint, uniform
    from sklearn.model_selection import KFold, ParameterSampler, StratifiedKFold

    folds = list((KFold if y.dtype.kind == "f" else StratifiedKFold)(5).split(X, y))
    space = {
        "learning_rate": loguniform(0.04, 0.12),
        "num_leaves": [4, 8, 16, 32, 64],
        "min_child_samples": randint(2, 40),
        "colsample_bytree": uniform(0.4, 0.6),
        "subsample": uniform(0.7, 0.3),
        "reg_lambda": loguniform(1e-3, 5),
        "extra_trees": [False, True],
    }

    def fit_fold(parameters, train, test):
        model = create_lightgbm(y, n_estimators=1500, subsample_freq=1, **parameters)
        validation = {"eval_X": X.iloc[test], "eval_y": y[test]}
        stopping = [early_stopping(30, verbose=False)]
        return model.fit(X.iloc[train], y[train], callbacks=stopping, **validation)

    trials = sorted(
        ParameterSampler(space, TUNING_TRIAL_COUNT, random_state=0),
        key=lambda parameters: min(fit_fold(parameters, *folds[0]).best_score_["valid_0"].values()),
    )
    return [fit_fold(parameters, *fold) for parameters in trials[:3] for fold in folds]


# For each method, the module that it needs and its fit, which returns the models to average.
METHODS = {
    "Auto": ("lssvm_fast", fit_auto),
    "CatBoost": ("catboost", fit_catboost),
    "LightGBM": ("lightgbm", fit_lightgbm),
    "tuned LightGBM": ("lightgbm", fit_tuned_lightgbm),
}


def measure_methods(methods, frame, y, train, test):
    """Return the error and the seconds of each method that is installed."""
    results = {}
    for method in methods:
        module, fit_models = METHODS[method]
        if find_spec(module) is None:
            continue
        __import__(module)
        X = frame if method == "Auto" else convert_for_trees(frame)
        start = time.perf_counter()
        models = fit_models(X.iloc[train], y[train])
        seconds = time.perf_counter() - start
        if y.dtype.kind == "f":
            predictions = np.mean([model.predict(X.iloc[test]) for model in models], axis=0)
            error = np.sqrt(np.mean((predictions - y[test]) ** 2))
        else:
            probabilities = np.zeros((len(test), y.max() + 1))
            for model in models:
                probabilities[:, model.classes_] += model.predict_proba(X.iloc[test]) / len(models)
            error = -np.log(np.maximum(probabilities[np.arange(len(test)), y[test]], 1e-6)).mean()
        results[method] = float(error), seconds
    return results


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--max-rows", type=int, default=4000)
    parser.add_argument("--tuned", action="store_true", help="add a tuned LightGBM, which is slow")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    tables = list_tables(arguments.directory)

    def measure_table(name, methods):
        split = read_split(arguments.directory, name, tables.get(name), arguments.max_rows)
        return measure_methods(methods, *split)

    if arguments.as_peer:
        peers = list(METHODS)[1 : None if arguments.tuned else -1]
        print(json.dumps(measure_table(arguments.names[0], peers)))
        return

    from tools import describe_machine

    print(describe_machine(), "\nRatios are Auto's over the peer's: below 1, Auto is better.")
    ratios = []
    for name in arguments.names or tables:
        error, seconds = measure_table(name, ["Auto"])["Auto"]
        command = [arguments.peers, __file__, arguments.directory, name, "--as-peer"]
        command += [f"--max-rows={arguments.max_rows}", *["--tuned"] * arguments.tuned]
        peers = json.loads(subprocess.check_output(command).splitlines()[-1])
        ratios += [(peer, error / own[0], seconds / own[1]) for peer, own in peers.items()]
        comparisons = [f"{p}: error {e:.3f}, time {t:.2f}" for p, e, t in ratios[-len(peers) :]]
        print(f"{name:24} {error:<9.4g} {seconds:5.1f} s", *comparisons, sep=" | ", flush=True)
    for peer, rows in pd.DataFrame(ratios, columns=["peer", "error", "time"]).groupby("peer"):
        means = np.exp(np.log(rows[["error", "time"]]).mean())
        print(
            f"{peer}: error {means.error:.3f} and time {means.time:.2f} as geometric means; "
            f"Auto wins {np.sum(rows.error < 1)} of {len(rows)} tables"
        )


if __name__ == "__main__":
    main()
