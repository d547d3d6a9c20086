"""Times every kind of call beside what a user would call instead, over many shapes.

    python benchmarks/sweep.py [--only REGEX] [--large]

A case changes one or two things about a plain problem. Its ratio is against the fastest peer
that solves the same problem; SVC solves another than the squared loss, so there it has a column
of its own. For AVX2
against AVX2, set LSSVM_FAST_ISA=avx2 and OPENBLAS_CORETYPE=Haswell.
"""

import argparse
import re
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import sweep_tables
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from tools import describe_machine, format_seconds, measure_best_times, print_row

import lssvm_fast
from lssvm_fast import LSSVMClassifier, LSSVMRegressor, reference

FORMS = {
    "array": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "sparse": lambda X: sparse.csr_array(X * (np.abs(X) > 1.9)),
    "very sparse": lambda X: sparse.csr_array(X * (np.abs(X) > 2.7)),
}


@dataclass(frozen=True)
class Case:
    n: int
    d: int
    kernel: str = "rbf"
    classes: int = 2
    outputs: int = 0  # 0 for classification
    form: str = "array"
    multiclass: str = "ovo"
    weights: bool = False
    threads: int | None = None

    def __str__(self):
        changed = {k: v for k, v in vars(self).items() if v != getattr(Case, k, v)}
        words = [v if isinstance(v, str) else f"{k}={v}" for k, v in changed.items()]
        return ", ".join([f"{self.n:,} × {self.d:,}", *words])

    def create_data(self):
        """Return X, y, y as numbers, and weights: noisy functions of a few hidden factors."""
        random = np.random.default_rng(self.n + self.d)
        hidden = random.normal(size=(self.n, 6))
        X = hidden @ random.normal(size=(6, self.d)) + random.normal(size=(self.n, self.d))
        X = FORMS[self.form](X / X.std(axis=0))
        y = np.sin(hidden @ random.normal(size=(6, max(1, self.outputs))) / 2)
        y = numbers = np.squeeze(y + 0.2 * random.normal(size=y.shape))
        if not self.outputs:
            y = y.argsort().argsort() * self.classes // self.n
            numbers = 2.0 * (y if self.classes == 2 else np.eye(self.classes)[y]) - 1
        return X, y, numbers, random.uniform(0.5, 2, self.n) if self.weights else None


def generate_variants(n, d, **fixed):
    """Yield one case for each way to hold, weigh or thread the data."""
    yield from (Case(n, d, form=form, **fixed) for form in ("float32", "fortran", "frame"))
    yield Case(n, 10 * d, form="sparse", **fixed)
    yield Case(2100, 5000, form="very sparse", **fixed)
    yield Case(n, d, threads=1, **fixed)


def generate_matrix_calls(case):
    X, options = case.create_data()[0], {"gamma": 1 / case.d} if case.kernel != "linear" else {}
    peers = {"pairwise_kernels": partial(pairwise_kernels, X, metric=case.kernel, **options)}
    if "sparse" not in case.form:
        peers["NumPy"] = partial(reference.kernel_matrix, X, kernel=case.kernel, **options)
    yield (
        "kernel_matrix",
        partial(lssvm_fast.kernel_matrix, X, kernel=case.kernel, **options),
        peers,
    )


def generate_polarization_calls(case):
    X, y, _, weights = case.create_data()
    for criterion in ("raw", "alignment"):
        ours, peer = (
            partial(
                f.kernel_polarization, X, y, 1 / case.d, criterion=criterion, sample_weight=weights
            )
            for f in (lssvm_fast, reference)
        )
        yield f"polarization ({criterion})", ours, {"NumPy": peer}


def generate_newton_calls(case):
    X, _, y, weights = case.create_data()

    def solve_with(module):
        return module.newton_step(*module.assemble_hessian(X, y, C=1, sample_weight=weights))

    yield (
        "Hessian and step",
        partial(solve_with, lssvm_fast),
        {"NumPy": partial(solve_with, reference)},
    )


def create_models(case):
    """Return our estimator, the scikit-learn one for the same problem, and SVC or None."""
    options = {"kernel": case.kernel, "gamma": 1 / case.d}
    ours = (LSSVMRegressor if case.outputs else LSSVMClassifier)(3, **options)
    if case.kernel == "linear":
        # RidgeClassifier is one against the rest: under "ovo" it has far fewer binary classifiers.
        peer = (Ridge if case.outputs else RidgeClassifier)(1 / 3, tol=1e-7)
        return ours if case.outputs else ours.set_params(multiclass=case.multiclass), peer, None
    has_svc = not case.outputs and case.kernel != "laplacian" and case.n * case.d <= 1e6
    return ours, KernelRidge(1 / 3, **options), SVC(C=3, coef0=1, **options) if has_svc else None


