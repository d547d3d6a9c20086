"""The hot loops and a dense fit in plain NumPy and SciPy, for tests and benchmarks.

This is the code that an expert would write without a compiler: BLAS products, work in
place, centered data. It checks no input and imports nothing from the package.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

Array = NDArray[Any]

MATERN_ORDERS = {"matern12": 1, "matern32": 3, "matern52": 5}


def _as_floats(X: ArrayLike) -> Array:
    table = np.asarray(X)
    return table if table.dtype == np.float32 else table.astype(np.float64, copy=False)


def compute_robust_scale(column: Array, weights: Array | None = None) -> tuple[float, float]:
    """Return a column's robust scale and its fraction of unequal pairs, ignoring rounding ties."""
    values, inverse = np.unique(column.astype(float), return_inverse=True)
    counts = np.bincount(inverse, weights)
    values, counts = values[counts > 0], counts[counts > 0]
    if len(values) == 1:
        return 0.0, 0.0
    w = counts / counts.sum()
    centered = values - w @ values
    deviation = np.sqrt(w @ centered**2)
    edges = deviation * np.array([-0.8154845, -0.2718282, 0.2718282, 0.8154845])
    bins = np.bincount(np.digitize(centered, edges), w, 5)
    if (bins[:-1] + bins[1:]).max() < 0.5 - 1e-9:
        return deviation, 1.0
    differences = np.triu(values - values[:, None])
    pairs = np.triu(np.outer(w, w), 1)
    pairs_within = pairs.cumsum(axis=1)[::-1].cumsum(axis=0)[::-1]  # of the interval [i, j]
    core = differences[pairs_within >= (0.2 - 1e-9) * pairs.sum()].min()
    core_count = max(1, 0.2 * max(counts.sum() - counts.max(), len(values) - 1))
    is_kept = differences <= (1 + 1e-7) * 15 * core * 100 ** (1 / core_count)
    mean_square = np.average(differences[is_kept] ** 2, weights=pairs[is_kept])
    return np.sqrt(mean_square / 2), 2 * pairs.sum()


def _find_origin(X: Array, kernel: str, gamma: Any, weights: Any = None) -> Array | int:
    if kernel != "poly" or not isinstance(gamma, str) or gamma != "robust":
        return 0
    mean = np.average(X, axis=0, weights=weights)
    return mean * (mean**2 > 9 * np.average((X - mean) ** 2, axis=0, weights=weights))


def _resolve_gamma(gamma: Any, X: Array, kernel: str = "rbf", weights: Any = None) -> Array:
    d = X.shape[1]
    if not isinstance(gamma, str):
        return np.full(d, gamma, X.dtype)
    mean = np.average(X, axis=0, weights=weights)
    variance = np.average((X - mean) ** 2, axis=0, weights=weights)
    if gamma == "robust":
        scales, fractions = np.transpose([compute_robust_scale(x, weights) for x in X.T])
        with np.errstate(divide="ignore", invalid="ignore"):
            size = scales if kernel == "laplacian" else scales**2
            size = variance / fractions if kernel == "poly" else size
            return np.where(fractions > 0, 1 / (fractions.sum() * size), 0).astype(X.dtype)
    if gamma == "scale":
        return np.full(d, 1 / (d * (variance.mean() + mean.var())), X.dtype)
    size = np.sqrt(variance) if kernel == "laplacian" else variance
    return np.divide(1, d * size, out=np.zeros(d, X.dtype), where=np.ptp(X, axis=0) > 0)


