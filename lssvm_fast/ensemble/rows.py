"""The training rows in a canonical form, and the folds that cross-fit them.

Duplicates are merged and the rows are ordered by a hash of their ranks. The folds then depend
neither on units, nor on the order of independent rows, nor on weights in place of repeats.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..encoding.parser import ParsedTable
from ..sampling.groups import find_row_groups
from ..sampling.hashing import mix_bits
from ..sampling.serial import find_serial_blocks

DEFAULT_FOLD_COUNT = 3
STRATEGIES = ("k_fold", "duplicates", "groups", "blocks", "cv")

# Equal rows that are independent observations stay apart, as at most this many rows.
MAX_SEPARATE_OBSERVATIONS = 12

# Relative to the mean. A smaller weight has no effect, and its ridge would overflow float32.
MIN_WEIGHT = 1e-12

# Relative to the 90th percentile. A few larger weights would decide the stack on their own.
MAX_WEIGHT = 30


class Fold(NamedTuple):
    """Indices of the rows that a member learns from, and of those that it is tested on."""

    train: Array
    test: Array


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Class codes are integer `targets`, and numeric ones have the shape (rows, outputs)."""

    table: ParsedTable
    targets: Array
    weights: Array  # a weight of 1 is about one observation
    copy_counts: Array  # how many of the user's rows each stands for
    labels: Array  # rows with one label are held out together
    folds: list[Fold]
    strategy: str
    row_indices: Array  # for each of the user's rows, its index here, or -1 without weight


def prepare_rows(
    table: ParsedTable,
    targets: Array,
    weights: Array | None,
    groups: Array | None,
    cv: int | Iterable[tuple[Array, Array]],
    seed: int,
) -> TrainingRows:
    """Merge, order and split the rows. `cv` is a fold count, or splits of the user's rows."""
    points, scales, rank_hashes = _create_points(table, weights, seed)
    is_automatic = groups is None and isinstance(cv, int)
    labels, representatives, observation_counts = find_row_groups(
        points, targets, weights, groups, scales=scales, join_near_duplicates=is_automatic
    )
    blocks = find_serial_blocks(points, targets, labels, scales=scales) if is_automatic else None

    kept = np.flatnonzero(labels >= 0)
    weights = np.ones(len(labels)) if weights is None else weights
    distinct = kept[representatives[kept] == kept]
    repeats = np.minimum(observation_counts[distinct], MAX_SEPARATE_OBSERVATIONS)
    sources = np.repeat(distinct, repeats)
    ordinals = np.arange(len(sources)) - np.repeat(repeats.cumsum() - repeats, repeats)
    keys = mix_bits(rank_hashes[sources] + ordinals.astype(np.uint64))
    order = np.lexsort((*targets.reshape(len(targets), -1)[sources].T, keys))
    sources, ordinals = sources[order], ordinals[order]
    first_indices = np.full(len(labels), -1)
    first_indices[sources[ordinals == 0]] = np.flatnonzero(ordinals == 0)
    row_indices = np.where(labels >= 0, first_indices[representatives], -1)

    def sum_copies(values: Array) -> Array:
        return np.bincount(representatives[kept], values[kept])[sources] / row_repeats

    row_repeats = np.bincount(sources)[sources]
    is_integer = bool((weights == np.rint(weights)).all())
    copy_counts = sum_copies(weights if is_integer else np.ones(len(weights)))
    # A power of two prevents overflow, and leaves sums of whole numbers exact.
    merged_weights = sum_copies(np.ldexp(weights, -np.frexp(weights.max())[1]))
    upper_weight = np.quantile(merged_weights, 0.9, method="lower")
    merged_weights = np.minimum(merged_weights, MAX_WEIGHT * upper_weight)
    merged_weights = merged_weights / merged_weights.sum() * observation_counts[distinct].sum()

    held_out_labels = (labels if blocks is None else blocks)[sources]
    is_separate = (row_repeats > 1) & (blocks is None)
    held_out_labels = np.where(is_separate, len(labels) + np.arange(len(sources)), held_out_labels)
    first_rows, held_out_labels = np.unique(
        held_out_labels, return_index=True, return_inverse=True
    )[1:]
    held_out_labels = first_rows[held_out_labels]
    if len(first_rows) < 2:
        cause = "X has only one" if groups is None else "they are all in one of the groups"
        raise ValueError(
            f"Cross-fitting needs two different rows with weight, but {cause} "
            f"(n_samples = {len(targets)})."
        )
    if not isinstance(cv, int):
        strategy, folds = "cv", _convert_splits(cv, sources)
    elif blocks is not None:
        strategy, folds = "blocks", _list_folds(blocks[sources] % cv)
    else:
        strategy = "duplicates" if np.bincount(labels[kept]).max() > 1 else "k_fold"
        strategy = strategy if groups is None else "groups"
        folds = _list_folds(_assign_folds(held_out_labels, targets[sources], cv))
    return TrainingRows(
        table.take_rows(sources),
        targets[sources],
        np.maximum(merged_weights, MIN_WEIGHT),
        copy_counts,
        held_out_labels,
        folds,
        strategy,
        row_indices,
    )


def _create_points(
    table: ParsedTable, weights: Array | None, seed: int
) -> tuple[Array, Array, Array]:
    """Return a complete matrix, factors that even out its units, and a hash of each row's ranks."""
    points = np.concatenate([table.numbers, table.codes, np.zeros((len(table.codes), 1))], axis=1)
    scales = np.zeros(points.shape[1])
    hashes = np.full(len(points), seed, np.uint64)
    for index, column in enumerate(points.T):
        is_missing = np.isnan(column)
        values = np.unique(column[~is_missing if weights is None else ~is_missing & (weights > 0)])
        hashes = mix_bits(hashes + values.searchsorted(column).astype(np.uint64) + np.uint64(1))
        if len(values) > 1:
            spread = values[3 * len(values) // 4] - values[(len(values) - 1) // 4]
            scales[index] = 1 / spread
            column[is_missing] = values[0] - spread
        else:
            scales[index] = is_missing.any()
            column[:] = is_missing
    return points, scales, hashes


def _assign_folds(labels: Array, targets: Array, fold_count: int) -> Array:
    """Assign groups to folds in turns, the largest first, so that each fold has every target."""
    representatives, inverse, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    strata = targets.reshape(len(targets), -1)[representatives, 0]
    order = np.lexsort((strata, -np.log2(sizes).astype(int)))
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % fold_count
    return folds[inverse]


def _list_folds(fold_indices: Array) -> list[Fold]:
    return [
        Fold(np.flatnonzero(fold_indices != index), np.flatnonzero(fold_indices == index))
        for index in np.unique(fold_indices)
    ]


def _convert_splits(splits: Iterable[tuple[Array, Array]], sources: Array) -> list[Fold]:
    """Send each merged row where its first copy goes."""
    folds = []
    for train, test in splits:
        is_train, is_test = (
            np.isin(sources, np.flatnonzero(rows) if np.asarray(rows).dtype == bool else rows)
            for rows in (train, test)
        )
        folds.append(Fold(np.flatnonzero(is_train), np.flatnonzero(is_test & ~is_train)))
    if not (usable := [fold for fold in folds if len(fold.train) and len(fold.test)]):
        raise ValueError(
            "No split of cv has both training and test rows, once rows without weight are dropped "
            "and duplicates are kept together. Shuffle the rows, or use cv=None."
        )
    return usable
