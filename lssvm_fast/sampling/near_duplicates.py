"""Finds near-duplicates: rows that were rounded, jittered or entered again under a new number.

Any table has a few close rows by chance, so none are joined unless they are common.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..parallel.threads import get_thread_count, split_range
from .coincidences import MAX_REPLICATES
from .hashing import find_first_occurrences
from .neighbors import find_nearest_neighbors, project_rows, sort_by_projection

# Near-duplicates differ by at most this fraction of the rows' median distance from their centre.
MAX_RELATIVE_DISTANCE = 0.15

# The next row is this many times as far: to detect near-duplicates, and then to join them.
DETECTION_RATIO, JOIN_RATIO = 4, 2

# The fraction of rows with a near-duplicate, beyond chance, from which they mislead a search.
MIN_FRACTION = 0.1

PROBE_COUNT = 64

# Beyond the upper bound, a model has too few landmarks to memorize its rows.
MIN_ROWS, MAX_ROWS = 16, 200_000


def find_serial_number_columns(X: Table, rows: Array, column_mask: Array) -> Array:
    """Mark the columns that rise all the way down `rows`, or hold unique integers."""
    is_serial = np.zeros(len(column_mask), bool)
    if not MIN_ROWS <= len(rows) <= MAX_ROWS:
        return is_serial
    columns = np.flatnonzero(column_mask)
    if sparse.issparse(X):
        columns = columns[np.bincount(X.indices, minlength=X.shape[1])[columns] >= len(rows) - 1]
    for subset in (rows[:: len(rows) // PROBE_COUNT + 1], rows):
        values = to_dense(X[np.ix_(subset, columns)])
        is_unique = (values == np.rint(values)).all(axis=0)
        is_unique[is_unique] = np.diff(np.sort(values[:, is_unique], axis=0), axis=0).all(axis=0)
        if not len(columns := columns[is_unique | (values[1:] > values[:-1]).all(axis=0)]):
            break
    is_serial[columns] = True
    return is_serial


def find_near_duplicates(X: Table, rows: Array, scales: Array) -> Array | None:
    """Label each of `rows` by its first near-duplicate among them, or return None if rare."""
    n = len(rows)
    if not (MIN_ROWS <= n <= MAX_ROWS and scales.any()):
        return None
    points = project_rows(X, rows, scales)
    neighbor_count = min(MAX_REPLICATES, n // 8) + 2
    probes = sort_by_projection(points)[np.linspace(0, n - 1, min(n, PROBE_COUNT)).astype(np.int64)]
    distances = find_nearest_neighbors(points, probes, 4 * neighbor_count)[1]
    spread = np.sqrt(np.partition(np.einsum("ij,ij->i", points, points), n // 2)[n // 2])
    is_close = _mark_isolated_neighbors(
        distances[:, :neighbor_count], MAX_RELATIVE_DISTANCE * spread, DETECTION_RATIO
    )
    has_duplicate = is_close[:, 1]
    if has_duplicate.mean() < MIN_FRACTION:
        return None
    dimension = min(_estimate_dimension(distances, is_close.sum(axis=1)), points.shape[1])
    if has_duplicate.mean() < MIN_FRACTION + 2 / DETECTION_RATIO**dimension:
        return None

    radii = (distances[:, : neighbor_count - 1] * is_close).max(axis=1)[has_duplicate]
    radius = max(2 * np.quantile(radii, 0.9), 1e-9 * spread)
    tree = KDTree(points)
    edges = []
    for block in split_range(n, 2048):
        distances, neighbors = tree.query(
            points[block],
            neighbor_count,
            distance_upper_bound=JOIN_RATIO * radius,
            workers=get_thread_count(),
        )
        sources, ranks = _mark_isolated_neighbors(distances, radius, JOIN_RATIO).nonzero()
        edges.append([sources + block.start, neighbors[sources, ranks]])
    sources, sinks = np.hstack(edges)
    graph = sparse.coo_array((np.ones(len(sources), bool), (sources, sinks)), shape=(n, n))
    return find_first_occurrences(connected_components(graph, directed=False)[1])


def _mark_isolated_neighbors(distances: Array, radius: float, ratio: float) -> Array:
    """Mark the neighbours within `radius` that precede a jump in distance by `ratio`."""
    is_last = (distances[:, :-1] <= radius) & (distances[:, 1:] > ratio * distances[:, :-1])
    return np.logical_or.accumulate(is_last[:, ::-1], axis=1)[:, ::-1]


def _estimate_dimension(distances: Array, group_sizes: Array) -> float:
    """In m dimensions, twice the neighbours lie within 2^(1/m) times the distance."""
    ranks = np.minimum(4 * np.maximum(group_sizes, 1), (distances.shape[1] - 1) // 2)
    near, far = distances[np.arange(len(ranks)), [ranks, 2 * ranks]]
    return max(1, np.log(2) / np.log(max(np.median(far / np.maximum(near, 1e-150)), 1.01)))
