"""Nearest neighbours of a few probe rows, in a projection of at most 16 dimensions."""

import numpy as np
from scipy import sparse

from .._typing import Array, Table
from ..parallel.block_sizes import STREAM_ELEMENTS, split_into_blocks

MAX_DIMENSIONS = 16


def project_rows(X: Table, rows: Array, scales: Array) -> Array:
    """Scale the rows; a random projection of many columns approximately keeps distances."""
    used = np.flatnonzero(scales)
    if len(used) <= MAX_DIMENSIONS:
        projection = np.zeros((len(scales), len(used)))
        projection[used, np.arange(len(used))] = scales[used]
    else:
        projection = np.random.default_rng(0).uniform(-1, 1, (len(scales), MAX_DIMENSIONS))
        projection *= scales[:, None]
    if sparse.issparse(X):
        points = (X @ projection)[rows]
    else:
        blocks = split_into_blocks(len(rows), len(scales))
        points = np.vstack([X[rows[block]] @ projection for block in blocks])
    points -= np.partition(points, len(points) // 2, axis=0)[len(points) // 2]
    return points


def sort_by_projection(points: Array) -> Array:
    """Return an order of the points that does not depend on the order in which they are given."""
    return np.argsort(points @ np.sqrt(np.arange(points.shape[1]) + np.pi))


def find_nearest_neighbors(points: Array, probes: Array, count: int) -> tuple[Array, Array]:
    """Return each probe's `count` nearest points, itself included, and the ascending distances."""
    norms = np.einsum("ij,ij->i", points, points)
    neighbors = np.empty((len(probes), count), np.int64)
    for block in split_into_blocks(len(probes), len(points), block_elements=STREAM_ELEMENTS):
        squares = -2 * points[probes[block]] @ points.T
        squares += norms
        neighbors[block] = np.argpartition(squares, count - 1)[:, :count]
    differences = points[neighbors] - points[probes, None]
    distances = np.sqrt(np.einsum("ijk,ijk->ij", differences, differences))
    order = np.arange(len(probes))[:, None], np.argsort(distances)
    return neighbors[order], distances[order]
