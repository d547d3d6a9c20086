"""The check that a user's matrix can be a kernel matrix."""

import numpy as np

from .._typing import Array
from ..parallel.block_sizes import split_into_blocks
from ..parallel.threads import parallel_reduce


def require_symmetric(K: Array) -> Array:
    """Return K if it is square and, but for float32 rounding, symmetric."""
    n = len(K)
    if K.shape != (n, n):
        raise ValueError(f"A precomputed kernel must be a square matrix, not of shape {K.shape}.")
    # K v = Kᵀv for a random v shows symmetry, with no slow reading down the columns.
    rowwise = K.T if K.flags.f_contiguous else K
    probe = np.random.default_rng(0).standard_normal(n)

    def add_rows(rows: slice, difference: Array) -> None:
        block = rowwise[rows].astype(np.float64, copy=False)
        difference[rows] += block @ probe
        difference -= probe[rows] @ block

    blocks = split_into_blocks(n, n, min_length=8)
    partial_sums = parallel_reduce(add_rows, blocks, lambda: np.zeros(n), 12 * K.size)
    difference = np.abs(np.sum(partial_sums, axis=0))
    if difference.max() > 1e-6 * np.sqrt(n) * np.abs(K.diagonal()).max():
        raise ValueError(
            f"A precomputed kernel must be symmetric, but row {difference.argmax()} differs from "
            "its column. Pass the kernel between the training rows and themselves."
        )
    return K
