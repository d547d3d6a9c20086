"""The workloads that pytest-benchmark and hot_loops.py time, each beside its peers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier

import lssvm_fast
from lssvm_fast import LSSVMClassifier, LSSVMRegressor, reference
from lssvm_fast.inputs.robust_scales import compute_robust_scales
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.kernels.gradients import compute_row_gradient

LIBRARIES = {"lssvm_fast": lssvm_fast, "NumPy": reference}


@lru_cache(maxsize=1)
def draw_table(n, d):
    """Draw float64 rows, and labels of -1 and +1 that depend on them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    return X, np.sign(X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(n))


# Each of these sets up its data, and returns the call to time.


def prepare_kernel_matrix(implementation, n, d, kernel="rbf"):
    return partial(
        LIBRARIES[implementation].kernel_matrix, draw_table(n, d)[0], kernel=kernel, gamma=1 / d
    )


def prepare_polarization(implementation, n, d):
    return partial(LIBRARIES[implementation].kernel_polarization, *draw_table(n, d), 1 / d)


def prepare_hessian_and_step(implementation, n, d):
    library, (X, y) = LIBRARIES[implementation], draw_table(n, d)
    return lambda: library.newton_step(*library.assemble_hessian(X, y, C=1.0))


def prepare_newton_step(implementation, n, d):
    return partial(
        LIBRARIES[implementation].newton_step,
        *lssvm_fast.assemble_hessian(*draw_table(n, d), C=1.0),
    )


def prepare_linear_fit(implementation, n, d):
    fits = {
        "lssvm_fast": LSSVMClassifier(kernel="linear").fit,
        "NumPy": partial(reference.fit, kernel="linear"),
        "RidgeClassifier": RidgeClassifier().fit,
    }
    return partial(fits[implementation], *draw_table(n, d))


def prepare_kernel_fit(implementation, n, d):
    fits = {
        "lssvm_fast": LSSVMClassifier(C=10, gamma=1 / d).fit,
        "NumPy": partial(reference.fit, C=10, gamma=1 / d),
        "KernelRidge": KernelRidge(alpha=0.1, kernel="rbf", gamma=1 / d).fit,
    }
    return partial(fits[implementation], *draw_table(n, d))


def prepare_kernel_predict(implementation, n, d):
    model = prepare_kernel_fit(implementation, n, d)()
    rows = np.random.default_rng(1).standard_normal((10_000, d))
    return partial(model if implementation == "NumPy" else model.predict, rows)


def prepare_row_gradient(implementation, n, d, kernel):
    """Differentiate a weighted sum of kernel entries, in float32 as metric learning uses it."""
    Z = draw_table(n, d)[0].astype(np.float32)
    targets = Z @ Z.T
    if implementation == "NumPy":
        return lambda: (
            2 * reference.compute_kernel_gradient(Z, Z, targets, kernel=kernel, gamma=1 / d)
        )
    return partial(compute_row_gradient, Kernel(kernel, np.full(d, 1 / d)), Z, targets)


def prepare_predict_gradient(implementation, n, d, kernel):
    X, y = draw_table(n, d)
    model = LSSVMRegressor(kernel=kernel, gamma=1 / d).fit(X, y)
    rows = np.random.default_rng(1).standard_normal((n, d))
    if implementation == "NumPy":
        return partial(
            reference.compute_kernel_gradient, rows, X, model.dual_coef_, kernel=kernel, gamma=1 / d
        )
    return partial(model.predict_gradient, rows)


def prepare_robust_scales(implementation, n, d):
    X = np.exp(draw_table(n, d)[0])  # skewed, so that every column is sorted
    if implementation == "NumPy":
        return lambda: [reference.compute_robust_scale(column) for column in X.T]
    return partial(compute_robust_scales, X)


@dataclass(frozen=True)
class Workload:
    """One job at one size; `flops` counts only the matrix products that it cannot do without."""

    prepare: Callable
    n: int
    d: int
    peers: tuple[str, ...] = ("NumPy",)
    flops: float | None = None
    kernel: str | None = None

    @property
    def job_name(self):
        job = self.prepare.__name__.removeprefix("prepare_")
        return f"{job}_{self.kernel}" if self.kernel else job

    @property
    def name(self):
        return f"{self.job_name}-{self.n}x{self.d}"

    def create_call(self, implementation):
        options = {"kernel": self.kernel} if self.kernel else {}
        return self.prepare(implementation, self.n, self.d, **options)


TALL = [(1_000_000, 16), (1_000_000, 64), (100_000, 256)]

HOT_LOOPS = [
    *(Workload(prepare_kernel_matrix, 5000, d, flops=5000**2 * d) for d in (16, 17, 128)),
    *(Workload(prepare_polarization, 5000, d, flops=2 * 5000**2 * d) for d in (16, 17, 128)),
    *(Workload(prepare_hessian_and_step, n, d, flops=n * (d + 1) ** 2) for n, d in TALL),
    Workload(prepare_newton_step, 5000, 3000, flops=3001**3 / 3),
    *(
        Workload(prepare_kernel_matrix, 5000, 16, kernel=kernel)
        for kernel in ("matern12", "matern32", "matern52", "laplacian")
    ),
    *(
        Workload(prepare, n, 16, kernel=kernel)
        for prepare, n in [(prepare_row_gradient, 512), (prepare_predict_gradient, 2000)]
        for kernel in ("rbf", "matern32", "laplacian")
    ),
    Workload(prepare_robust_scales, 100, 1000),
]
LINEAR_FITS = [Workload(prepare_linear_fit, n, d, ("NumPy", "RidgeClassifier")) for n, d in TALL]
KERNEL_FITS = [
    Workload(prepare, n, d, ("NumPy", "KernelRidge"))
    for n, d in [(1000, 16), (5000, 16), (5000, 128)]
    for prepare in (prepare_kernel_fit, prepare_kernel_predict)
]
