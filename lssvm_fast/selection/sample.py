"""The rows that the selector tests: a bounded sample of independent rows, replaced by ranks.

Duplicates and replicates become one weighted row. The rows are sorted by a hash of their ranks,
which is a random order that depends neither on the input order nor on the columns' units.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._typing import Array, Table
from ..inputs.robust_scales import compute_robust_scales
from ..parallel.block_sizes import split_into_blocks
from ..parallel.threads import parallel_for
from ..sampling.groups import find_row_groups
from ..sampling.hashing import find_first_occurrences, mix_bits
from ..sampling.priority import sample_by_priority, sample_rows
from .column_blocks import (
    clip_outliers,
    compute_doubled_ranks,
    map_column_blocks,
    take_elements,
)
from .features import FeatureTable, compute_level_effects
from .outputs import encode_outputs, get_class_codes

MAX_ROWS = 2**15
MAX_ELEMENTS = 2**24


@dataclass(frozen=True)
class Sample:
    """Rows of a `FeatureTable` in random order.

    In `ranks`, a feature that holds level codes is replaced by the levels' effects on the target.
    """

    table: Table
    features: Array  # the column of `table` behind each column of `ranks`
    scales: Array  # the robust deviations of those columns; 0 if constant up to rounding
    rows: Array  # indices into `table`
    ranks: Array  # scaled to ±√3, column-major
    level_codes: dict[int, Array]  # keyed by the column of `ranks`
    target_values: Array  # class codes, or a matrix of numbers
    target: Array  # class codes, or the ranks of the numbers
    outputs: Array  # `target` as centered columns, or a model's residuals
    raw_weights: Array  # the weight in `table` that each row represents
    priorities: Array
    # Indices and rows by size, shared with the copies that differ only in `outputs`.
    _subsamples: dict[int, tuple[Array, Sample]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def weights(self) -> Array:
        """The weights, scaled to a mean of 1."""
        return np.maximum(self.raw_weights / self.raw_weights.mean(), 1e-12)

    def subsample(self, size: int) -> Sample:
        """Return about `size` rows, reweighted to represent all of them."""
        if len(self) <= size:
            return self
        if size not in self._subsamples:
            self._subsamples[size] = self._draw_subsample(size)
        kept, subsample = self._subsamples[size]
        outputs = self.outputs[kept]
        return replace(subsample, outputs=outputs - subsample.weights @ outputs / len(kept))

    def _draw_subsample(self, size: int) -> tuple[Array, Sample]:
        class_codes = get_class_codes(self.target)
        kept, weights, _ = sample_by_priority(self.priorities, size, self.raw_weights, class_codes)
        return kept, replace(
            self,
            rows=self.rows[kept],
            ranks=take_elements(self.ranks, kept),
            level_codes={index: codes[kept] for index, codes in self.level_codes.items()},
            target_values=self.target_values[kept],
            target=self.target[kept],
            raw_weights=weights,
            priorities=self.priorities[kept],
            _subsamples={},
        )

    def read_values(self, indices: Array) -> Array:
        """Return the original values behind these columns of `ranks`, or the levels' effects."""
        values = take_elements(self.table, self.rows, self.features[indices])
        is_category = np.isin(indices, list(self.level_codes))
        values[:, is_category] = self.ranks[:, indices[is_category]]
        values[:, self.scales[indices] == 0] = 0
        return values

    def encode_target_values(self) -> Array:
        """Return outputs like `outputs`, but from the target's values instead of its ranks."""
        if get_class_codes(self.target) is not None:
            return encode_outputs(self.target, self.weights)
        return encode_outputs(clip_outliers(self.target_values), self.weights)


