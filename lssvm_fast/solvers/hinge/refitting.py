"""Problems with too many support vectors for a factor: each Newton step is an iterative solve.

Steps are expensive, so the first starts from the solution for a low-rank kernel. With
K ≈ FᵀF + diag(r), that is a linear model on the columns of F, with the ridge D + r.
"""

from dataclasses import replace

import numpy as np

from ..._typing import Array
from ...inputs.class_coding import ClassCoding
from ...inputs.problem import Problem
from ...kernels.function import Kernel
from ...kernels.operators import KernelOperator
from ...kernels.partial_cholesky import PartialCholesky
from ...prediction.evaluation import apply_model
from ..dual.subproblems import solve_one
from ..dual.system import DualSolution
from ..newton.driver import minimize_loss
from ..newton.fitting import fit_by_newton
from ..options import AccuracyError, SolverOptions
from .loss import SquaredHingeLoss

# Once no more than this fraction of the active rows changes, later steps are solved to `tol`.
NEARLY_FINAL_FRACTION = 0.005

# The low-rank problem: its rank, the rows that it needs for each unit of rank, and its tolerance.
MAX_PILOT_RANK = 512
MIN_ROWS_PER_RANK = 25
PILOT_TOL = 1e-2


class ActiveRowsLeastSquares:
    """Exact fits on the rows with positive curvature; each starts from the last solution."""

    def __init__(self, operator: KernelOperator, ridge: Array, options: SolverOptions) -> None:
        self._operator = operator
        self._ridge = ridge
        self._options = options
        self._is_active = np.zeros(len(ridge), bool)
        self.is_iterative = True
        self.solution: DualSolution | None = None

    def fit_response(self, curvature: Array, response: Array, tol: float) -> Array:
        """Fit `response`, and return the model's outputs on all rows."""
        active = np.flatnonzero(curvature)
        changed_count = np.count_nonzero(self._is_active != (curvature > 0))
        self._is_active = curvature > 0
        # Each step builds a preconditioner, so near the end a loose one would only add a step.
        self.is_iterative &= bool(changed_count > NEARLY_FINAL_FRACTION * len(active))
        solution = solve_one(
            self._operator.take_subset(active),
            self._ridge[active] / curvature[active],
            response[active],
            replace(self._options, tol=tol),
            self.solution
            and self.solution._replace(alpha=self.solution.alpha[active], outputs=None),
        )
        alpha = np.zeros_like(response)
        alpha[active] = solution.alpha
        self.solution = solution._replace(alpha=alpha)
        self.outputs = self._operator.multiply(alpha) + solution.intercept
        return self.outputs


def solve_by_refitting(
    operator: KernelOperator,
    labels: Array,
    ridge: Array,
    guess: DualSolution | None,
    options: SolverOptions,
) -> DualSolution:
    """Solve one binary problem, with each Newton step handed to the squared loss's solvers."""
    solver = ActiveRowsLeastSquares(operator, ridge, options)
    loss = SquaredHingeLoss(labels, ridge.min() / ridge, options)
    if guess is None:
        loss.initialize(solver, _estimate_outputs(operator, labels, ridge, options))
    else:
        loss.initialize(solver, (operator.multiply(guess.alpha) + guess.intercept)[:, 0])
    step_count = minimize_loss(loss, solver, options)
    assert solver.solution is not None
    return solver.solution._replace(n_iter=step_count, objective=None, outputs=None)


def _estimate_outputs(
    operator: KernelOperator, labels: Array, ridge: Array, options: SolverOptions
) -> Array | None:
    """Return the outputs for a low-rank kernel, or None if memory or precision rules that out."""
    rank = min(MAX_PILOT_RANK, operator.size // MIN_ROWS_PER_RANK)
    factor_bytes = 8 * rank * operator.size  # in float32, and its transpose
    if not options.budget.can_allocate(2 * factor_bytes) or operator.diagonal().max() > 1e12:
        return None
    factor = PartialCholesky(operator.astype(np.float32), rank, ridge.min() / ridge)
    while factor.grow(1 + rank // 4):
        pass
    if not len(factor.factor):
        return None
    features = np.ascontiguousarray(factor.factor.T)
    weights = 1 / (ridge + factor.residual)
    problem = Problem(features, (labels > 0).astype(np.int64), weights, ClassCoding("ovo", 2))
    kernel = Kernel("linear", np.ones(features.shape[1]))
    pilot_options = SolverOptions(PILOT_TOL, budget=options.budget.subtract_bytes(factor_bytes))
    try:
        model = fit_by_newton(SquaredHingeLoss, problem, kernel, 1.0, pilot_options).model
    except AccuracyError, MemoryError:
        return None
    outputs = apply_model(model, features, lambda outputs: outputs[:, 0])
    # A support vector's own term, r α, belongs to its output too.
    return outputs + factor.residual * weights * labels * np.maximum(1 - labels * outputs, 0)