def kernel_matrix(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    *,
    kernel: str = "rbf",
    gamma: Any = "robust",
    degree: int = 3,
    coef0: float = 1.0,
) -> Array:
    """Compute what `lssvm_fast.kernel_matrix` does."""
    rows = _as_floats(X)
    cols = rows if Y is None else _as_floats(Y)
    if rows.dtype != cols.dtype:
        rows, cols = rows.astype(float), cols.astype(float)
    if kernel == "linear":
        return rows @ cols.T
    origin, gamma = _find_origin(cols, kernel, gamma), _resolve_gamma(gamma, cols, kernel)
    if kernel == "laplacian":
        K = cdist(rows * gamma, cols * gamma, "cityblock")
        return np.exp(np.negative(K, out=K), out=K).astype(rows.dtype, copy=False)
    if kernel == "poly":
        K = ((rows - origin) * gamma) @ (cols - origin).T
        K += coef0
        K **= degree
        return K
    # Two extra columns put the squared norms into the one matrix product.
    center, scale = cols.mean(axis=0), np.sqrt(gamma)
    A, B = (rows - center) * scale, (cols - center) * scale
    left = np.column_stack([2 * A, -np.einsum("ij,ij->i", A, A), np.ones(len(A), A.dtype)])
    right = np.column_stack([B, np.ones(len(B), B.dtype), -np.einsum("ij,ij->i", B, B)])
    K = left @ right.T
    if kernel == "rbf":
        return np.exp(K, out=K)
    K *= -MATERN_ORDERS[kernel]
    a = np.sqrt(np.maximum(K, 0, out=K), out=K)
    if kernel == "matern12":
        return np.exp(np.negative(a, out=a), out=a)
    polynomial = a + 1 if kernel == "matern32" else (a / 3 + 1) * a + 1
    polynomial *= np.exp(np.negative(a, out=a), out=a)
    return polynomial


def compute_kernel_gradient(
    X: Array,
    Y: Array,
    targets: Array,
    *,
    kernel: str = "rbf",
    gamma: Any = 1.0,
    degree: int = 3,
    coef0: float = 1.0,
) -> Array:
    """Return the gradient of Σ_ij targets_ij k(x_i, y_j) in X; `targets` may be one row."""
    gamma = np.full(X.shape[1], 1 if kernel == "linear" else gamma, X.dtype)
    if kernel in ("linear", "poly"):
        degree = 1 if kernel == "linear" else degree
        W = kernel_matrix(X, Y, kernel="poly", gamma=gamma, degree=max(0, degree - 1), coef0=coef0)
        return degree * gamma * ((W * targets) @ Y)
    if kernel == "laplacian":
        W = kernel_matrix(X, Y, kernel=kernel, gamma=gamma) * targets
        columns = zip(X.T, Y.T, strict=True)
        sums = [np.einsum("ij,ij->i", W, np.sign(x[:, None] - y)) for x, y in columns]
        return -gamma * np.column_stack(sums)
    # W holds -df/ds, for s = Σ gamma (x - y)².
    if kernel == "rbf":
        W = kernel_matrix(X, Y, gamma=gamma)
    elif kernel == "matern32":
        W = 1.5 * kernel_matrix(X, Y, kernel="matern12", gamma=3 * gamma)
    elif kernel == "matern52":
        W = 5 / 6 * kernel_matrix(X, Y, kernel="matern32", gamma=5 / 3 * gamma)
    else:
        r = cdist(X * np.sqrt(gamma), Y * np.sqrt(gamma)).astype(X.dtype)
        W = np.exp(-r) / np.where(r > 0, 2 * r, np.inf)
    W *= targets
    center = Y.mean(axis=0)
    return 2 * gamma * (W @ (Y - center) - W.sum(axis=1, keepdims=True) * (X - center))


def kernel_polarization(
    X: ArrayLike,
    y: ArrayLike,
    gamma: Any,
    *,
    criterion: str = "raw",
    sample_weight: ArrayLike | None = None,
    task: str = "auto",
) -> tuple[float, Array]:
    """Compute what `lssvm_fast.kernel_polarization` does; "auto" reads integers as labels."""
    rows, target = _as_floats(X), np.asarray(y)
    n = len(rows)
    w = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
    K = kernel_matrix(rows, gamma=_resolve_gamma(gamma, rows, weights=sample_weight))

    # The target matrix is T = Y diag(signs) Yᵀ.
    if task == "regression" or (task == "auto" and target.dtype.kind == "f" and (target % 1).any()):
        Y = target.reshape(n, -1).astype(float)
        signs = np.ones(Y.shape[1])
    elif len(classes := np.unique(target)) == 2:
        Y, signs = np.where(target == classes[1], 1.0, -1.0)[:, None], np.ones(1)
    else:
        Y = np.column_stack([target[:, None] == classes, np.ones(n)])
        signs = np.append(np.full(len(classes), 2.0), -1)
    if criterion != "raw":
        Y = Y - np.average(Y, axis=0, weights=w)
    weighted = (Y * w[:, None]).astype(K.dtype)
    centered = rows - rows.mean(axis=0)
    extended = np.column_stack([centered, np.ones(n, K.dtype)])

    # With W = T ∘ K (weights included), `products` is W [X, 1].
    if Y.shape[1] == 1:
        products = weighted * (K @ (weighted * extended))
    else:
        W = (weighted * signs.astype(K.dtype)) @ weighted.T
        W *= K
        products = W @ extended
    value, norms = products[:, -1].sum(dtype=float), 1.0
    if criterion == "alignment":
        means = K @ w.astype(K.dtype) / w.sum()
        means -= np.average(means, weights=w) / 2
        Kc = K - means[:, None].astype(K.dtype)
        Kc -= means
        squared_norm = np.einsum("ij,ij,j->i", Kc, Kc, w) @ w
        overlaps = Y.T @ weighted
        norms = np.sqrt(squared_norm * (signs @ overlaps**2 @ signs))
        Kc *= K
        products = products - value / squared_norm * w[:, None] * (
            Kc @ (w[:, None] * extended).astype(K.dtype)
        )
    gradient = -2 * (
        products[:, -1] @ centered**2 - np.einsum("ij,ij->j", centered, products[:, :-1])
    )
    return float(value / norms), gradient / norms


