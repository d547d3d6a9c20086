"""What a linear or landmark regressor keeps of its training data, for its posterior variance.

The scale of each output is s² = yᵀα / (n - 1), with α = C w (y - f) and n the total weight, or
the number of rows if that is larger. At the optimum, yᵀα = C (S_yy - coef·S_xy) for the scatter
matrix S of the features and targets, and also C Σ w (y - f)² + ‖f‖².
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._typing import Array
from ..inputs.column_statistics import compute_column_statistics
from ..inputs.dense_conversion import to_dense
from ..inputs.problem import Problem
from ..linalg.moments import Moments
from ..parallel.block_sizes import STREAM_ELEMENTS, compute_block_length
from ..prediction.kernel_model import KernelModel, Model

# A scatter matrix of more features would dwarf the model in memory and in its file.
MAX_SCATTER_SIZE = 512

MIN_SAMPLE_ROWS = 16

# Huber's threshold of 1.345 deviations, in median absolute residuals.
HUBER_MEDIANS = 2.0


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """The features' weighted mean and at most one form of their scatter matrix S; no rows."""

    total_weight: float
    scales: Array  # s² of each output
    mean: Array | None = None
    scatter: Array | None = None
    scatter_factor: Array | None = None  # F with FᵀF = S, and fewer rows than columns
    scatter_diagonal: Array | None = None


def count_degrees_of_freedom(total_weight: float, row_count: int) -> float:
    """Return n - 1. Integer weights count as repeated rows."""
    return max(total_weight, row_count, 2) - 1


def summarize_moments(model: Model, C: Array, moments: Moments, row_count: int) -> TrainingSummary:
    """Summarize the moments of the features and targets, which the fit has measured."""
    coef = model.coef if isinstance(model, KernelModel) else model.coef.T
    size, scatter, total_weight = len(coef), moments.scatter[0], float(moments.weight[0])
    target_scatter = scatter.diagonal()[size:]
    unexplained = target_scatter - np.vecdot(coef, scatter[:size, size:], axis=0)
    floor = np.finfo(float).eps * target_scatter
    scales = C * np.maximum(unexplained, floor) / count_degrees_of_freedom(total_weight, row_count)
    mean = (moments.origin[0] + moments.offset[0])[:size]
    if size <= MAX_SCATTER_SIZE:
        return TrainingSummary(total_weight, scales, mean, scatter[:size, :size])
    if isinstance(model, KernelModel):
        return TrainingSummary(total_weight, scales)
    diagonal = np.maximum(scatter.diagonal()[:size], 0)
    return TrainingSummary(total_weight, scales, mean, scatter_diagonal=diagonal)


def _needs_diagonal(problem: Problem) -> bool:
    """Tell whether the table is sparse, wide, and too large to keep dense."""
    row_count, column_count = problem.X.shape
    is_large = column_count > MAX_SCATTER_SIZE and row_count * column_count > STREAM_ELEMENTS
    return is_large and sparse.issparse(problem.X)


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """Evenly spaced training rows with weights that stand for all rows. It is never stored."""

    problem: Problem
    row_count: int
    needs_diagonal: bool
    is_robust: bool  # fitted by Huber's loss, which caps each α

    @classmethod
    def from_problem(cls, problem: Problem, is_robust: bool) -> TrainingSample:
        """Copy all rows, or as many as fill one block."""
        indices = problem.get_weighted_rows()
        row_count, needs_diagonal = len(indices), _needs_diagonal(problem)
        X = problem.X
        row_elements = 1 + X.size / X.shape[0] if needs_diagonal else X.shape[1]
        sample_size = compute_block_length(row_elements, MIN_SAMPLE_ROWS, STREAM_ELEMENTS)
        if row_count > sample_size:
            # Jitter within each stratum keeps periodic rows from aliasing.
            strata = np.linspace(0, row_count, sample_size + 1).astype(np.intp)
            indices = indices[np.random.default_rng(0).integers(strata[:-1], strata[1:])]
        sample = problem.take(indices)
        weights = np.ones(len(indices)) if sample.weights is None else sample.weights
        total_weight = row_count if problem.weights is None else problem.weights.sum()
        sample = replace(sample, weights=weights * (total_weight / weights.sum()))
        return cls(sample, row_count, needs_diagonal, is_robust)

    def summarize(self, model: Model, C: Array, squared_norms: Array) -> TrainingSummary:
        """Reduce the rows to sums; `squared_norms` holds ‖f‖² of each output."""
        X, weights = self.problem.X, self.problem.weights
        assert weights is not None
        total_weight = float(weights.sum())
        residuals = np.abs(self.problem.targets - model.compute_outputs(X))
        if self.is_robust:
            residuals = np.minimum(residuals, HUBER_MEDIANS * np.median(residuals, axis=0))
        energies = C * (weights @ residuals**2) + squared_norms
        scales = energies / count_degrees_of_freedom(total_weight, self.row_count)
        if isinstance(model, KernelModel):
            return TrainingSummary(total_weight, scales)
        mean = weights @ X / total_weight
        summary = TrainingSummary(total_weight, scales, mean)
        if self.needs_diagonal:
            variances = compute_column_statistics(X, weights).variance
            return replace(summary, scatter_diagonal=total_weight * variances)
        rows = (to_dense(X) - mean) * np.sqrt(weights)[:, None]
        if rows.shape[1] <= len(rows):
            return replace(summary, scatter=rows.T @ rows)
        # The triangular factor depends on the rows only through S.
        return replace(summary, scatter_factor=np.linalg.qr(rows, mode="r"))
