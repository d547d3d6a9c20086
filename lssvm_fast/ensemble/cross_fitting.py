"""Fits the members of some components: each learns its metric without one fold's rows.

A member is then solved on all rows, and its outputs for that fold's rows are held out from both
steps. Outputs of rows that a metric was learned from would be too good to weight members by.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..metric.learner import LearnedKernel, MetricRecipe, SegmentTable, learn_kernel
from ..parallel.memory import MemoryBudget
from ..parallel.threads import get_thread_count, parallel_for
from .clustered_kernel import ClusteredKernel, plan_clusters
from .member import Member
from .model import Component
from .rows import TrainingRows
from .softmax_loss import FLOATS_PER_LOGIT, solve_softmax_loss
from .squared_loss import solve_squared_loss
from .target_power import TargetPower

# The working memory of learning one metric: fixed, and for each feature.
LEARNING_BYTES = 8e6
LEARNING_BYTES_PER_FEATURE = 3e4


class ComponentRecipe(NamedTuple):
    """A kernel, and the transform of the targets that it is fitted to."""

    metric: MetricRecipe
    power: TargetPower | None = None


class HeldOutComponent(NamedTuple):
    """A component, and its held-out outputs, which are NaN in rows that no fold tests."""

    component: Component
    outputs: Array


def cross_fit_components(
    recipes: list[ComponentRecipe],
    table: SegmentTable,
    targets: Array,
    rows: TrainingRows,
    budget: MemoryBudget,
    seed: int,
    report_member: Callable[[], object],
) -> list[HeldOutComponent]:
    """Fit a member for each recipe and fold. `targets` are numeric, or 0/1 for classes."""
    is_classification = rows.targets.ndim == 1
    is_softmax = any(recipe.metric.is_softmax for recipe in recipes)
    plan = plan_clusters(table, targets.shape[1] * (FLOATS_PER_LOGIT if is_softmax else 16), budget)
    # The softmax solver holds out whole folds, and stacking must compare like with like.
    is_single = np.bincount(rows.labels)[rows.labels] == 1
    is_single &= not is_softmax and rows.strategy != "cv"
    tasks = [(index, fold) for index in range(len(recipes)) for fold in range(len(rows.folds))]
    kernels: dict[tuple[int, int], LearnedKernel] = {}
    results: dict[tuple[int, int], tuple[Member, Array]] = {}

    def standardize_targets(recipe: ComponentRecipe) -> tuple[Array, Array, Array]:
        """Return the targets that a member fits, and their mean and scale."""
        own = targets if recipe.power is None else recipe.power.transform_targets(targets)
        if recipe.metric.is_softmax:
            return own, np.zeros(1), np.ones(1)
        means = np.average(own, axis=0, weights=rows.weights)
        magnitudes = np.abs(own - means).max(axis=0) + 1e-300
        variances = np.average(((own - means) / magnitudes) ** 2, axis=0, weights=rows.weights)
        scales = magnitudes * np.sqrt(variances.mean() if is_classification else variances)
        scales = np.full(len(means), scales.max()) if is_classification else scales
        return (own - means) / np.where(scales > 0, scales, 1), means, scales

    def learn_member(task: tuple[int, int]) -> None:
        recipe = recipes[task[0]]
        kernels[task] = learn_kernel(
            recipe.metric,
            table,
            standardize_targets(recipe)[0],
            rows.weights,
            rows.folds[task[1]].train,
            np.random.default_rng([seed, *task]),
        )

    def solve_member(task: tuple[int, int]) -> None:
        recipe, fold, learned = recipes[task[0]], rows.folds[task[1]], kernels[task]
        own, means, scales = standardize_targets(recipe)
        random = np.random.default_rng([seed, *task, 1])
        kernel = ClusteredKernel(learned, table, fold.train, plan.cluster_size, random)
        if recipe.metric.is_softmax:
            member, outputs = solve_softmax_loss(kernel, own, rows.weights, learned.ridge)
        else:
            ridges = learned.ridge / rows.weights
            member, outputs = solve_squared_loss(kernel, own, ridges, is_single)
        results[task] = member.rescale_outputs(scales, means), outputs[fold.test] * scales + means
        report_member()

    def fit_member(task: tuple[int, int]) -> None:
        learn_member(task)
        solve_member(task)

    learning_bytes = LEARNING_BYTES + LEARNING_BYTES_PER_FEATURE * table.positions.shape[1]
    concurrency = min(get_thread_count(), len(tasks))
    is_exact = plan.cluster_size >= len(targets)
    if is_exact and budget.can_allocate(concurrency * max(plan.member_bytes, learning_bytes)):
        parallel_for(fit_member, tasks)
    else:  # one member at a time, with its clusters in parallel
        parallel_for(
            learn_member, tasks, np.inf if budget.can_allocate(concurrency * learning_bytes) else 0
        )
        for task in tasks:
            solve_member(task)

    components = []
    for index, recipe in enumerate(recipes):
        members, parts = zip(
            *(results[index, fold] for fold in range(len(rows.folds))), strict=True
        )
        outputs = np.full((len(targets), parts[0].shape[1]), np.nan)
        for fold, part in zip(rows.folds, parts, strict=True):
            outputs[fold.test] = part
        power = recipe.power
        if power is not None:
            tested = ~np.isnan(outputs[:, 0])
            power = power.calibrate_gain(outputs[tested], targets[tested], rows.weights[tested])
        link = (
            "logits" if recipe.metric.is_softmax else "scores" if is_classification else "identity"
        )
        components.append(HeldOutComponent(Component(list(members), link, power), outputs))
    return components
