"""Solves one dual system: tries the methods from the cheapest to the most numerically stable.

"auto" starts with conjugate gradients under a low-rank preconditioner, moves to a float32
Cholesky factor once that is cheaper or they stall, and then to a float64 one, as far as memory
allows. Whatever runs, a solution is returned only if its float64 residual passes.
"""

import math
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from ..._typing import Array
from ...kernels.operators import KernelOperator
from ...linalg.cholesky import BlockedLowerTriangle, NotPositiveDefiniteError
from ..cost_constants import FACTOR_DISCOUNT
from ..options import AccuracyError, SolverOptions
from . import costs
from .conjugate_gradients import improve_iterate
from .factored import solve_by_factor
from .iterative import count_minimum_bytes, plan_iteration
from .newton import solve_by_newton
from .system import EPS, DualSolution, DualSystem, SolverCache

# A cached preconditioner is reused if no element of the ridge has changed by more than this factor.
MAX_RIDGE_RATIO = 2.0

MEMORY_REMEDY = "set n_landmarks (say 2000) for an approximate model, or raise max_memory."

ILL_CONDITIONED_CAUSE = (
    "C is too large for these rows, some of which are equal or nearly so under this kernel. "
    "Lower C (or the sample weights); for the poly kernel, standardize the columns."
)


def solve_dual(
    operator: KernelOperator,
    ridge: Array,
    targets: Array,
    options: SolverOptions,
    guess: DualSolution | None = None,
    cache: SolverCache | None = None,
) -> DualSolution:
    """Solve (K + diag(ridge)) α + b = y with Σα = 0, for each column y of `targets`."""
    system = DualSystem(operator, ridge, targets, options.tol)
    _require_memory(system, options)
    if options.method == "newton":
        return _solve_by_newton(system, targets, options)
    cache = cache or SolverCache()
    system.stored_kernel = cache.stored_kernel or _store_kernel_if_cheaper(system, options)
    cache.stored_kernel = system.stored_kernel
    if guess is not None:
        system.set_initial_guess(guess)
    if solution := _solve_with_cached_preconditioner(system, options, cache):
        return solution

    dtypes = _list_factor_dtypes(system, options)
    if options.method != "cholesky":
        direct_cost = costs.estimate_direct_cost(system, dtypes[0]) if dtypes else math.inf
        if solution := _solve_iteratively(system, options, FACTOR_DISCOUNT * direct_cost, cache):
            return solution
    for dtype in dtypes:
        iterate = system.create_iterate()
        try:
            cache.preconditioner = solve_by_factor(system, iterate, dtype)
        except NotPositiveDefiniteError:
            if dtype == np.float64:
                raise _create_definiteness_error(system) from None
            continue
        if iterate.error <= 1:
            return system.create_solution(iterate, "cholesky")
        cache.preconditioner = None
    raise _create_accuracy_error(system, options, np.float64 in dtypes)


def solve_together(
    operator: KernelOperator,
    ridge: Array,
    targets: Array,
    row_ranges: list[slice],
    options: SolverOptions,
) -> DualSolution | None:
    """Iterate on systems that share most rows (see `DualSystem`), unless factors are cheaper."""
    system = DualSystem(operator, ridge, targets, options.tol, row_ranges)
    if not options.budget.can_allocate(count_minimum_bytes(system)):
        return None
    system.stored_kernel = _store_kernel_if_cheaper(system, options)
    direct_cost = costs.estimate_direct_cost(system, system.dtypes[0])
    direct_cost *= np.sum(system.row_masks.mean(axis=1) ** 3)
    return _solve_iteratively(system, options, direct_cost, SolverCache())


def _require_memory(system: DualSystem, options: SolverOptions) -> None:
    remedy = "Use solver='auto', which stores less"
    if options.method == "newton":
        needed = costs.count_bytes_with_triangles(system, np.float64, 2)
    elif options.method == "cholesky":
        needed = costs.count_bytes_with_triangles(system, system.dtypes[0])
    else:
        needed = count_minimum_bytes(system)
        remedy = "Use fewer rows or outputs"
    job = f"An exact fit of {system.size:,} rows with solver={options.method!r}"
    options.budget.require_bytes(needed, job, f"{remedy}, {MEMORY_REMEDY}")


