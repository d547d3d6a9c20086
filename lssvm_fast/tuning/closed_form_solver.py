"""Computes held-out residuals for batches of candidates, with no refit."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._typing import Array
from ..inputs.problem import Subproblem
from ..kernels.function import Kernel
from ..linalg.cholesky import NotPositiveDefiniteError
from ..linalg.leave_one_out import BorderedInverse, KernelApproximation, stack_groups
from ..parallel.memory import MemoryBudget
from ..parallel.threads import get_thread_count, parallel_for
from .approximations import KernelApproximator
from .holdout_plan import HoldoutPlan
from .lattices import DataScales
from .trials import Candidate

# float32 is used on systems of more rows than this, while C w k(x, x) stays below the bound.
MIN_FLOAT32_ROWS, MAX_FLOAT32_CONDITION = 300, 1100

# Above this C w k(x, x), a whole stationary kernel is evaluated as K - 1, to keep its digits.
MIN_OFFSET_CONDITION = 1e7

# Floors for C w, below which a row has no influence; they keep the ridge finite.
MIN_PRECISION: dict[DTypeLike, float] = {np.float32: 1e-20, np.float64: 1e-150}

# Below this many multiply-adds, a task spends its time in the interpreter, where threads queue.
MIN_TASK_WORK = 4e6

# The gammas whose approximations are kept between batches, if they fit in this many bytes.
CACHED_KERNEL_COUNT, MAX_CACHE_BYTES = 5, 2**28


class System(NamedTuple):
    """A subproblem on the plan's distinct rows, in the order of its clusters."""

    rows: Array
    outputs: Array
    targets: Array
    clusters: list[slice]
    standardized: Array  # the targets, centred and divided by their scales
    weights: Array
    groups: list[Array]  # from `stack_groups`
    blocks: list[Array] | None


class Solution(NamedTuple):
    """The held-out results of one candidate on one system, for the standardized targets."""

    residuals: Array  # with each group held out
    block_residuals: Array | None
    gains: Array  # the ratio of a single row's held-out residual to its fitted one
    variances: Array | None
    likelihood_errors: Array | None  # exp(-2 log marginal likelihood / (n - 1)) / (2 π e)

    @property
    def reported_residuals(self) -> Array:
        """The residuals that new rows should have."""
        return self.residuals if self.block_residuals is None else self.block_residuals


class _Task(NamedTuple):
    """Candidates that share one approximation of one system's kernel."""

    system_index: int
    kernel: Kernel
    dtype: DTypeLike
    candidates: list[Candidate]
    work: float


