"""Newton's method on the primal LS-SVM, from the moments of the features z.

    minimize  ½ wᵀPw + ½ Σ weight (z·w + b - y)²

P is I / C for the linear kernel, and K_mm / C for landmarks. The best b follows from the
means, which leaves H = P + ZᵀWZ on centered features. The objective is quadratic, so the first
step is exact but for rounding, and the second shows that the objective has stopped changing.

Rounding changes H_ij by about ε √(H_ii H_jj). A ridge of at least DAMPING · H_ii keeps that from
breaking the factorization. For landmarks it is part of the model. For the linear kernel it only
shortens the steps; and where rounding could move the outputs by more than the tolerance, the
steps are taken again with H applied through the rows themselves.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..._native.batched_primal import store_outputs
from ..._native.cg_steps import compute_dots
from ..._typing import Array
from ...inputs.class_coding import ClassCoding
from ...inputs.problem import Problem
from ...linalg.centering import CenteredTable, NotFiniteError
from ...linalg.cholesky import MAX_UNBLOCKED_SIZE, NotPositiveDefiniteError, factor_stack
from ...linalg.conjugate_gradients import LinearMap
from ...linalg.moments import Moments
from ...linalg.row_span import solve_in_span
from ...parallel.threads import get_thread_count, parallel_for
from ..options import AccuracyError, SolverOptions
from .descent import MARGIN, minimize_quadratics
from .normal_equations import Batch, Equations, build_equations, iterate_batches
from .outputs import sum_objectives

DAMPING = 1e-12
ROUNDING = 4e-15  # of a long sum of products, relative to the sum of their magnitudes
MAX_STEPS_FROM_MOMENTS = 12

# Adds up a function's results over all chunks of the training data.
type RowReducer = Callable[[Callable[[Problem], Any]], Any]


class PrimalSolution(NamedTuple):
    """Output m is coef[m] · (z - origin) + offset[m]."""

    coef: Array
    origin: Array
    offset: Array
    y_deviation: Array
    objective: Array


def solve_primal(
    moments: Moments,
    d: int,
    coding: ClassCoding | None,
    penalty: float | Array,
    options: SolverOptions,
    reduce_rows: RowReducer | None = None,
    is_underdetermined: bool = False,
) -> PrimalSolution:
    """Fit every output on `d` features under the penalty P, a matrix or a multiple of I.

    `reduce_rows` gives access to the rows, if they can be read again. If `is_underdetermined`, new
    rows may leave the span of the training rows, so w must be accurate in every direction.
    """
    if not moments.is_finite():
        raise NotFiniteError("X, its kernel or y is too large to square; rescale it.")
    output_count = coding.output_count if coding else moments.origin.shape[1] - d
    coef = np.empty((output_count, d))
    offset = np.empty(output_count)
    y_deviation = np.empty(output_count)
    heaviest = int(moments.weight.argmax())
    origin = moments.origin[heaviest, :d] + moments.offset[heaviest, :d]
    penalty_matrix, ridge = (penalty, 0.0) if isinstance(penalty, np.ndarray) else (None, penalty)
    histories: dict[int, list[float]] = {}

    def solve_batch(batch: Batch) -> None:
        equations = build_equations(moments, d, batch, penalty_matrix)
        newton = _NewtonSolver(equations, ridge, options)
        if not newton.solve_from_moments(is_underdetermined, reduce_rows is not None):
            if len(batch.groups) > 1:
                for system in range(len(batch.groups)):
                    solve_batch(batch.select_system(system))
                return
            newton.solve_from_rows(reduce_rows, batch.outputs.item(0))
        y_scatter, mean_squares = store_outputs(
            equations, newton.state.solution, batch.outputs, origin, coef, offset, y_deviation
        )
        history = [y_scatter + mean_squares]
        history += [max(y_scatter - gain, 0) for gain in newton.gains]
        histories[batch.outputs.item(0)] = history

    batches = list(iterate_batches(moments, d, coding))
    if len(batches) == 1 or (d > MAX_UNBLOCKED_SIZE and len(batches) < 2 * get_thread_count()):
        for batch in batches:
            solve_batch(batch)
    else:
        parallel_for(solve_batch, batches, output_count * (d + 20) ** 3 / 6, "Solving")
    objective = sum_objectives([histories[output] for output in sorted(histories)]) / 2
    return PrimalSolution(coef, origin, offset, y_deviation, objective)


class _NewtonSolver:
    """A batch of systems with H = matrix + ridge, and the factors of their damped forms."""

    def __init__(self, equations: Equations, ridge: float, options: SolverOptions) -> None:
        self.equations = equations
        self.options = options
        self.is_linear = ridge > 0
        for damping in (DAMPING, 100 * DAMPING, 10_000 * DAMPING):
            damped_ridge = np.maximum(damping * equations.magnitude, ridge or 1e-300)
            try:
                self.apply_inverse = factor_stack(equations.matrix, damped_ridge)
                break
            except NotPositiveDefiniteError:
                continue
        else:
            raise AccuracyError(
                "The Hessian is not positive definite, so the kernel is not either. "
                "A polynomial kernel needs coef0 >= 0."
            )
        self.ridge = ridge or damped_ridge

    def _take_steps(self, multiply_scatter: LinearMap, max_iter: int) -> None:
        self.state, self.gains = minimize_quadratics(
            self.equations.cross,
            lambda vectors: multiply_scatter(vectors) + self.ridge * vectors,
            self.apply_inverse,
            self.equations.y_scatter,
            self.options.tol,
            min(max_iter, self.options.max_iter),
        )

    def solve_from_moments(self, is_underdetermined: bool, can_refine: bool) -> bool:
        """Take Newton steps, and tell whether they meet the tolerance in every system."""
        equations = self.equations
        matrix = equations.matrix
        magnitude = equations.magnitude
        d = matrix.shape[1]
        max_steps = MAX_STEPS_FROM_MOMENTS if self.is_linear else 2
        self._take_steps(lambda vectors: vectors @ matrix, max_steps)
        if not self.is_linear:
            return True
        state = self.state
        # Rounding acts like a right-hand side of random signs; one more solve shows its effect.
        perturbation = self.apply_inverse(np.sqrt(magnitude) * _create_probe(d))
        variance = ROUNDING**2 * compute_dots(state.solution**2, magnitude)
        if is_underdetermined or not can_refine:
            coef_errors = variance * compute_dots(perturbation**2, magnitude)
            is_singular = (coef_errors > (10 * MARGIN) ** 2 * state.allowed).any(axis=1)
            for system in np.flatnonzero(is_singular):
                state.solution[system] = solve_in_span(
                    matrix[system], magnitude[system, 0], equations.cross[system], float(self.ridge)
                )
            # Moments do not record their row count, but their weight usually equals it.
            if (is_underdetermined or equations.weight.min() <= d) and is_singular.all():
                return True
        # The estimate is pessimistic, so a doubt is worth a pass over the rows but not a refusal.
        errors = variance * np.abs(compute_dots(perturbation @ matrix, perturbation))
        is_accurate = errors <= (state.allowed if can_refine else 100 * state.allowed)
        return not state.active_count and np.count_nonzero(is_accurate) == is_accurate.size

    def solve_from_rows(self, reduce_rows: RowReducer | None, output: int) -> None:
        """Solve the one system of this output again, with a pass over the rows for each step."""
        if reduce_rows is not None:
            multiply_chunk = partial(
                _multiply_scatter, output, self.equations.origin[0], self.equations.offset[0]
            )
            self._take_steps(
                lambda vectors: reduce_rows(partial(multiply_chunk, vectors[0]))[None],
                self.options.max_iter,
            )
            if not self.state.active_count:
                return
        remedy = "raise max_iter" if reduce_rows else "use fit, which can read the rows again"
        raise AccuracyError(
            "Columns are so nearly collinear that Newton's method cannot reach "
            f"tol={self.options.tol:g} at C={1 / float(self.ridge):g}. "
            f"Lower C, drop or difference such columns, raise tol, or {remedy}."
        )


@lru_cache(maxsize=4)
def _create_probe(d: int) -> Array:
    """Return numbers of mean square 1 that are distinct, so that no two equal columns cancel."""
    return np.sqrt(2) * np.cos(np.arange(d) ** 2.0)


def _multiply_scatter(
    output: int, origin: Array, offset: Array, vectors: Array, problem: Problem
) -> Array:
    if problem.coding and not (is_used := problem.coding.matrix[:, output] != 0).all():
        problem = problem.take(np.flatnonzero(is_used[problem.targets]))
    if not len(problem.targets):
        return np.zeros(vectors.shape)
    return CenteredTable(problem.X, problem.weights, origin, offset).multiply_scatter(vectors)
