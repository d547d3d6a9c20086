"""Tunes Huber's loss by reweighting: rows with large held-out errors lose weight in the search.

With the robust scale s of the held-out residuals r, a row's weight is multiplied by

    min(1, 4 s / |r|)² · min(1, 10 s / |r|)².

The first factor caps the row's squared error, and the second removes a gross error altogether.
Huber's own weights would start at 1.345 s. They favour whichever candidate gave the residuals,
so the search would never leave a model that is too smooth.
"""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..solvers.training import fit_model
from .held_out import HeldOut
from .holdout_plan import HoldoutPlan
from .options import SearchOptions
from .tune import SearchResult, tune_on_plan

CAP_THRESHOLD, GROSS_THRESHOLD = 4.0, 10.0

# The median of |z| for a standard normal z.
NORMAL_MEDIAN = 0.6745

MAX_ROUNDS = 4

# The search stops when no row's factor falls below this fraction of its last value.
MIN_FACTOR_RATIO = 0.25


def tune_huber(plan: HoldoutPlan, options: SearchOptions) -> SearchResult:
    """Alternate searches and reweighting, and then fit Huber's loss at the chosen candidate."""
    squared = replace(options, solver=replace(options.solver, loss="squared"))
    factors = np.ones(len(plan.problem.targets))
    for round_index in range(MAX_ROUNDS):
        result = tune_on_plan(plan.scale_weights(factors), squared)
        previous = factors.copy()
        held_out = result.held_out
        held_out = replace(held_out, weights=held_out.weights / factors[held_out.indices])
        factors[held_out.indices] = _compute_factors(held_out)
        if round_index and (factors > MIN_FACTOR_RATIO * previous).all():
            break
    fit = fit_model(plan.problem, result.kernel, result.C, options.solver)
    return result._replace(fit=fit, held_out=replace(held_out, variances=None))


def _compute_factors(held_out: HeldOut) -> Array:
    errors = np.abs(held_out.targets - held_out.outputs)
    medians = np.quantile(errors, 0.5, axis=0, weights=held_out.weights, method="inverted_cdf")
    scales = np.where(medians > 0, medians / NORMAL_MEDIAN, np.inf)
    ratios = np.clip((errors / scales).max(axis=1), 1, 1e30)
    return (np.minimum(1, CAP_THRESHOLD / ratios) * np.minimum(1, GROSS_THRESHOLD / ratios)) ** 2
