"""Conversion of sparse tables to arrays, within a memory budget."""

from scipy import sparse

from .._typing import Array, Table
from ..parallel.memory import MemoryBudget


def to_dense(X: Table, budget: MemoryBudget | None = None) -> Array:
    """Return a sparse table as an array, if that fits in memory."""
    if not sparse.issparse(X):
        return X
    (budget or MemoryBudget()).require_bytes(
        3 * 8 * X.shape[0] * X.shape[1],
        f"A non-linear kernel on a {X.shape[0]:,} x {X.shape[1]:,} sparse matrix",
        "Use kernel='linear', set n_landmarks, or reduce the columns (TruncatedSVD).",
    )
    return X.toarray()
