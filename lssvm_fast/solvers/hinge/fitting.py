"""The LS-SVM with the squared hinge loss.

For each output, with labels y = ±1:

    minimize  ½ ‖f‖² + C/2 Σ w max(0, 1 - y (f(x) + b))²

Rows outside the margin get the coefficient 0, and the model leaves them out. Exact models use the
compiled working set while its factor fits. Larger ones, and linear and landmark models, use the
general Newton driver.
"""

from dataclasses import replace

import numpy as np

from ..._typing import Array
from ...inputs.problem import Problem, Subproblem
from ...kernels.function import Kernel
from ...kernels.operators import KernelOperator
from ...prediction.kernel_model import KernelModel
from ..dual.system import DualSolution
from ..exact import ExactFit, compute_ridge, run_exact_fit
from ..newton.fitting import fit_by_newton
from ..options import FitResult, SolverOptions
from ..primal.fitting import is_primal_model
from .loss import SquaredHingeLoss
from .refitting import solve_by_refitting
from .working_set import SharedKernel, solve_working_set


def fit_squared_hinge(
    problem: Problem,
    kernel: Kernel,
    C: float | Array,
    options: SolverOptions,
    initial: FitResult | None = None,
) -> FitResult:
    """Fit every output to within `options.tol`, or raise an error that names the cause."""
    if is_primal_model(kernel, options):
        return fit_by_newton(SquaredHingeLoss, problem, kernel, C, options, initial)
    output_C = np.broadcast_to(C, problem.output_count)

    def fit_outputs(exact: ExactFit) -> FitResult:
        solver = _BinarySolver(exact, output_C, initial)
        budget = exact.options.budget.subtract_bytes(solver.shared.cache_bytes)
        exact.options = replace(exact.options, budget=budget)
        return exact.solve_subproblems(solver.solve_output, np.arange(problem.output_count))

    fit = run_exact_fit(fit_outputs, problem, kernel, options)
    assert isinstance(fit.model, KernelModel)
    return fit._replace(model=_keep_support_vectors(fit.model))


class _BinarySolver:
    """Solves the outputs of one exact fit, which share their kernel values."""

    def __init__(self, exact: ExactFit, C: Array, initial: FitResult | None) -> None:
        self._exact = exact
        self._C = C
        self._initial = initial.model if initial else None
        self.shared = SharedKernel(exact.operator, exact.options.budget)
        self._operator_rows = np.empty(len(exact.problem.targets), np.int64)
        self._operator_rows[exact.rows] = np.arange(len(exact.rows))

    def solve_output(
        self, operator: KernelOperator, subproblem: Subproblem, options: SolverOptions
    ) -> DualSolution:
        """Solve one output; `operator` is the kernel matrix of its own rows."""
        rows = self._operator_rows[subproblem.rows]
        labels = np.ascontiguousarray(subproblem.targets[:, 0])
        weights = self._exact.get_weights(subproblem.rows)
        ridge = compute_ridge(self._C[subproblem.outputs.item()], weights, len(rows))
        guess = self._extract_guess(subproblem)
        solution = None
        if options.method != "cg":
            solution = solve_working_set(self.shared, rows, labels, ridge, guess, options)
        return solution or solve_by_refitting(operator, labels, ridge, guess, options)

    def _extract_guess(self, subproblem: Subproblem) -> DualSolution | None:
        """Return the coefficients that the initial model has for the subproblem's rows."""
        model = self._initial
        if not isinstance(model, KernelModel):
            return None
        output = subproblem.outputs.item()
        _, own_indices, center_indices = np.intersect1d(
            subproblem.rows, model.support, assume_unique=True, return_indices=True
        )
        columns: Array | int = output
        if model.class_ends is not None:
            first, second = self._exact.problem.targets[subproblem.rows[[0, -1]]]
            columns = np.where(subproblem.targets[own_indices, 0] < 0, second - 1, first)
        alpha = np.zeros((len(subproblem.rows), 1))
        alpha[own_indices, 0] = model.coef[center_indices, columns]
        return DualSolution(alpha, model.intercept[subproblem.outputs], "newton", 0)


def _keep_support_vectors(model: KernelModel) -> KernelModel:
    """Drop the centers whose coefficients are all 0."""
    kept = np.flatnonzero(model.coef.any(axis=1))
    return replace(
        model,
        centers=model.centers[kept],
        support=model.support[kept],
        coef=model.coef[kept],
        class_ends=None if model.class_ends is None else kept.searchsorted(model.class_ends),
    )
