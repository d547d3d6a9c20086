"""Detects rows that depend on the rows next to them, as in a time series.

Such a row is easy to predict from its neighbours in the table, which a new row will not have, so
contiguous blocks must be held out. Sorting independent rows also puts similar rows together. But
apart from the sort key, a sorted row is then no closer to the next row than to one a little later.
"""

import numpy as np

from .._typing import Array, Table
from ..parallel.block_sizes import compute_block_length
from .neighbors import find_nearest_neighbors, project_rows

MIN_ROWS = 50

# There are more blocks if they would exceed this size.
BLOCK_COUNT, MAX_BLOCK_ROWS = 10, 1000

# The distance to the next row is compared with the distance to the row this much later.
LAG = 8

# The z-score at which the next row is significantly closer.
MIN_Z_SCORE = 4

# The fraction of rows whose nearest neighbour is adjacent in the table; 0.01 for independent rows.
MIN_ADJACENT_FRACTION = 0.1

# A column is a sort key if this fraction of its changes have one sign.
MIN_MONOTONE_FRACTION = 0.9

PROBE_COUNT, MAX_PAIR_COUNT = 256, 1024


def find_serial_blocks(
    X: Table, targets: Array, labels: Array | None = None, *, scales: Array | None = None
) -> Array | None:
    """Label contiguous blocks of rows 0, 1, ..., or return None if the rows are independent.

    `labels` come from `find_row_groups`: a group goes to the block of its first row, and -1 stays.
    `scales` multiplies the columns to give them comparable units.
    """
    indices = np.arange(X.shape[0])
    labels = indices if labels is None else labels
    rows = np.flatnonzero(labels == indices)
    scales = np.ones(X.shape[1]) if scales is None else scales
    if len(rows) < MIN_ROWS or not _are_serially_dependent(X, rows, scales):
        return None
    if _is_sorted_by_target(targets[rows]):
        return None
    block_count = max(BLOCK_COUNT, -(-len(rows) // MAX_BLOCK_ROWS))
    return np.where(labels < 0, -1, np.searchsorted(rows, labels) * block_count // len(rows))


def _is_sorted_by_target(targets: Array) -> bool:
    steps = np.diff(targets.reshape(len(targets), -1), axis=0)
    if targets.dtype.kind != "f":
        return bool(np.count_nonzero(steps) < len(np.unique(targets)))
    return bool(((steps > 0).any(axis=0) != (steps < 0).any(axis=0)).any())


def _are_serially_dependent(X: Table, rows: Array, scales: Array) -> bool:
    n = len(rows)
    pair_count = min(n - LAG, MAX_PAIR_COUNT, compute_block_length(len(scales), PROBE_COUNT))
    starts = np.linspace(0, n - LAG - 1, pair_count).astype(np.int64)
    first = X[rows[starts]].astype(np.float64)
    steps = X[rows[starts + 1]] - first
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    scales = scales * (np.maximum(rises, falls) < MIN_MONOTONE_FRACTION * (rises + falls))
    signs = np.sign(abs(X[rows[starts + LAG]] - first) @ scales - abs(steps) @ scales)
    if signs.sum() <= MIN_Z_SCORE * np.sqrt(np.count_nonzero(signs)):
        return False
    probes = np.linspace(0, n - 1, min(n, PROBE_COUNT)).astype(np.int64)
    neighbors = find_nearest_neighbors(project_rows(X, rows, scales), probes, 2)[0]
    offsets = np.abs(neighbors - probes[:, None]).max(axis=1)
    window = max(1, n // 200)
    return bool(np.mean(offsets <= window) >= MIN_ADJACENT_FRACTION + 2 * window / n)
