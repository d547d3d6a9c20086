"""Newton's method with a float32 Hessian, for dense tables with thousands of columns.

Forming and factoring H = ZᵀWZ + I / C is nearly all the work, and takes half the time in float32.
That factor only preconditions the steps. Each step applies H through the rows in float64, so the
result is as accurate as one from a float64 Hessian.
"""

from contextlib import suppress

import numpy as np

from ..._typing import Array
from ...inputs.problem import Problem
from ...linalg.centering import CenteredTable
from ...linalg.cholesky import (
    BlockedLowerTriangle,
    CholeskyFactor,
    NotPositiveDefiniteError,
    count_triangle_bytes,
)
from ...linalg.gram import accumulate_gram, count_chunk_bytes
from ...prediction.linear_model import LinearModel
from ..options import FitResult, SolverOptions
from .descent import minimize_quadratics

# With fewer columns for each output, the passes over the rows cost more than float32 saves.
MIN_COLUMNS = 800
COLUMNS_PER_OUTPUT = 200

# The limit on C · trace(ZᵀWZ), which bounds H's condition number. Below it, the rounding of the
# float32 Hessian is at most comparable to H's smallest eigenvalue.
MAX_CONDITION = 8 / float(np.finfo(np.float32).eps)

MAX_STEPS = 30


def _suits_float32(problem: Problem, C: float, options: SolverOptions) -> bool:
    X = problem.X
    n, d = X.shape
    if not isinstance(X, np.ndarray) or d < MIN_COLUMNS + COLUMNS_PER_OUTPUT * problem.output_count:
        return False
    if problem.coding and len(problem.coding.group_outputs_by_classes()) > 1:
        return False
    weights = np.ones(n) if problem.weights is None else problem.weights
    needed = count_triangle_bytes(d, 4) + count_chunk_bytes(n, d, 4) + 48 * n * problem.output_count
    if n <= d or not weights.all() or not options.budget.can_allocate(needed + 2**23):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        trace = weights.sum() * X[:: n // 32].var(axis=0, dtype=np.float64).sum()
    return bool(1e-20 < C < 1e20 and C * trace < MAX_CONDITION)


def _factor_hessian(table: CenteredTable, C: float) -> CholeskyFactor:
    n, d = table.X.shape
    mean = table.origin + table.offset
    root_weights = np.sqrt(table.weights, dtype=np.float32)[:, None]
    is_weighted = (root_weights != 1).any()

    def fill_rows(rows: slice, out: Array) -> None:
        np.subtract(table.X[rows], mean, out=out)
        if is_weighted:
            out *= root_weights[rows]

    triangle = BlockedLowerTriangle(d, np.float32, lambda rows, out: out.fill(0))
    accumulate_gram(fill_rows, n, triangle.spans, triangle.strips, "Hessian")
    triangle.add_to_diagonal(np.full(d, 1 / C))
    return CholeskyFactor(triangle)


def try_mixed_precision_fit(problem: Problem, C: float, options: SolverOptions) -> FitResult | None:
    """Return the fit of Newton's method, or None if float32 is not faster or not sufficient."""
    if not _suits_float32(problem, C, options):
        return None
    table, squares = CenteredTable.from_rows(problem.X, problem.weights)
    (subproblem,) = problem.list_subproblems()
    targets = subproblem.targets
    if len(targets) < len(table.weights) or not C * squares.sum() < 2 * MAX_CONDITION:
        return None
    total_weight = table.weights.sum()
    with np.errstate(over="ignore", invalid="ignore"), suppress(NotPositiveDefiniteError):
        y_mean = np.average(targets, axis=0, weights=table.weights)
        centered = (targets - y_mean).T
        y_scatter = centered**2 @ table.weights
        factor = _factor_hessian(table, C)

        def precondition(residuals: Array) -> Array:
            scale = np.abs(residuals).max(axis=1) + 1e-300  # keeps float32 in range
            return (factor.solve(residuals.T / scale) * scale).T

        state, gains = minimize_quadratics(
            table.combine_rows(centered * table.weights),
            lambda vectors: table.multiply_scatter(vectors) + vectors / C,
            precondition,
            y_scatter,
            options.tol,
            min(MAX_STEPS, options.max_iter),
        )
        if not state.active_count and np.isfinite(y_scatter).all():
            offset = y_mean - state.solution @ table.offset
            deviation = np.sqrt(y_scatter / total_weight)
            model = LinearModel.from_centered(table.origin, state.solution, offset, deviation)
            start = y_scatter.sum() + total_weight * y_mean @ y_mean
            objective = np.append(start, np.maximum(y_scatter.sum() - np.array(gains), 0)) / 2
            return FitResult(
                model, "newton", len(gains), objective, column_means=table.origin + table.offset
            )
    return None
