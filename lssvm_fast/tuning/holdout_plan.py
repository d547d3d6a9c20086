"""Decides which rows a search uses, and which of them are held out together."""

from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from ..inputs.column_statistics import compute_column_statistics
from ..inputs.dense_conversion import to_dense
from ..inputs.problem import Problem
from ..kernels.precomputed import require_symmetric
from ..parallel.block_sizes import BUFFER_ELEMENTS, compute_block_length
from ..parallel.memory import MemoryBudget
from ..sampling.groups import find_row_groups
from ..sampling.neighbors import project_rows, sort_by_projection
from ..sampling.priority import sample_rows
from ..sampling.serial import find_serial_blocks
from .held_out import HeldOut
from .options import SearchOptions

# The limits on the rows in a search, and on elements in the features of a linear or landmark model.
MAX_ROWS, MAX_FEATURE_ELEMENTS = 100_000, 2**24

# Up to this many linear or landmark features, the closed form is faster than a few real fits.
MAX_FEATURES = 2000

# Bytes for each row of a search: its bookkeeping, and each of its features.
ROW_BYTES, FEATURE_BYTES = 1000, 80

# The budget that one raw output needs: its temporaries, and a margin for the model that gives it.
BYTES_PER_OUTPUT = 100

MIN_SAMPLE_ROWS = 5000


@dataclass(frozen=True, eq=False)
class HoldoutPlan:
    """The rows of a search. Duplicates are merged into distinct rows, in a pseudo-random order.

    That order depends on the seed and the rows' values, so no later step depends on the table's.
    """

    problem: Problem
    strategy: str
    output_scales: Array  # the deviation of each numeric target; 1 for classes
    # One entry for each row that takes part, in the order of the table:
    indices: Array
    row_weights: Array
    row_labels: Array  # its group, or itself if it equals other rows only by coincidence
    distinct_indices: Array
    # One entry for each distinct row:
    rows: Array  # in the table
    weights: Array
    fractions: Array  # of its weight, that one observation has
    labels: Array
    blocks: Array | None

    @property
    def unit_count(self) -> int:
        """The number of distinct rows, counting each set of near-duplicates or replicates once."""
        is_merged = self.strategy in ("duplicates", "blocks")
        return int(np.count_nonzero(np.bincount(self.labels))) if is_merged else len(self.rows)

    def create_held_out(
        self, entries: Array | slice, outputs: Array, labels: Array, variances: Array | None = None
    ) -> HeldOut:
        """Describe the outputs for `indices[entries]`, held out in the groups `labels`."""
        indices = self.indices[entries]
        is_seen = np.zeros(len(self.rows), bool)
        is_seen[self.distinct_indices[entries]] = True
        is_coincidence = self.fractions < 1
        group_count = np.count_nonzero(np.bincount(self.labels[is_seen & ~is_coincidence]))
        if self.strategy == "groups":
            group_count = np.count_nonzero(is_seen)  # a group's rows are related, not copies
        return HeldOut(
            indices,
            self.problem.targets[indices],
            outputs,
            self.row_weights[entries],
            float(group_count + np.sum(1 / self.fractions[is_seen & is_coincidence])),
            labels,
            variances,
            self.strategy,
        )

    def scale_weights(self, factors: Array) -> HoldoutPlan:
        """Multiply the weight of each row of the table by a positive factor."""
        weights = self.problem.weights
        row_weights = self.row_weights * factors[self.indices]
        return replace(
            self,
            problem=replace(
                self.problem, weights=factors if weights is None else factors * weights
            ),
            row_weights=row_weights,
            weights=np.bincount(self.distinct_indices, row_weights),
        )

    def remove_blocks(self) -> HoldoutPlan:
        """Treat the rows as independent of their order."""
        return replace(self, blocks=None, strategy=_name_strategy(self.row_labels))


def count_features(problem: Problem, options: SearchOptions) -> int | None:
    """Count the features of a linear or landmark model; None for an exact kernel model."""
    if options.base.family.is_linear:
        return int(problem.X.shape[1])
    return None if options.solver.landmarks is None else options.solver.landmarks.size


def _count_affordable_rows(row_elements: float, elements: int, budget: MemoryBudget) -> int:
    while elements > row_elements and not budget.can_allocate(BYTES_PER_OUTPUT * elements):
        elements //= 2
    return compute_block_length(row_elements, block_elements=elements)


def count_block_rows(problem: Problem, budget: MemoryBudget) -> int:
    """Count the rows that may be copied and predicted at once."""
    row_elements = problem.output_count + problem.X.size / problem.X.shape[0]
    return _count_affordable_rows(row_elements, BUFFER_ELEMENTS, budget)


def count_scored_rows(problem: Problem, budget: MemoryBudget) -> int:
    """Count the rows whose raw outputs a scorer may receive."""
    return _count_affordable_rows(problem.output_count, 8 * BUFFER_ELEMENTS, budget)


