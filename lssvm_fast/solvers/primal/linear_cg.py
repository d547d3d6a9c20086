"""The linear kernel by conjugate gradients on (ZᵀWZ + I / C) w = ZᵀWy, for centered Z and y.

Each iteration reads X once, and nothing of size d x d or n x n is stored. As H ≥ I / C, a
residual r leaves a sum of squared errors of at most C ‖r‖² in the outputs.
"""

import numpy as np

from ..._native.cg_steps import compute_dots
from ..._typing import Array
from ...inputs.problem import Problem, Subproblem
from ...linalg.centering import CenteredTable, NotFiniteError, estimate_origin
from ...parallel.threads import get_thread_count, parallel_for, split_range
from ...prediction.linear_model import LinearModel
from ..options import AccuracyError, FitResult, SolverOptions
from .descent import minimize_quadratics

# The maximum number of outputs that share a pass over X.
MAX_OUTPUTS = 32


def fit_linear_cg(problem: Problem, C: float | Array, options: SolverOptions) -> FitResult:
    """Fit every output, or raise an error that names the cause."""
    n, d = problem.X.shape
    output_count = problem.output_count
    outputs_per_row = problem.coding.n_classes - 1 if problem.coding else output_count
    vector_count = 4 * output_count + 10 * get_thread_count() * min(output_count, MAX_OUTPUTS)
    options.budget.require_bytes(
        8 * d * vector_count + 24 * n * outputs_per_row,
        f"Fitting {output_count:,} linear outputs on {d:,} columns",
        "Use multiclass='ovr', or fewer columns.",
    )
    origin = estimate_origin(problem.X, problem.weights)
    coef = np.empty((output_count, d))
    offset = np.empty(output_count)
    deviation = np.empty(output_count)
    output_C = np.broadcast_to(C, output_count)
    iteration_counts = []

    def solve_subproblem(subproblem: Subproblem) -> None:
        rows = problem if len(subproblem.rows) == n else problem.take(subproblem.rows)
        table, squares = CenteredTable.from_rows(rows.X, rows.weights)
        y_mean = np.average(subproblem.targets, axis=0, weights=rows.weights)
        centered = (subproblem.targets - y_mean).T
        with np.errstate(over="ignore"):
            y_scatter = centered**2 @ table.weights
        if not np.isfinite(squares.sum() + y_scatter.sum()):
            raise NotFiniteError("X or y is too large to square; rescale it.")
        deviation[subproblem.outputs] = np.sqrt(y_scatter / table.weights.sum())
        mean = (table.origin - origin) + table.offset
        for batch in split_range(len(centered), MAX_OUTPUTS):
            outputs = subproblem.outputs[batch]
            coef[outputs], iteration_count = _solve_batch(
                table, squares, centered[batch], y_scatter[batch], output_C[outputs], options
            )
            offset[outputs] = y_mean[batch] - coef[outputs] @ mean
            iteration_counts.append(iteration_count)

    subproblems = problem.list_subproblems()
    is_concurrent = len(subproblems) >= 2 * get_thread_count()
    work = 1000 * problem.X.size if is_concurrent else 0
    parallel_for(solve_subproblem, subproblems, work, "Solving" if is_concurrent else None)
    model = LinearModel.from_centered(origin, coef, offset, deviation)
    return FitResult(model, "cg", max(iteration_counts))


def _solve_batch(
    table: CenteredTable,
    squares: Array,
    targets: Array,
    y_scatter: Array,
    C: Array,
    options: SolverOptions,
) -> tuple[Array, int]:
    row_count = len(table.weights)
    nonzero_squares = squares[squares > 0]
    error_gain = C
    if 0 < row_count <= 2 * len(nonzero_squares):
        # New rows leave the span of these, and only the ridge constrains w there.
        condition = C * nonzero_squares.mean()
        if condition.max() * np.finfo(float).eps > options.tol:
            raise AccuracyError(
                f"With {row_count:,} rows for {len(squares):,} columns and C={C.max():g}, rounding "
                "decides the result of conjugate gradients. Lower C, rescale the columns, or use "
                "solver='cholesky'."
            )
        error_gain = C * (1 + condition / 100)
    # With far more columns than rows, most eigenvalues are 1 / C; full scaling would spread them.
    floor = nonzero_squares.mean() if row_count < 0.7 * len(nonzero_squares) else 0
    ridge = 1 / C[0] if C.min() == C.max() else 1 / C[:, None]
    inverse_diagonal = 1 / (squares + floor + ridge)
    state, gains = minimize_quadratics(
        table.combine_rows(targets * table.weights),
        lambda vectors: table.multiply_scatter(vectors) + ridge * vectors,
        lambda residual: residual * inverse_diagonal,
        y_scatter,
        options.tol,
        options.max_iter,
        lambda residual: error_gain * compute_dots(residual, residual),
        "Conjugate gradients",
    )
    if state.active_count:
        raise AccuracyError(
            f"Conjugate gradients did not reach tol={options.tol:g} in {options.max_iter} "
            "iterations. Raise max_iter or tol, or lower C."
        )
    return state.solution, len(gains)
