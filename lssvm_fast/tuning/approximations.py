"""Writes the kernel of some rows as FᵀF + R, the form that `linalg.leave_one_out` takes.

That is exact for a linear model, a landmark model, and a small kernel matrix. For a large one,
F is a partial Cholesky factor and R keeps what F misses only within clusters of neighbours. F alone
would do for a small gamma, but it hides the overfitting of a large one, which is local.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import override

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._native import lapack
from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..kernels.cross_operators import CrossOperator
from ..kernels.factory import create_cross_operator, create_kernel_operator
from ..kernels.function import Kernel
from ..kernels.operators import KernelOperator
from ..kernels.partial_cholesky import PartialCholesky
from ..kernels.sparse import SparseKernelOperator, should_stay_sparse
from ..linalg.leave_one_out import KernelApproximation
from ..parallel.block_sizes import split_into_blocks
from ..parallel.memory import MemoryBudget
from ..parallel.threads import parallel_for
from ..sampling.clusters import partition_into_clusters
from ..solvers.primal.landmarks import choose_landmarks
from .holdout_plan import FEATURE_BYTES, MAX_FEATURES, HoldoutPlan, count_features
from .options import SearchOptions

# Up to this many rows, a kernel matrix is taken whole.
MAX_EXACT_ROWS = 1200

# The bounds of the rank of F, which is also the size of a cluster.
MIN_RANK, MAX_RANK = 32, 512


class KernelApproximator(ABC):
    """Approximates the kernel matrix of any rows of a table, at any gamma."""

    def cluster_rows(self, rows: Array) -> tuple[Array, list[slice]]:
        """Return an order of the rows, and its runs that are clusters."""
        return np.arange(len(rows)), split_into_blocks(len(rows), self.choose_rank(len(rows)), 512)

    @abstractmethod
    def choose_rank(self, row_count: int) -> int:
        """Return the number of rows of F; 0 if the kernel matrix is taken whole."""

    @abstractmethod
    def approximate_kernel(
        self, kernel: Kernel, rows: Array, clusters: list[slice], dtype: DTypeLike
    ) -> KernelApproximation:
        """Approximate the kernel matrix of rows that are in the order of their clusters."""

    def estimate_bytes(self, row_count: int) -> float:
        """Bound the memory of one approximation, and of its use."""
        rank = self.choose_rank(row_count)
        return 8 * (4 * (row_count + 2 * rank) * rank if rank else 2 * row_count**2)


@dataclass(frozen=True, eq=False)
class ExactModelApproximator(KernelApproximator):
    """For a model that keeps every row."""

    X: Table
    base: Kernel
    budget: MemoryBudget
    max_exact_rows: int
    rank_factor: float = 1

    @override
    def choose_rank(self, row_count: int) -> int:
        if row_count <= self.max_exact_rows and self.budget.can_allocate(16 * row_count**2):
            return 0
        rank = min(MAX_RANK, 64 * round(max(4, math.sqrt(row_count) / 20)))
        rank = int(rank * max(1, self.rank_factor))
        while rank > MIN_RANK and not self.budget.can_allocate(32 * (row_count + 2 * rank) * rank):
            rank //= 2
        return int(rank * min(1, self.rank_factor))

    @override
    def cluster_rows(self, rows: Array) -> tuple[Array, list[slice]]:
        if not (rank := self.choose_rank(len(rows))):
            return np.arange(len(rows)), [slice(0, len(rows))]
        if self.base.family.is_precomputed or sparse.issparse(self.X):
            operator = self._create_operator(self.base, rows)
            points = _compute_partial_factor(operator, MIN_RANK).T.copy()
        else:
            points = self.X[rows].astype(np.float64)
            points -= points[0].copy()
            points *= self.base.compute_feature_scales()
        return partition_into_clusters(points, rank)

    @override
    def approximate_kernel(
        self, kernel: Kernel, rows: Array, clusters: list[slice], dtype: DTypeLike
    ) -> KernelApproximation:
        operator = self._create_operator(kernel, rows, dtype)
        if not (rank := self.choose_rank(len(rows))):
            K = operator.to_array()
            if kernel.is_offset:
                # Terms a(x) + a(z), which the intercept absorbs, make K - 1 positive semidefinite.
                terms = K[:, 0] + K[:, 0].mean() / 2
                K -= terms
                K -= terms[:, None]
            return KernelApproximation(np.empty((0, len(rows)), dtype), clusters, [K])
        F = _compute_partial_factor(operator, rank)
        blocks = [np.empty(0)] * len(clusters)

        def fill_block(index: int) -> None:
            cluster = clusters[index]
            blocks[index] = operator.take_subset(np.arange(cluster.start, cluster.stop)).to_array()
            lapack.add_gram(F[:, cluster], blocks[index], -1.0)

        parallel_for(fill_block, range(len(clusters)), len(rows) * rank**2)
        return KernelApproximation(_center_features(F), clusters, blocks)

    def _create_operator(
        self, kernel: Kernel, rows: Array, dtype: DTypeLike = np.float64
    ) -> KernelOperator:
        if sparse.issparse(self.X):  # at any gamma: a score needs fewer digits than a fit
            return SparseKernelOperator(kernel, self.X[rows], dtype)
        return create_kernel_operator(kernel, self.X, rows, dtype)


class LinearApproximator(KernelApproximator):
    """For a linear model: F is Xᵀ, unless there are more columns than rows."""

    def __init__(self, X: Table, row_count: int) -> None:
        self._X = X
        self._is_wide = X.shape[1] >= row_count
        self._compute_gram = cache(self._compute_uncached_gram)

    @override
    def choose_rank(self, row_count: int) -> int:
        return 0 if self._is_wide else int(self._X.shape[1])

    @override
    def cluster_rows(self, rows: Array) -> tuple[Array, list[slice]]:
        order, clusters = super().cluster_rows(rows)
        return order, [slice(0, len(rows))] if self._is_wide else clusters

    def _compute_uncached_gram(self, row_bytes: bytes) -> Array:
        X = self._X[np.frombuffer(row_bytes, np.int64)].astype(np.float64)
        if not sparse.issparse(X):
            X -= X.mean(axis=0)
        return to_dense(X @ X.T)

    @override
    def approximate_kernel(
        self, kernel: Kernel, rows: Array, clusters: list[slice], dtype: DTypeLike
    ) -> KernelApproximation:
        if self._is_wide:
            K = self._compute_gram(rows.tobytes()).astype(dtype)
            return KernelApproximation(np.empty((0, len(rows)), dtype), clusters, [K])
        F = np.empty((self._X.shape[1], len(rows)))

        def fill_columns(cluster: slice) -> None:
            F[:, cluster] = to_dense(self._X[rows[cluster]]).T

        parallel_for(fill_columns, clusters, 30 * F.size)
        return KernelApproximation(_center_features(F).astype(dtype, copy=False), clusters, None)


class LandmarkApproximator(KernelApproximator):
    """For a landmark model: F = L⁻¹ K_mn, where K_mm = L Lᵀ."""

    def __init__(self, plan: HoldoutPlan, options: SearchOptions, rank: int) -> None:
        self._problem = plan.problem
        self._solver = options.solver
        self._rank = rank
        self._choose_centers = cache(self._choose_uncached_centers)
        self._factor_landmarks = lru_cache(2)(self._factor_uncached_landmarks)

    @override
    def choose_rank(self, row_count: int) -> int:
        return self._rank

    def _choose_uncached_centers(self, kernel: Kernel) -> Array:
        assert self._solver.landmarks is not None
        landmarks = choose_landmarks(
            lambda task: task(self._problem), kernel, self._solver.landmarks, self._solver
        )
        return landmarks.centers

    @override
    def approximate_kernel(
        self, kernel: Kernel, rows: Array, clusters: list[slice], dtype: DTypeLike
    ) -> KernelApproximation:
        operator, inverse = self._factor_landmarks(kernel, np.dtype(dtype))
        F = np.empty((len(inverse), len(rows)), dtype)

        def fill_columns(cluster: slice) -> None:
            F[:, cluster] = operator.evaluate(self._problem.X[rows[cluster]]).T
            lapack.multiply_lower(inverse, F[:, cluster])

        parallel_for(fill_columns, clusters, F.size * (len(inverse) + operator.entry_cost))
        return KernelApproximation(_center_features(F), clusters, None)

    def _factor_uncached_landmarks(
        self, kernel: Kernel, dtype: np.dtype
    ) -> tuple[CrossOperator, Array]:
        centers = self._choose_centers(kernel)
        K = create_kernel_operator(kernel, centers).to_array()
        kept = lapack.factor_with_pivots(K, 30 * float(np.finfo(dtype).eps) * K.diagonal().max())
        inverse = np.eye(len(kept))
        lapack.solve_lower(K[: len(kept), : len(kept)], inverse)
        return create_cross_operator(kernel, centers[kept], dtype), inverse.astype(dtype)


def choose_approximator(plan: HoldoutPlan, options: SearchOptions) -> KernelApproximator | None:
    """Choose the form of the kernel, or return None if real fits cost less than the closed form."""
    X = plan.problem.X
    budget = options.solver.budget
    row_count = len(plan.rows)
    if (feature_count := count_features(plan.problem, options)) is None:
        X = X if should_stay_sparse(options.base, X) else to_dense(X, budget)
        return ExactModelApproximator(X, options.base, budget, MAX_EXACT_ROWS)
    rank = min(feature_count, row_count)
    if rank > MAX_FEATURES or not budget.can_allocate(FEATURE_BYTES * row_count * rank):
        return None
    if options.base.family.is_linear:
        return LinearApproximator(X, row_count)
    return LandmarkApproximator(plan, options, rank)


def _compute_partial_factor(operator: KernelOperator, rank: int) -> Array:
    partial = PartialCholesky(operator, rank, np.ones(operator.size))
    while partial.grow(min(128, rank)) and len(partial.pivots) < 0.9 * rank:
        pass
    return partial.factor


def _center_features(F: Array) -> Array:
    """Remove the means, which the intercept absorbs, and which would cost digits."""
    F -= F.mean(axis=1, keepdims=True)
    return F
