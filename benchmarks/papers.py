"""Run the experiments of both papers: print their tables and save their figures.

    python benchmarks/papers.py [--data DIR] [--images DIR]

DIR holds heart.csv, australian.csv, breast.csv, iris.csv, wine.csv, oilflow.csv and
oilflow_valid.csv: a header row, numeric features, and the class in the last column.
Without it, the two sets that ship with scikit-learn are used.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import paper_a
import paper_b
from paper_tools import Dataset
from sklearn.datasets import load_iris, load_wine
from tools import describe_machine, find_table, read_table

UCI_SETS = ("Heart", "Australian", "Breast", "Iris", "Wine")
# scikit-learn's breast cancer data is the later, diagnostic set, not the papers'.
BUNDLED_LOADERS = {"Iris": load_iris, "Wine": load_wine}


def load_dataset(name, directory):
    if directory and (path := find_table(directory, name.lower())):
        X, y = read_table(directory, name.lower())
        codes = np.unique(y, return_inverse=True)[1]
        return Dataset(X, codes, list(pd.read_csv(path, nrows=0))[:-1])
    if name in BUNDLED_LOADERS:
        bunch = BUNDLED_LOADERS[name]()
        return Dataset(bunch.data, bunch.target, bunch.feature_names)
    print(f"Skipped {name}: no {name.lower()}.csv under --data.")
    return None


def load_oil(directory):
    """Keep the first two classes of the oil pipeline data."""
    files = ("oilflow", "oilflow_valid")
    if not directory or not all(find_table(directory, name) for name in files):
        print("Skipped Oil, and so time against n: no oilflow{,_valid}.csv under --data.")
        return None
    first, second = (load_dataset(name, directory) for name in files)
    X = np.vstack([first.X, second.X])
    y = np.append(first.y, second.y)
    return Dataset(X[y < 2], y[y < 2], first.feature_names)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="the directory of CSV files")
    parser.add_argument(
        "--images", type=Path, metavar="DIR", default="build/papers", help="default: %(default)s"
    )
    arguments = parser.parse_args()
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a directory")
    arguments.images.mkdir(parents=True, exist_ok=True)

    print(describe_machine())
    datasets = {name: data for name in UCI_SETS if (data := load_dataset(name, arguments.data))}
    oil = load_oil(arguments.data)
    if "Heart" not in datasets:
        print("Skipped the bar chart of Heart's gamma.")

    paper_a.report_rankings(datasets, arguments.images)
    paper_a.report_feature_curves(datasets, arguments.images)
    paper_a.compare_with_svm(datasets)
    if oil:
        paper_b.report_time_by_row_count(oil, arguments.images)
    paper_b.report_convergence({"Oil": oil, **datasets} if oil else datasets, arguments.images)
    paper_b.compare_with_dual(datasets)
    print(f"\nThe figures are in {arguments.images}.")


if __name__ == "__main__":
    main()
