"""Tells rows that are equal by coincidence from rows that are duplicates or replicates.

Where the columns take few values, independent rows coincide, and new rows will coincide with them
too. Holding all of them out together would test a harder task than the real one. The evidence is
the occupancy of a point: how many of the distinct points would equal it if each column were drawn
independently from those points. It does not depend on how often rows are repeated.
"""

import numpy as np
from scipy import sparse

from .._typing import Array, Table

# Repeats are coincidences from this occupancy.
MIN_OCCUPANCY = 0.25

# A value that no other point has is taken to recur in a column of at most this many levels.
MAX_LEVELS = 10

# The maximum number of replicates of one sample. A point with more is a mode of the distribution.
MAX_REPLICATES = 32

MAX_COLUMNS = 2000


def compute_occupancies(X: Table, columns: Array, points: Array, queries: Array) -> Array:
    """Return the occupancy of `points[queries]`; `points` indexes the distinct rows of X."""
    if len(columns) > MAX_COLUMNS:
        return np.zeros(len(queries))
    point_count = len(points)
    occupancies = np.full(len(queries), float(point_count))
    by_column = X[points].tocsc() if sparse.issparse(X) else None
    is_taken = np.zeros(point_count, bool)  # by an earlier indicator of the same category
    for column in columns:
        if occupancies.max() < MIN_OCCUPANCY:
            break
        values = X[points, column] if by_column is None else by_column[:, [column]].toarray()[:, 0]
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) == 2:
            # Consecutive indicators that exclude one another are one category, not independent.
            if is_taken[codes == 1].any():
                is_taken[:] = False
            counts[0] -= np.count_nonzero(is_taken)
            frequencies = np.where(is_taken[queries], 1, counts[codes[queries]] / counts.sum())
            is_taken |= codes == 1
        else:
            frequencies = (counts[codes[queries]] - (len(counts) > MAX_LEVELS)) / point_count
        occupancies *= frequencies
    return occupancies


def count_observations(weights: Array, representatives: Array) -> Array:
    """Count the observations behind each row and its duplicates; integer weights are counts."""
    rounded = np.round(weights)
    are_counts = rounded.max() < 2**31 and (np.abs(weights - rounded) < 1e-9 * rounded).all()
    counts = np.bincount(representatives, rounded if are_counts else None).astype(np.int64)
    if np.count_nonzero(counts) > MAX_REPLICATES:
        counts //= np.gcd.reduce(counts)  # so many counts share a factor only in a copied table
    return counts[representatives]
