"""Hashes of rows that depend only on their values, in dense or sparse storage."""

import numpy as np
from scipy import sparse

from .._typing import Array, Table
from ..parallel.block_sizes import split_into_blocks
from ..parallel.threads import parallel_for


def mix_bits(bits: Array) -> Array:
    """Scramble 64-bit integers, so that sums of them make good hashes. Zero stays zero."""
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


def _hash_values(values: Array) -> Array:
    return mix_bits(np.add(values, 0.0, dtype=np.float64).view(np.uint64))  # -0.0 becomes 0.0


def hash_rows(X: Table, column_mask: Array | None = None, seed: int = 0) -> Array:
    """Hash each row to 64 bits, in integer arithmetic: BLAS may round equal rows differently."""
    n, d = X.shape
    factors = np.random.default_rng(seed).integers(2**64, size=d, dtype=np.uint64) | 1
    if column_mask is not None:
        factors *= column_mask
    if sparse.issparse(X):
        sums = np.append(np.uint64(0), np.cumsum(_hash_values(X.data) * factors[X.indices]))
        return np.diff(sums[X.indptr])
    hashes = np.empty(n, np.uint64)

    def hash_block(rows: slice) -> None:
        hashes[rows] = _hash_values(X[rows]) @ factors

    parallel_for(hash_block, split_into_blocks(n, d), 30 * n * d)
    return hashes


def hash_kernel_rows(K: Array) -> Array:
    """Label each row of a kernel matrix by the first row at distance zero from it."""
    diagonal = K.diagonal().astype(np.float64)
    halves = diagonal / 2 - 8 * np.finfo(K.dtype).eps * np.abs(diagonal)
    labels = np.empty(len(K), np.uint64)

    def compare_block(rows: slice) -> None:
        earlier = slice(0, rows.stop)
        labels[rows] = (K[rows, earlier] - halves[earlier] >= halves[rows, None]).argmax(axis=1)

    parallel_for(compare_block, split_into_blocks(*K.shape), 10 * K.size)
    return labels


def find_first_occurrences(values: Array) -> Array:
    """Return, for each value, the index of the first value that equals it."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def count_earlier_occurrences(values: Array) -> Array:
    """Return, for each value, how many values before it are equal to it."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    counts = np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    return counts


def are_unique(values: Array) -> bool:
    """Tell whether no two values are equal."""
    ordered = np.sort(values)
    return bool((ordered[1:] != ordered[:-1]).all())
