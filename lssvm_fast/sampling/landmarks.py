"""Chooses landmarks by a pseudo-random key that depends only on each row's own values.

The rows with the lowest keys are a uniform sample of the distinct rows. It is the same for any
order, chunking, repetition or positive weighting of the rows, and for any origin and units of
the columns that leave the kernel unchanged. Each class first gets a quota of its lowest keys.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._typing import Array, Table
from ..inputs.problem import Problem
from ..kernels.function import Kernel
from ..parallel.block_sizes import split_into_blocks
from ..parallel.memory import MemoryBudget
from ..parallel.threads import parallel_for, parallel_reduce
from .priority import compute_class_quota, rank_by_priority

# Keys wrap around about this many times within one length scale of the kernel.
WRAP_COUNT = 1e4


@dataclass(frozen=True, eq=False)
class ColumnMinima:
    """The minimum of each column among the rows with weight; `+` pools two sets of rows."""

    values: Array

    def __add__(self, other: ColumnMinima) -> ColumnMinima:
        return ColumnMinima(np.minimum(self.values, other.values))

    @classmethod
    def from_problem(cls, problem: Problem) -> ColumnMinima:
        """Measure a problem's rows."""
        X, weights = problem.X, problem.weights
        d = X.shape[1]
        if sparse.issparse(X):
            X, lowest = X[problem.get_weighted_rows()], np.full(d, np.inf)
            np.minimum.at(lowest, X.indices, X.data.astype(np.float64, copy=False))
            has_zero = np.bincount(X.indices, minlength=d) < X.shape[0]
            return cls(np.minimum(lowest, np.where(has_zero, 0, np.inf)))

        def update_minima(rows: slice, lowest: Array) -> None:
            block = X[rows] if weights is None else X[rows][weights[rows] > 0]
            np.minimum(lowest, block.min(axis=0, initial=np.inf), out=lowest)

        partial_minima = parallel_reduce(
            update_minima,
            split_into_blocks(len(X), X.shape[1], min_length=16),
            lambda: np.full(d, np.inf),
            30 * X.shape[0] * d,
        )
        return cls(np.min(partial_minima, axis=0))


@dataclass(frozen=True, eq=False)
class Candidates:
    """The rows that may still be among the landmarks; `+` appends those of later rows."""

    count: int  # the number of landmarks to choose
    n_classes: int
    n_rows: int  # in the table that these came from
    keys: Array
    codes: Array
    indices: Array
    rows: Table

    @classmethod
    def from_problem(
        cls,
        kernel: Kernel,
        minima: ColumnMinima,
        count: int,
        seed: int,
        budget: MemoryBudget,
        problem: Problem,
    ) -> Candidates:
        """Draw from a problem's rows."""
        n = len(problem.targets)
        indices = problem.get_weighted_rows()
        budget.require_bytes(
            32 * min(count, n) * problem.X.size / n,
            f"Keeping {min(count, n):,} landmarks of {problem.X.shape[1]:,} columns",
            "Lower n_landmarks, use kernel='linear', or reduce the columns (TruncatedSVD).",
        )
        keys = _compute_keys(problem.X, kernel, minima.values, seed)[indices]
        n_classes = problem.coding.n_classes if problem.coding else 1
        codes = problem.targets[indices] if problem.coding else np.zeros(len(indices), np.int64)
        # Sorting only the low keys is enough, unless most of them turn out to be duplicates.
        quota, sizes = (
            compute_class_quota(count, n_classes),
            np.bincount(codes, minlength=n_classes),
        )
        bounds = np.maximum((2 * count + 50) / max(n, 1), (2 * quota + 50) / np.maximum(sizes, 1))
        low = np.flatnonzero(keys < bounds[codes])
        distinct = low[np.unique(keys[low], return_index=True)[1]]
        has_quota = (np.bincount(codes[distinct], minlength=n_classes) >= quota) | (bounds >= 1)
        if not has_quota.all() or np.count_nonzero(keys[distinct] < bounds.min()) < count:
            low = np.arange(len(keys))
        kept = low[_rank_rows(keys[low], codes[low], quota)[: count + quota * n_classes]]
        rows = problem.X[indices[kept]].astype(np.float64)
        return cls(count, n_classes, n, keys[kept], codes[kept], indices[kept], rows)

    def __add__(self, later: Candidates) -> Candidates:
        keys = np.append(self.keys, later.keys)
        codes = np.append(self.codes, later.codes)
        indices = np.append(self.indices, later.indices + self.n_rows)
        quota = compute_class_quota(self.count, self.n_classes)
        kept = _rank_rows(keys, codes, quota)[: self.count + quota * self.n_classes]
        parts = [self.rows, later.rows]
        rows = (
            sparse.csr_array(sparse.vstack(parts))
            if any(map(sparse.issparse, parts))
            else np.vstack(parts)
        )
        return replace(
            self,
            n_rows=self.n_rows + later.n_rows,
            keys=keys[kept],
            codes=codes[kept],
            indices=indices[kept],
            rows=rows[kept],
        )

    def get_landmarks(self) -> tuple[Table, Array]:
        """Return the landmarks and their indices, in the order of the table."""
        order = np.argsort(self.indices[: self.count])
        return self.rows[order], self.indices[order]


def _compute_keys(X: Table, kernel: Kernel, minima: Array, seed: int) -> Array:
    scales = kernel.compute_feature_scales()
    generator = np.random.default_rng(seed)
    rates, phase = WRAP_COUNT * scales * generator.uniform(1, 2, len(scales)), generator.random()

    def compute_phases(values: Array | float, columns: Array | slice) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            angles = np.subtract(values, minima[columns], order="C")
            angles *= rates[columns]
            angles -= np.floor(angles)  # or one huge column would absorb the others
        return angles

    n, totals = X.shape[0], np.empty(X.shape[0])
    if sparse.issparse(X):
        zero_phases, value_rows = (
            compute_phases(0.0, slice(None)),
            np.arange(n).repeat(np.diff(X.indptr)),
        )
        totals = (
            np.bincount(value_rows, compute_phases(X.data, X.indices) - zero_phases[X.indices], n)
            + zero_phases.sum() % 1
        )
    else:
        parallel_for(
            lambda rows: compute_phases(X[rows], slice(None)).sum(axis=1, out=totals[rows]),
            split_into_blocks(len(X), X.shape[1], min_length=16),
            60 * X.size,
        )
    keys = np.nan_to_num(totals, copy=False) + phase
    return keys - np.floor(keys)


def _rank_rows(keys: Array, codes: Array, quota: int) -> Array:
    """Order rows: each class's quota in turns, other distinct rows by key, then duplicates."""
    order = np.lexsort((codes, keys))
    is_duplicate = np.diff(keys[order], prepend=-1) == 0
    distinct = order[~is_duplicate]
    ranked = distinct[rank_by_priority(-keys[distinct], codes[distinct], quota)]
    return np.append(ranked, order[is_duplicate])
