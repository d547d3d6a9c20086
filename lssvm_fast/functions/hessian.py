"""The two halves of a Newton step for the linear LS-SVM, as public functions."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._native import lapack, loops
from .._typing import Array
from ..inputs.parameters import check_number
from ..inputs.tables import as_table, require_finite
from ..inputs.targets import as_values, as_weights
from ..linalg.cholesky import (
    BlockedLowerTriangle,
    CholeskyFactor,
    NotPositiveDefiniteError,
    count_triangle_bytes,
)
from ..linalg.moments import compute_moments, count_moments_bytes, mirror_lower
from ..parallel.memory import MemoryBudget
from ..parallel.threads import SERIAL_WORK, limit_threads

# A system up to this size is factored as one tile, with no threads.
MAX_TILE_SIZE = 400

# Relative to its diagonal element, for each itemsize: about 64 roundings.
MIN_RELATIVE_PIVOT = {4: 8e-6, 8: 1.4e-14}


def assemble_hessian(
    X: Any, y: ArrayLike, *, C: float, sample_weight: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Compute the Hessian and gradient of ‖w‖² / 2C + ½ Σ weight (x·w + b - y)² at w = 0, b = 0.

    X is read once and not copied. Sums are taken about a row of the data, so each entry is
    right to rounding. The Hessian of columns with very large means is itself ill-conditioned;
    the estimators solve the centered system instead.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, d)
        The rows.
    y : array-like of shape (n,) or (n, outputs)
        The targets; -1 and +1 for two classes.
    C : float
        Weight of the squared errors.
    sample_weight : array-like of shape (n,), optional
        A whole-number weight acts like that many copies of the row.

    Returns
    -------
    H : ndarray of shape (d + 1, d + 1)
        The Hessian in float64, with the intercept last.
    g : ndarray of shape (d + 1,) or (d + 1, outputs)
        The gradient.

    Examples
    --------
    >>> H, g = assemble_hessian([[0.0], [2.0]], [-1, 1], C=1.0)
    >>> H.tolist(), (g + 0).tolist()
    ([[5.0, 2.0], [2.0, 2.0]], [-2.0, 0.0])
    """
    ridge = 1 / check_number(C, "C")
    table = as_table(X, finite=False)
    n, d = table.shape
    targets = as_values(y, n)
    weights = as_weights(sample_weight, n)
    Y = targets.reshape(n, -1)
    size = d + Y.shape[1]
    is_large = (n + 32) * (size + 8) ** 2 > 2 * SERIAL_WORK
    with limit_threads() if is_large else nullcontext():
        if is_large:
            MemoryBudget().require_bytes(
                count_moments_bytes(1, size) + 8 * d * d,
                f"The Hessian of {d:,} columns",
                "The estimators fit wide data without one.",
            )
        moments = compute_moments(table, Y, weights)
        # Add the means back, in place: the sums about 0 are the scatter plus weight · mean meanᵀ.
        mean = moments.origin + moments.offset
        mirror_lower(moments.scatter, mean, moments.weight)
    if not (is_finite := moments.is_finite()) or (weights is not None and not weights.all()):
        require_finite(table, X)
    if not is_finite:
        raise ValueError("X or y is too large to square; rescale it.")
    products = moments.scatter[0]
    weight = moments.weight[0]
    H = np.ascontiguousarray(products[: d + 1, : d + 1])
    g = -products[: d + 1, d:]
    sums = weight * mean[0]
    g[d] = -sums[d:]
    H[d] = H[:, d] = sums[: d + 1]
    H.reshape(-1)[:: d + 2] += ridge
    H[d, d] = weight
    return H, g.reshape(d + 1, *targets.shape[1:])


