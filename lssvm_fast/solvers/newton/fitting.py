"""Runs the Newton driver on each output of a problem, for exact, linear and landmark models."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..._typing import Array
from ...inputs.problem import Problem, Subproblem
from ...kernels.function import Kernel
from ...kernels.operators import KernelOperator
from ...parallel.threads import track_progress
from ...prediction.evaluation import apply_model
from ..dual.small import MAX_SMALL_SIZE
from ..dual.subproblems import solve_one
from ..dual.system import DualSolution, SolverCache
from ..exact import compute_ridge, run_exact_fit
from ..options import FitResult, Linearization, SolverOptions
from ..primal.fitting import PrimalSolver, create_primal_solver, is_primal_model
from ..primal.outputs import join_fits, mix_outputs
from .driver import LeastSquaresSolver, Loss, minimize_loss

# Takes one output's targets and weights, and the options.
type LossFactory = Callable[[Array, Array, SolverOptions], Loss]

# The vectors of a loss, its subproblem and its least-squares fits.
BYTES_PER_ROW = 160


class DualLeastSquares:
    """Exact fits on one kernel matrix; each starts from the last solution and preconditioner."""

    def __init__(
        self, operator: KernelOperator, C: float, weights: Array, options: SolverOptions
    ) -> None:
        self._operator = operator
        self._C = C
        self._weights = weights
        self._options = options
        self._cache = SolverCache()
        self.solution: DualSolution | None = None
        self.is_iterative = operator.size > MAX_SMALL_SIZE and options.method != "newton"

    def fit_response(self, curvature: Array, response: Array, tol: float) -> Array:
        """Fit each column of `response`, and return the model's outputs on the rows."""
        ridge = compute_ridge(self._C, self._weights * curvature, len(curvature))
        guess = self.solution
        if guess is not None and guess.alpha.shape != response.shape:
            guess = None
        options = replace(self._options, tol=tol)
        self.solution = solve_one(self._operator, ridge, response, options, guess, self._cache)
        assert self.solution.outputs is not None
        self.outputs = self.solution.outputs
        return self.outputs


class PrimalLeastSquares:
    """Linear or landmark fits on fixed rows."""

    def __init__(
        self, solve: PrimalSolver, problem: Problem, C: float, options: SolverOptions
    ) -> None:
        self._solve = solve
        self._problem = problem
        self._C = C
        self._options = options
        self.fit: FitResult | None = None

    @property
    def is_iterative(self) -> bool:
        """Whether the last fit used conjugate gradients."""
        return self.fit is not None and self.fit.solver == "cg"

    def fit_response(self, curvature: Array, response: Array, tol: float) -> Array:
        """Fit each column of `response`, and return the model's outputs on the rows."""
        weights = self._problem.weights
        weights = curvature if weights is None else weights * curvature
        problem = Problem(self._problem.X, response, weights)
        options = replace(self._options, tol=tol)
        self.fit = self._solve(problem, self._C, options)._replace(moments=None)
        self.outputs = apply_model(self.fit.model, problem.X, lambda outputs: outputs)
        return self.outputs


class _OutputFitter:
    """Minimizes the loss for single outputs, and collects what the result reports about them."""

    def __init__(
        self, create_loss: LossFactory, problem: Problem, initial: FitResult | None
    ) -> None:
        self._create_loss = create_loss
        self._problem = problem
        self._initial = (initial.linearizations if initial else None) or {}
        self.scales: dict[int, float] = {}
        self.linearizations: dict[int, Linearization] = {}

    def get_weights(self, rows: Array) -> Array:
        weights = self._problem.weights
        return np.ones(len(rows)) if weights is None else weights[rows]

    def fit_output(
        self, subproblem: Subproblem, solver: LeastSquaresSolver, options: SolverOptions
    ) -> tuple[Loss, int]:
        """Leave `solver` with the last least-squares fit; return the loss and the step count."""
        rows = subproblem.rows
        output = subproblem.outputs.item()
        loss = self._create_loss(subproblem.targets[:, 0], self.get_weights(rows), options)
        earlier = self._initial.get(output)
        guess = earlier.outputs if earlier and np.array_equal(earlier.rows, rows) else None
        step_count = 1 if loss.initialize(solver, guess) else minimize_loss(loss, solver, options)
        if loss.scale is not None:
            self.scales[output] = loss.scale
        if options.keep_state:
            outputs = solver.outputs @ loss.mixture + loss.shift
            response = loss.response @ loss.mixture + loss.shift
            self.linearizations[output] = Linearization(rows, outputs, loss.curvature, response)
        return loss, step_count


