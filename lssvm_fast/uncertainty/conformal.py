"""Conformal quantiles and p-values of weighted held-out scores.

Of n + 1 exchangeable scores, the new one is among the k smallest with probability k / (n + 1).
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from .._typing import Array


@dataclass(frozen=True, eq=False)
class ConformalScores:
    """Columns of ascending scores, and the probability that a new score is at most each."""

    scores: Array
    coverages: Array

    @classmethod
    def from_scores(
        cls, scores: Array, weights: Array, observation_count: float | None = None
    ) -> ConformalScores:
        """Sort each column of `scores`; by default each row counts as one observation."""
        count = observation_count or len(scores)
        order = np.argsort(scores, axis=0)
        fractions = weights[order].cumsum(axis=0) / weights.sum()
        return cls(np.take_along_axis(scores, order, 0), fractions * count / (count + 1))

    def compute_quantiles(self, coverage: float) -> Array:
        """Return each column's bound on a new score; infinite if there are too few scores."""
        indices = [bisect_left(column, coverage - 1e-12) for column in self.coverages.T]
        pairs = zip(self.scores.T, indices, strict=True)
        return np.array(
            [scores[index] if index < len(scores) else np.inf for scores, index in pairs]
        )

    def compute_pvalues(self, scores: Array) -> Array:
        """Return the probability of a score at least as large, by the first column."""
        # The margin makes scores that are equal up to rounding count as ties.
        smaller_counts = self.scores[:, 0].searchsorted(scores * (1 - 1e-9))
        return 1 - np.append(0, self.coverages[:, 0])[smaller_counts]
