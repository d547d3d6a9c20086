"""Newton's method for one output of  ½‖f‖² + C Σ w ρ(y, f(x)),  for any convex loss ρ.

With the influence g = -∂ρ/∂f and the curvature h = ∂²ρ/∂f² at the current f, a Newton step is the
squared-loss fit of the working response f + g / h with the weights w h. So every kernel, solver
and kind of model serves every loss.
"""

import os
import warnings
from abc import ABC, abstractmethod
from typing import Protocol

from sklearn.exceptions import ConvergenceWarning

from ..._typing import Array
from ...parallel.threads import track_progress
from ..options import SolverOptions

MAX_NEWTON_STEPS = 100

# The tolerance of an iterative least-squares solver far from the optimum.
MAX_INNER_TOL = 1e-3

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


class LeastSquaresSolver(Protocol):
    """Fits the squared loss repeatedly on fixed rows, and keeps the last model."""

    outputs: Array  # of the last fit

    @property
    def is_iterative(self) -> bool:
        """Whether a larger `tol` saves time."""

    def fit_response(self, curvature: Array, response: Array, tol: float) -> Array:
        """Fit each column of `response`, and return the model's outputs on the rows."""


class Loss(ABC):
    """A loss on the rows of one output, with the current iterate of its minimization."""

    curvature: Array  # (n,), positive
    response: Array  # (n, k)
    # The solution is `mixture` times the k outputs of the last least-squares fit, plus `shift`.
    mixture: Array
    shift: float = 0.0
    scale: float | None = None  # of the residuals, if the loss estimates one

    @abstractmethod
    def initialize(self, solver: LeastSquaresSolver, outputs: Array | None) -> bool:
        """Set the iterate, near `outputs` if given. Return True if that already found the fit."""

    @abstractmethod
    def linearize(self) -> None:
        """Set `curvature` and `response` for the current iterate."""

    @abstractmethod
    def search_step(self, outputs: Array) -> float:
        """Choose the step's free parameter, given the outputs of the least-squares fit."""

    @abstractmethod
    def take_step(self, outputs: Array, step: float) -> float:
        """Update the iterate, and estimate the solution's error relative to its largest value."""

    def check_convergence(self, error: float, tol: float) -> bool:
        """Tell whether the solution is final."""
        return error <= tol


def minimize_loss(loss: Loss, solver: LeastSquaresSolver, options: SolverOptions) -> int:
    """Take Newton steps from the loss's iterate until convergence, and return their number."""
    max_steps = min(options.max_iter, MAX_NEWTON_STEPS)
    error = 1.0
    with track_progress("Newton steps") as advance:
        for step_count in range(1, max_steps + 1):
            inner_tol = options.tol
            if solver.is_iterative:
                inner_tol = max(options.tol, min(MAX_INNER_TOL, min(error, 1) ** 2))
            loss.linearize()
            outputs = solver.fit_response(loss.curvature, loss.response, inner_tol)
            step = loss.search_step(outputs)
            error = loss.take_step(outputs, step)
            advance(1)
            if loss.check_convergence(error, options.tol) and inner_tol == options.tol:
                return step_count
    warnings.warn(
        f"loss={options.loss!r} had not converged at its limit of {max_steps} refits (max_iter, or "
        f"{MAX_NEWTON_STEPS} at most): the relative error is about {error:.2g}, and "
        f"tol={options.tol:g}.",
        ConvergenceWarning,
        skip_file_prefixes=(_PACKAGE_DIRECTORY,),
    )
    return max_steps
