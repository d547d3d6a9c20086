"""One against one: a dual system for each pair of classes, on rows that are sorted by class.

Under the squared loss, small pairs share kernel elements, and the pairs of a dominant class share
their products with K and their preconditioner. The other pairs are solved one by one.
"""

from collections.abc import Callable

import numpy as np

from ..._typing import Array
from ...inputs.class_coding import list_class_pairs
from ...inputs.problem import Subproblem
from ...kernels.operators import KernelOperator
from ...parallel.threads import get_thread_count, parallel_for
from ..cost_constants import VECTOR_COST
from ..options import SolverOptions
from .dispatch import solve_together
from .small import MAX_SMALL_SIZE, count_small_bytes, solve_small
from .subproblems import solve_each
from .system import DualSolution, merge_solutions

# Small pairs read their elements from one matrix for two groups of classes of about this many rows.
GROUP_SIZE = 300

# The pairs of a smaller class are quicker to factor than to iterate on.
MIN_DOMINANT_SIZE = 2000


class _PairSolutions:
    """The pairs, and their solutions in the compact layout of `KernelModel`."""

    def __init__(self, class_sizes: Array) -> None:
        self.class_sizes = class_sizes
        self.class_starts = class_sizes.cumsum() - class_sizes
        self.classes = np.column_stack(list_class_pairs(len(class_sizes)))
        self.sizes = class_sizes[self.classes].sum(axis=1)
        self.coef = np.zeros((class_sizes.sum(), len(class_sizes) - 1))
        self.intercept = np.zeros(len(self.classes))
        self.is_solved = np.zeros(len(self.classes), bool)

    def list_rows(self, pair_indices: Array) -> tuple[Array, Array, Array]:
        """List the rows of these pairs in turn, with each row's column of `coef` and its target."""
        classes = self.classes[pair_indices]
        counts = self.class_sizes[classes].ravel()
        shifts = self.class_starts[classes].ravel() - (counts.cumsum() - counts)
        rows = np.arange(counts.sum()) + shifts.repeat(counts)
        columns = (classes[:, ::-1] - (1, 0)).repeat(counts)
        targets = np.tile([-1.0, 1.0], len(pair_indices)).repeat(counts)[:, None]
        return rows, columns, targets

    def list_small_batches(self) -> list[Array]:
        """Split the small pairs by the groups that their classes belong to."""
        small = np.flatnonzero(self.sizes <= MAX_SMALL_SIZE)
        if not len(small):
            return []
        counted = np.where(self.class_sizes < MAX_SMALL_SIZE, self.class_sizes, 0)
        groups = (counted.cumsum() - counted) // GROUP_SIZE
        keys = groups[self.classes[small]] @ (len(groups), 1)
        order = np.argsort(keys, kind="stable")
        return np.split(small[order], np.flatnonzero(np.diff(keys[order])) + 1)


def _solve_small_pairs(
    pairs: _PairSolutions, operator: KernelOperator, ridge: Array, options: SolverOptions
) -> DualSolution | None:
    """Solve the small pairs in batches, each in one compiled call."""
    max_rows = min(operator.size, 2 * (GROUP_SIZE + MAX_SMALL_SIZE))
    batch_bytes = count_small_bytes(operator, max_rows, len(pairs.class_sizes))
    if not options.budget.can_allocate(get_thread_count() * batch_bytes):
        return None

    def solve_batch(pair_indices: Array) -> None:
        rows, columns, targets = pairs.list_rows(pair_indices)
        used = np.flatnonzero(np.bincount(rows))
        starts = np.append(0, pairs.sizes[pair_indices].cumsum())
        subset = operator.take_subset(used)
        indices = used.searchsorted(rows)
        solutions = solve_small(subset, ridge[used], indices, starts, targets, options.tol)
        pairs.coef[rows, columns] = solutions.alpha[:, 0]
        pairs.intercept[pair_indices] = solutions.intercept[:, 0]
        pairs.is_solved[pair_indices] = solutions.is_accurate

    batches = pairs.list_small_batches()
    work = sum(np.sum(pairs.sizes[batch] ** 3) for batch in batches)
    parallel_for(solve_batch, batches, work, "Small pairs" if len(batches) > 1 else None)
    if not pairs.is_solved.any():
        return None
    return DualSolution(pairs.coef, pairs.intercept, "cholesky", 1)


def _solve_dominant_pairs(
    pairs: _PairSolutions, operator: KernelOperator, ridge: Array, options: SolverOptions
) -> DualSolution | None:
    """Solve the pairs of one dominant class together, with one pass over K for all of them."""
    dominant = int(pairs.class_sizes.argmax())
    pair_indices = np.flatnonzero((pairs.classes == dominant).any(axis=1))
    separate_cost = np.sum(pairs.sizes[pair_indices] ** 2.0) * operator.entry_cost
    joint_cost = operator.size**2 * (operator.entry_cost + VECTOR_COST * len(pair_indices))
    if pairs.class_sizes[dominant] < MIN_DOMINANT_SIZE or joint_cost > 0.8 * separate_cost:
        return None
    row_ranges = list(map(slice, pairs.class_starts, pairs.class_sizes.cumsum(), strict=True))
    row_ranges.insert(0, row_ranges.pop(dominant))
    rows, columns, targets = pairs.list_rows(pair_indices)
    target_indices = np.arange(len(pair_indices)).repeat(pairs.sizes[pair_indices])
    padded_targets = np.zeros((operator.size, len(pair_indices)))
    padded_targets[rows, target_indices] = targets[:, 0]
    if solution := solve_together(operator, ridge, padded_targets, row_ranges, options):
        pairs.coef[rows, columns] = solution.alpha[rows, target_indices]
        pairs.intercept[pair_indices] = solution.intercept
        pairs.is_solved[pair_indices] = True
    return solution


def solve_pairs(
    operator: KernelOperator,
    class_sizes: Array,
    solve: Callable[[KernelOperator, Subproblem, SolverOptions], DualSolution],
    ridge: Array | None,
    options: SolverOptions,
) -> DualSolution:
    """Solve every pair; α has a column for each class but the row's own.

    `ridge` is given if the pairs are linear systems with that diagonal. `solve` handles a single
    pair, whose rows index the operator.
    """
    pairs = _PairSolutions(class_sizes)
    shared_reports = []
    if ridge is not None and options.method in ("auto", "cholesky"):
        shared_reports.append(_solve_small_pairs(pairs, operator, ridge, options))
    if ridge is not None and options.method in ("auto", "cg"):
        shared_reports.append(_solve_dominant_pairs(pairs, operator, ridge, options))
    remaining = np.flatnonzero(~pairs.is_solved)
    reports: dict[int, DualSolution] = {}

    def solve_pair(index: int, pair_options: SolverOptions) -> None:
        pair_indices = remaining[index : index + 1]
        rows, columns, targets = pairs.list_rows(pair_indices)
        subproblem = Subproblem(rows, pair_indices, targets)
        solution = solve(operator.take_subset(rows), subproblem, pair_options)
        pairs.coef[rows, columns] = solution.alpha[:, 0]
        pairs.intercept[pair_indices] = solution.intercept
        reports[index] = solution._replace(alpha=pairs.coef, outputs=None)

    solve_each(solve_pair, pairs.sizes[remaining].tolist(), operator, options)
    parts = [*filter(None, shared_reports), *(reports[index] for index in sorted(reports))]
    return merge_solutions(parts, pairs.coef, pairs.intercept)
