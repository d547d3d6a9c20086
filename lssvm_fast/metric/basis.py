"""Cuts each feature into linear segments, on which a metric learns slopes.

Before learning, a feature's height is the mean of its rank and its softly clipped robust z-score,
so that neither skew nor outliers decide distances. Values beyond the training range are clamped.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._native import piecewise
from .._typing import Array
from .features import FeatureLayout

SEGMENT_COUNT = 32

# Runs of segments share a slope, and are the pieces of the additive term.
COARSE_SEGMENT_COUNT = 8
MAX_ADDITIVE_FEATURES = 400

# z-scores level off toward this value.
Z_SCORE_LIMIT = 4

# The fraction of the knots that is spaced by rank; the others, spaced by height, resolve the tails.
RANK_KNOT_FRACTION = 2 / 3

MAX_SAMPLE_ROWS = 20_000


class AdditivePieces(NamedTuple):
    """Additive feature i is the height of `features[i]`, clipped to [lower[i], upper[i]]."""

    features: Array
    lower: Array
    upper: Array


def interpolate_rows(
    positions: Array, rows: Array | None, heights: Array, dtype: DTypeLike
) -> Array:
    """Evaluate each feature's piecewise-linear function on `positions[rows]`."""
    rows = np.arange(len(positions)) if rows is None else rows
    out = np.empty((len(rows), len(heights)), dtype)
    piecewise.interpolate_heights(positions, rows, heights, out)
    return out


@dataclass(frozen=True, eq=False)
class SegmentBasis:
    """Knots and heights, of shape (features, segments + 1). Both end by repeating a value."""

    knots: Array
    heights: Array

    @classmethod
    def fit(cls, values: Array, layout: FeatureLayout, number_count: int) -> SegmentBasis:
        """Place the knots. The rows are in random order; indicators follow the numbers."""
        knots = np.ones((values.shape[1], SEGMENT_COUNT + 1))
        knots[:, 0] = 0
        # Two rows of different levels are as far apart under one indicator as under two.
        is_alone = np.bincount(layout.variables)[layout.variables] == 1
        heights = knots * np.where(is_alone, np.sqrt(2), 1)[:, None]
        for index, column in enumerate(values.T[:number_count]):
            sample = np.append(column[:MAX_SAMPLE_ROWS], [column.min(), column.max()])
            own_knots, own_heights = _place_knots(sample)
            padded = np.minimum(np.arange(SEGMENT_COUNT + 1), len(own_knots) - 1)
            knots[index] = own_knots[padded]
            heights[index] = own_heights[padded] - own_heights[0]
        return cls(knots, heights)

    def locate_values(self, values: Array) -> Array:
        """Return each value's position among its feature's knots."""
        return piecewise.locate_values(values, self.knots)

    @cached_property
    def segment_counts(self) -> Array:
        """The number of segments that each feature uses."""
        return np.count_nonzero(self.knots[:, 1:] > self.knots[:, :-1], axis=1)

    @cached_property
    def coarse_segments(self) -> Array:
        """For each segment of each feature, the flat index of its run."""
        run_lengths = np.maximum(self.segment_counts / COARSE_SEGMENT_COUNT, 1)[:, None]
        runs = np.minimum(np.arange(SEGMENT_COUNT) / run_lengths, COARSE_SEGMENT_COUNT - 1)
        return runs.astype(np.int64) + COARSE_SEGMENT_COUNT * np.arange(len(runs))[:, None]

    @cached_property
    def additive_pieces(self) -> AdditivePieces:
        """The pieces of the additive term; the more numeric features, the fewer for each."""
        curved_count = max(1, int(np.count_nonzero(self.segment_counts > 1)))
        piece_count = min(max(MAX_ADDITIVE_FEATURES // curved_count, 1), COARSE_SEGMENT_COUNT)
        ends = np.rint(self.segment_counts[:, None] * np.linspace(0, 1, piece_count + 1))
        features, pieces = np.nonzero(ends[:, 1:] > ends[:, :-1])
        heights = np.take_along_axis(self.heights, ends.astype(np.int64), axis=1)
        return AdditivePieces(features, heights[features, pieces], heights[features, pieces + 1])

    def compute_additive_features(self, positions: Array, dtype: DTypeLike) -> Array:
        """Return the (rows, pieces) features of the additive term."""
        features, lower, upper = self.additive_pieces
        heights = interpolate_rows(positions, None, self.heights, dtype).take(features, axis=1)
        np.maximum(heights, lower.astype(dtype), out=heights)
        return np.minimum(heights, upper.astype(dtype), out=heights)


def _place_knots(sample: Array) -> tuple[Array, Array]:
    """Return at most SEGMENT_COUNT + 1 of the distinct values, and their heights."""
    sample.sort()
    starts = np.flatnonzero(np.append(True, sample[1:] > sample[:-1]))
    distinct = sample[starts]
    fractions = np.diff(starts, append=len(sample)) / len(sample)
    low, median, high = sample[np.multiply([0.05, 0.5, 0.95], len(sample) - 1).astype(int)]
    deviation = (high - low) / 3.3 or np.median(np.abs(sample[sample != median] - median)) / 2
    with np.errstate(over="ignore"):
        z_scores = np.clip((distinct - median) / deviation, -1e6, 1e6)
    z_scores /= np.sqrt(1 + (z_scores / Z_SCORE_LIMIT) ** 2)
    ranks = np.cumsum(fractions) - fractions / 2

    def standardize_scores(scores: Array, min_deviation: float) -> Array:
        return scores / max(np.sqrt(fractions @ (scores - fractions @ scores) ** 2), min_deviation)

    heights = (standardize_scores(z_scores, 0.5) + standardize_scores(ranks, 0.2)) / 2
    if len(distinct) <= SEGMENT_COUNT + 1:
        return distinct, heights
    spacing = RANK_KNOT_FRACTION * (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    spacing += (1 - RANK_KNOT_FRACTION) * (heights - heights[0]) / (heights[-1] - heights[0])
    indices = np.interp(np.linspace(0, 1, SEGMENT_COUNT + 1), spacing, np.arange(len(distinct)))
    chosen = np.unique(np.rint(indices).astype(np.int64))
    return distinct[chosen], heights[chosen]