class ClosedFormSolver:
    """Solves batches of candidates on a list of subproblems, in parallel."""

    def __init__(
        self,
        plan: HoldoutPlan,
        subproblems: list[Subproblem],
        approximator: KernelApproximator,
        scales: DataScales,
        budget: MemoryBudget,
    ) -> None:
        self._plan = plan
        self._approximator = approximator
        self._scales = scales
        self._budget = budget
        self._max_weight = plan.weights.max()
        size = max(len(subproblem.rows) for subproblem in subproblems)
        self._task_bytes = approximator.estimate_bytes(size)
        budget.require_bytes(
            self._task_bytes,
            f"Tuning on {size:,} rows",
            "Raise max_memory, or tune on fewer rows and pass C_ and gamma_ to a plain estimator.",
        )
        self.systems = [self._create_system(subproblem) for subproblem in subproblems]
        # Later batches revisit a gamma. A large whole matrix is as quick to evaluate as to copy.
        self._cache: dict[tuple[int, Kernel, DTypeLike], KernelApproximation] = {}
        self._cache_size = 0
        cache_size = CACHED_KERNEL_COUNT * len(subproblems)
        cache_bytes = cache_size * self._task_bytes / 2
        is_worthwhile = size <= MIN_FLOAT32_ROWS or approximator.choose_rank(size)
        if (
            is_worthwhile
            and cache_bytes <= MAX_CACHE_BYTES
            and budget.can_allocate(4 * cache_bytes)
        ):
            self._cache_size = cache_size
        self.solution_bytes = 16 * sum(system.targets.size for system in self.systems)

    def _create_system(self, subproblem: Subproblem) -> System:
        plan = self._plan
        rows, outputs, targets = subproblem
        order, clusters = self._approximator.cluster_rows(plan.rows[rows])
        rows, targets = rows[order], targets[order]
        weights = plan.weights[rows]
        standardized = (targets - targets[0]) / plan.output_scales[outputs]
        standardized -= weights @ standardized / weights.sum()
        groups = stack_groups(plan.labels[rows])
        blocks = None if plan.blocks is None else stack_groups(plan.blocks[rows])
        return System(rows, outputs, targets, clusters, standardized, weights, groups, blocks)

    def _estimate_condition(self, candidate: Candidate) -> float:
        return candidate.C * self._max_weight * self._scales.get_max_diagonal(candidate.kernel)

    def choose_dtype(self, candidate: Candidate, row_count: int) -> DTypeLike:
        """Choose the precision for a system of `row_count` rows."""
        if row_count <= MIN_FLOAT32_ROWS:
            return np.float64
        is_safe = self._estimate_condition(candidate) <= MAX_FLOAT32_CONDITION
        return np.float32 if is_safe else np.float64

    def solve_candidates(
        self, candidates: Sequence[Candidate], is_final: bool = False, has_likelihood: bool = False
    ) -> list[list[Solution] | None]:
        """Return each candidate's solution on every system, or None if any of them fails."""
        solutions: dict[tuple[Candidate, int], Solution] = {}

        def run_task(task: _Task) -> None:
            system = self.systems[task.system_index]
            with np.errstate(all="ignore"):
                key = task.system_index, task.kernel, task.dtype
                approximation = self._cache.get(key) or self._approximator.approximate_kernel(
                    task.kernel, self._plan.rows[system.rows], system.clusters, task.dtype
                )
                if self._cache_size:
                    self._cache[key] = approximation
                for candidate in task.candidates:
                    ridge = 1 / np.maximum(candidate.C * system.weights, MIN_PRECISION[task.dtype])
                    has_groups = bool(system.groups or system.blocks)
                    is_last = candidate is task.candidates[-1] and not self._cache_size
                    with suppress(NotPositiveDefiniteError):
                        inverse = BorderedInverse(
                            approximation, ridge, system.standardized, has_groups, is_last
                        )
                        solutions[candidate, task.system_index] = self._create_solution(
                            system, inverse, is_final or not has_groups, has_likelihood
                        )

        tasks = sorted(self._list_tasks(candidates), key=lambda task: -task.work)
        work = sum(task.work for task in tasks)
        thread_count = min(get_thread_count(), len(tasks))
        # A task that would leave the other threads idle runs alone, with its own loops parallel.
        alone_count = 0
        if not self._budget.can_allocate(thread_count * (self._task_bytes + self.solution_bytes)):
            alone_count = len(tasks)
        elif 1 < len(tasks) < 3 * thread_count and len(tasks) % thread_count == 1:
            alone_count = int(len(self.systems[tasks[0].system_index].clusters) > thread_count)
        for task in tasks[:alone_count]:
            run_task(task)
        parallel_for(run_task, tasks[alone_count:], work * (work > MIN_TASK_WORK * len(tasks)))
        for key in list(self._cache)[: -self._cache_size]:
            del self._cache[key]
        indices = range(len(self.systems))
        return [
            [solutions[candidate, index] for index in indices]
            if all((candidate, index) in solutions for index in indices)
            else None
            for candidate in candidates
        ]

    def _list_tasks(self, candidates: Sequence[Candidate]) -> list[_Task]:
        tasks = []
        for index, system in enumerate(self.systems):
            size = len(system.rows)
            rank = self._approximator.choose_rank(size)
            batches: dict[tuple[Kernel, DTypeLike, float], list[Candidate]] = {}
            for candidate in candidates:
                kernel = candidate.kernel
                is_large_c = self._estimate_condition(candidate) > MIN_OFFSET_CONDITION
                if is_large_c and kernel.family.is_stationary and not rank:
                    kernel = replace(kernel, is_offset=True)
                # A whole kernel matrix is cheap beside its inverse, so its Cs run in parallel.
                key = kernel, self.choose_dtype(candidate, size), candidate.C * (not rank)
                batches.setdefault(key, []).append(candidate)
            for (kernel, dtype, _), batch in batches.items():
                work = size * (rank or size / 3) ** 2 * np.dtype(dtype).itemsize
                tasks.append(_Task(index, kernel, dtype, batch, work * (0.5 + len(batch))))
        return tasks

    def _create_solution(
        self, system: System, inverse: BorderedInverse, has_variances: bool, has_likelihood: bool
    ) -> Solution:
        fractions = self._plan.fractions[system.rows]

        def hold_out(stacks: list[Array]) -> Array:
            if stacks and stacks[-1].shape[1] == len(system.rows):
                return system.targets  # a pair of classes within one group: the outputs are 0
            return inverse.compute_residuals(stacks, fractions)

        variances = likelihood_errors = None
        if has_variances and self._plan.problem.coding is None:
            variances = inverse.compute_variances(system.blocks or system.groups, fractions)
        if has_likelihood:
            degrees = max(1, len(system.rows) - 1)
            squares = np.einsum("ij,ij->j", system.standardized, inverse.alpha)
            likelihood_errors = (
                squares / degrees * math.exp(inverse.compute_log_determinant() / degrees)
            )
        return Solution(
            hold_out(system.groups),
            None if system.blocks is None else hold_out(system.blocks),
            inverse.compute_gains(fractions),
            variances,
            likelihood_errors,
        )
