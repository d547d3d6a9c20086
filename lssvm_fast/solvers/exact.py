"""Exact kernel fits: every training row of an output is one of its centers.

Under the squared loss each output solves (K + diag(1 / (C w))) α + b = y with Σα = 0.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._typing import Array
from ..inputs.class_coding import list_class_pairs
from ..inputs.dense_conversion import to_dense
from ..inputs.problem import Problem, Subproblem
from ..kernels.factory import create_kernel_operator
from ..kernels.function import Kernel
from ..kernels.operators import KernelOperator
from ..kernels.precomputed import require_symmetric
from ..prediction.kernel_model import KernelModel
from .dual.centered_operator import CenteredKernelOperator
from .dual.pairwise import solve_pairs
from .dual.subproblems import solve_each, solve_one
from .dual.system import DualSolution, SolverCache, merge_solutions
from .options import AccuracyError, FitResult, SolverOptions

# The maximum number of rows in one dual system. A product with K then takes about a CPU minute.
MAX_EXACT_ROWS = 250_000

# K - 1 is worth a second attempt only if its centered diagonal is below this fraction of K's.
MAX_OFFSET_MAGNITUDE = 0.5

NEGLIGIBLE_MODEL_BYTES = 2**14

LANDMARK_REMEDY = "Set n_landmarks (say 2000) for an approximate model, or use kernel='linear'."

# Solves one subproblem, given the kernel matrix of its rows.
type SubproblemSolver = Callable[[KernelOperator, Subproblem, SolverOptions], DualSolution]


def compute_ridge(C: float, weights: Array | None, row_count: int) -> Array:
    """Return the diagonal 1 / (C w)."""
    if weights is None:
        return np.full(row_count, 1 / max(C, 1e-150))
    # Rows below the floor have no effect on the model, and it keeps squares finite.
    return 1 / np.maximum(C * weights, 1e-150)


class ExactFit:
    """The centers of an exact model and their kernel matrix, on which any loss can be solved."""

    def __init__(self, problem: Problem, kernel: Kernel, options: SolverOptions) -> None:
        self.problem = problem
        self.kernel = kernel
        self.rows = problem.get_weighted_rows()
        self.class_sizes = None
        coding = problem.coding
        column_count = problem.output_count
        system_size = len(self.rows)
        if coding is not None and coding.scheme == "ovo" and coding.n_classes > 2:
            self.rows = self.rows[np.argsort(problem.targets[self.rows], kind="stable")]
            self.class_sizes = np.bincount(problem.targets[self.rows])
            column_count = coding.n_classes - 1
            system_size = int(np.sort(self.class_sizes)[-2:].sum())
        model_bytes = 8 * len(self.rows) * column_count
        if not kernel.family.is_precomputed:
            model_bytes += 8 * problem.X.size
        options.budget.require_bytes(
            model_bytes, f"An exact model of {len(self.rows):,} rows", LANDMARK_REMEDY
        )
        if system_size > MAX_EXACT_ROWS:
            raise ValueError(
                f"An exact fit takes at most {MAX_EXACT_ROWS:,} rows in one system, as its time "
                f"grows at least as n², but this one has {system_size:,}. {LANDMARK_REMEDY}"
            )
        self.operator = _create_operator(problem, kernel, self.rows, options)
        self.options = options
        if model_bytes > NEGLIGIBLE_MODEL_BYTES:
            self.options = replace(options, budget=options.budget.subtract_bytes(model_bytes))

    def get_weights(self, rows: Array) -> Array | None:
        """Return the weights of these rows of the problem."""
        return None if self.problem.weights is None else self.problem.weights[rows]

    def solve_subproblems(
        self, solve: SubproblemSolver, output_keys: Array | None, pair_ridge: Array | None = None
    ) -> FitResult:
        """Run `solve` on every subproblem, and assemble the model.

        Outputs share a subproblem only if their `output_keys` are equal. With `pair_ridge`,
        pairs of classes are plain linear systems, which can share work.
        """
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if self.class_sizes is None:
                solution = self._solve_listed(solve, self.problem.list_subproblems(output_keys))
            else:
                solution = solve_pairs(
                    self.operator,
                    self.class_sizes,
                    lambda operator, pair, options: solve(
                        operator, pair._replace(rows=self.rows[pair.rows]), options
                    ),
                    pair_ridge,
                    self.options,
                )
        class_ends = None if self.class_sizes is None else self.class_sizes.cumsum()
        intercept = solution.intercept
        if isinstance(self.operator, CenteredKernelOperator):
            intercept = intercept + self._sum_by_output(self.operator.shifts, solution.alpha)
        centers = self.operator.centers
        model = KernelModel(self.kernel, centers, self.rows, solution.alpha, intercept, class_ends)
        return FitResult(model, solution.solver, solution.n_iter, solution.objective)

    def _sum_by_output(self, values: Array, alpha: Array) -> Array:
        """Return Σ_i values_i α_i for each output."""
        if self.class_sizes is None:
            return values @ alpha
        class_starts = self.class_sizes.cumsum() - self.class_sizes
        sums = np.add.reduceat(values[:, None] * alpha, class_starts)
        first, second = list_class_pairs(len(class_starts))
        return sums[first, second - 1] + sums[second, first]

    def _solve_listed(self, solve: SubproblemSolver, subproblems: list[Subproblem]) -> DualSolution:
        if len(subproblems) == 1 and len(subproblems[0].rows) == len(self.rows):
            return solve(self.operator, subproblems[0], self.options)
        output_count = sum(len(subproblem.outputs) for subproblem in subproblems)
        alpha = np.zeros((len(self.rows), output_count))
        intercept = np.zeros(output_count)
        reports: dict[int, DualSolution] = {}

        def solve_indexed(index: int, options: SolverOptions) -> None:
            subproblem = subproblems[index]
            indices = self.rows.searchsorted(subproblem.rows)
            operator = self.operator
            if len(indices) < operator.size:
                operator = operator.take_subset(indices)
            solution = solve(operator, subproblem, options)
            alpha[np.ix_(indices, subproblem.outputs)] = solution.alpha
            intercept[subproblem.outputs] = solution.intercept
            reports[index] = solution._replace(alpha=alpha, outputs=None)

        sizes = [len(subproblem.rows) for subproblem in subproblems]
        solve_each(solve_indexed, sizes, self.operator, self.options)
        return merge_solutions([reports[index] for index in sorted(reports)], alpha, intercept)


def run_exact_fit(
    fit: Callable[[ExactFit], FitResult], problem: Problem, kernel: Kernel, options: SolverOptions
) -> FitResult:
    """Call `fit`; if K has too few digits for `options.tol`, call it again on K - 1."""
    exact = ExactFit(problem, kernel, options)
    try:
        return fit(exact)
    except AccuracyError:
        if kernel.is_offset or not kernel.family.is_stationary:
            raise
        exact = ExactFit(problem, replace(kernel, is_offset=True), options)
        if exact.operator.diagonal().mean() > MAX_OFFSET_MAGNITUDE:
            raise
    return fit(exact)


def fit_exact(
    problem: Problem,
    kernel: Kernel,
    C: float | Array,
    options: SolverOptions,
    initial: FitResult | None = None,
) -> FitResult:
    """Fit the squared loss to within `options.tol`, or raise an error that names the cause."""
    return run_exact_fit(
        lambda exact: _fit_squared_loss(
            exact, C, initial, SolverCache() if options.keep_state else None
        ),
        problem,
        kernel,
        options,
    )


def _fit_squared_loss(
    exact: ExactFit, C: float | Array, initial: FitResult | None, cache: SolverCache | None
) -> FitResult:
    is_shared = not isinstance(C, np.ndarray)

    def solve_subproblem(
        operator: KernelOperator, subproblem: Subproblem, options: SolverOptions
    ) -> DualSolution:
        own_C = C[subproblem.outputs[0]] if isinstance(C, np.ndarray) else C
        ridge = compute_ridge(own_C, exact.get_weights(subproblem.rows), operator.size)
        guess = _extract_guess(initial, exact, subproblem)
        own_cache = cache if is_shared and operator is exact.operator else None
        solution = solve_one(operator, ridge, subproblem.targets, options, guess, own_cache)
        if solution.objective is None:
            return solution
        return solution._replace(objective=solution.objective / own_C)

    pair_ridge = None
    if exact.class_sizes is not None and not isinstance(C, np.ndarray):
        pair_ridge = compute_ridge(C, exact.get_weights(exact.rows), len(exact.rows))
    fit = exact.solve_subproblems(
        solve_subproblem, None if is_shared else np.asarray(C), pair_ridge
    )
    if cache is None:
        return fit
    return fit._replace(solve_again=partial(_solve_again, exact, C, cache))


def _solve_again(
    exact: ExactFit, C: float | Array, cache: SolverCache, targets: Array
) -> FitResult:
    problem = replace(exact.problem, targets=targets, coding=None)
    if exact.class_sizes is not None:  # the pairs had no factor of the whole matrix
        return fit_exact(problem, exact.kernel, C, exact.options)
    exact.problem = problem
    return _fit_squared_loss(exact, C, None, cache)


def _extract_guess(
    initial: FitResult | None, exact: ExactFit, subproblem: Subproblem
) -> DualSolution | None:
    """Return the coefficients that `initial` has for the subproblem, if it has the same centers."""
    if initial is None or exact.class_sizes is not None:
        return None
    model = initial.model
    if not isinstance(model, KernelModel) or not np.array_equal(model.support, exact.rows):
        return None
    alpha = model.coef[np.ix_(exact.rows.searchsorted(subproblem.rows), subproblem.outputs)]
    return DualSolution(alpha, model.intercept[subproblem.outputs], initial.solver, 0)


def _create_operator(
    problem: Problem, kernel: Kernel, rows: Array, options: SolverOptions
) -> KernelOperator:
    """Return the kernel matrix of these rows, with the model's own copy of them."""
    X = problem.X
    if kernel.family.is_precomputed:
        X = require_symmetric(to_dense(X, options.budget))
    operator = create_kernel_operator(kernel, X, rows, budget=options.budget)
    family = kernel.family
    if (family.is_linear or family.is_polynomial) and not operator.diagonal().max() < 1e290:
        raise ValueError(
            f"kernel={kernel.name!r} overflows on X. Standardize the columns, or lower the degree."
        )
    return CenteredKernelOperator(operator) if kernel.is_offset else operator
