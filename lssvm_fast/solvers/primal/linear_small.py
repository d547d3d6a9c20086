"""Small linear fits in one compiled call: the general path's time would be all interpreter."""

import numpy as np

from ..._native.small_linear import fit_small_linear
from ...inputs.problem import Problem
from ...linalg.moments import Moments
from ...parallel.threads import SERIAL_WORK
from ...prediction.linear_model import LARGE_TERM, LinearModel
from ..options import FitResult, SolverOptions
from .descent import MARGIN
from .newton import ROUNDING

MAX_SMALL_COLUMNS = 100  # features and targets together


def try_small_linear_fit(problem: Problem, C: float, options: SolverOptions) -> FitResult | None:
    """Return the fit of Newton's method, or None unless the problem is small and well-posed."""
    X = problem.X
    coding = problem.coding
    n, d = X.shape
    if not isinstance(X, np.ndarray) or n <= d or (coding and coding.scheme != "ovo"):
        return None
    if coding:
        targets = np.empty((n, 0))
        codes = problem.targets.astype(np.int64, copy=False)
        group_count = coding.n_classes
    else:
        targets = problem.targets
        codes = None
        group_count = 1
    size = d + targets.shape[1]
    work = n * (size + 8) ** 2 / 2 + group_count**2 * (d + 20) ** 3 / 12
    if size > MAX_SMALL_COLUMNS or work > SERIAL_WORK or options.max_iter < 2:
        return None
    if not options.budget.can_allocate(16 * (group_count + 4) * (size + 16) ** 2):
        return None
    max_condition = options.tol / MARGIN / ROUNDING
    result = fit_small_linear(
        X, targets, problem.weights, codes, group_count, 1 / C, max_condition, LARGE_TERM
    )
    if result is None:
        return None
    coef, intercept, objective, moment_fields = result
    model = LinearModel(coef, np.zeros(d), intercept)
    return FitResult(model, "newton", len(objective) - 1, objective, Moments(*moment_fields))
