"""Builds a low-rank preconditioner for conjugate gradients, with the rank of minimum total cost.

The newest rows of the partial Cholesky factor F show how large the directions are that it still
omits. If their mean square, measured against the diagonal, is s, then about 14 s^0.65 iterations
remain. The rank grows while that saves more than it costs.
"""

import bisect
import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...kernels.operators import DenseKernelOperator, multiply_triangle
from ...kernels.partial_cholesky import PartialCholesky
from ...linalg.cholesky import count_triangle_bytes
from ...linalg.conjugate_gradients import LinearMap
from ...parallel.threads import track_progress
from ..cost_constants import ITERATION_EXPONENT, ITERATION_FACTOR, VECTOR_RATE
from ..options import SolverOptions
from . import costs
from .low_rank import LowRankInverse, estimate_rounding_ridge
from .system import DualSystem, Preconditioner

MIN_RANK = 32

# The number of float64 residuals in a typical solve.
TRUE_RESIDUAL_COUNT = 2

# A larger triangle gets no discount for narrow vectors: gigabytes would save a fifth of the time.
LARGE_TRIANGLE_BYTES = 2**29

# Early rows predict little, so this fraction of a direct solve's cost is spent before giving up.
PROBE_FRACTION = 0.08


class IterationPlan(NamedTuple):
    """A preconditioner and the cost of one iteration, or None if another method is cheaper."""

    preconditioner: Preconditioner | None
    iteration_cost: float = math.inf
    prefers_float64: bool = False


class _CostModel:
    """Compares ranks, and ways to multiply by K, for one system and precision."""

    def __init__(self, system: DualSystem, dtype: DTypeLike, options: SolverOptions) -> None:
        self.system = system
        self.dtype = np.dtype(dtype)
        self.options = options
        self.max_rank = system.size
        if not self.fits_in_memory(self.max_rank):
            self.max_rank = bisect.bisect(
                range(1, system.size), False, key=lambda rank: not self.fits_in_memory(rank)
            )
        self._float64_cost = costs.estimate_matvec_cost(
            system, np.float64, bool(system.stored_kernel)
        )
        self._computed_cost = costs.estimate_matvec_cost(system, dtype)
        self._stored_cost = costs.estimate_matvec_cost(system, dtype, is_stored=True)
        self._storage_cost = costs.estimate_storage_cost(system, dtype)
        self._triangle_bytes = count_triangle_bytes(system.size, self.dtype.itemsize)

    def fits_in_memory(self, rank: int, extra_bytes: float = 0) -> bool:
        needed = costs.count_bytes_with_low_rank(self.system, self.dtype, rank)
        return self.options.budget.can_allocate(needed + extra_bytes)

    def choose_product_method(self, rank: int, iteration_count: float) -> tuple[float, str]:
        """Return the cost of all products with K by the cheapest method, and that method."""
        residual_cost = TRUE_RESIDUAL_COUNT * self._float64_cost
        methods = [((iteration_count + 1) * self._float64_cost, "float64")]
        is_dense = isinstance(self.system.operator, DenseKernelOperator)
        if self.dtype == np.float32 and is_dense and not self.system.stored_kernel:
            methods.append((iteration_count * self._computed_cost + residual_cost, "computed"))
        if self.fits_in_memory(rank, self._triangle_bytes):
            cost = iteration_count * self._stored_cost + self._storage_cost
            if self._triangle_bytes > LARGE_TRIANGLE_BYTES:
                cost /= VECTOR_RATE
            methods.append((cost + residual_cost, "stored"))
        return min(methods)

    def estimate_total_cost(self, rank: int, iteration_count: float) -> float:
        """Estimate the cost of the whole solve."""
        arguments = (self.system, self.dtype, rank)
        total = (
            costs.estimate_pivoting_cost(*arguments)
            + costs.estimate_core_cost(*arguments)
            + iteration_count * costs.estimate_preconditioning_cost(*arguments)
            + self.choose_product_method(rank, iteration_count)[0]
        )
        # Plans that come near max_iter are likely to fail.
        return total * min(max(1, 3 * iteration_count / self.options.max_iter), 1e50) ** 4

    def find_best_rank(
        self, rank: int, omitted: float, decay: float, noise: float
    ) -> tuple[float, int]:
        """Return the minimum cost and its rank, if s falls from `omitted` as rank^-decay."""
        growths = (1, 1.15, 1.5, 2.2, 4, 8, 16)
        results = []
        for candidate in {min(self.max_rank, round(rank * growth)) for growth in growths}:
            count = _estimate_iteration_count(omitted * (rank / candidate) ** decay + noise)
            results.append((self.estimate_total_cost(candidate, count), candidate))
        return min(results)