def newton_step(H: ArrayLike, g: ArrayLike) -> Array:
    """Compute -H⁻¹g by a blocked Cholesky factorization.

    Parameters
    ----------
    H : array-like of shape (p, p)
        A symmetric, positive definite matrix; it is left unchanged.
    g : array-like of shape (p,) or (p, outputs)
        The gradient.

    Returns
    -------
    ndarray
        The step, shaped like g; float32 if H and g both are, and float64 otherwise.

    Raises
    ------
    numpy.linalg.LinAlgError
        If H is not positive definite to working precision.

    Examples
    --------
    >>> newton_step(*assemble_hessian([[0.0], [2.0]], [-1, 1], C=1.0)).round(3).tolist()
    [0.667, -0.667]
    """
    matrix = as_table(np.asarray(H), "H", finite=False)
    gradient = np.asarray(g)
    size = len(matrix)
    if matrix.shape[1] != size or gradient.shape[:1] != (size,) or gradient.ndim > 2:
        raise ValueError(
            f"H must be square, with a row for each row of g; their shapes are {matrix.shape} "
            f"and {gradient.shape}."
        )
    columns = as_table(gradient.reshape(size, -1), "g", finite=False)
    dtype = np.promote_types(matrix.dtype, columns.dtype)
    solve = _solve_tile if size <= MAX_TILE_SIZE and columns.shape[1] <= 8 else _solve_by_blocks
    try:
        step = solve(matrix, np.negative(columns, dtype=dtype, order="C"))
    except NotPositiveDefiniteError:
        require_finite(matrix, name="H")
        raise np.linalg.LinAlgError(
            "H is not positive definite to working precision. For a Hessian from "
            "assemble_hessian, center columns that have large means, or lower C if columns "
            "are collinear; the estimators handle both."
        ) from None
    if np.count_nonzero(np.isfinite(step)) < step.size:
        require_finite(columns, name="g")
        raise ValueError("The step overflows; rescale H and g.")
    return step.reshape(gradient.shape)


def _solve_tile(matrix: Array, columns: Array) -> Array:
    if len(matrix) > 100 or matrix.tobytes() != matrix.tobytes("F"):
        _require_symmetric(matrix)
    factor = np.array(matrix, columns.dtype, order="C")
    if not loops.factor_rows(factor, factor):
        raise NotPositiveDefiniteError
    _require_significant_pivots(factor.diagonal(), matrix)
    lapack.solve_lower(factor, columns)
    lapack.solve_lower(factor, columns, transpose=True)
    return columns


def _solve_by_blocks(matrix: Array, columns: Array) -> Array:
    with limit_threads():
        size = len(matrix)
        MemoryBudget().require_bytes(
            count_triangle_bytes(size, columns.itemsize), f"Factoring {size:,} rows", "Use float32."
        )
        _require_symmetric(matrix)
        factor = CholeskyFactor(BlockedLowerTriangle.from_matrix(matrix, columns.dtype))
        _require_significant_pivots(factor.get_diagonal(), matrix)
        return factor.solve(columns)


def _require_significant_pivots(pivots: Array, matrix: Array) -> None:
    """Refuse a pivot that is positive by rounding alone."""
    is_significant = pivots * pivots > MIN_RELATIVE_PIVOT[pivots.itemsize] * matrix.diagonal()
    if np.count_nonzero(is_significant) < len(pivots):
        raise NotPositiveDefiniteError


def _require_symmetric(matrix: Array) -> None:
    """Compare H v with Hᵀ v, which reads H in order; a non-finite element fails too."""
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[~(scale > 0)] = 1
    with np.errstate(over="ignore", invalid="ignore"):
        probe = (2 + np.cos(np.arange(len(matrix)) ** 2.0)).astype(matrix.dtype) / scale
        differences = matrix @ probe - probe @ matrix
        allowed = 30 * np.sqrt(np.finfo(matrix.dtype).eps * len(matrix))
        if not (np.abs(differences) <= allowed * scale).all():
            require_finite(matrix, name="H")
            row = np.argmax(np.abs(differences) / scale)
            raise ValueError(f"H must be symmetric, but row {row} differs from its column.")
