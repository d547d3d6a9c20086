"""Splits rows into clusters of neighbors, by halving along the direction of largest variance."""

import math
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..parallel.threads import raise_if_cancelled

# The rows that choose a direction, and the steps of power iteration on them.
SAMPLE_SIZE = 256
POWER_STEP_COUNT = 4


class PartitionTree(NamedTuple):
    """The splits in preorder. A node of c clusters sends c // 2 of them below its threshold."""

    directions: Array  # (clusters - 1, d)
    thresholds: Array

    def route_points(self, points: Array) -> list[Array]:
        """Return the indices of the points in each cluster."""

        def route_indices(indices: Array, node: int, count: int) -> list[Array]:
            if count == 1 or not len(indices):
                return [indices] * count
            # einsum rounds a row the same way in any batch, which BLAS does not.
            projections = np.einsum("ij,j->i", points[indices], self.directions[node])
            is_below = projections <= self.thresholds[node]
            half = count // 2
            below = route_indices(indices[is_below], node + 1, half)
            return below + route_indices(indices[~is_below], node + half, count - half)

        return route_indices(np.arange(len(points)), 0, len(self.thresholds) + 1)


def fit_partition(
    points: Array, size: int, seed: int = 0, step_count: int = POWER_STEP_COUNT
) -> tuple[Array, list[slice], PartitionTree]:
    """Return an order of the points, its runs (equal clusters of at most `size`), and the splits.

    With fewer steps of power iteration, the partitions of different seeds differ more.
    """
    order = np.arange(len(points))
    clusters: list[slice] = []
    directions: list[Array] = []
    thresholds: list[float] = []

    def split_node(start: int, stop: int, count: int) -> None:
        if count == 1:
            clusters.append(slice(start, stop))
            return
        raise_if_cancelled()
        own = points[order[start:stop]]
        directions.append(_find_direction(own[:: len(own) // SAMPLE_SIZE + 1], seed, step_count))
        projections = own @ directions[-1]
        ranking = np.argsort(projections, kind="stable")
        order[start:stop] = order[start:stop][ranking]
        middle = (stop - start) * (count // 2) // count
        thresholds.append(projections[ranking[middle - 1 : middle + 1]].mean())
        split_node(start, start + middle, count // 2)
        split_node(start + middle, stop, count - count // 2)

    split_node(0, len(points), math.ceil(len(points) / size))
    stacked = np.array(directions, np.float64).reshape(-1, points.shape[1])
    return order, clusters, PartitionTree(stacked, np.array(thresholds, np.float64))


def partition_into_clusters(points: Array, size: int) -> tuple[Array, list[slice]]:
    """Return the order and the runs of `fit_partition`."""
    return fit_partition(points, size)[:2]


def _find_direction(points: Array, seed: int, step_count: int) -> Array:
    differences = points - points.mean(axis=0, dtype=np.float64)
    lengths = np.linalg.norm(differences, axis=1)
    # Outliers get no more influence than a typical row.
    differences /= np.maximum(lengths, np.median(lengths) + 1e-300)[:, None]
    direction = np.random.default_rng(seed).standard_normal(len(differences)) @ differences
    for _ in range(step_count):
        direction = differences @ direction @ differences
    return direction
