"""Predictions for rows that equal training rows, in tables where records recur.

Members are weighted on rows whose duplicates are held out too, which is right for new rows. But if
the table mixes single and recurring records, so will new data. A row that matches m training rows
moves toward their mean target by m / (m + penalty). Leaving out one copy chooses the penalty.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array
from ..sampling.hashing import hash_rows

PENALTIES = (0.05, 0.15, 0.5, 1.5, 5.0, 15.0)
MIN_Z_SCORE = 3.0

# With fewer single rows than this, the copies come from how the table was made, such as weights.
MIN_SINGLE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class ExactMatches:
    """For each distinct training row, its positions, its mean target and that mean's weight."""

    positions: Array
    means: Array
    fractions: Array

    @classmethod
    def fit(
        cls,
        positions: Array,
        predictions: Array,
        targets: Array,
        weights: Array,
        copy_counts: Array,
        is_classification: bool,
    ) -> ExactMatches | None:
        """Return None unless a row's other copies improve its held-out `predictions`."""
        first_rows, distinct_indices = np.unique(hash_rows(positions), True, True)[1:]
        counts = np.bincount(distinct_indices, copy_counts)
        rows = np.flatnonzero((counts[distinct_indices] > 1.5) & ~np.isnan(predictions[:, 0]))
        if np.mean(counts < 1.5) < MIN_SINGLE_FRACTION or not len(rows):
            return None
        totals = np.bincount(distinct_indices, weights)
        sums = np.column_stack([np.bincount(distinct_indices, weights * y) for y in targets.T])
        own_weights = (weights / copy_counts)[rows, None]
        other_weights = np.maximum(totals[distinct_indices[rows], None] - own_weights, 1e-300)
        other_means = (sums[distinct_indices[rows]] - own_weights * targets[rows]) / other_weights
        other_counts = counts[distinct_indices[rows], None] - 1

        def compute_losses(penalty: float) -> Array:
            """Return the loss at each distinct row."""
            fractions = other_counts / (other_counts + penalty)
            errors = targets[rows] - (1 - fractions) * predictions[rows] - fractions * other_means
            if is_classification:
                misclassification_probabilities = np.abs(errors).max(axis=1)
                losses = -np.log(np.maximum(1 - misclassification_probabilities, 1e-12))
            else:
                losses = np.sum((errors / (np.ptp(targets, axis=0) + 1e-300)) ** 2, axis=1)
            return np.bincount(distinct_indices[rows], weights[rows] * losses)

        penalty = min(PENALTIES, key=lambda each: compute_losses(each).sum())
        gains = compute_losses(np.inf) - compute_losses(penalty)
        if not gains.sum() > MIN_Z_SCORE * np.linalg.norm(gains):
            return None
        return cls(positions[first_rows], sums / totals[:, None], counts / (counts + penalty))

    @cached_property
    def _sorted_hashes(self) -> tuple[Array, Array]:
        hashes = hash_rows(self.positions)
        order = np.argsort(hashes)
        return hashes[order], order

    def adjust_predictions(self, positions: Array, predictions: Array) -> None:
        """Move the predictions, or probabilities, of matching rows in place."""
        known, order = self._sorted_hashes
        hashes = hash_rows(positions)
        indices = np.minimum(known.searchsorted(hashes), len(known) - 1)
        rows = np.flatnonzero(known[indices] == hashes)
        distinct_indices = order[indices[rows]]
        predictions[rows] += self.fractions[distinct_indices, None] * (
            self.means[distinct_indices] - predictions[rows]
        )
