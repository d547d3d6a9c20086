"""Gaussian-kernel members in float64, for targets that are smooth and precise.

The members on segments run in float32 and have corners, which bounds their accuracy on spectra and
simulations. These are plain LS-SVMs on the unwarped features: one that the tuner fits, and one with
a learned gamma for each feature. The latter is factored directly, at ridges too small for `tol`.
"""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from .._typing import Array
from ..inputs.problem import Problem
from ..kernels.factory import create_cross_operator, create_kernel_operator
from ..kernels.function import Kernel
from ..linalg.cholesky import NotPositiveDefiniteError
from ..linalg.leave_one_out import BorderedInverse, KernelApproximation, stack_groups
from ..metric.gamma import learn_gamma_and_c
from ..parallel.memory import MemoryBudget
from ..parallel.threads import parallel_for, raise_if_cancelled
from ..prediction.kernel_model import KernelModel
from ..solvers.options import SolverOptions
from ..tuning.holdout_plan import plan_holdout
from ..tuning.options import SearchOptions
from ..tuning.tune import tune_on_plan
from .member import FeatureRows
from .rows import TrainingRows

# The member with a learned gamma keeps at most this many rows, at this many bytes for a pair.
MAX_CENTER_COUNT = 2500
BYTES_PER_PAIR = 24

# The factors on gamma and on C by which its leave-one-out search moves, and its most evaluations.
SEARCH_MOVES = ((1, 8), (1, 1 / 8), (1.5, 1), (1 / 1.5, 1), (1 / 1.5, 8))
MAX_SEARCH_EVALUATIONS = 14
MIN_SEARCH_GAIN = 0.02

# A gamma that was learned from few rows can be poor; members are kept up to this squared error.
MAX_ERROR_RATIO = 1.5


@dataclass(frozen=True, eq=False)
class SmoothMember:
    """A `KernelModel` of the feature values, with the methods of `Member`."""

    model: KernelModel

    @property
    def output_count(self) -> int:
        """The number of outputs."""
        return len(self.model.intercept)

    @property
    def row_cost(self) -> float:
        """The multiply-adds in the outputs of one row."""
        return self.model.row_cost

    def compute_outputs(self, rows: FeatureRows) -> Array:
        """Return (rows, outputs), on this thread."""
        return self.model.compute_outputs(rows.values)

    def estimate_changes(self, rows: FeatureRows, others: FeatureRows, mixture: Array) -> Array:
        """Linearize the change of `outputs @ mixture` as each feature moves to `others`."""
        operator = create_cross_operator(self.model.kernel, self.model.centers)
        gradient = operator.compute_gradient(rows.values, self.model.coef @ mixture)[:, 0]
        return gradient * (others.values - rows.values)

    def embed_rows(self, rows: FeatureRows) -> Array:
        """Return the coordinates in which every gamma is 1."""
        return (rows.values - self.model.centers[0]) * self.model.kernel.compute_feature_scales()


def tune_smooth_member(
    values: Array, targets: Array, rows: TrainingRows, budget: MemoryBudget
) -> tuple[SmoothMember, Array, float]:
    """Tune C and a multiple of the default gamma; return held-out outputs and C too."""
    base, alternative = (
        Kernel.resolve("rbf", rule, 3, 1.0, values, rows.weights)
        for rule in ("robust", "per_feature")
    )
    options = SearchOptions(
        base=base,
        solver=SolverOptions(budget=budget),
        alternative_base=alternative,
        groups=None if rows.strategy == "k_fold" else rows.labels,
        split=(lambda _: rows.folds) if rows.strategy == "cv" else None,
    )
    result = tune_on_plan(plan_holdout(Problem(values, targets, rows.weights), options), options)
    outputs = np.full(targets.shape, np.nan)
    outputs[result.held_out.indices] = result.held_out.outputs
    assert isinstance(result.fit.model, KernelModel)
    return SmoothMember(result.fit.model), outputs, float(np.median(result.C))


