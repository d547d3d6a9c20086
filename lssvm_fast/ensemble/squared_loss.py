"""Solves one member under the squared loss, with the outputs of its held-out rows.

With K = ΦΦᵀ + R, B = R + diag(ridge / w) = LLᵀ on each cluster, V = L⁻¹Φ and v = L⁻¹y,

    weights = (I + VᵀV)⁻¹ Vᵀv,        α = L⁻ᵀ (v - V weights).

A cluster's held-out rows come last. The leading rows of V and v are therefore those of the model
without them, whose residuals there are L₂₂ (v₂ - V₂ weights). The same trailing block gives the
leave-one-out residuals α_i / Q_ii, where Q₂₂ = L₂₂⁻ᵀ (I - V₂ (I + VᵀV)⁻¹ V₂ᵀ) L₂₂⁻¹.
"""

import numpy as np

from .._native import lapack
from .._typing import Array
from ..linalg.cholesky import CholeskyFactor, NotPositiveDefiniteError
from ..parallel.threads import parallel_for, raise_if_cancelled, split_range
from .clustered_kernel import ClusteredKernel
from .member import Member

# The sums over clusters have this many terms for any thread count, so their rounding is fixed.
PARTIAL_SUM_COUNT = 8


def solve_squared_loss(
    kernel: ClusteredKernel, targets: Array, ridges: Array, is_single: Array
) -> tuple[Member, Array]:
    """Return the member on all rows, and outputs for the rows that its metric has not seen.

    Rows marked `is_single` are left out one at a time, and the others all together.
    """
    means = targets.mean(axis=0)
    output_count = len(means)
    cluster_count = len(kernel.clusters)
    factors: dict[int, CholeskyFactor] = {}
    solved: dict[int, Array] = {}  # [V, v]
    grams: dict[int, Array] = {}  # of [V, v] on the training rows, and on the held-out rows

    def factor_clusters(sum_index: int) -> None:
        for index in range(sum_index, cluster_count, PARTIAL_SUM_COUNT):
            rows = kernel.clusters[index]
            features = kernel.compute_features(rows)
            factors[index] = _factor_block(kernel, rows, features, ridges[rows])
            part = np.concatenate([features, targets[rows] - means], axis=1, dtype=np.float32)
            factors[index].substitute(part)
            solved[index] = part
            size = features.shape[1]
            total = grams.setdefault(sum_index, np.zeros((2, size, part.shape[1])))
            for side, half in enumerate(np.split(part, [kernel.train_counts[index]])):
                # In float32, the rounding of VᵀV could exceed the identity beside it.
                half = half.astype(np.float64)
                lapack.add_gram(half[:, :size], total[side, :, :size])
                total[side, :, size:] += half[:, :size].T @ half[:, size:]

    parallel_for(factor_clusters, range(min(cluster_count, PARTIAL_SUM_COUNT)), kernel.solve_cost)
    train_gram, test_gram = sum(grams[index] for index in sorted(grams))  # type: ignore[misc]
    core, weights = _solve_core(train_gram + test_gram)
    train_weights = _solve_core(train_gram)[1]
    size = len(core)
    alphas = [np.empty(0)] * cluster_count
    cluster_sums = np.empty((cluster_count, size, output_count))
    outputs = np.full(targets.shape, np.nan)

    def finish_cluster(index: int) -> None:
        factor = factors.pop(index)
        V, v = np.hsplit(solved.pop(index), [size])
        alpha = alphas[index] = (v - V @ weights).astype(np.float32)
        cluster_sums[index] = V.T @ alpha.astype(np.float64)
        factor.substitute(alpha, transpose=True)
        start = kernel.train_counts[index]
        rows = kernel.clusters[index][start:]
        trailing = _copy_trailing_block(factor, start)
        residuals = (v[start:] - V[start:] @ train_weights).astype(np.float32)
        lapack.multiply_lower(trailing, residuals)
        if is_single[rows].any():
            pivots = _compute_pivots(trailing, V[start:] @ core.T.astype(np.float32))
            is_valid = is_single[rows] & (pivots > 0)
            residuals[is_valid] = alpha[start:][is_valid] / pivots[is_valid, None]
        outputs[rows] = targets[rows] - residuals

    parallel_for(finish_cluster, range(cluster_count), kernel.solve_cost / 10)
    return kernel.create_member(alphas, cluster_sums, weights, means), outputs


def _factor_block(
    kernel: ClusteredKernel, rows: Array, features: Array, ridges: Array
) -> CholeskyFactor:
    """Factor R + diag(ridges), with more on the diagonal if float32 needs it."""
    for jitter in (0, 1e-3, 1e-2, 1e-1):
        block = kernel.compute_block(rows, features)
        block.add_to_diagonal(ridges + jitter)
        try:
            return CholeskyFactor(block)
        except NotPositiveDefiniteError:
            continue
    raise NotPositiveDefiniteError("A learned kernel matrix is not positive definite.")


def _solve_core(gram: Array) -> tuple[Array, Array]:
    """Return the inverse factor of I + VᵀV and the weights, from [VᵀV, Vᵀv]."""
    size = len(gram)
    core = gram[:, :size] + np.eye(size)
    if not lapack.invert_factor(core):
        raise NotPositiveDefiniteError("The additive term's matrix is not positive definite.")
    return core, core.T @ (core @ gram[:, size:])


def _copy_trailing_block(factor: CholeskyFactor, start: int) -> Array:
    """Return L[start:, start:]; entries above the diagonal are unspecified."""
    block = np.zeros((factor.size - start,) * 2, np.float32)
    for span, strip in zip(factor.spans, factor.strips, strict=True):
        if span.stop > start:
            first = max(span.start, start)
            stop = span.stop - start
            block[first - start : stop, :stop] = strip[first - span.start :, start:]
    return block


def _compute_pivots(trailing: Array, projected: Array) -> Array:
    """Return the diagonal of L⁻ᵀ (I - P Pᵀ) L⁻¹, for L = `trailing` and P = `projected`."""
    size = len(trailing)
    pivots = np.empty(size)
    for columns in split_range(size, 256):  # a column of L⁻¹ is 0 above the diagonal
        raise_if_cancelled()
        inverse = np.eye(size - columns.start, columns.stop - columns.start, dtype=np.float32)
        lapack.solve_lower(trailing[columns.start :, columns.start :], inverse)
        explained = projected[columns.start :].T @ inverse
        pivots[columns] = np.einsum("ij,ij->j", inverse, inverse)
        pivots[columns] -= np.einsum("ij,ij->j", explained, explained)
    return pivots
