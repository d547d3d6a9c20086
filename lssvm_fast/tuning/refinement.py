"""Later passes of a search. Each checks one assumption, and continues the search if it fails."""

import math
from dataclasses import replace

import numpy as np

from .approximations import ExactModelApproximator
from .closed_form import ClosedFormEvaluator
from .lattices import DataScales, create_lattice
from .search import Search

# The fall in the logarithm of the error for which the other base gamma replaces the first.
MIN_BASE_GAIN = 0.01

# Base gammas whose ratios all lie within this factor of one another are not compared.
MIN_BASE_RATIO = 4

# Residuals of adjacent rows are dependent above this correlation, plus two standard errors.
MIN_AUTOCORRELATION = 0.05

# The rank is too low if halving it moves the error by this fraction. For classes it must also
# move by this fraction of the variance: below that, hardly a decision changes.
MAX_RELATIVE_CHANGE, MAX_CLASSIFIER_CHANGE = 0.12, 0.01

# The float32 multiply-adds that one candidate may then take: an exact solve of 5,000 rows.
MAX_CANDIDATE_WORK = 5000**3 / 3

# The rank rises by at most this factor; below 2, another pass is not worth running.
MAX_RANK_FACTOR = 3


def try_alternative_base(search: Search, scales: DataScales) -> Search:
    """Switch to the other rule for the base gamma if it clearly lowers the error."""
    options = search.evaluator.options
    if (other := options.alternative_base) is None or not search.lattice.searches_gamma:
        return search
    is_used = (options.base.gamma > 0) & (other.gamma > 0)
    ratios = other.gamma[is_used] / options.base.gamma[is_used]
    if not is_used.any() or ratios.max() < MIN_BASE_RATIO * ratios.min():
        return search
    lattice = create_lattice(search.evaluator.plan, replace(options, base=other), scales)
    alternative = Search(lattice, search.evaluator)
    alternative.visit_points([search.best_point])
    if (
        not alternative.trials
        or alternative.best_trial.objective > search.best_trial.objective - MIN_BASE_GAIN
    ):
        return search
    alternative.run_pattern_search([search.best_point] if lattice.searches_c else ())
    return alternative if alternative.best_trial.sort_key < search.best_trial.sort_key else search


def confirm_serial_dependence(search: Search) -> Search:
    """Go back to single rows if adjacent rows have similar features but independent residuals."""
    evaluator = search.evaluator
    if not isinstance(evaluator, ClosedFormEvaluator) or evaluator.plan.blocks is None:
        return search
    plan = evaluator.plan
    products = squares = pair_count = 0.0
    solutions = evaluator.get_solutions(search.best_trial.candidate)
    for system, solution in zip(evaluator.solver.systems, solutions, strict=True):
        residuals = solution.residuals[np.argsort(plan.rows[system.rows])]
        products += np.vdot(residuals[1:], residuals[:-1])
        squares += np.vdot(residuals, residuals)
        pair_count += len(residuals)
    if products > (MIN_AUTOCORRELATION + 2 / math.sqrt(pair_count)) * squares:
        return search
    independent = ClosedFormEvaluator(
        plan.remove_blocks(), evaluator.options, evaluator.scales, evaluator.approximator
    )
    return Search(search.lattice, independent).run_pattern_search()


def is_rank_too_low(search: Search) -> bool:
    """Evaluate the best candidate again at half the rank, if its kernel is approximate."""
    evaluator = search.evaluator
    if not isinstance(evaluator, ClosedFormEvaluator) or not evaluator.is_approximate:
        return False
    assert isinstance(evaluator.approximator, ExactModelApproximator)
    coarse = ClosedFormEvaluator(
        evaluator.plan,
        replace(evaluator.options, scorer=evaluator.options.scorer and (lambda held_out: 0.0)),
        evaluator.scales,
        replace(evaluator.approximator, rank_factor=0.5),
    )
    error = search.best_trial.errors.mean()
    coarse_error = coarse.evaluate_candidates([search.best_trial.candidate])[0].errors.mean()
    min_change = MAX_CLASSIFIER_CHANGE if evaluator.plan.problem.coding else 0
    return not abs(coarse_error - error) <= max(MAX_RELATIVE_CHANGE * error, min_change)


def increase_rank(search: Search) -> Search:
    """Continue on the exact kernel, or else at a higher rank, if either is cheap enough."""
    evaluator = search.evaluator
    assert isinstance(evaluator, ClosedFormEvaluator)
    approximator = evaluator.approximator
    assert isinstance(approximator, ExactModelApproximator)
    sizes = evaluator.system_sizes
    size = max(sizes)
    dtype = evaluator.solver.choose_dtype(search.best_trial.candidate, size)
    work = MAX_CANDIDATE_WORK * 4 / np.dtype(dtype).itemsize
    refined = replace(approximator, max_exact_rows=size)
    if sum(count**3 / 3 for count in sizes) > work or refined.choose_rank(size):
        current_work = sum(4 * count * approximator.choose_rank(count) ** 2 for count in sizes)
        factor = min(math.sqrt(work / current_work), MAX_RANK_FACTOR)
        refined = replace(approximator, rank_factor=factor)
        if refined.choose_rank(size) < 2 * approximator.choose_rank(size):
            return search
    return search.continue_with(
        ClosedFormEvaluator(evaluator.plan, evaluator.options, evaluator.scales, refined)
    )
