"""The preconditioner M = FᵀF + E, with F a partial Cholesky factor of K and E diagonal.

E is the ridge plus a fraction of the part of K's diagonal that F omits. With G = F E^(-1/2),
Woodbury's identity gives M⁻¹ = E^(-1/2) (I - Gᵀ (I + G Gᵀ)⁻¹ G) E^(-1/2).
I + G Gᵀ is called the core.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..._native import lapack
from ..._typing import Array
from ...kernels.partial_cholesky import PartialCholesky
from ...linalg.cholesky import BlockedLowerTriangle, CholeskyFactor
from ...linalg.gram import add_gram_strip
from ...parallel.sums import sum_accumulators
from ...parallel.threads import (
    get_thread_count,
    parallel_for,
    parallel_reduce,
    raise_if_cancelled,
    split_range,
)
from .system import DualSystem

MIN_RESIDUAL_FRACTION = 0.1


def estimate_rounding_ridge(factor: Array, ridge: Array) -> float:
    """Return the multiple of the ridge below which Woodbury's subtraction keeps no digits."""
    head = factor[:16]  # these rows hold most of the largest eigenvalue of F D⁻¹ Fᵀ
    largest = float(np.sum(np.einsum("ij,ij->j", head, head) / ridge))
    return 10 * float(np.finfo(factor.dtype).eps) * largest


def _choose_residual_fraction(factor: PartialCholesky) -> float:
    """Choose how much of the diagonal of R = K - FᵀF goes into E.

    All of it is right if R is diagonal. If R's rows are correlated, most of its eigenvalues are
    near 0 and the whole diagonal overestimates them, which takes a third more iterations.
    """
    newest_rows = factor.factor[-16:]
    if not len(newest_rows):
        return 1.0
    pivot_values = newest_rows[np.arange(len(newest_rows)), factor.pivots[-16:]]
    correlated_row_count = np.mean(np.vecdot(newest_rows, newest_rows) / pivot_values**2)
    return max(MIN_RESIDUAL_FRACTION, float(correlated_row_count) ** -4)


def _compute_row_products(G: Array) -> BlockedLowerTriangle:
    """Return G Gᵀ."""

    def fill_strip(rows: slice, out: Array) -> None:
        out[:] = 0
        for columns in split_range(G.shape[1], 4096):
            raise_if_cancelled()
            add_gram_strip(G[:, columns].T, rows, out)

    return BlockedLowerTriangle(len(G), G.dtype, fill_strip, G.size * len(G) / 2)


def _factor_cores(G: Array, row_ranges: Sequence[slice]) -> list[CholeskyFactor]:
    """Factor I + G Gᵀ over each target's rows; the rows that all of them share count once."""
    shared = _compute_row_products(G[:, row_ranges[0]])
    shared.add_to_diagonal(np.ones(len(G)))
    cores = [_compute_row_products(G[:, rows]) for rows in row_ranges[1:]]
    for core in cores:
        for strip, shared_strip in zip(core.strips, shared.strips, strict=True):
            strip += shared_strip
    return [CholeskyFactor(core) for core in cores or [shared]]


class LowRankInverse:
    """M⁻¹ as a function of (n, k) vectors. It takes over the factor's memory."""

    def __init__(self, factor: PartialCholesky, system: DualSystem) -> None:
        G = self._G = factor.factor
        ridge = system.ridge * max(1, estimate_rounding_ridge(G, system.ridge))
        diagonal = ridge + _choose_residual_fraction(factor) * factor.residual
        scale = (diagonal**-0.5).astype(G.dtype)
        self._scale = (scale * system.row_masks).T

        def scale_rows(rows: slice) -> None:
            G[rows] *= scale

        parallel_for(scale_rows, split_range(len(G), 64), 8 * G.size)
        self._cores = _factor_cores(G, system.row_ranges) if len(G) else []

    def __call__(self, vectors: Array) -> Array:
        """Return M⁻¹V."""
        G = self._G
        scaled = np.ascontiguousarray(vectors * self._scale, G.dtype)
        if not self._cores:  # K = 0
            return scaled * self._scale
        thread_count = get_thread_count(G.size * (8 + scaled.shape[1]))
        blocks = split_range(len(scaled), math.ceil(len(scaled) / thread_count))
        partial_sums = parallel_reduce(
            lambda block, total: lapack.add_product(G[:, block], scaled[block], total),
            blocks,
            lambda: np.zeros((len(G), scaled.shape[1]), G.dtype),
        )
        projections = np.hsplit(sum_accumulators(partial_sums), len(self._cores))
        solved = np.hstack(list(map(CholeskyFactor.solve, self._cores, projections, strict=True)))
        parallel_for(
            lambda block: lapack.add_product(G[:, block].T, solved, scaled[block], -1.0), blocks
        )
        return scaled * self._scale
