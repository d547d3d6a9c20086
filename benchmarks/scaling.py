"""Times the linear and landmark models beside their peers; docs/performance.md has the results.

    python benchmarks/scaling.py [--data DIR] [--intelex PYTHON] [SECTION ...]

"landmarks" reads magic and shuttle from DIR. "growth", "sparse" and "cluster" are large, and
run only when named.
"""

import argparse
import os
import signal
import threading
import time

import intelex
import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from tools import (
    describe_machine,
    format_seconds,
    get_peak_bytes,
    measure_best_time,
    measure_best_times,
    print_row,
    read_table,
    run_in_new_process,
    split_table,
)

from lssvm_fast import LSSVMClassifier, LSSVMRegressor

# Rows, columns, classes (or minus the outputs), and how the data is stored.
SHAPES = [
    (50, 2, -1, ""),
    (50, 10, 2, ""),
    (1_000, 12, 2, ""),
    (1_000, 30, -1, "weights"),
    (1_000, 30, 10, ""),
    (10_000, 100, -1, ""),
    (10_000, 20, -100, ""),
    (100, 5_000, -1, ""),
    (1_000, 5_000, 2, ""),
    (20_000, 1_000, -1, ""),
    (10_000, 3_000, -1, ""),
    (1_000_000, 2, -1, ""),
    (300_000, 50, 2, "float32"),
    (300_000, 50, -1, "Fortran"),
    (300_000, 50, 2, "weights"),
    (100_000, 50, 100, "ovr"),
    (100_000, 50, 10, ""),
    (30_000, 50, 100, ""),
    (100_000, 1_000, -1, "sparse"),
    (20_000, 50_000, 2, "sparse"),
    (20_000, 50_000, 20, "sparse ovr"),
]


def create_normal_table(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, d), np.float32).astype(float), rng


def create_word_counts(n, d, per_row, seed=0):
    """Draw rows of unit length whose columns are as unevenly used as words."""
    rng = np.random.default_rng(seed)
    columns = (d ** rng.random(n * per_row)).astype(np.int32) - 1
    values = np.ones(n * per_row), (np.arange(n, dtype=np.int32).repeat(per_row), columns)
    X = sparse.csr_array(values, (n, d))
    X.data /= np.sqrt(X.power(2).sum(axis=1)).repeat(np.diff(X.indptr))
    return X, rng


def create_targets(X, k, rng):
    """Return k classes, or -k outputs, that depend on X."""
    Y = X @ rng.normal(size=(X.shape[1], abs(k)))
    Y = (Y - Y.mean(axis=0)) / Y.std(axis=0) + 0.5 * rng.normal(size=Y.shape)
    return Y.argmax(axis=1) if k > 0 else Y[:, 0].copy() if k == -1 else Y


def compare_times(ours, peer, seconds=0.15):
    own, other = measure_best_times({"ours": ours, "theirs": peer}, seconds).values()
    return format_seconds(own), f"{other / own:.1f}"


def report_linear(_):
    print_row(
        "Rows × columns",
        "Target",
        "Storage",
        "Solver",
        "Fit",
        "Ratio",
        "Predict",
        "Ratio",
        header=True,
    )
    for shape in SHAPES:
        print_row(*time_linear_case(*shape))


def time_linear_case(n, d, k, storage):
    X, rng = create_word_counts(n, d, 30) if "sparse" in storage else create_normal_table(n, d)
    y = create_targets(X, k, rng)
    weights = rng.random(n) if storage == "weights" else None
    X = {"float32": np.float32, "Fortran": np.asfortranarray}.get(storage, lambda X: X)(X)
    # Only Ridge's sparse solver reads `tol`; at this value it meets the same 1e-6.
    ours = LSSVMRegressor(kernel="linear")
    peer = Ridge(tol=1e-8)
    if k > 0:
        ours = LSSVMClassifier(kernel="linear", multiclass="ovr" if "ovr" in storage else "ovo")
        peer = RidgeClassifier(tol=1e-8)
    fit = compare_times(lambda: ours.fit(X, y, weights), lambda: peer.fit(X, y, weights))
    predict = compare_times(lambda: ours.predict(X), lambda: peer.predict(X), 0.05)
    target = f"{k} classes" if k > 0 else f"{-k} output" + "s" * (k < -1)
    return f"{n:,} × {d:,}", target, storage, ours.solver_, *fit, *predict