def compute_max_rows(feature_count: int) -> int:
    """Return the row limit of a sample with this many features."""
    return min(MAX_ROWS, MAX_ELEMENTS // feature_count)


def draw_rows(X: Table, target: Array, weights: Array, size: int, seed: int) -> tuple[Array, Array]:
    """Return the indices of about `size` rows with positive weight, and their new weights."""
    if np.count_nonzero(weights) <= size:
        return np.flatnonzero(weights), weights[weights > 0]
    rows, new_weights, threshold = sample_rows(X, size, target, weights, seed)
    return rows, new_weights / threshold


def draw_sample(
    table: FeatureTable, target: Array, weights: Array, features: Array, seed: int
) -> Sample:
    """Sample the rows of these features."""
    rows, weights = draw_rows(table.values, target, weights, compute_max_rows(len(features)), seed)
    values = take_elements(table.values, rows, features)
    target = target[rows]
    scales = compute_robust_scales(values, weights).scale
    values[:, scales == 0] = 0  # ranks would amplify differences that are only rounding
    multipliers = np.divide(1, scales, out=np.zeros(len(scales)), where=scales > 0)
    groups = find_row_groups(values, target, weights, scales=multipliers)

    kept = np.flatnonzero(groups.representatives == np.arange(len(rows)))
    weights = np.bincount(groups.representatives, weights)[kept]
    target = target[kept]
    ranks, target_ranks, order = _rank_rows(values, kept, target, seed)
    labels = groups.labels[kept[order]]
    if np.bincount(labels).max() > 1:
        first, target, weights = _merge_groups(labels, target[order], weights[order])
        kept = kept[order[first]]
        ranks, target_ranks, order = _rank_rows(values, kept, target, seed)

    # Rows that are equal by coincidence are independent observations, so they are repeated.
    counts = groups.observation_counts[kept]
    counts = np.rint(counts * min(1, MAX_ROWS / counts.sum())).clip(1).astype(np.int64)
    order = np.repeat(order, counts[order])
    weights = (weights / counts)[order]
    target_ranks = target_ranks[order]
    if get_class_codes(target) is None:
        target_ranks = _scale_ranks(target_ranks, len(kept)).astype(np.float64)
    outputs = encode_outputs(target_ranks, weights)
    scaled_ranks = map_column_blocks(
        lambda block: _scale_ranks(ranks.T[block].take(order, axis=1).T, len(kept)),
        (len(order), len(features)),
    )

    level_codes = {}
    for index in np.flatnonzero(table.is_category[features]).tolist():
        level_codes[index] = values[kept[order], index].astype(np.int64)
        scaled_ranks[:, index] = compute_level_effects(level_codes[index], outputs, weights)
        scales[index] = 1
    return Sample(
        table=table.values,
        features=features,
        scales=scales,
        rows=rows[kept[order]],
        ranks=scaled_ranks,
        level_codes=level_codes,
        target_values=target[order],
        target=target_ranks,
        outputs=outputs,
        raw_weights=weights,
        priorities=weights / (1 - np.random.default_rng(seed + 2).random(len(order))),
    )


def _merge_groups(labels: Array, target: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return each group's first row, mean target and weight. Classes are never merged."""
    class_codes = get_class_codes(target)
    if class_codes is not None:
        labels = labels * (class_codes.max() + 1) + class_codes
    first, indices = np.unique(find_first_occurrences(labels), return_inverse=True)
    totals = np.bincount(indices, weights)
    merged = target[first]
    if class_codes is None:
        # Differences from the first row are exactly 0 for duplicates, which preserves ties.
        fractions = weights / totals[indices]
        np.add.at(merged, indices, fractions[:, None] * (target - merged[indices]))
    return first, merged, totals


def _rank_rows(values: Array, rows: Array, target: Array, seed: int) -> tuple[Array, Array, Array]:
    """Return the doubled ranks of `values[rows]` and of a numeric target, and the hash order."""
    is_whole = np.array_equal(rows, np.arange(len(values)))
    ranks = compute_doubled_ranks(values if is_whole else take_elements(values, rows))
    if get_class_codes(target) is None:
        target = compute_doubled_ranks(target)
    return ranks, target, np.argsort(_hash_ranks(ranks, target, seed))


def _scale_ranks(doubled_ranks: Array, row_count: int) -> Array:
    """Map ranks to ±√3, which gives a column without ties mean 0 and variance 1."""
    scaled = doubled_ranks.astype(np.float32)
    scaled -= row_count
    scaled *= np.float32(np.sqrt(3) / row_count)
    return scaled


def _hash_ranks(ranks: Array, target: Array, seed: int) -> Array:
    """Return a 64-bit hash of each row that is the same in any order of rows and columns."""
    row_count, feature_count = ranks.shape
    target = target.reshape(row_count, -1).astype(np.uint64) + np.uint64(1)
    factors = np.random.default_rng(seed).integers(2**64, size=target.shape[1], dtype=np.uint64)
    hashes = mix_bits(target @ factors)
    blocks = split_into_blocks(feature_count, row_count, min_length=8)
    partial_sums: list[Array] = []  # integer sums, so their order has no effect

    def hash_block(block: slice) -> None:
        # A column's factor comes from its values, not its index.
        column_factors = mix_bits(np.einsum("ij,i->j", ranks[:, block], hashes))
        partial_sums.append(np.einsum("ij,j->i", ranks[:, block], column_factors))

    for _ in range(2):  # two rounds distinguish nearly all rows
        parallel_for(hash_block, blocks, 50 * ranks.size)
        hashes = mix_bits(sum(partial_sums, hashes))
        partial_sums.clear()
    return hashes