def learn_smooth_members(
    start: Kernel,
    C: float,
    values: Array,
    targets: Array,
    rows: TrainingRows,
    budget: MemoryBudget,
) -> tuple[list[SmoothMember], Array]:
    """Learn gamma on all rows, and without each fold; return the members and held-out outputs."""
    center_count = min(len(values), MAX_CENTER_COUNT)
    budget.require_bytes(
        BYTES_PER_PAIR * center_count**2, f"A model of {center_count:,} rows", "Raise max_memory."
    )
    standardized = targets / targets.std(axis=0)
    outputs = np.full(targets.shape, np.nan)
    members = {}

    def fit_fold(index: int) -> None:
        all_rows = np.arange(len(values))
        train, test = rows.folds[index] if index >= 0 else (all_rows, all_rows[:0])
        kernel, learned_c = learn_gamma_and_c(
            start, values[train], standardized[train], rows.weights[train], C
        )
        # A splitter's test rows may not depend on one another, so they are never centers.
        centers = (train if rows.strategy == "cv" else all_rows)[:center_count]
        model, residuals = _search_scale(kernel, learned_c, values, targets, rows, centers, train)
        if len(centers) == center_count:
            error = rows.weights[centers] @ np.sum((residuals / targets.std(axis=0)) ** 2, axis=1)
            members[index] = error, SmoothMember(model)
        predictions = model.compute_outputs(values)
        predictions[centers] = targets[centers] - residuals
        outputs[test] = predictions[test]

    tasks = range(-1, len(rows.folds))
    is_small = budget.can_allocate(len(tasks) * BYTES_PER_PAIR * center_count**2)
    parallel_for(fit_fold, tasks, np.inf if is_small else 0)
    errors, candidates = zip(*(members[index] for index in sorted(members)), strict=True)
    return list(compress(candidates, np.array(errors) <= MAX_ERROR_RATIO * min(errors))), outputs


def _search_scale(
    kernel: Kernel,
    C: float,
    values: Array,
    targets: Array,
    rows: TrainingRows,
    centers: Array,
    train: Array,
) -> tuple[KernelModel, Array]:
    """Return the model on `centers` whose held-out residuals in `train` are least, and those."""
    X, y, weights = values[centers], targets[centers], rows.weights[centers]
    means = y.mean(axis=0)
    stacks = stack_groups(rows.labels[centers])
    scored_weights = weights * np.isin(centers, train)
    no_factor = np.empty((0, len(X)))

    def evaluate_factors(factors: Array) -> tuple[float, KernelModel, Array] | None:
        raise_if_cancelled()
        scaled = replace(kernel, gamma=factors[0] * kernel.gamma, is_offset=False)
        K = create_kernel_operator(scaled, X).to_array()
        ridge = 1 / (factors[1] * C * weights)
        try:
            approximation = KernelApproximation(no_factor, [slice(0, len(X))], [K])
            inverse = BorderedInverse(approximation, ridge, y - means, bool(stacks), True)
            residuals = inverse.compute_residuals(stacks)
        except NotPositiveDefiniteError:
            return None
        model = KernelModel(scaled, X, centers, inverse.alpha.copy(), np.zeros(len(means)))
        # What the model misses beyond the fitted residuals is the intercept, and rounding.
        remainders = y - ridge[:, None] * model.coef - model.compute_outputs(X)
        intercept = remainders.mean(axis=0)
        residuals += remainders - intercept
        error = float(scored_weights @ np.sum((residuals / y.std(axis=0)) ** 2, axis=1))
        return error, replace(model, intercept=intercept), residuals

    factors = np.ones(2)
    while (best := evaluate_factors(factors)) is None:
        if (factors := factors * [1, 0.01])[1] < 1e-12:
            raise NotPositiveDefiniteError
    evaluation_count = 1
    for move in SEARCH_MOVES:
        while evaluation_count < MAX_SEARCH_EVALUATIONS:
            evaluation_count += 1
            result = evaluate_factors(factors * move)
            if result is None or not result[0] < (1 - MIN_SEARCH_GAIN) * best[0]:
                break
            best, factors = result, factors * move
    return best[1:]
