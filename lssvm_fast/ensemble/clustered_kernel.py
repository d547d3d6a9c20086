"""A member's kernel matrix as K = ΦΦᵀ + R, with R block diagonal.

Φ holds the additive features and a constant. A small table is one block, which is exact. A large
one is cut into clusters of neighbors, and Φ also holds the Nyström features of some landmarks, so
that only what they miss is lost between clusters. Time and memory are then linear in the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from .._native import lapack
from .._typing import Array
from ..kernels.factory import create_cross_operator, create_kernel_operator
from ..linalg.cholesky import BlockedLowerTriangle
from ..metric.learner import LearnedKernel, SegmentTable
from ..parallel.memory import MemoryBudget
from ..sampling.clusters import fit_partition
from .member import Member

MAX_EXACT_ROWS = 5000
CLUSTER_SIZE = 1536
MIN_CLUSTER_SIZE = 96
ROWS_PER_LANDMARK = 3

# A landmark that the others explain up to this variance would only amplify rounding.
MIN_LANDMARK_PIVOT = 1e-3


class ClusterPlan(NamedTuple):
    """The most rows in one cluster, and the memory of solving one member."""

    cluster_size: int
    member_bytes: float


def plan_clusters(table: SegmentTable, vector_count: int, budget: MemoryBudget) -> ClusterPlan:
    """Choose the largest clusters that fit; a solver holds `vector_count` floats for each row."""
    row_count, feature_count = table.positions.shape
    row_floats = 3 * feature_count + len(table.additive_means) + vector_count
    size = row_count if row_count <= MAX_EXACT_ROWS else CLUSTER_SIZE
    while True:
        landmark_count = size // ROWS_PER_LANDMARK if size < row_count else 0
        block_floats = (size + min(size, 480)) / 2
        byte_count = 4 * (row_count * (row_floats + landmark_count + block_floats) + 2 * size**2)
        if budget.can_allocate(byte_count) or size <= MIN_CLUSTER_SIZE:
            break
        size = min(CLUSTER_SIZE, size * 3 // 4)
    require_model_bytes(budget, byte_count, row_count, feature_count)
    return ClusterPlan(size, byte_count)


def require_model_bytes(
    budget: MemoryBudget, byte_count: float, row_count: int, feature_count: int
) -> None:
    """Raise MemoryError unless `byte_count` bytes fit."""
    budget.require_bytes(
        byte_count,
        f"A model of {row_count:,} rows and {feature_count:,} features",
        "Raise max_memory, or use fewer rows or columns.",
    )


class ClusteredKernel:
    """`clusters` lists each cluster's rows; those that the metric was learned from come first."""

    def __init__(
        self,
        learned: LearnedKernel,
        table: SegmentTable,
        train: Array,
        cluster_size: int,
        random: np.random.Generator,
    ) -> None:
        self._learned = learned
        self._table = table
        self._points = learned.metric.embed_positions(table.positions, None, np.float32)
        row_count = len(self._points)
        is_train = np.zeros(row_count, bool)
        is_train[train] = True
        # One step of power iteration gives each member other borders, so their mean blends them.
        seed = int(random.integers(2**31))
        order, runs, self._tree = fit_partition(self._points, cluster_size, seed, 1)
        self.clusters = [
            order[run][np.argsort(~is_train[order[run]], kind="stable")] for run in runs
        ]
        self.train_counts = [int(is_train[rows].sum()) for rows in self.clusters]
        self._landmarks = np.empty(0, np.int64)
        if len(runs) > 1:
            self._choose_landmarks(random.choice(row_count, cluster_size // ROWS_PER_LANDMARK))

    def _choose_landmarks(self, candidates: Array) -> None:
        kernel = self._learned.kernel
        K = create_kernel_operator(kernel, self._points, candidates).to_array()
        self._landmarks = candidates[lapack.factor_with_pivots(K, MIN_LANDMARK_PIVOT)]
        rank = len(self._landmarks)
        inverse_factor = np.eye(rank)
        lapack.solve_lower(K[:rank, :rank], inverse_factor)
        self._inverse_factor = inverse_factor.astype(np.float32)
        self._cross = create_cross_operator(kernel, self._points[self._landmarks], np.float32)

    def compute_features(self, rows: Array) -> Array:
        """Return Φ[rows]: the Nyström features, the additive features and the constant."""
        parts = [np.ones((len(rows), 1), np.float32)]
        if (scales := self._learned.additive_scales) is not None:
            parts.insert(0, self._table.compute_additive_features(rows, scales))
        if len(self._landmarks):
            parts.insert(0, self._cross.evaluate(self._points[rows]))
            lapack.multiply_lower(self._inverse_factor, parts[0].T)
        return np.concatenate(parts, axis=1)

    def compute_block(self, rows: Array, features: Array) -> BlockedLowerTriangle:
        """Return R[rows, rows] for a cluster, given its Φ."""
        operator = create_kernel_operator(self._learned.kernel, self._points, rows)
        block = operator.astype(np.float32).store_triangle()
        nystroem = features[:, : len(self._landmarks)]
        for span, strip in zip(block.spans, block.strips, strict=True):
            lapack.add_product(nystroem[span], nystroem[: span.stop].T, strip, -1.0)
        return block

    def create_member(
        self, alphas: list[Array], cluster_sums: Array, weights: Array, intercept: Array | float
    ) -> Member:
        """Build f = Φ weights + R α + intercept; `cluster_sums` holds each cluster's Φᵀα."""
        rank = len(self._landmarks)
        landmark_coef = weights[:rank] - cluster_sums[:, :rank]
        if rank:
            landmark_coef = self._inverse_factor.T @ landmark_coef
        additive_coef = weights[rank:-1]
        intercept = intercept + weights[-1]
        if (scales := self._learned.additive_scales) is not None:
            additive_coef = scales[:, None] * additive_coef
            intercept = intercept - self._table.additive_means @ additive_coef
        return Member(
            self._learned.kernel,
            self._learned.metric,
            self._table.positions,
            self._tree,
            np.concatenate(self.clusters),
            np.cumsum([len(rows) for rows in self.clusters]),
            np.concatenate(alphas, dtype=np.float64),
            self._landmarks,
            landmark_coef,
            additive_coef,
            np.asarray(intercept),
        )

    @property
    def solve_cost(self) -> float:
        """About the multiply-adds of a solve."""
        return math.fsum(len(rows) ** 3 for rows in self.clusters) / 6