def generate_model_calls(case):
    X, y, numbers, weights = case.create_data()
    if case.kernel == "precomputed":
        X = reference.kernel_matrix(X)
    ours, peer, svc = create_models(case)
    fits = {ours: y, svc: y}
    if case.kernel == "linear" or case.n <= 12_000:  # KernelRidge may crash on more
        fits[peer] = y if case.kernel == "linear" else numbers
    fits.pop(None, None)
    calls = {type(m).__name__: partial(m.fit, X, target, weights) for m, target in fits.items()}
    if case.form in ("array", "fortran") and case.classes == 2 and peer in fits:
        options = {"kernel": case.kernel, "gamma": 1 / case.d, "sample_weight": weights}
        if case.kernel != "precomputed" and (case.kernel != "linear" or case.d < case.n):
            calls["NumPy"] = partial(reference.fit, X, numbers, C=3, **options)
    yield "fit", calls.pop(type(ours).__name__), calls
    # A copy, as NumPy halves the work of multiplying a table by itself.
    many = X if case.kernel == "linear" else deepcopy(X[:2000])
    for name, rows in (("predict", many), ("predict one row", X[:1])):
        calls = {type(model).__name__: partial(model.predict, rows) for model in fits}
        yield name, calls.pop(type(ours).__name__), calls


def generate_search_calls(case):
    X, y, numbers, _ = case.create_data()
    ours, peer, _ = create_models(case)
    Cs = np.array([0.1, 1, 10, 100])
    searches = (
        partial(GridSearchCV(ours, {"C": Cs}, n_jobs=2).fit, X, y),
        partial(GridSearchCV(peer, {"alpha": 1 / Cs}, n_jobs=2).fit, X, numbers),
    )
    searches[0]()  # starts the workers
    yield "GridSearchCV(n_jobs=2)", searches[0], {type(peer).__name__: searches[1]}


def generate_cases(large):
    shapes = [(50, 2), (230, 31), (900, 7), (3100, 2), (2700, 45), (1900, 330), (700, 5000)]
    kernels = ("linear", "poly", "laplacian")
    others = [Case(2100, 23, kernel) for kernel in kernels]
    for case in [*(Case(*shape) for shape in shapes), *others, *generate_variants(2100, 23)]:
        yield generate_matrix_calls, case
    targets = [{"classes": 100}, {"outputs": 1}, {"outputs": 30}, {"weights": True}]
    pairs = [*(Case(*shape) for shape in shapes), *(Case(2100, 23, **more) for more in targets)]
    for case in [*pairs, Case(2100, 23, form="float32"), Case(2100, 23, threads=1)]:
        yield generate_polarization_calls, case
    tall = [(50, 2), (700, 19), (50_000, 3), (50_000, 41), (20_000, 300), (6000, 2500)]
    for case in [*(Case(*shape) for shape in tall), Case(50_000, 41, weights=True)]:
        yield generate_newton_calls, case

    targets = [*targets, {"classes": 7}, {"outputs": 100}]
    for case in [
        *(Case(*shape, "linear") for shape in [*tall, (700, 5000)]),
        *(Case(30_000, 29, "linear", **more) for more in targets),
        *(Case(30_000, 29, "linear", k, multiclass="ovr") for k in (7, 100)),
        Case(30_000, 29, "linear", classes=26),
        *generate_variants(30_000, 29, kernel="linear"),
        *(Case(*shape) for shape in [*shapes, (7500, 13)]),
        *(Case(2100, 23, kernel) for kernel in ("poly", "laplacian", "precomputed")),
        *(Case(2100, 23, **more) for more in targets),
        Case(150, 4, classes=3),
        *generate_variants(2100, 23),
        *([Case(12_000, 37), Case(50_000, 9)] if large else []),
    ]:
        yield generate_model_calls, case
    yield generate_search_calls, Case(2100, 23, outputs=1)
    yield generate_search_calls, Case(50_000, 120, "linear", outputs=1)
    yield from sweep_tables.generate_cases(Case, large)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument(
        "--only", default="", help="matches lines like 'generate_model_calls 50 × 2, linear'"
    )
    parser.add_argument("--large", action="store_true", help="add kernel fits of up to 50,000 rows")
    args = parser.parse_args()
    print(describe_machine())
    print_row("call", "case", "ours", "fastest peer", "ratio", "SVC", header=True)
    ratios = []
    for calls, case in generate_cases(args.large):
        if not re.search(args.only, f"{calls.__name__} {case}"):
            continue
        with threadpool_limits(case.threads):
            for name, ours, peers in calls(case):
                times = measure_best_times({"ours": ours, **peers}, 0.06, rounds=2 if peers else 1)
                own = times.pop("ours")
                svc = (
                    f"{times.pop('SVC') / own:.1f}×"
                    if name in ("fit", "predict", "predict one row") and "SVC" in times
                    else ""
                )
                fastest = min(times, key=times.get, default="")
                ratios += [times[fastest] / own] if times else []
                print_row(
                    name,
                    case,
                    format_seconds(own),
                    fastest,
                    (times and f"{ratios[-1]:.1f}×") or "",
                    svc,
                )
    ratios = np.array(ratios)
    print(
        f"{len(ratios)} cases: {np.sum(ratios >= 2)} at least 2× faster, {np.sum(ratios < 1)} "
        f"slower; geometric mean {np.exp(np.log(ratios).mean()):.1f}×"
    )


if __name__ == "__main__":
    main()