def _compute_centered_sums(
    X: Array, y: Array, weights: Any
) -> tuple[float, Array, Array, Array, Array]:
    """Return the total weight, both means, and the centered XᵀWX and XᵀWy."""
    w = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    total = w.sum()
    x_mean, y_mean = w @ X / total, w @ y / total
    centered, residual = X - x_mean, y - y_mean
    if weights is not None:
        centered *= np.sqrt(w)[:, None]
        residual = (residual.T * np.sqrt(w)).T
    return total, x_mean, y_mean, centered.T @ centered, centered.T @ residual


def assemble_hessian(
    X: ArrayLike, y: ArrayLike, *, C: float, sample_weight: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Compute what `lssvm_fast.assemble_hessian` does."""
    total, x_mean, y_mean, scatter, cross = _compute_centered_sums(
        _as_floats(X), np.asarray(y, float), sample_weight
    )
    d, mean = len(x_mean), np.append(x_mean, 1)
    H = total * np.outer(mean, mean)
    H[:d, :d] += scatter + np.eye(d) / C
    g = -total * np.multiply.outer(mean, y_mean)
    g[:d] -= cross
    return H, g


def newton_step(H: ArrayLike, g: ArrayLike) -> Array:
    """Compute what `lssvm_fast.newton_step` does."""
    factor = cho_factor(np.asarray(H).T, check_finite=False)
    return -cho_solve(factor, g, check_finite=False)


def fit(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float = 1.0,
    kernel: str = "rbf",
    gamma: Any = "robust",
    degree: int = 3,
    coef0: float = 1.0,
    sample_weight: ArrayLike | None = None,
) -> Callable[[ArrayLike], Array]:
    """Fit an LS-SVM to numeric targets by one dense float64 solve; return its decision function.

    Classes are fitted as targets of -1 and +1. Weights must be positive.
    """
    rows, targets = np.asarray(X, float), np.asarray(y, float)
    if kernel == "linear":
        _, x_mean, y_mean, scatter, cross = _compute_centered_sums(rows, targets, sample_weight)
        coef = newton_step(scatter + np.eye(len(x_mean)) / C, -cross)
        return lambda Z: (np.asarray(Z, float) - x_mean) @ coef + y_mean

    options: dict[str, Any] = {"kernel": kernel, "degree": degree, "coef0": coef0}
    options["gamma"] = _resolve_gamma(gamma, rows, kernel, sample_weight)
    origin = _find_origin(rows, kernel, gamma, sample_weight)
    rows = rows - origin
    A = kernel_matrix(rows, **options)
    A.flat[:: len(A) + 1] += 1 / (C * np.asarray(1.0 if sample_weight is None else sample_weight))
    factor = cho_factor(A.T, overwrite_a=True, check_finite=False)
    solved = cho_solve(factor, np.column_stack([np.ones(len(A)), targets]), check_finite=False)
    intercept = solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
    alpha = (solved[:, 1:] - np.outer(solved[:, 0], intercept)).reshape(targets.shape)
    return lambda Z: (
        kernel_matrix(np.asarray(Z, float) - origin, rows, **options) @ alpha + intercept
    )
