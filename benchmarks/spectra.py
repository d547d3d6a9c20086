"""The default LSSVMRegressorCV beside cross-validated PLS, on near-infrared spectra.

    python benchmarks/spectra.py --data DIR

DIR holds corn, gasoline and tecator as CSV files, at any depth: a `set` column, the channels
(named nm... or ch...), and the targets. PLS picks 1 to 25 components by 10-fold cross-validation,
with and without scaled columns. The last part multiplies one of Tecator's fat labels by ten.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold
from tools import find_table, print_row

from lssvm_fast import LSSVMRegressorCV

DATA_SETS = ("corn", "gasoline", "tecator")
TYPO_COUNT = 8


def read_splits(directory, name):
    """Return X_train, y_train, X_test and y_test for each target."""
    table = pd.read_csv(find_table(directory, name))
    channels = table.filter(regex=r"^(nm|ch)")
    is_train = table["set"].isin(["train", "C", "M"]).to_numpy()
    is_test = table["set"].isin(["test", "T"]).to_numpy()
    X = channels.to_numpy()
    return {
        target: (X[is_train], y.to_numpy()[is_train], X[is_test], y.to_numpy()[is_test])
        for target, y in table.drop(columns=["set", *channels]).items()
    }


def measure_rmse(model, X, y, X_test, y_test):
    return root_mean_squared_error(y_test, model.fit(X, y).predict(X_test))


def create_pls():
    grid = {"n_components": range(1, 26), "scale": [False, True]}
    folds = KFold(10, shuffle=True, random_state=0)
    return GridSearchCV(PLSRegression(), grid, cv=folds, scoring="neg_mean_squared_error")


def report_pls(directory):
    print_row("Set", "Target", "Our RMSE", "PLS", "Ratio", header=True)
    ratios = []
    for name in DATA_SETS:
        for target, split in read_splits(directory, name).items():
            ours, pls = (
                measure_rmse(model, *split) for model in (LSSVMRegressorCV(), create_pls())
            )
            ratios.append(ours / pls)
            print_row(name, target, f"{ours:.3g}", f"{pls:.3g}", f"{ratios[-1]:.2f}")
    print_row("Geometric mean", "", "", "", f"{gmean(ratios):.2f}")


def report_typos(directory):
    X, y, X_test, y_test = read_splits(directory, "tecator")["fat"]
    rows = np.argsort(y)[np.linspace(0, len(y) - 1, TYPO_COUNT).astype(int)]
    print(f"\nRMSE with a typo in the label {', '.join(f'{label:g}' for label in y[rows])}:")
    for loss in ("squared", "huber"):
        model = LSSVMRegressorCV(loss=loss)
        clean_error = measure_rmse(model, X, y, X_test, y_test)
        labels = [np.where(np.arange(len(y)) == row, 10 * y, y) for row in rows]
        errors = [f"{measure_rmse(model, X, typo, X_test, y_test):.2f}" for typo in labels]
        print(f"{loss}: {', '.join(errors)}; with none: {clean_error:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    data_directory = parser.parse_args().data
    report_pls(data_directory)
    report_typos(data_directory)
