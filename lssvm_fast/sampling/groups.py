"""Finds the rows that must be held out together, so that no row is tested against its own copy.

A group is a set of rows with equal or nearly equal features (duplicates, replicates, one row with
an integer weight), or one of the user's `groups`. Rows that are equal by coincidence stay apart.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Table
from .coincidences import MAX_REPLICATES, MIN_OCCUPANCY, compute_occupancies, count_observations
from .hashing import are_unique, find_first_occurrences, hash_kernel_rows, hash_rows, mix_bits
from .near_duplicates import find_near_duplicates, find_serial_number_columns

# Copies under new serial numbers are grouped once this fraction of the rows has one.
MIN_RENUMBERED_FRACTION = 0.1


class RowGroups(NamedTuple):
    """One entry for each row of a table. Rows without weight have the label and index -1."""

    labels: Array  # the index of the first row of the group
    representatives: Array  # the first row that has the same features and target
    # The independent observations that this row and its duplicates stand for; 1 for copies.
    observation_counts: Array


def find_row_groups(
    X: Table,
    targets: Array,
    weights: Array | None = None,
    groups: Array | None = None,
    *,
    scales: Array | None = None,
    is_kernel: bool = False,
    join_near_duplicates: bool = True,
) -> RowGroups:
    """Label the rows that must be held out together. The groups do not depend on row order.

    Integer `targets` are class codes. `weights` exclude class weights. `scales` multiplies the
    columns to give them comparable units; 0 ignores a column. `is_kernel` says that X is (n, n).
    """
    n, d = X.shape
    rows = np.arange(n) if weights is None else np.flatnonzero(weights)
    scales = np.ones(d) if scales is None else scales
    targets = targets[rows]
    weights = np.ones(n) if weights is None else weights[rows]

    def group_by(column_mask: Array) -> tuple[RowGroups, Array]:
        hashes = hash_kernel_rows(X) if is_kernel else hash_rows(X, column_mask)
        columns = None if is_kernel else np.flatnonzero(column_mask)
        return _group_equal_rows(X, columns, rows, hashes[rows], targets, weights)

    (labels, representatives, counts), is_coincidence = group_by(scales > 0)
    if groups is not None:
        labels = _apply_user_groups(labels, groups[rows])
        representatives = find_first_occurrences(representatives * len(rows) + labels)
        counts = np.ones_like(counts)
    elif join_near_duplicates and not is_kernel:
        points = np.flatnonzero((labels == np.arange(len(rows))) & ~is_coincidence)
        is_serial = find_serial_number_columns(X, rows[points], scales > 0)
        if is_serial.any() and (others := (scales > 0) & ~is_serial).any():
            labels = _join_renumbered_rows(labels, group_by(others)[0], targets)
        points = points[labels[points] == points]
        if (components := find_near_duplicates(X, rows[points], scales)) is not None:
            joined = np.arange(len(rows))
            joined[points] = points[components]
            labels = _keep_small_classes(labels, joined[labels], targets)
    if len(rows) == n:
        return RowGroups(labels, representatives, counts)
    expanded = np.full((3, n), -1)
    expanded[:, rows] = rows[labels], rows[representatives], counts
    return RowGroups(*expanded)


def _group_equal_rows(
    X: Table, columns: Array | None, rows: Array, hashes: Array, targets: Array, weights: Array
) -> tuple[RowGroups, Array]:
    """Group `rows` by the hashes of their features, and mark coincidences. Both index `rows`."""
    indices = np.arange(len(rows))
    labels: Array = indices
    representatives: Array = indices
    if not are_unique(hashes):
        labels = find_first_occurrences(hashes)
        target_hashes = hash_rows(targets.reshape(len(rows), -1))
        representatives = find_first_occurrences(mix_bits(hashes) + target_hashes)
    counts = count_observations(weights, representatives)
    if labels is indices and counts.max() == 1:
        return RowGroups(labels, representatives, counts), np.zeros(len(rows), bool)

    is_distinct = representatives == indices
    if targets.dtype.kind == "f" and len(np.unique(targets[is_distinct], axis=0)) > MAX_REPLICATES:
        counts = np.ones_like(counts)  # a continuous target never recurs by coincidence
    point_counts = np.bincount(labels[is_distinct], counts[is_distinct], len(rows))
    has_several_targets = np.bincount(labels[is_distinct], minlength=len(rows)) > 1
    is_coincidence = has_several_targets & (point_counts > MAX_REPLICATES)
    points = np.flatnonzero(labels == indices)
    if len(points) <= 2:
        is_coincidence |= has_several_targets
    if columns is not None and len(repeated := np.flatnonzero(point_counts[points] > 1)):
        occupancies = compute_occupancies(X, columns, rows[points], repeated)
        is_coincidence[points[repeated]] |= occupancies >= MIN_OCCUPANCY
    is_coincidence = is_coincidence[labels]
    counts = np.where(is_coincidence, counts, 1)
    labels = np.where(is_coincidence, np.where(counts > 1, indices, representatives), labels)
    return RowGroups(labels, representatives, counts), is_coincidence


def _apply_user_groups(labels: Array, groups: Array) -> Array:
    """Follow the user's groups; copies in several of them all join the lowest."""
    codes = np.unique(groups, return_inverse=True)[1]
    lowest = np.full(len(labels), len(labels))
    np.minimum.at(lowest, labels, codes)
    return find_first_occurrences(lowest[labels])


def _join_renumbered_rows(labels: Array, without_serial: RowGroups, targets: Array) -> Array:
    """Join rows that differ only in serial numbers or timestamps, if such rows are common."""
    copies = without_serial.representatives
    sizes = np.bincount(copies, labels == np.arange(len(labels)))[copies]
    max_size = min(MAX_REPLICATES, len(labels) // 8) + 1
    is_copy = (without_serial.observation_counts == 1) & (sizes > 1) & (sizes <= max_size)
    if is_copy.mean() < MIN_RENUMBERED_FRACTION:
        return labels
    joined = find_first_occurrences(np.where(is_copy, labels[copies], labels)[labels])
    return _keep_small_classes(labels, joined, targets)


def _keep_small_classes(labels: Array, joined: Array, targets: Array) -> Array:
    """Undo joins that leave a class under 4 groups: held out whole, it could not be predicted."""
    if targets.dtype.kind == "f":
        return joined
    group_counts = np.bincount(targets, joined == np.arange(len(joined)))
    is_small = np.zeros(len(joined), bool)
    is_small[joined[group_counts[targets] < 4]] = True
    return np.where(is_small[joined], labels, joined)
