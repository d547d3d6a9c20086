"""Tunes a kernel whose gamma is learned for each feature."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._typing import Array, Table
from ..kernels.function import Kernel
from .folds import FoldEvaluator, convert_user_folds, create_folds
from .holdout_plan import HoldoutPlan
from .options import SearchOptions
from .tune import CALIBRATION_TEST_ROWS, SearchResult, search_candidates

# `metric.gamma.learn_gamma`, of a higher layer: (kernel, X, targets, weights, C, seed) -> kernel.
type GammaLearner = Callable[[Kernel, Table, Array, Array, float, int], Kernel]

MAX_ROWS = 2000


def tune_learned_gamma(
    plan: HoldoutPlan,
    options: SearchOptions,
    learn_gamma: GammaLearner,
    tune: Callable[[HoldoutPlan, SearchOptions], SearchResult],
) -> SearchResult:
    """Learn gamma, search its multiples with `tune`, and calibrate on folds that learn it anew."""
    search = search_candidates(
        plan, replace(options, solver=replace(options.solver, loss="squared"))
    )[0]
    start = search.best_trial.candidate
    plan = search.evaluator.plan
    problem = plan.problem

    def learn_kernel(entries: Array) -> Kernel:
        distinct = np.unique(plan.distinct_indices[entries])
        if plan.strategy == "duplicates":  # the likelihood would take replicates for independent
            distinct = distinct[np.sort(np.unique(plan.labels[distinct], return_index=True)[1])]
        distinct = distinct[:MAX_ROWS]
        rows = plan.rows[distinct]
        targets = problem.targets[rows]
        if problem.coding is None:
            targets = targets / plan.output_scales
        else:
            targets = 1.0 * (targets[:, None] == np.unique(targets))
        weights = plan.weights[distinct]
        return learn_gamma(start.kernel, problem.X[rows], targets, weights, start.C, options.seed)

    learned = learn_kernel(np.arange(len(plan.indices)))
    result = tune(plan, replace(options, base=learned, alternative_base=None))
    if options.split:
        folds = convert_user_folds(plan, options)
    else:
        folds = create_folds(plan, CALIBRATION_TEST_ROWS)
    best = result.trials[result.best_index].candidate
    kernels = [learn_kernel(train) for train, _ in folds]
    kernels = [replace(kernel, gamma=best.param_gamma * kernel.gamma) for kernel in kernels]
    chosen = [best._replace(C=C) for C in np.atleast_1d(result.C)]
    held_out = FoldEvaluator(plan, options, folds).compute_held_out(chosen, None, kernels)
    return result._replace(held_out=held_out)