def _estimate_iteration_count(omitted: float) -> float:
    return 2 + ITERATION_FACTOR * omitted**ITERATION_EXPONENT


def _estimate_decay(row_sizes: dict[int, float]) -> float:
    """Estimate the power of the rank by which the rows of F shrink; it tends to rise."""
    rank = max(row_sizes)
    earlier_rank = max((other for other in row_sizes if other <= rank / 1.9), default=0)
    if not earlier_rank:
        return 2.5
    slope = math.log(row_sizes[earlier_rank] / row_sizes[rank]) / math.log(rank / earlier_rank)
    return min(4, max(0.3, 1.2 * slope))


def _create_kernel_product(
    system: DualSystem, dtype: DTypeLike, method: str
) -> tuple[LinearMap, float]:
    """Return the map V -> K V, and the relative error that it leaves in a residual."""
    if method == "float64":
        return system.multiply_kernel, 1e-13 * system.sensitivity
    product_error = 1e-4 * min(100, max(1, system.sensitivity / 2e3) ** 0.6)
    if method == "computed":
        return system.operator.astype(dtype).multiply, product_error
    return partial(multiply_triangle, system.store_triangle(dtype)), product_error


def count_minimum_bytes(system: DualSystem) -> float:
    """Count the memory without which this method cannot start."""
    return costs.count_bytes_with_low_rank(system, np.float64, min(MIN_RANK, system.size))


def plan_iteration(
    system: DualSystem, dtype: DTypeLike, options: SolverOptions, direct_cost: float
) -> IterationPlan:
    """Grow a factor to its best rank, unless float64 or a direct solve proves cheaper."""
    model = _CostModel(system, dtype, options)
    if model.estimate_total_cost(min(64, system.size), 11) > direct_cost:
        return IterationPlan(None)
    factor = PartialCholesky(system.operator.astype(dtype), model.max_rank, system.weights)
    ridge = system.ridge
    row_sizes: dict[int, float] = {}
    rank = 0
    target_rank = 64
    omitted = noise = 0.0
    with track_progress("Preconditioner") as advance:
        while target_rank > rank:
            added = factor.grow(min(256, max(MIN_RANK, min(target_rank - rank, 64 + rank // 2))))
            if not added:
                omitted *= rank == model.max_rank
                break
            advance(added)
            rank += added
            newest_rows = factor.factor[-added:]
            squares = np.einsum("ij,ij->j", newest_rows, newest_rows) / added
            row_sizes[rank] = float(np.sum(squares / ridge)) + 1e-300
            # No omitted direction can exceed the trace of all of them.
            trace = float(np.sum(factor.residual / ridge))
            omitted = min(trace, float(np.sum(squares / (ridge + factor.residual))))
            noise = noise or estimate_rounding_ridge(factor.factor, ridge)
            decay = _estimate_decay(row_sizes)
            cost, target_rank = model.find_best_rank(rank, omitted, decay, noise)
            cost -= costs.estimate_pivoting_cost(system, dtype, rank)
            if model.dtype == np.float32 and noise > 0.3:
                float64_model = _CostModel(system, np.float64, options)
                float64_cost, _ = float64_model.find_best_rank(rank, omitted, decay, 0)
                if float64_cost < min(cost, direct_cost):
                    return IterationPlan(None, prefers_float64=True)
            if cost > direct_cost:
                target_rank = 3 * rank // 2
                probe_cost = costs.estimate_pivoting_cost(system, dtype, target_rank)
                if probe_cost > PROBE_FRACTION * direct_cost:
                    return IterationPlan(None)

    iteration_count = _estimate_iteration_count(omitted + noise)
    product_cost, method = model.choose_product_method(rank, iteration_count)
    multiply, product_error = _create_kernel_product(system, dtype, method)
    inverse = LowRankInverse(factor, system)
    return IterationPlan(
        Preconditioner(inverse, multiply, product_error, ridge, "cg"),
        costs.estimate_preconditioning_cost(system, dtype, rank) + product_cost / iteration_count,
    )
