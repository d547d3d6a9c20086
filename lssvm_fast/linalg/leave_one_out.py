"""Held-out residuals with no refit, for a kernel K = FᵀF + R whose R is block diagonal.

With the ridge D = diag(1 / (C w)), and Q the leading block of the inverse of the bordered system
[K + D, 1; 1ᵀ, 0], α = Q y. A group g of rows, fitted without any of them, has

    the residuals Q_gg⁻¹ α_g,    and the posterior variances diag(Q_gg⁻¹) - D_g.

A single row may instead lose only a fraction s of its weight. Its residual is then

    D_ii α_i / (1 - s h_i),    where 1 - h_i = D_ii Q_ii;    for s = 1 that is α_i / Q_ii.

The intercept is one more row of F that has no penalty. With Φ = [F; 1ᵀ] and B = R + D,

    Q = B⁻¹ - PᵀP,    where P = L⁻¹ Φ B⁻¹ and L Lᵀ = diag(1, ..., 1, 0) + Φ B⁻¹ Φᵀ.

Any kernel matrix is a single cluster with no F; a linear or landmark model has no R.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._native import lapack
from .._typing import Array
from ..parallel.threads import parallel_for, split_range
from .cholesky import NotPositiveDefiniteError

# Sums over clusters have this many terms, whatever the thread count, so their rounding is fixed.
PARTIAL_SUM_COUNT = 16


class KernelApproximation(NamedTuple):
    """F, and the lower triangle of R on each cluster; clusters are runs of rows."""

    factor: Array  # (rank, n)
    clusters: list[slice]
    blocks: list[Array] | None


def stack_groups(labels: Array) -> list[Array]:
    """List the groups of two or more rows as (groups, size) index arrays, one for each size."""
    sizes = np.bincount(labels)[labels]
    rows = np.flatnonzero(sizes > 1)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return [rows[sizes[rows] == size].reshape(-1, size) for size in np.unique(sizes[rows])]


class BorderedInverse:
    """Q in factored form, and α for (n, outputs) targets.

    `has_groups` keeps the factor of B⁻¹, which groups need. `overwrite` destroys the blocks.
    """

    def __init__(
        self,
        approximation: KernelApproximation,
        ridge: Array,
        targets: Array,
        has_groups: bool = False,
        overwrite: bool = False,
    ) -> None:
        F, clusters, blocks = approximation
        rank, n = F.shape
        size = rank + 1
        self._ridge = ridge
        self._diagonal = 1 / ridge
        self._pivots = 1 / np.sqrt(ridge)  # the diagonal of the inverse Cholesky factor of B
        self._block_factors = None
        if blocks is not None and has_groups:
            sizes = [len(block) for block in blocks]
            self._block_factors = np.zeros((n, max(sizes) * (len(sizes) > 1)), F.dtype)
            self._cluster_labels = np.repeat(np.arange(len(sizes)), sizes)
        # B⁻¹ [Φᵀ, y], and then [Pᵀ, α]; in the memory order of Fᵀ, which it copies.
        solved = np.empty((n, size + targets.shape[1]), F.dtype, order="F")
        sum_count = min(len(clusters), PARTIAL_SUM_COUNT, max(2, n // size // 2))
        grams = np.zeros((sum_count, size, size), F.dtype)
        crosses = np.zeros((sum_count, size, targets.shape[1]), F.dtype)

        def solve_clusters(sum_index: int) -> None:
            for index in range(sum_index, len(clusters), sum_count):
                rows = clusters[index]
                part = solved[rows]
                part[:, :rank], part[:, rank], part[:, size:] = F[:, rows].T, 1, targets[rows]
                if blocks is None:
                    scale = self._pivots[rows, None].astype(F.dtype)
                    part *= scale
                else:
                    factor = self._invert_block(blocks[index], rows, overwrite)
                    lapack.multiply_lower(factor, part)
                lapack.add_gram(part[:, :size], grams[sum_index])
                crosses[sum_index] += part[:, :size].T @ part[:, size:]
                if blocks is None:
                    part *= scale
                else:
                    lapack.multiply_lower(factor, part, transpose=True)

        work = solved.size * (size + (0 if blocks is None else 2 * len(blocks[0])) + 100)
        parallel_for(solve_clusters, range(sum_count), work)
        self._core = _invert_factor(grams.sum(axis=0), np.arange(size) < rank)
        projected = self._core @ crosses.sum(axis=0)

        def correct_cluster(rows: slice) -> None:
            P = solved[rows, :size]
            lapack.multiply_lower(self._core, P.T)
            solved[rows, size:] -= P @ projected
            self._diagonal[rows] -= np.einsum("ij,ij->i", P, P)

        parallel_for(correct_cluster, clusters, work / 3)
        self._P = solved[:, :size]
        self.alpha = solved[:, size:]

    def _invert_block(self, block: Array, rows: slice, overwrite: bool) -> Array:
        factor = _invert_factor(block if overwrite else block.copy(), self._ridge[rows])
        self._diagonal[rows] = np.einsum("ij,ij->j", factor, factor)
        self._pivots[rows] = factor.diagonal()
        if self._block_factors is not None and not self._block_factors.size:
            self._block_factors = factor.T  # a single cluster needs no copy
        elif self._block_factors is not None:
            self._block_factors[rows, : len(factor)] = factor.T
        return factor

    def compute_log_determinant(self) -> float:
        """Return the logarithm of the absolute determinant of the bordered system."""
        return -2 * float(np.log(self._pivots).sum() + np.log(self._core.diagonal()).sum())

    def compute_gains(self, fractions: Array | float = 1.0) -> Array:
        """Return 1 / (1 - s h): the ratio of each row's held-out residual to its fitted one."""
        remaining = 1 - fractions + fractions * self._ridge * self._diagonal
        if not remaining.min() > 0:
            raise NotPositiveDefiniteError
        return 1 / remaining

    def compute_residuals(
        self, stacks: Sequence[Array] = (), fractions: Array | float = 1.0
    ) -> Array:
        """Hold out each group of `stacks`, and the given fraction of every other row."""
        residuals = self.alpha * (self._ridge * self.compute_gains(fractions))[:, None]
        for rows in self._split_stacks(stacks):
            alpha = self.alpha[rows]
            if self._is_low_rank(rows):
                scaled, core = self._compute_woodbury_terms(rows)
                corrections = scaled @ _solve_stack(core, scaled.mT @ alpha)
                residuals[rows] = self._ridge[rows][..., None] * alpha + corrections
            else:
                residuals[rows] = _solve_stack(self._gather_blocks(rows), alpha)
        return residuals

    def compute_variances(
        self, stacks: Sequence[Array] = (), fractions: Array | float = 1.0
    ) -> Array:
        """Return the posterior variance of f at each row when it is held out, in units of K."""
        variances = self._ridge * (1 - self._ridge * self._diagonal) * self.compute_gains(fractions)
        for rows in self._split_stacks(stacks):
            if self._is_low_rank(rows):
                scaled, core = self._compute_woodbury_terms(rows)
                variances[rows] = np.einsum("gir,gri->gi", scaled, _solve_stack(core, scaled.mT))
            else:
                inverses = _solve_stack(self._gather_blocks(rows), np.eye(rows.shape[1])[None])
                variances[rows] = np.einsum("gii->gi", inverses) - self._ridge[rows]
        return np.maximum(variances, 0)

    def _split_stacks(self, stacks: Sequence[Array]) -> list[Array]:
        """Cut the stacks into batches of about 512 rows, which bounds the working memory."""
        return [
            stack[batch]
            for stack in stacks
            for batch in split_range(len(stack), max(1, 512 // stack.shape[1]))
        ]

    def _is_low_rank(self, rows: Array) -> bool:
        """Tell whether Q_gg is diagonal plus a term whose rank is below the size of the groups."""
        return self._block_factors is None and rows.shape[1] > self._P.shape[1]

    def _compute_woodbury_terms(self, rows: Array) -> tuple[Array, Array]:
        """Return U and M for each group of a stack, such that Q_gg⁻¹ = D_g + U M⁻¹ Uᵀ."""
        P = self._P[rows]
        scaled = P * self._ridge[rows][..., None]
        return scaled, np.eye(P.shape[2]) - P.mT @ scaled

    def _gather_blocks(self, rows: Array) -> Array:
        """Return Q_gg for each group of a stack."""
        P = self._P[rows]
        if self._block_factors is None:
            return np.eye(rows.shape[1]) / self._ridge[rows][..., None] - P @ P.mT
        factors = self._block_factors[rows]
        labels = self._cluster_labels[rows]
        return (factors @ factors.mT) * (labels[:, :, None] == labels[:, None]) - P @ P.mT


def _solve_stack(matrices: Array, right_sides: Array) -> Array:
    try:
        return np.linalg.solve(matrices, right_sides)
    except np.linalg.LinAlgError as error:
        raise NotPositiveDefiniteError from error


def _invert_factor(matrix: Array, ridge: Array) -> Array:
    np.einsum("ii->i", matrix)[:] += ridge
    if not lapack.invert_factor(matrix):
        raise NotPositiveDefiniteError
    return matrix
