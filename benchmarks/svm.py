"""The squared and squared hinge losses beside SVC and scikit-learn-intelex's SVC.

    python benchmarks/svm.py --data DIR [--intelex PYTHON] [SET ...]

All use the rbf kernel on standardized columns, with C = 10 and gamma = 1/d. The speedups are those
of our faster loss: over the faster peer for fitting, and over SVC for prediction. intelex.py
explains `--intelex`. twonorm and clusters are synthetic, and need no file.
"""

import argparse
from functools import partial
from statistics import geometric_mean

import intelex
import numpy as np
from sklearn.datasets import make_classification
from sklearn.svm import SVC
from tools import (
    describe_machine,
    format_seconds,
    measure_best_time,
    print_row,
    read_table,
    split_table,
)

from lssvm_fast import LSSVMClassifier

TRAINING_ROW_COUNTS = {
    "magic": 15_000,
    "shuttle": 40_000,
    "letter": 15_000,
    "satimage": 5_000,
    "spambase": 4_000,
    "twonorm": 10_000,
    "clusters": 10_000,
}
SYNTHETIC_ROW_COUNT = 14_000
BATCH_SIZE = 4_000
LOSSES = ("squared", "squared_hinge")


def generate_twonorm():
    """Draw Breiman's twonorm: two unit Gaussians in 20 dimensions, with means 4 apart."""
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], SYNTHETIC_ROW_COUNT)
    return rng.normal(size=(SYNTHETIC_ROW_COUNT, 20)) + y[:, None] * 2 / np.sqrt(20), y


def generate_clusters():
    """Draw 5 classes of 2 Gaussian clusters each, in 20 columns of which 10 are informative."""
    return make_classification(
        SYNTHETIC_ROW_COUNT, 20, n_informative=10, n_classes=5, class_sep=2, random_state=0
    )


GENERATORS = {"twonorm": generate_twonorm, "clusters": generate_clusters}


def compare_models(name, data, python):
    """Print the set's row of the table, and return the fit speedup."""
    X, y, X_test, y_test = data
    gamma = 1 / X.shape[1]
    models = {loss: LSSVMClassifier(10, gamma=gamma, loss=loss) for loss in LOSSES}
    models["SVC"] = SVC(C=10, gamma=gamma)
    times = {key: measure_best_time(partial(model.fit, X, y), 2.0) for key, model in models.items()}
    scores = {key: model.score(X_test, y_test) for key, model in models.items()}
    if python:
        times["intelex"], scores["intelex"] = intelex.time_and_score(python, "SVC", *data)
    loss = min(LOSSES, key=times.get)
    peer = min(times.keys() - LOSSES, key=times.get)
    speedup = times[peer] / times[loss]

    batch = np.resize(X_test, (BATCH_SIZE, X.shape[1]))
    predict_speedups = [
        measure_best_time(partial(models["SVC"].predict, queries), 0.3)
        / measure_best_time(partial(models[loss].predict, queries), 0.3)
        for queries in (batch, batch[:1])
    ]
    print_row(
        name,
        f"{len(X):,}",
        *(
            format_seconds(times[key]) if key in times else ""
            for key in (*LOSSES, "SVC", "intelex")
        ),
        f"{speedup:.1f}×",
        f"{100 * scores[loss]:.2f} / {100 * scores[peer]:.2f}",
        f"{len(models[loss].support_):,} / {len(models['SVC'].support_):,}",
        *(f"{value:.1f}×" for value in predict_speedups),
    )
    return speedup


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sets", nargs="*", choices=TRAINING_ROW_COUNTS)
    parser.add_argument("--data", default=".", metavar="DIR")
    parser.add_argument("--intelex", metavar="PYTHON")
    arguments = parser.parse_args()
    print(describe_machine())
    print_row(
        *("Set", "Rows", *LOSSES, "SVC", "intelex", "Fit speedup", "Accuracy (%), ours / peer"),
        *("Support vectors, ours / SVC", f"Predict {BATCH_SIZE:,} rows", "Predict 1 row"),
        header=True,
    )
    speedups = []
    for name in arguments.sets or TRAINING_ROW_COUNTS:
        X, y = GENERATORS[name]() if name in GENERATORS else read_table(arguments.data, name)
        data = split_table(X, y, TRAINING_ROW_COUNTS[name])
        speedups.append(compare_models(name, data, arguments.intelex))
    print(f"\nGeometric mean of the fit speedups: {geometric_mean(speedups):.1f}×")


if __name__ == "__main__":
    main()