def fit_by_newton(
    create_loss: LossFactory,
    problem: Problem,
    kernel: Kernel,
    C: float | Array,
    options: SolverOptions,
    initial: FitResult | None = None,
) -> FitResult:
    """Fit every output under the loss that `create_loss` builds; see `options.py` for the rest."""
    options = _reserve_memory(problem, kernel, options)
    fitter = _OutputFitter(create_loss, problem, initial)
    fit_outputs = _fit_primal if is_primal_model(kernel, options) else _fit_exact
    fit = fit_outputs(fitter, problem, kernel, np.broadcast_to(C, problem.output_count), options)
    scale = np.array([fitter.scales[output] for output in sorted(fitter.scales)])
    return fit._replace(
        scale=scale if len(scale) else None, linearizations=fitter.linearizations or None
    )


def _reserve_memory(problem: Problem, kernel: Kernel, options: SolverOptions) -> SolverOptions:
    row_count = len(problem.targets)
    outputs_per_row = problem.output_count
    if problem.coding and problem.coding.scheme == "ovo":
        outputs_per_row = problem.coding.n_classes - 1
    needed = row_count * (BYTES_PER_ROW + outputs_per_row * (16 + 32 * options.keep_state))
    takes_subsets = outputs_per_row < problem.output_count or (
        problem.weights is not None and not problem.weights.all()
    )
    if takes_subsets and is_primal_model(kernel, options):
        needed += (12 if sparse.issparse(problem.X) else 8) * problem.X.size
    options.budget.require_bytes(
        needed,
        f"Fitting {row_count:,} rows with loss={options.loss!r}",
        "Use loss='squared' or fewer rows, or raise max_memory.",
    )
    return replace(options, budget=options.budget.subtract_bytes(needed))


def _fit_exact(
    fitter: _OutputFitter, problem: Problem, kernel: Kernel, C: Array, options: SolverOptions
) -> FitResult:
    def solve_output(
        operator: KernelOperator, subproblem: Subproblem, own_options: SolverOptions
    ) -> DualSolution:
        weights = fitter.get_weights(subproblem.rows)
        solver = DualLeastSquares(operator, C[subproblem.outputs.item()], weights, own_options)
        loss, step_count = fitter.fit_output(subproblem, solver, own_options)
        assert solver.solution is not None
        mixture = loss.mixture[:, None]
        alpha = solver.solution.alpha @ mixture
        intercept = solver.solution.intercept @ mixture + loss.shift
        return DualSolution(alpha, intercept, solver.solution.solver, step_count)

    outputs = np.arange(problem.output_count)
    return run_exact_fit(
        lambda exact: exact.solve_subproblems(solve_output, outputs), problem, kernel, options
    )


def _fit_primal(
    fitter: _OutputFitter, problem: Problem, kernel: Kernel, C: Array, options: SolverOptions
) -> FitResult:
    solve = create_primal_solver(problem, kernel, options)
    subproblems = problem.list_subproblems(np.arange(problem.output_count))
    fits = []
    with track_progress("Outputs" if len(subproblems) > 1 else None, len(subproblems)) as advance:
        for subproblem in subproblems:
            is_whole = len(subproblem.rows) == len(problem.targets)
            rows = problem if is_whole else problem.take(subproblem.rows)
            solver = PrimalLeastSquares(solve, rows, C[subproblem.outputs.item()], options)
            loss, step_count = fitter.fit_output(subproblem, solver, options)
            assert solver.fit is not None
            model = mix_outputs(solver.fit.model, loss.mixture, loss.shift)
            fits.append(FitResult(model, solver.fit.solver, step_count))
            advance(1)
    return join_fits(fits, [subproblem.outputs for subproblem in subproblems])