def plan_holdout(problem: Problem, options: SearchOptions) -> HoldoutPlan:
    """Sample the rows if there are many, and find their groups and serial blocks."""
    family = options.base.family
    if family.is_precomputed:
        problem = replace(problem, X=require_symmetric(to_dense(problem.X, options.solver.budget)))
    indices, weights = _sample_search_rows(problem, options)
    X = problem.X
    targets = problem.targets
    groups = options.groups
    counts = problem.weights  # the weights without class weights
    if counts is not None and options.class_factors is not None:
        counts = counts / options.class_factors[targets]
    table_rows = np.arange(len(targets)) if indices is None else indices
    if indices is not None:
        X, targets = X[indices], targets[indices]
        counts = None if counts is None else counts[indices]
        groups = None if groups is None else groups[indices]

    scales = options.base.compute_feature_scales()
    if family.is_linear:
        statistics = compute_column_statistics(X, counts)
        scales = statistics.varies / np.sqrt(np.maximum(statistics.variance, 1e-300))
    is_automatic = options.split is None and groups is None
    labels, representatives, observation_counts = find_row_groups(
        X,
        targets,
        counts,
        groups,
        scales=scales,
        is_kernel=family.is_precomputed,
        join_near_duplicates=is_automatic,
    )
    blocks = None
    if is_automatic and not family.is_precomputed:
        blocks = find_serial_blocks(X, targets, labels, scales=scales)

    kept = np.flatnonzero(labels >= 0)
    distinct = kept[representatives[kept] == kept]
    points = X.sum(axis=1)[distinct, None] if family.is_precomputed else None
    order = sort_by_projection(project_rows(X, distinct, scales) if points is None else points)
    distinct = distinct[np.random.default_rng(options.seed).permutation(order)]
    distinct_indices = np.empty(len(labels), np.int64)
    distinct_indices[distinct] = np.arange(len(distinct))
    distinct_indices = distinct_indices[representatives[kept]]
    fractions = 1 / observation_counts[distinct]
    if np.ptp(distinct if options.split else labels[distinct]) == 0:
        cause = "X has only one" if groups is None else "they are all in one of the groups"
        raise ValueError(
            f"Tuning holds rows out, so it needs two different rows with weight, but {cause} "
            f"(n_samples = {len(problem.targets)}). Use the estimator without CV."
        )

    strategy = _name_strategy(labels[kept])
    if not is_automatic or blocks is not None:
        strategy = "cv" if options.split else "groups" if blocks is None else "blocks"
    return HoldoutPlan(
        problem,
        strategy,
        _compute_output_scales(problem, targets[kept], weights[kept]),
        table_rows[kept],
        weights[kept],
        labels[kept],
        distinct_indices,
        table_rows[distinct],
        np.bincount(distinct_indices, weights[kept]),
        fractions,
        labels[distinct],
        None if blocks is None else blocks[distinct],
    )


def _name_strategy(row_labels: Array) -> str:
    return "duplicates" if np.bincount(row_labels).max() > 1 else "leave_one_out"


def _sample_search_rows(problem: Problem, options: SearchOptions) -> tuple[Array | None, Array]:
    """Return a sample's rows, or None for all rows, and their weights."""
    n = len(problem.targets)
    feature_count = min(count_features(problem, options) or 0, n)
    feature_count *= feature_count <= MAX_FEATURES
    size = min(MAX_ROWS, MAX_FEATURE_ELEMENTS // max(1, feature_count))
    row_bytes = ROW_BYTES + FEATURE_BYTES * feature_count
    budget = options.solver.budget
    while size > MIN_SAMPLE_ROWS and not budget.can_allocate(min(size, n) * row_bytes):
        size //= 2
    if n <= size or options.split is not None or options.base.family.is_precomputed:
        return None, np.ones(n) if problem.weights is None else problem.weights
    # Rows keep their own weights, so that C means the same on the sample as on the table.
    has_weight = None if problem.weights is None else problem.weights > 0
    indices, weights, threshold = sample_rows(
        problem.X, size, problem.targets, has_weight, options.seed
    )
    weights = weights / max(threshold, 1)
    return indices, weights if problem.weights is None else weights * problem.weights[indices]


def _compute_output_scales(problem: Problem, targets: Array, weights: Array) -> Array:
    if problem.coding is not None:
        return np.ones(problem.output_count)
    differences = targets - targets[0]
    largest = np.abs(differences).max(axis=0)
    differences /= np.where(largest > 0, largest, 1)  # so that the squares cannot overflow
    differences -= weights @ differences / weights.sum()
    deviations = largest * np.sqrt(weights @ differences**2 / weights.sum())
    return np.where(deviations > 0, deviations, 1)
