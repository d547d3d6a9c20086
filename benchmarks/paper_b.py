"""Xiong, Wang and Zhu: the LS-SVM trained by Newton's method, against the dual."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from paper_tools import measure_fit_ms, print_table
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler, scale
from threadpoolctl import threadpool_limits
from tools import measure_best_time

from lssvm_fast import LSSVMClassifier, plots, reference

C = 0.01
# The paper's C is for the linear kernel; the rbf kernel underfits with it.
C_BY_KERNEL = {"linear": C, "rbf": 1.0}


def create_newton_and_dual(kernel="linear"):
    return [
        LSSVMClassifier(C_BY_KERNEL[kernel], kernel=kernel, gamma="per_feature", solver=solver)
        for solver in ("newton", "cholesky")
    ]


def fit_numpy_dual(X, y):
    """Solve the dual system by one float64 Cholesky factorization, in NumPy."""
    return reference.fit(X, 2.0 * y - 1, C=C, kernel="poly", gamma=1.0, degree=1, coef0=0.0)


def measure_best_ms(call):
    """Also try one thread: at these sizes, NumPy's and SciPy's BLAS threads can slow each other."""
    with threadpool_limits(1):
        serial_time = measure_best_time(call, seconds=0.05, min_calls=3)
    return 1000 * min(serial_time, measure_best_time(call, seconds=0.05, min_calls=3))


def report_time_by_row_count(oil, image_directory):
    sizes = [*range(200, len(oil.y) - 100, 200), len(oil.y)]
    newton, dual = create_newton_and_dual()
    fits = {"Newton": newton.fit, "Dual": dual.fit, "NumPy dual": fit_numpy_dual}
    ax = Figure((5, 3.2), layout="constrained").subplots()
    times = {}
    for name, fit in fits.items():
        calls = [partial(fit, scale(oil.X[:n]), oil.y[:n]) for n in sizes]
        times[name] = [measure_best_ms(call) for call in calls]
        ax.plot(sizes, times[name], marker="o", label=name)
    rows = [
        {"Rows": n}
        | {f"{name} (ms)": f"{times[name][i]:.2f}" for name in fits}
        | {f"{name} / Newton": f"{times[name][i] / times['Newton'][i]:.1f}" for name in [*fits][1:]}
        for i, n in enumerate(sizes)
    ]
    print_table("Paper B: training time on the oil data's classes 1 and 2", rows)
    ax.set(title="Oil", xlabel="Training rows", ylabel="Fit time (ms)")
    ax.legend()
    ax.figure.savefig(image_directory / "paper-b-time.png")


def report_convergence(datasets, image_directory):
    rows = []
    for name, (X, y, _) in datasets.items():
        model = create_newton_and_dual()[0].fit(scale(X), y)
        if not rows:
            ax = plots.plot_objective(model, ax=Figure((5, 3.2), layout="constrained").subplots())
            ax.set_title(name)
            ax.figure.savefig(image_directory / "paper-b-objective.png")
        values = ", ".join(f"{value:.10g}" for value in model.objective_)
        rows.append({"Set": name, "Iterations": model.n_iter_, "Objective": values})
    print_table("Paper B: the objective at the start and after each iteration", rows)


def compare_with_dual(datasets):
    for kernel in C_BY_KERNEL:
        rows = [
            {"Set": name, **cross_validate_solvers(X, y, kernel)}
            for name, (X, y, _) in datasets.items()
        ]
        print_table(f"Paper B: five folds, {kernel} kernel, C = {C_BY_KERNEL[kernel]}", rows)


def cross_validate_solvers(X, y, kernel):
    times = []
    labels = np.empty((2, len(y)), y.dtype)
    max_difference = 0.0
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        scaled = StandardScaler().fit(X[train]).transform(X)
        models = create_newton_and_dual(kernel)
        times.append([measure_fit_ms(model, scaled[train], y[train]) for model in models])
        labels[:, test] = [model.predict(scaled[test]) for model in models]
        newton, dual = (model.decision_function(scaled[test]) for model in models)
        max_difference = max(max_difference, np.abs(newton - dual).max() / np.abs(dual).max())
    accuracies = 100 * np.mean(labels == y, axis=1)
    times = np.mean(times, axis=0)
    return {
        "Newton (%)": f"{accuracies[0]:.2f}",
        "Dual (%)": f"{accuracies[1]:.2f}",
        "Predictions that differ": np.sum(labels[0] != labels[1]),
        "Decision values differ by": f"{max_difference:.0e}",
        "Newton (ms)": f"{times[0]:.2f}",
        "Dual (ms)": f"{times[1]:.2f}",
    }
