"""Weighted means, variances and medians of columns; robust_scales.py has the robust scale."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._typing import Array, Table
from ..parallel.block_sizes import split_into_blocks
from ..parallel.sums import parallel_sum


@dataclass(frozen=True)
class ColumnStatistics:
    """The weighted mean and variance of each column; `+` pools two sets of rows."""

    weight: float
    mean: Array
    variance: Array

    def __add__(self, other: ColumnStatistics) -> ColumnStatistics:
        if not (self.weight and other.weight):
            return self if self.weight else other
        fraction = other.weight / (self.weight + other.weight)
        difference = other.mean - self.mean
        variance = (1 - fraction) * (
            self.variance + fraction * difference**2
        ) + fraction * other.variance
        return ColumnStatistics(
            self.weight + other.weight, self.mean + fraction * difference, variance
        )

    @property
    def varies(self) -> Array:
        """Which columns vary by more than the rounding of their values."""
        return np.sqrt(self.variance) > np.finfo(float).eps * np.abs(self.mean)


def compute_column_statistics(X: Table, weights: Array | None = None) -> ColumnStatistics:
    """Measure the columns in float64, without a copy of X."""
    n, d = X.shape
    row_weights = np.ones(n) if weights is None else weights
    total = float(row_weights.sum())
    if not total:
        return ColumnStatistics(0.0, np.zeros(d), np.zeros(d))
    if sparse.issparse(X):
        stored_weights = np.repeat(row_weights, np.diff(X.indptr))
        mean = np.bincount(X.indices, stored_weights * X.data, d) / total
        is_full = np.bincount(X.indices, minlength=d) == n
        differences = X.data - mean[X.indices]
        zero_weight = np.where(is_full, 0, total - np.bincount(X.indices, stored_weights, d))
        correction = (
            np.bincount(X.indices, stored_weights * differences, d) - zero_weight * mean
        ) / total
        squares = np.bincount(X.indices, stored_weights * differences**2, d) + zero_weight * mean**2
        return ColumnStatistics(
            total, mean + correction, np.maximum(squares / total - correction**2, 0)
        )

    # Sums about a typical value keep their digits, and are exactly 0 for a constant column.
    origin = estimate_column_medians(
        X if row_weights.all() else X[np.flatnonzero(row_weights)[:64]]
    )

    def add_rows(rows: slice, sums: Array) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            differences = X[rows] - origin
            sums[0] += row_weights[rows] @ differences
            sums[1] += row_weights[rows] @ np.square(differences, out=differences)

    blocks = split_into_blocks(n, d, min_length=16)
    first, second = parallel_sum(add_rows, blocks, (2, d), 12 * n * d) / total
    if not np.isfinite(second).all():
        raise ValueError(
            f"Column {np.argmin(np.isfinite(second))} is too large to square; rescale it."
        )
    return ColumnStatistics(total, origin + first, np.maximum(second - first**2, 0))


def standardize_columns(X: Array, weights: Array | None = None) -> Array:
    """Return a float64 copy with weighted mean 0 and variance 1; constant columns become 0."""
    statistics = compute_column_statistics(X, weights)
    deviation = np.sqrt(statistics.variance)
    scales = np.divide(1, deviation, out=np.zeros(len(deviation)), where=statistics.varies)
    standardized = X - statistics.mean
    standardized *= scales
    return standardized


def estimate_column_medians(X: Array) -> Array:
    """Take the median of a few rows: a center that outliers do not move."""
    sample = X[:: len(X) // 32 + 1].copy()
    sample.sort(axis=0)
    return sample[len(sample) // 2].astype(np.float64)
