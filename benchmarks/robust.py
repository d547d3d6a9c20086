"""Huber's loss against the squared loss, with gross outliers in 5% of the training targets.

    python benchmarks/robust.py [--data DIR] [--images DIR]

DIR holds concrete.csv, abalone.csv and california.csv.gz: a header row, numeric features, and
the target in the last column. scikit-learn's diabetes data is always used.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from paper_tools import print_table
from sklearn.datasets import load_diabetes
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import ShuffleSplit
from tools import REGRESSION_SETS, describe_machine, read_table

from lssvm_fast import LSSVMRegressor, LSSVMRegressorCV

SPLIT_COUNT = 5
MAX_ROWS = 1000


def add_outliers(y, rng):
    """Raise one target in twenty by 5 to 20 deviations."""
    rows = rng.choice(len(y), len(y) // 20, replace=False)
    contaminated = y.astype(float)
    contaminated[rows] += y.std() * rng.uniform(5, 20, len(rows))
    return contaminated


def compare_losses(X, y):
    """Use the C and gamma that suit clean targets, so that only the loss differs."""
    rng = np.random.default_rng(0)
    results = {}
    size = min(MAX_ROWS, 3 * len(y) // 4)
    for train, test in ShuffleSplit(SPLIT_COUNT, train_size=size, random_state=0).split(X):
        clean = y[train]
        contaminated = add_outliers(clean, rng)
        tuned = LSSVMRegressorCV().fit(X[train], clean)
        squared, huber = (
            LSSVMRegressor(tuned.C_, gamma=tuned.gamma_, loss=loss) for loss in ("squared", "huber")
        )
        for case, (model, target) in {
            "squared, clean": (squared, clean),
            "huber, clean": (huber, clean),
            "squared, outliers": (squared, contaminated),
            "huber, outliers": (huber, contaminated),
        }.items():
            start = time.perf_counter()
            model.fit(X[train], target)
            seconds = time.perf_counter() - start
            error = root_mean_squared_error(y[test], model.predict(X[test])) / y.std()
            results.setdefault(case, []).append((error, seconds, model.n_iter_))
    means = {case: np.mean(values, axis=0) for case, values in results.items()}
    _, seconds, refits = means["huber, outliers"]
    return {
        "Rows": size,
        **{case: f"{values[0]:.3f}" for case, values in means.items()},
        "Refits": f"{refits:.1f}",
        "Huber (ms)": f"{1000 * seconds:.1f}",
        "Squared (ms)": f"{1000 * means['squared, outliers'][1]:.1f}",
    }


def draw_example(path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-4, 4, (200, 1))
    grid = np.linspace(-4, 4, 300)[:, None]
    y = add_outliers(np.sinc(x[:, 0]) + 0.05 * rng.normal(size=200), rng)
    ax = Figure((6, 3.2), layout="constrained").subplots()
    ax.plot(x, y, ".", color="0.6", markersize=4)
    for loss, color in [("squared", "C1"), ("huber", "C0")]:
        model = LSSVMRegressor(10, gamma=1, loss=loss).fit(x, y)
        ax.plot(grid, model.predict(grid), color, label=f'loss="{loss}"')
    ax.set(xlabel="x", ylabel="y")
    ax.legend()
    ax.figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="the directory of CSV files")
    parser.add_argument("--images", type=Path, metavar="DIR", help="save the picture here")
    options = parser.parse_args()

    print(describe_machine())
    rows = [{"Set": "diabetes", **compare_losses(*load_diabetes(return_X_y=True))}]
    for name in REGRESSION_SETS if options.data else ():
        rows.append({"Set": name, **compare_losses(*read_table(options.data, name))})
    print_table(f"Test RMSE / deviation of y, mean of {SPLIT_COUNT} splits", rows)
    if options.images:
        options.images.mkdir(parents=True, exist_ok=True)
        draw_example(options.images / "huber.png")


if __name__ == "__main__":
    main()
