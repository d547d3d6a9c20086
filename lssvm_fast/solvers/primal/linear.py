"""The linear kernel: which solver runs, and Newton's method from one pass over the rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._typing import Array
from ...inputs.class_coding import ClassCoding
from ...inputs.problem import Problem
from ...linalg.centering import SPARSE_VALUE_COST
from ...linalg.moments import Moments, compute_moments, estimate_sparse_row_cost
from ...prediction.linear_model import LinearModel
from .. import cost_constants as constants
from ..options import AccuracyError, FitResult, SolverOptions
from .linear_cg import fit_linear_cg
from .linear_dual import fit_linear_dual
from .linear_mixed import try_mixed_precision_fit
from .linear_small import try_small_linear_fit
from .moment_layout import MomentLayout
from .newton import RowReducer, solve_primal
from .outputs import fit_output_batches, solve_for_each_c

# Conjugate gradients go first if a direct solve costs more than this many of their iterations.
TYPICAL_ITERATION_COUNT = 50

# From this many columns, one scatter matrix for two classes is faster than one for each.
MIN_POOLED_COLUMNS = 400

# A second direct solver is tried after a failure if it takes at most this many multiply-adds.
MAX_FALLBACK_WORK = 1e12


def fit_linear(problem: Problem, C: float | Array, options: SolverOptions) -> FitResult:
    """Fit every output by the first solver that succeeds, or raise the most relevant error."""
    may_be_small = options.method in ("auto", "newton") and not isinstance(C, np.ndarray)
    if may_be_small and (fit := try_small_linear_fit(problem, float(C), options)):
        return fit
    attempts = [(options.method, options.max_iter)]
    if options.method == "auto":
        attempts = _list_attempts(problem, options.max_iter)
    failures: list[Exception] = []
    for method, max_iter in attempts:
        try:
            if method == "newton":
                return fit_output_batches(
                    lambda batch, batch_C: _fit_from_moments(batch, batch_C, options),
                    problem,
                    C,
                    problem.X.shape[1],
                )
            if method == "cg":
                return fit_linear_cg(problem, C, replace(options, max_iter=max_iter))
            return fit_linear_dual(problem, C, options)
        except (AccuracyError, MemoryError) as error:
            if max_iter == options.max_iter:
                failures.append(error.with_traceback(None))
    raise next((error for error in failures if isinstance(error, AccuracyError)), failures[0])


def _count_systems_and_rows(problem: Problem, row_count: int) -> tuple[int, float]:
    """Count the systems, and the rows in an average one."""
    coding = problem.coding
    if coding and coding.scheme == "ovo":
        return coding.output_count, 2 * row_count / coding.n_classes
    return 1, row_count


def _estimate_direct_costs(problem: Problem) -> tuple[float, float]:
    """Estimate the multiply-adds of a direct solve in the primal, and in the dual."""
    X = problem.X
    n, d = X.shape
    system_count, system_rows = _count_systems_and_rows(problem, n)
    primal_cost = system_count * d**3 / 6
    dual_cost = system_count * system_rows**3 / 6 + problem.output_count * X.size
    if not sparse.issparse(X):
        return primal_cost + n * d * d / 2, dual_cost + n * n * d / 2
    primal_cost += n * estimate_sparse_row_cost(X, 1)
    primal_cost += constants.SPARSE_SCATTER_ELEMENT_COST * d * d * (1 + system_count)
    dual_cost += constants.SPARSE_KERNEL_ELEMENT_COST * n * n
    if dual_cost < 2 * primal_cost or d > n:
        dual_cost += SPARSE_VALUE_COST * (np.bincount(X.indices) ** 2.0).sum() / 2
    return primal_cost, dual_cost


def _estimate_iteration_cost(problem: Problem) -> float:
    """Estimate the multiply-adds of a conjugate-gradient iteration on sparse rows."""
    n, d = problem.X.shape
    system_count, system_rows = _count_systems_and_rows(problem, n)
    output_count = problem.output_count / system_count
    pass_cost = SPARSE_VALUE_COST * problem.X.nnz * system_rows / n * (1 + output_count / 4)
    return system_count * (
        constants.LINEAR_ITERATION_PASSES * pass_cost
        + constants.LINEAR_VECTOR_ELEMENT_COST * d * output_count
        + constants.LINEAR_ITERATION_OVERHEAD
    )


def _list_attempts(problem: Problem, max_iter: int) -> list[tuple[str, int]]:
    """Order the solvers by their cost; each comes with its iteration limit."""
    n, d = problem.X.shape
    primal_cost, dual_cost = _estimate_direct_costs(problem)
    attempts = [("newton", max_iter), ("cholesky", max_iter), ("cg", max_iter)]
    first_cost, second_cost = primal_cost, dual_cost
    if d > n or primal_cost > 2 * dual_cost + 1e8:
        attempts[:2] = attempts[1::-1]
        first_cost, second_cost = dual_cost, primal_cost
    if second_cost >= MAX_FALLBACK_WORK:
        del attempts[1]
    if sparse.issparse(problem.X):
        break_even_iterations = int(first_cost / _estimate_iteration_cost(problem))
        if break_even_iterations >= max_iter:
            return [attempts[-1], *attempts[:-1]]
        if break_even_iterations > TYPICAL_ITERATION_COUNT:
            return [("cg", break_even_iterations), *attempts]
    return attempts


def _fit_from_moments(problem: Problem, C: float | Array, options: SolverOptions) -> FitResult:
    n, d = problem.X.shape
    if not isinstance(C, np.ndarray) and (fit := try_mixed_precision_fit(problem, C, options)):
        return fit
    if problem.output_count == 1 and d >= MIN_POOLED_COLUMNS:
        layout = MomentLayout(d, 1, 1, 1)
    else:
        layout = MomentLayout.choose_cheapest(d, problem, n)
    layout.require_memory(options.budget, "Use solver='cg', which stores no matrix.")
    moments = layout.compute_moments(compute_moments, problem)
    weighted_count = n if problem.weights is None else int(np.count_nonzero(problem.weights))
    _, system_rows = _count_systems_and_rows(problem, weighted_count)
    return solve_linear(
        moments, d, problem.coding, C, options, lambda task: task(problem), system_rows <= d
    )


def solve_linear(
    moments: Moments,
    d: int,
    coding: ClassCoding | None,
    C: float | Array,
    options: SolverOptions,
    reduce_rows: RowReducer | None = None,
    is_underdetermined: bool = False,
) -> FitResult:
    """Run Newton's method on the moments of X; the last two arguments are `solve_primal`'s."""

    def solve_group(own_moments: Moments, own_C: float) -> FitResult:
        solution = solve_primal(
            own_moments, d, coding, 1 / own_C, options, reduce_rows, is_underdetermined
        )
        model = LinearModel.from_centered(
            solution.origin, solution.coef, solution.offset, solution.y_deviation
        )
        objective = solution.objective
        return FitResult(model, "newton", len(objective) - 1, objective, own_moments)

    return solve_for_each_c(solve_group, moments, C)
