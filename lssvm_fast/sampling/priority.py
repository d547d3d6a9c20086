"""Priority sampling of rows, with a quota for each class.

Row i has the priority w_i / u_i, for a key u_i that is uniform on (0, 1]. The rows whose priority
exceeds a threshold τ, reweighted to max(w_i, τ), estimate any weighted sum without bias. A class
that would fall below its quota gets a lower threshold. A sample can be thinned by sampling it again
with its own priorities, and samples of chunks can be pooled through `select_candidates`.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array, Table
from ..parallel.block_sizes import split_into_blocks
from .hashing import are_unique, count_earlier_occurrences, hash_rows, mix_bits

# The fraction of a sample that is divided equally among the classes.
QUOTA_FRACTION = 0.25


class RowSample(NamedTuple):
    """Row indices in ascending order, their unbiased weights, and the common threshold τ."""

    indices: Array
    weights: Array
    threshold: float  # 0 if every row with weight was kept


def compute_row_keys(X: Table, targets: Array | None = None, seed: int = 0) -> Array:
    """Return keys uniform on (0, 1] that depend on the rows' values and the seed, not their order.

    Equal rows get independent keys. Between chunks that holds only if their seeds differ.
    """
    hashes = hash_rows(X, seed=seed)
    if targets is not None:
        hashes += hash_rows(targets.reshape(len(hashes), -1), seed=seed + 1)
    blocks = split_into_blocks(len(hashes), 1)
    if not are_unique(hashes):
        _add_occurrence_counts(hashes)
    offset = np.random.default_rng(seed + 2).integers(2**64, dtype=np.uint64)
    keys = hashes.view(np.float64)
    for block in blocks:
        keys[block] = ((mix_bits(mix_bits(hashes[block] + offset)) >> np.uint64(11)) + 1) / 2**53
    return keys


def _add_occurrence_counts(hashes: Array) -> None:
    """Make equal hashes differ, in place and with one index array of working memory."""
    order = np.argsort(hashes)
    ordered = hashes[order]
    for block in split_into_blocks(len(hashes), 1):
        counts = np.arange(block.start, block.stop) - np.searchsorted(ordered, ordered[block])
        hashes[order[block]] += counts.astype(np.uint64)


def compute_class_quota(size: int, class_count: int) -> int:
    """Return the number of rows that each class keeps in a sample of `size`, if it has them."""
    return max(1, int(QUOTA_FRACTION * size / class_count))


def rank_by_priority(priorities: Array, class_codes: Array, quota: int) -> Array:
    """Order the rows: each class's quota in turns, and then the others by descending priority."""
    order = np.lexsort((class_codes, -priorities))
    turns = np.minimum(count_earlier_occurrences(class_codes[order]), quota)
    return order[np.argsort(turns, kind="stable")]


def _find_threshold(priorities: Array, size: int) -> float:
    """Return the highest priority below the first `size`, or 0 if there is none."""
    if len(priorities) <= size:
        return 0.0
    return float(np.partition(priorities, -size - 1)[-size - 1])


def _find_class_thresholds(priorities: Array, size: int, class_codes: Array | None) -> Array:
    """Return each class's threshold, followed by the common one."""
    threshold = _find_threshold(priorities, size)
    if class_codes is None:
        return np.array([threshold])
    class_sizes = np.bincount(class_codes)
    thresholds = np.full(len(class_sizes) + 1, threshold)
    quota = compute_class_quota(size, int(np.count_nonzero(class_sizes)))
    is_short = np.bincount(class_codes[priorities > threshold], minlength=len(class_sizes)) < quota
    thresholds[:-1][is_short] = 0
    rare = np.flatnonzero(is_short[class_codes])
    rare = rare[np.argsort(-priorities[rare])]
    first_dropped = rare[count_earlier_occurrences(class_codes[rare]) == quota]
    thresholds[class_codes[first_dropped]] = priorities[first_dropped]
    return thresholds


def sample_by_priority(
    priorities: Array, size: int, weights: Array | None = None, class_codes: Array | None = None
) -> RowSample:
    """Keep the `size` rows of highest priority, and more of any class below its quota."""
    thresholds = _find_class_thresholds(priorities, size, class_codes)
    limits = thresholds[-1] if class_codes is None else thresholds[class_codes]
    indices = np.flatnonzero(priorities > limits)
    kept_weights = np.ones(len(indices)) if weights is None else weights[indices]
    kept_limits = limits if class_codes is None else limits[indices]
    return RowSample(indices, np.maximum(kept_weights, kept_limits), float(thresholds[-1]))


def select_candidates(priorities: Array, size: int, class_codes: Array | None = None) -> Array:
    """Return the rows of a chunk that decide a sample of `size` from any table that contains it."""
    thresholds = _find_class_thresholds(priorities, size, class_codes)
    is_kept = priorities >= (thresholds[-1] if class_codes is None else thresholds[class_codes])
    return np.flatnonzero(is_kept & (priorities > 0))


def sample_rows(
    X: Table,
    size: int,
    targets: Array | None = None,
    weights: Array | None = None,
    seed: int = 0,
) -> RowSample:
    """Draw about `size` rows with weight. Integer `targets` are class codes, and get a quota."""
    keys = compute_row_keys(X, targets, seed)
    priorities = np.divide(1 if weights is None else weights, keys, out=keys)
    has_classes = targets is not None and targets.dtype.kind in "iu"
    return sample_by_priority(priorities, size, weights, targets if has_classes else None)
