"""Conformal p-values for "this row is like the training rows", from two scores.

The local score is the regularized squared distance from the affine hull of the neighbors z_j:

    min ‖x - Σ a_j z_j‖² + λ ‖a‖²  over Σ a_j = 1,    which is 1 / 1ᵀ(G + λI)⁻¹1,

with G_ij = (z_i - x)·(z_j - x). Leaving the data's manifold costs more than moving along it.

The global score is the leverage among all n reference rows, with mean m and scatter matrix S:

    1 / n + (x - m)ᵀ(S + εI)⁻¹(x - m).

It detects a small step in a direction in which those rows hardly vary, as a faulty channel causes.
The more extreme of a row's two ranks is itself ranked, so the pair is a single conformal test.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from .conformal import ConformalScores
from .neighbors import Neighbors, ReferenceSet

NEIGHBOR_COUNT = 8

# Wider rows are hashed to this many columns, which preserves linear structure of a lower rank.
MAX_LEVERAGE_COLUMNS = 256

# ε, as a fraction of a typical row's squared distance from the center.
RELATIVE_LEVERAGE_RIDGE = 1e-6

# The factors on the local and global ranks, which give the local score 4/5 of the false positives.
# The global score needs few, as the faults that it detects exceed every reference row's score.
RANK_FACTORS = (1, 4)


@dataclass(frozen=True, eq=False)
class LeverageModel:
    """Maps rows to whitened coordinates, whose squared norm is the leverage."""

    sketch: Table | None
    mean: Array
    whitening: Array
    row_count: int

    @classmethod
    def fit(cls, reference: ReferenceSet) -> LeverageModel:
        """Decompose the scatter matrix of the reference rows."""
        sketch = _create_sketch(reference.embedding.shape[1])
        rows = _apply_sketch(reference.embedding, sketch)
        mean = rows.mean(axis=0)
        _, singular_values, directions = np.linalg.svd(np.linalg.qr(rows - mean, mode="r"))
        eigenvalues = np.pad(singular_values**2, (0, len(mean) - len(singular_values)))
        ridge = max(RELATIVE_LEVERAGE_RIDGE * reference.radius**2, 1e-12 * eigenvalues[0], 1e-24)
        return cls(sketch, mean, directions.T / np.sqrt(eigenvalues + ridge), len(rows))

    def compute_leverages(self, embedding: Table) -> Array:
        """Return the leverage of each new row."""
        coordinates = self._whiten_rows(embedding)
        return 1 / self.row_count + np.vecdot(coordinates, coordinates)

    def compute_held_out_leverages(self, reference: ReferenceSet) -> Array:
        """Return each reference row's leverage among the rows of the other groups.

        That is the diagonal of H(I - H)⁻¹, for the group's block H of the hat matrix.
        """
        intercept = np.full(self.row_count, self.row_count**-0.5)
        coordinates = np.column_stack([intercept, self._whiten_rows(reference.embedding)])
        order = reference.groups.argsort(kind="stable")
        group_sizes = np.bincount(reference.groups)[reference.groups[order]]
        leverages = np.empty(self.row_count)
        for size in np.unique(group_sizes):
            indices = order[group_sizes == size].reshape(-1, size)
            vectors, singular_values, _ = np.linalg.svd(coordinates[indices], full_matrices=False)
            eigenvalues = singular_values**2
            ratios = eigenvalues / np.maximum(1 - eigenvalues, 1e-15)
            leverages[indices] = np.matvec(vectors**2, ratios)
        return leverages

    def _whiten_rows(self, embedding: Table) -> Array:
        return (_apply_sketch(embedding, self.sketch) - self.mean) @ self.whitening


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """Ranks a row's scores among those of the reference rows. It calibrates at its first use."""

    reference: ReferenceSet

    def compute_pvalues(self, embedding: Table) -> Array:
        """Return a p-value for each row, from 1 / (reference rows + 1) to 1."""
        sorted_scores, held_out = self._calibration
        scores = self.reference.map_neighbors(self._compute_scores, NEIGHBOR_COUNT, embedding)
        return held_out.compute_pvalues(_combine_scores(scores.T, sorted_scores, False))

    @cached_property
    def _local_ridge(self) -> float:
        """λ, which is a typical squared distance to a nearest neighbor."""
        nearest = self.reference.map_neighbors(lambda _, found: found.squared_distances[:, 0], 1)
        # Distances below this floor are the rounding errors of duplicates.
        distinct = nearest[nearest > 1e-12 * self.reference.radius**2]
        return float(np.median(distinct)) if len(distinct) else 1e-12

    @cached_property
    def _leverage_model(self) -> LeverageModel:
        return LeverageModel.fit(self.reference)

    @cached_property
    def _calibration(self) -> tuple[Array, ConformalScores]:
        """The sorted held-out scores of each kind, and their combinations."""
        reference, ridge = self.reference, self._local_ridge
        local_scores = reference.map_neighbors(
            lambda _, found: _compute_local_scores(reference.embedding, found, ridge),
            NEIGHBOR_COUNT,
        )
        leverages = self._leverage_model.compute_held_out_leverages(reference)
        scores = np.stack([local_scores, leverages])
        sorted_scores = np.sort(scores)
        combined = _combine_scores(scores, sorted_scores, True)
        return sorted_scores, ConformalScores.from_scores(combined[:, None], reference.weights)

    def _compute_scores(self, rows: slice, neighbors: Neighbors) -> Array:
        local_scores = _compute_local_scores(self.reference.embedding, neighbors, self._local_ridge)
        leverages = self._leverage_model.compute_leverages(neighbors.embedding)
        return np.column_stack([local_scores, leverages])


