"""The solver interface: what every solver is given, and what it returns or raises.

A solver is a function `(problem, kernel, C, options, initial) -> FitResult`. `C` is a number, or
an array with one value for each output. `initial` is None, or an earlier result for the same
problem with another C or kernel; it affects the run time only.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..inputs.problem import Problem
from ..kernels.function import Kernel
from ..linalg.moments import Moments
from ..parallel.memory import MemoryBudget
from ..prediction.kernel_model import Model

SOLVERS = ("auto", "cholesky", "newton", "cg")


class AccuracyError(np.linalg.LinAlgError):
    """No solution could be shown to meet the tolerance."""


class LandmarkOptions(NamedTuple):
    """The number of landmarks to choose, and the seed of the choice."""

    size: int
    seed: int


@dataclass(frozen=True)
class SolverOptions:
    """Everything that a fit depends on besides the problem, the kernel and C."""

    tol: float = 1e-6  # the error allowed in decision values, relative to the largest
    max_iter: int = 1000
    budget: MemoryBudget = field(default_factory=MemoryBudget)
    method: str = "auto"  # a member of SOLVERS
    loss: str = "squared"  # a key of training.LOSSES
    landmarks: LandmarkOptions | None = None
    keep_state: bool = False  # fill in FitResult.linearizations or FitResult.solve_again


class Linearization(NamedTuple):
    """An output's optimum as a squared-loss fit of `response`, with weights times `curvature`."""

    rows: Array  # indices into the problem; the other fields have one element for each
    outputs: Array
    curvature: Array
    response: Array


class FitResult(NamedTuple):
    """A model, and how it was found."""

    model: Model
    solver: str
    n_iter: int
    # For solver="newton": the objective, summed over the outputs, before and after each iteration.
    objective: Array | None = None
    # For a linear or landmark model that was fitted from one set of moments: those moments.
    moments: Moments | None = None
    # For a dense linear model without moments: the weighted means of X, if they came at no cost.
    column_means: Array | None = None
    # For Huber's loss: each output's robust standard deviation of the residuals.
    scale: Array | None = None
    # With `keep_state` and a loss on the Newton driver: an entry for each output index.
    linearizations: dict[int, Linearization] | None = None
    # With `keep_state` and the squared loss: fits other targets, of shape (n, k), on the same rows.
    solve_again: Callable[[Array], FitResult] | None = None


type Solver = Callable[[Problem, Kernel, float | Array, SolverOptions, FitResult | None], FitResult]
