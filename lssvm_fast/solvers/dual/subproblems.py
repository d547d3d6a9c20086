"""Solves the dual systems of several subproblems, concurrently when each is small."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..._typing import Array
from ...kernels.operators import KernelOperator
from ...parallel.memory import MemoryBudget
from ...parallel.threads import get_thread_count, parallel_for, track_progress
from ..options import SolverOptions
from .dispatch import solve_dual
from .small import MAX_SMALL_SIZE, count_small_bytes, solve_small
from .system import DualSolution, SolverCache

# Above this many rows, one system keeps all threads busy.
MAX_CONCURRENT_SIZE = 5000


def solve_one(
    operator: KernelOperator,
    ridge: Array,
    targets: Array,
    options: SolverOptions,
    guess: DualSolution | None = None,
    cache: SolverCache | None = None,
) -> DualSolution:
    """Solve the system of all the operator's rows; `guess` and `cache` only save time."""
    size = operator.size
    if (
        size <= MAX_SMALL_SIZE
        and options.method in ("auto", "cholesky")
        and options.budget.can_allocate(count_small_bytes(operator, size, targets.shape[1]))
    ):
        rows = np.arange(size, dtype=np.int64)
        starts = np.array([0, size], np.int64)
        small = solve_small(operator, ridge, rows, starts, targets, options.tol)
        if small.is_accurate[0]:
            return DualSolution(small.alpha, small.intercept[0], "cholesky", 1, None, small.outputs)
    return solve_dual(operator, ridge, targets, options, guess, cache)


def solve_each(
    solve: Callable[[int, SolverOptions], object],
    sizes: Sequence[int],
    operator: KernelOperator,
    options: SolverOptions,
) -> None:
    """Call `solve(index, options)` for subsets of these sizes, the largest first."""
    order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    thread_count = get_thread_count()
    work = sum(size**2 for size in sizes)

    def needs_all_threads(size: int) -> bool:
        needed = thread_count * (count_small_bytes(operator, size, 1) + 2**22)
        is_large = size > MAX_CONCURRENT_SIZE or size**2 * thread_count > work
        return is_large or not options.budget.can_allocate(needed)

    large = [index for index in order if needs_all_threads(sizes[index])]
    with track_progress("Large subproblems" if len(large) > 1 else None, len(large)) as advance:
        for index in large:
            solve(index, options)
            advance(1)
    if small := order[len(large) :]:
        # Reading the system's free memory would dominate a tiny fit, which needs no limit.
        thread_options = options
        worst_case = count_small_bytes(operator, sizes[small[0]], sizes[small[0]]) + 2**22
        if not options.budget.can_allocate(thread_count * worst_case):
            budget = MemoryBudget(options.budget.limit / thread_count)
            thread_options = replace(options, budget=budget)
        parallel_for(lambda index: solve(index, thread_options), small, 100 * work, "Subproblems")