def _solve_by_newton(system: DualSystem, targets: Array, options: SolverOptions) -> DualSolution:
    try:
        iterate, objective = solve_by_newton(system, targets, options.max_iter)
    except NotPositiveDefiniteError:
        raise _create_definiteness_error(system) from None
    if iterate.error > 1:
        raise _create_accuracy_error(system, options, tried_float64_factor=True)
    return system.create_solution(iterate, "newton")._replace(objective=objective)


def _solve_with_cached_preconditioner(
    system: DualSystem, options: SolverOptions, cache: SolverCache
) -> DualSolution | None:
    """Reuse the last solve's preconditioner; if that fails, release its memory."""
    if (preconditioner := cache.preconditioner) is None:
        return None
    ratios = system.ridge / preconditioner.ridge
    if max(ratios.max(), 1 / ratios.min()) <= MAX_RIDGE_RATIO:
        iterate = system.create_iterate()
        improve_iterate(system, iterate, preconditioner, options.max_iter, 50)
        if iterate.error <= 1:
            return system.create_solution(iterate, preconditioner.solver)
    cache.preconditioner = None
    return None


def _list_factor_dtypes(system: DualSystem, options: SolverOptions) -> list[DTypeLike]:
    """List the precisions of the Cholesky factors to try, in order."""
    if options.method == "cg":
        return []
    dtypes = [
        dtype
        for dtype in system.dtypes
        if options.budget.can_allocate(costs.count_bytes_with_triangles(system, dtype))
    ]
    direct_costs = [costs.estimate_direct_cost(system, dtype) for dtype in dtypes]
    return dtypes[1:] if len(dtypes) == 2 and direct_costs[1] < direct_costs[0] else dtypes


def _solve_iteratively(
    system: DualSystem, options: SolverOptions, direct_cost: float, cache: SolverCache
) -> DualSolution | None:
    """Run conjugate gradients in float32, then in float64, while that beats `direct_cost`."""
    for dtype in system.dtypes:
        with suppress(NotPositiveDefiniteError):
            plan = plan_iteration(system, dtype, options, direct_cost)
            if plan.preconditioner is None:
                if plan.prefers_float64:
                    continue
                break
            iterate = system.create_iterate()
            max_remaining = direct_cost / plan.iteration_cost
            improve_iterate(system, iterate, plan.preconditioner, options.max_iter, max_remaining)
            if iterate.error <= 1:
                cache.preconditioner = plan.preconditioner
                return system.create_solution(iterate, "cg")
            del plan  # release its memory before the next one is built
    return None


def _store_kernel_if_cheaper(
    system: DualSystem, options: SolverOptions
) -> BlockedLowerTriangle | None:
    """Store K in float64 if its elements are so expensive that a few products repay that."""
    saving = costs.estimate_matvec_cost(system, np.float64)
    saving -= costs.estimate_matvec_cost(system, np.float64, is_stored=True)
    is_cheaper = 1.5 * saving > costs.estimate_storage_cost(system, np.float64)
    needed = costs.count_bytes_with_triangles(system, np.float64, 2)
    if is_cheaper and options.budget.can_allocate(needed):
        return system.operator.store_triangle()
    return None


def _create_definiteness_error(system: DualSystem) -> AccuracyError:
    cause = (
        "The kernel is indefinite (not positive semi-definite). Check a precomputed matrix, "
        "whose float32 rounding also needs a lower C; keep the poly kernel's coef0 at 0 or above."
    )
    if EPS * system.sensitivity > 1e-3:
        cause = f"Either {ILL_CONDITIONED_CAUSE} Or the kernel is indefinite."
    return AccuracyError(
        f"K + I/C is not positive definite at C = {1 / system.ridge.min():.3g}, "
        f"weights included. {cause}"
    )


def _create_accuracy_error(
    system: DualSystem, options: SolverOptions, tried_float64_factor: bool
) -> AccuracyError:
    if tried_float64_factor:
        return AccuracyError(
            f"At C = {1 / system.ridge.min():.3g}, weights included, the system is too "
            f"ill-conditioned for tol={options.tol:g} in float64: {ILL_CONDITIONED_CAUSE}"
        )
    needed = costs.count_bytes_with_triangles(system, np.float64)
    remedy = "use solver='auto'" if options.method == "cg" else f"raise max_memory to {needed:.2g}"
    return AccuracyError(
        f"The iteration stalled or reached max_iter={options.max_iter}, short of "
        f"tol={options.tol:g}: C is large, or the kernel is indefinite. Lower C, raise max_iter, "
        f"or {remedy} so that the matrix can be factored."
    )