def _combine_scores(scores: Array, sorted_scores: Array, is_held_out: bool) -> Array:
    """Return the largest reciprocal rank of each row, from `scores` of shape (kinds, rows).

    A rank counts the other reference rows that score at least as high. The ratio to the median
    score orders equal ranks, so a row far beyond all others gets the smallest p-value.
    """
    combined = np.zeros(scores.shape[1])
    for values, ascending, factor in zip(scores, sorted_scores, RANK_FACTORS, strict=True):
        ranks = len(ascending) - is_held_out - ascending.searchsorted(values * (1 - 1e-9))
        median = ascending[len(ascending) // 2]
        combined = np.maximum(combined, 1 / (factor * ranks + median / (median + values)))
    return combined


def _create_sketch(column_count: int) -> Table | None:
    """Return a matrix that adds each column to one output with a random sign, if it is needed."""
    if column_count <= MAX_LEVERAGE_COLUMNS:
        return None
    signs = np.random.default_rng(0).choice([-1.0, 1.0], column_count)
    columns = np.arange(column_count)
    return sparse.csr_array((signs, (columns, columns % MAX_LEVERAGE_COLUMNS)))


def _apply_sketch(embedding: Table, sketch: Table | None) -> Array:
    return to_dense(embedding if sketch is None else embedding @ sketch)


def _compute_local_scores(reference: Table, neighbors: Neighbors, ridge: float) -> Array:
    gram = _compute_local_grams(reference, neighbors)
    diagonal = np.einsum("nii->ni", gram)
    diagonal += ridge + 1e-12 * diagonal  # G of a distant row is singular in float64
    return 1 / np.linalg.solve(gram, np.ones(gram.shape[1])).sum(axis=1)


def _compute_local_grams(reference: Table, neighbors: Neighbors) -> Array:
    """Return G for each row, as (rows, neighbors, neighbors)."""
    queries, indices, _ = neighbors
    if not sparse.issparse(reference):
        differences = reference[indices] - queries[:, None]
        return differences @ differences.mT
    differences = [reference[column] - queries for column in indices.T]
    grams = np.empty((*indices.shape, len(differences)))
    for i, j in zip(*np.tril_indices(len(differences)), strict=True):
        grams[:, i, j] = grams[:, j, i] = (differences[i] * differences[j]).sum(axis=1)
    return grams
