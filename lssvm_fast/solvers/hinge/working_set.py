"""Sets up the compiled working-set solver (`_native/hinge_newton.pyx`) and reads its result."""

import math
from functools import partial

import numpy as np

from ..._native.hinge_newton import HingeSolver, Status
from ..._native.kernel_source import CachedKernel, ComputedKernel, KernelSource
from ..._native.task_runner import TaskRunner
from ..._native.working_set import WorkingSet
from ..._typing import Array
from ...kernels.operators import DenseKernelOperator, KernelOperator
from ...parallel.block_sizes import MAX_TASK_WORK, split_into_tasks
from ...parallel.memory import MemoryBudget
from ...parallel.threads import get_thread_count, parallel_for, raise_if_cancelled
from ..dual.system import DualSolution
from ..options import AccuracyError, SolverOptions

# With more support vectors, conjugate gradients are faster than updating a factor.
MAX_FACTORED_SIZE = 7000

# From this many multiply-adds in an entry, caching rows of K is faster than evaluating them again.
MIN_CACHED_ENTRY_COST = 250

# The largest mean of C w k(x, x) that a float32 factor is tried for.
MAX_FLOAT32_CONDITION = 3e3

# Compiled tasks have no Python overhead, so they repay a thread sooner than others.
MIN_TASK_WORK = 1.5e6

# A factor in float64, and a copy of it while it grows or while rows are removed.
FACTOR_ENTRY_BYTES = 16

# The solver's arrays for each row, and the blocks that it evaluates.
ROW_BYTES = 200
BLOCK_BYTES = 2**19


class SharedKernel:
    """The kernel matrix of all training rows, as every binary problem of a fit reads it."""

    def __init__(self, operator: KernelOperator, budget: MemoryBudget) -> None:
        self.operator = operator
        self.diagonal = operator.diagonal()
        self.cache_bytes = 0.0
        self.center_bytes = 0
        whole_bytes = 8 * operator.size**2
        is_cacheable = operator.entry_cost >= MIN_CACHED_ENTRY_COST and budget.can_allocate(
            2 * whole_bytes
        )
        self.source: KernelSource
        if isinstance(operator, DenseKernelOperator) and not is_cacheable:
            X = np.ascontiguousarray(operator.X)
            float32 = operator.astype(np.float32).packing
            self.source = ComputedKernel(X, float32, operator.packing, operator.entry_cost)
            self.center_bytes = 16 * X.shape[1]
            return
        self.cache_bytes = whole_bytes if budget.can_allocate(2 * whole_bytes) else budget.limit / 2
        capacity = int(self.cache_bytes // (8 * operator.size))
        self.source = CachedKernel(partial(_read_rows, operator), operator.size, capacity)


def _read_rows(operator: KernelOperator, rows: Array) -> Array:
    """Return K[rows] in float64."""
    out = np.empty((len(rows), operator.size))

    def read_part(part: slice) -> None:
        operator.create_row_reader(rows[part])(slice(0, operator.size), out[part])

    row_work = operator.size * operator.entry_cost
    parallel_for(read_part, split_into_tasks(len(rows), row_work), len(rows) * row_work)
    return out


def solve_working_set(
    shared: SharedKernel,
    rows: Array,
    targets: Array,
    ridge: Array,
    guess: DualSolution | None,
    options: SolverOptions,
) -> DualSolution | None:
    """Solve the binary problem on these `rows` of the shared kernel, starting from `guess`.

    Return None if the working set outgrows the memory, or the size that a factor suits.
    """
    diagonal = shared.diagonal[rows]
    max_diagonal = float(diagonal.max())
    scales = (max_diagonal, ridge.min(), ridge.max())
    suits_float32 = 1e-12 < min(scales) <= max(scales) < 1e12 and (
        diagonal / ridge
    ).sum() <= MAX_FLOAT32_CONDITION * len(rows)
    thread_count = get_thread_count()
    runner = TaskRunner(
        parallel_for, raise_if_cancelled, thread_count, MIN_TASK_WORK, MAX_TASK_WORK
    )
    alpha = np.zeros(len(rows)) if guess is None else guess.alpha[:, 0].copy()
    capacity = _choose_capacity(shared, len(rows), thread_count, options)
    itemsize = 4 if suits_float32 else 8
    system = WorkingSet(shared.source, runner, rows, targets, ridge, alpha, capacity, itemsize)
    solver = HingeSolver(system, max_diagonal, options.tol, options.max_iter)
    status = solver.solve()
    if status == Status.TOO_LARGE:
        return None
    if status != Status.SOLVED:
        raise AccuracyError(_describe_failure(status, options, 1 / ridge.min()))
    return DualSolution(alpha[:, None], np.array([solver.intercept]), "newton", solver.n_iter)


def _choose_capacity(
    shared: SharedKernel, row_count: int, thread_count: int, options: SolverOptions
) -> int:
    """Count the members that the working set may have."""
    size = row_count if options.method == "cholesky" else min(row_count, MAX_FACTORED_SIZE)
    packed_bytes = BLOCK_BYTES + shared.center_bytes * (size + 1000)
    other_bytes = ROW_BYTES * row_count + thread_count * packed_bytes
    if options.budget.can_allocate(FACTOR_ENTRY_BYTES * size**2 + other_bytes):
        return size
    return math.isqrt(int(max(0, options.budget.limit - other_bytes) / FACTOR_ENTRY_BYTES))


def _describe_failure(status: Status, options: SolverOptions, max_weight: float) -> str:
    if status == Status.MAX_ITER_REACHED:
        return (
            f"The working set still changed after max_iter={options.max_iter} iterations, short "
            f"of tol={options.tol:g}. Raise max_iter, or lower C."
        )
    ill_conditioned = (
        f"C times the largest weight, {max_weight:.3g}, is too large for these rows, some of which "
        "are equal or nearly so under this kernel. Lower C (or the sample weights); for the poly "
        "kernel, standardize the columns."
    )
    if status == Status.NOT_DEFINITE:
        return (
            "K + I/C is not positive definite. Either the kernel is indefinite (check a "
            f"precomputed matrix; keep the poly kernel's coef0 at 0 or above), or {ill_conditioned}"
        )
    return (
        f"The system is too ill-conditioned for tol={options.tol:g} in float64: {ill_conditioned}"
    )
