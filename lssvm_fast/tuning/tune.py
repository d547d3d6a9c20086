"""A tuned fit on a holdout plan: search, refine, refit, and gather the held-out outputs."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..inputs.problem import Problem
from ..kernels.function import Kernel
from ..solvers.options import AccuracyError, FitResult
from ..solvers.training import fit_model
from .approximations import ExactModelApproximator, choose_approximator
from .closed_form import ClosedFormEvaluator
from .folds import FoldEvaluator, convert_user_folds, create_folds
from .held_out import HeldOut
from .holdout_plan import MAX_FEATURES, HoldoutPlan
from .lattices import STEP, DataScales, create_lattice
from .options import SearchOptions
from .refinement import (
    confirm_serial_dependence,
    increase_rank,
    is_rank_too_low,
    try_alternative_base,
)
from .search import Search
from .trials import Evaluator, Trial, collect_cs

# The test rows after which further folds add little: to a search, and to calibration alone.
SEARCH_TEST_ROWS, CALIBRATION_TEST_ROWS = 10_000, 1500

# With many outputs, there are fewer folds: this bounds their rows times the outputs.
MAX_CALIBRATION_OUTPUTS = 10**8

# The maximum group size and number of class pairs for which the closed form beats real fits.
MAX_GROUP_ROWS, MAX_PAIRS = 1500, 2000


class SearchResult(NamedTuple):
    """The trials in order of gamma and C, and what was chosen from them."""

    trials: list[Trial]
    ranks: Array  # 1 for the best
    best_index: int
    best_score: float
    kernel: Kernel
    C: float | Array  # an array if there are several numeric outputs
    fit: FitResult
    held_out: HeldOut


def tune_on_plan(plan: HoldoutPlan, options: SearchOptions) -> SearchResult:
    """Search for C and gamma, and fit the best candidate on all rows."""
    return refit_best(*search_candidates(plan, options))


def search_candidates(plan: HoldoutPlan, options: SearchOptions) -> tuple[Search, Evaluator]:
    """Return the last pass of the search, and the evaluator whose outputs should calibrate."""
    scales = DataScales(plan)
    search = Search(create_lattice(plan, options, scales), _choose_evaluator(plan, options, scales))
    search.run_pattern_search()
    _require_finite_score(search)
    search = try_alternative_base(search, scales)
    search = confirm_serial_dependence(search)
    plan = search.evaluator.plan
    if not isinstance(search.evaluator, ClosedFormEvaluator):
        return search, search.evaluator
    if options.solver.loss != "squared":
        folds = create_folds(plan, CALIBRATION_TEST_ROWS)
        search = search.continue_with(FoldEvaluator(plan, options, folds), STEP)
        return search, search.evaluator
    fold_count = 5 * _has_many_pairs(plan.problem)
    if is_rank_too_low(search):
        search = increase_rank(search)
        assert isinstance(search.evaluator, ClosedFormEvaluator)
        if plan.problem.coding is None and search.evaluator.is_approximate:
            fold_count = 10  # its errors are too large for intervals; nine tenths come closer
    if not fold_count:
        return search, search.evaluator
    test_rows = min(CALIBRATION_TEST_ROWS, MAX_CALIBRATION_OUTPUTS // plan.problem.output_count + 1)
    return search, FoldEvaluator(plan, options, create_folds(plan, test_rows, fold_count))


def _has_many_pairs(problem: Problem) -> bool:
    is_pairwise = problem.coding is not None and problem.coding.scheme == "ovo"
    return is_pairwise and problem.output_count > MAX_PAIRS


def _choose_evaluator(plan: HoldoutPlan, options: SearchOptions, scales: DataScales) -> Evaluator:
    """Use the closed form, unless the user gave splits or real fits cost less."""
    approximator = None if options.split else choose_approximator(plan, options)
    has_large_groups = (
        isinstance(approximator, ExactModelApproximator)
        and np.bincount(plan.labels).max() > MAX_GROUP_ROWS
    )
    scores_many_pairs = options.scorer and _has_many_pairs(plan.problem)
    if approximator and not (has_large_groups or scores_many_pairs):
        return ClosedFormEvaluator(plan, options, scales, approximator)
    if options.maximizes_likelihood:
        raise ValueError(
            "scoring='log_marginal_likelihood' needs the closed form: cv=None, at most "
            f"{MAX_FEATURES:,} linear features or landmarks, and groups of at most "
            f"{MAX_GROUP_ROWS:,} rows."
        )
    if options.split:
        return FoldEvaluator(plan, options, convert_user_folds(plan, options))
    return FoldEvaluator(plan, options, create_folds(plan, SEARCH_TEST_ROWS))


def _require_finite_score(search: Search, cause: Exception | None = None) -> None:
    if np.isnan(search.best_trial.score):
        raise cause or ValueError(
            "No candidate has a finite held-out score. Either scoring is undefined on these "
            "test rows, or the kernel is indefinite or overflows, or every C is too large."
        )


def refit_best(search: Search, calibrator: Evaluator) -> SearchResult:
    """Fit the best candidate. If it misses `tol`, it fails, with all whose C is as large."""
    failure = None
    while True:
        _require_finite_score(search, failure)
        points = search.choose_points()[1]
        chosen = [search.trials[point].candidate for point in points]
        kernel, C = chosen[0].kernel, collect_cs(chosen)
        try:
            fit = fit_model(calibrator.plan.problem, kernel, C, calibrator.options.solver)
            held_out = calibrator.compute_held_out(chosen, fit.model)
            break
        except AccuracyError as error:
            failure = error
            search.reject_large_cs(float(np.max(C)))

    trials = search.earlier_trials | search.trials
    best_point = min(
        (point for point in search.trials if point[0] == points[0][0]),
        key=lambda point: trials[point].sort_key,
    )
    order = sorted(trials, key=lambda p: (trials[p].candidate.param_gamma, trials[p].candidate.C))
    keys = [(point != best_point, *trials[point].sort_key) for point in order]
    sorted_keys = sorted(keys)
    ranks = 1 + np.array([bisect_left(sorted_keys, key) for key in keys])
    score = np.mean([trials[point].scores[output] for output, point in enumerate(points)])
    return SearchResult(
        [trials[point] for point in order],
        ranks,
        order.index(best_point),
        float(score),
        kernel,
        C,
        fit,
        held_out,
    )