def report_landmarks(options):
    print_row("Data", "Model", "Fit", "Accuracy", header=True)
    for name, n in [("magic", 15_000), ("shuttle", 43_500)]:
        X, y, X_test, y_test = split_table(*read_table(options.data, name), n)
        gamma = 1 / X.shape[1]
        features = Nystroem(gamma=gamma, n_components=1000, random_state=0)
        models = {
            "`Nystroem` (1,000) + `RidgeClassifier`": make_pipeline(features, RidgeClassifier(0.1)),
            "1,000 landmarks": LSSVMClassifier(10, gamma=gamma, n_landmarks=1000),
        }
        if name == "magic":
            for m in (500, 300):
                models[f"{m} landmarks"] = LSSVMClassifier(10, gamma=gamma, n_landmarks=m)
            models["Exact"] = LSSVMClassifier(10, gamma=gamma)
        else:
            models['1,000 landmarks, "ovr"'] = clone(models["1,000 landmarks"]).set_params(
                multiclass="ovr"
            )
        for label, model in models.items():
            seconds = measure_best_time(lambda model=model, X=X, y=y: model.fit(X, y), 0.9)
            print_row(name, label, format_seconds(seconds), f"{model.score(X_test, y_test):.2%}")
        if name == "magic" and options.intelex:
            seconds, score = intelex.time_and_score(options.intelex, "SVC", X, y, X_test, y_test)
            print_row(name, "scikit-learn-intelex `SVC`", format_seconds(seconds), f"{score:.2%}")


def measure_time_and_memory(n):
    X = np.random.default_rng(0).normal(size=(n, 20))
    y = X[:, 0] * X[:, 1] > X[:, 2]
    seconds = measure_best_time(lambda: LSSVMClassifier(10, n_landmarks=1000).fit(X, y))
    return format_seconds(seconds), f"{get_peak_bytes() / 1e9:.2f} GB"


def report_growth(_):
    print_row("Rows × 20, 1,000 landmarks", "Fit", "Peak of the process", header=True)
    for n in (100_000, 1_000_000):
        print_row(f"{n:,}", *run_in_new_process(measure_time_and_memory, n))


def report_wide_sparse(_):
    X, rng = create_word_counts(200_000, 100_000, 50)
    y = 2.0 * create_targets(X, 2, rng) - 1

    def compute_residual(model):
        errors = model.decision_function(X) - y
        gradient = X.T @ (errors - errors.mean()) + model.coef_.ravel()
        return np.linalg.norm(gradient) / np.linalg.norm(X.T @ (y - y.mean()))

    print_row("200,000 × 100,000", "Fit", "Relative residual", header=True)
    ours = LSSVMClassifier(kernel="linear").fit(X, y)
    models = {
        "lssvm_fast": ours,
        "`RidgeClassifier`, same residual": RidgeClassifier(tol=compute_residual(ours)),
        "`RidgeClassifier`, default": RidgeClassifier(),
    }
    for label, model in models.items():
        seconds = measure_best_time(lambda model=model: model.fit(X, y), 1)
        print_row(label, format_seconds(seconds), f"{compute_residual(model):.1e}")


def report_cluster(_):
    import dask.array as da
    from distributed import Client, LocalCluster

    X = da.random.default_rng(0).random((15_000_000, 20), chunks=(200_000, 20))
    y = X[:, 0] * X[:, 1] > X[:, 2] / 2
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "700MB"}
    print(f"X takes {X.nbytes / 1e9:.1f} GB; each of two workers may use 0.7 GB.\n")
    print_row("Model", "Fit", "Fit, with a worker killed", "Largest difference", header=True)
    with (
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as workers,
        Client(workers) as client,
    ):
        sample = X[:1000].compute()
        for label, model in {
            "linear": LSSVMClassifier(kernel="linear"),
            "50 landmarks": LSSVMClassifier(n_landmarks=50),
        }.items():
            client.wait_for_workers(2)
            whole = measure_best_time(lambda model=model: model.fit(X, y), 0)
            expected = model.decision_function(sample)
            worker_pid = min(client.run(os.getpid).values())
            killer = threading.Timer(0.75 * whole, os.kill, (worker_pid, signal.SIGKILL))
            killer.start()
            start = time.perf_counter()
            model.fit(X, y)
            disturbed = time.perf_counter() - start
            assert not killer.is_alive(), "the fit ended before the worker was killed"
            difference = np.abs(model.decision_function(sample) - expected).max()
            print_row(label, format_seconds(whole), format_seconds(disturbed), f"{difference:g}")


SECTIONS = {
    "linear": report_linear,
    "landmarks": report_landmarks,
    "growth": report_growth,
    "sparse": report_wide_sparse,
    "cluster": report_cluster,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--data", metavar="DIR", help="a directory with magic.csv and shuttle.csv")
    parser.add_argument("--intelex", metavar="PYTHON", help="see intelex.py")
    arguments = parser.parse_args()
    print(describe_machine())
    for section in arguments.sections or ["linear", *["landmarks"] * bool(arguments.data)]:
        print()
        SECTIONS[section](arguments)
