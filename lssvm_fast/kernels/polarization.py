"""Kernel polarization and its gradient in the gammas, with no n x n array.

For a target matrix T, weights w and K_ij = exp(-Σ_m gamma_m (x_im - x_jm)²):

    P = Σ_ij w_i w_j T_ij K_ij,  ∂K_ij/∂gamma_m = -(x_im - x_jm)² K_ij
    A = P / (‖Kc‖ ‖T‖) with T centered
    ∂A = Σ_ij w_i w_j (T_ij - P Kc_ij / ‖Kc‖²) ∂K_ij / (‖Kc‖ ‖T‖)

P takes one pass over a triangle of K. The alignment A takes two: the first finds the row
means that center K into Kc.
"""

import math
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np

from .._native import loops, pair_sums
from .._typing import Array
from ..inputs.column_statistics import estimate_column_medians
from ..inputs.targets import as_labels, as_values
from ..parallel.threads import parallel_for, raise_if_cancelled
from .families import LOG2_E
from .function import Kernel
from .regions import Submatrix, pack_rows, partition_lower_triangle, round_up_to_alignment

CRITERIA = ("raw", "centered", "alignment")

# Alignment keeps K between its passes if it is this small and has this many features.
MAX_CACHE_BYTES = 2**25
MIN_CACHED_FEATURES = 12

# Tasks are grouped, and their sums added, in a fixed order: any thread count rounds the same way.
MAX_TASK_GROUPS = 64

# The cost of a pair's exponential and weights, in multiply-adds.
PAIR_COST = 16

# Rows that share an outlying value x add eps x² of rounding to that column's gradient, and
# 2^-MAX_FEATURE_TERM x² through their pairs with other rows. Further out the rounding would show.
MAX_FEATURE_TERM = 20.0

# The gradient reads the kernel's own scaled points, unless a gamma is so small that their
# squares might underflow.
MIN_SHARED_GAMMA = 1e-9


class Polarization:
    """One criterion on fixed rows, to be evaluated at many gammas.

    `target` is an integer vector of class codes, or a float matrix with one column for each
    output. The rows of X are finite and dense, and the loops run in X's precision.
    """

    def __init__(
        self, X: Array, target: Array, criterion: str, weights: Array | None = None
    ) -> None:
        if weights is not None and not weights.all():
            X, target, weights = X[weights > 0], target[weights > 0], weights[weights > 0]
        n = len(X)
        self._X, self._criterion = X, criterion
        self._fractions = np.full(n, 1 / n) if weights is None else weights / weights.sum()
        total_weight = n if weights is None else weights.sum()

        # T_ij = offset_i + offset_j + either same_label [key_i == key_j] or key_i · key_j
        self._offsets: Array | float = 0.0
        diagonal_targets: Array | float = 1.0
        self._same_label, self._target_norm, unit = 0.0, 1.0, 1.0
        is_labels = target.dtype.kind != "f"
        if is_labels and target.max() > 1:
            keys, self._same_label = target[:, None], 2.0
            priors = np.bincount(target, self._fractions)
            priors = priors / priors.sum()
            collision_probability = priors @ priors
            self._offsets = (
                -0.5 if criterion == "raw" else collision_probability - 2 * priors[target]
            )
            diagonal_targets = 2 + 2 * self._offsets
            self._target_norm = 2 * math.sqrt(
                max(0, collision_probability - 2 * np.sum(priors**3) + collision_probability**2)
            )
        elif is_labels and criterion == "raw":
            keys = 2.0 * target[:, None] - 1
        else:
            keys = 2.0 * target[:, None] if is_labels else target
            if criterion != "raw":
                keys = keys - keys[0]
                keys -= self._fractions @ keys
            unit = np.abs(keys).max() or 1.0  # keeps float32 within its range
            keys = keys / unit
            diagonal_targets = np.square(keys).sum(axis=1)
            if criterion == "alignment":
                self._target_norm = float(np.linalg.norm(keys.T * self._fractions @ keys))
        self._unit = (unit * total_weight) ** 2
        self._diagonal = self._fractions @ (self._fractions * diagonal_targets)
        by_point = np.zeros((2 + keys.shape[1], round_up_to_alignment(n)), X.dtype)
        by_point[0, :n], by_point[1, :n], by_point[2:, :n] = (
            n * self._fractions,
            self._offsets,
            keys.T,
        )
        if criterion != "alignment" and not self._same_label and keys.shape[1] == 1:
            by_point = by_point[:1] * by_point[2]  # the target is one more weight
        self._by_point = by_point
        self._center = estimate_column_medians(X)
        self._cache = np.empty(0, X.dtype)

    def _pack_unscaled(self, center: Array | float) -> loops.PackedRows:
        """Pack every column unscaled: those of gamma 0 have a gradient too."""
        d = self._X.shape[1]
        maps = np.ones((4, d))
        maps[0] = center
        gamma = np.ones(d, self._X.dtype)
        formula = Kernel("linear", gamma).get_formula()
        packing = loops.PackingParameters(formula, np.arange(d), maps, gamma, 0.0)
        return pack_rows(packing, self._X)

    @cached_property
    def _centered_points(self) -> loops.PackedRows:
        return self._pack_unscaled(self._center)

    @cached_property
    def _raw_points(self) -> loops.PackedRows:
        return self._pack_unscaled(0.0)

    def _allocate_caches(self, parts: list[Submatrix], gamma: Array) -> list[Array | None]:
        """Allocate memory for each part's entries, if that is faster than recomputing them."""
        sizes = [pair_sums.compute_cache_size(part.rows, part.cols) for part in parts]
        if (
            sum(sizes) * self._X.itemsize > MAX_CACHE_BYTES
            or np.count_nonzero(gamma) < MIN_CACHED_FEATURES
        ):
            return [None] * len(parts)
        if len(self._cache) < sum(sizes):
            self._cache = loops.aligned_zeros((sum(sizes),), self._X.dtype)
        ends = accumulate(sizes)
        return [self._cache[end - size : end] for size, end in zip(sizes, ends, strict=True)]

    def _sum_pairs(
        self,
        points: loops.PackedRows,
        gamma: Array,
        tasks: list[tuple[Submatrix, Array | None]],
        by_point: Array,
        kernel_factor: float,
        shift: float,
        gradient: bool,
    ) -> tuple[Array, Array, Array]:
        """Make one pass over the pairs i != j; see lssvm_pair_sums for what is summed."""
        n, d = self._X.shape
        centered, raw = points, None
        has_far_points = pair_sums.has_far_points(points)
        if has_far_points or gamma.min() < MIN_SHARED_GAMMA:
            centered, squared_scale = self._centered_points, np.ones(d)
            raw = self._raw_points if gradient and has_far_points else None
        else:
            squared_scale = 2 * LOG2_E * gamma.astype(np.float64)

        group_count = min(len(tasks), MAX_TASK_GROUPS)
        group_sums = np.zeros((group_count, 2 + n + d))

        def add_group(group: int) -> None:
            sums = group_sums[group]
            for part, cache in tasks[group::group_count]:
                raise_if_cancelled()
                pair_sums.polarize_region(
                    part.bind_points(points, points), by_point, self._same_label, kernel_factor,
                    shift, sums[:2], sums[2 : 2 + n], sums[2 + n :] if gradient else None,
                    centered, raw, cache,
                )  # fmt: skip

        work = n * n * (PAIR_COST + d * (1 + gradient)) / 2
        parallel_for(add_group, range(group_count), work)
        sums = group_sums.sum(axis=0) / n**2
        return sums[:2], sums[2 : 2 + n], -sums[2 + n :] / squared_scale

    def _estimate_mean_entry(self, gamma: Array) -> float:
        """Estimate K's mean; summing K minus it keeps the digits of a nearly constant K."""
        with np.errstate(over="ignore"):
            differences = np.subtract(self._X[:: len(self._X) // 32 + 1], self._center, order="C")
            differences *= np.sqrt(gamma)
            entry = math.exp(-2 * float(np.square(differences).sum()) / len(differences))
        return float(self._X.dtype.type(entry)) if entry > 0.1 else 0.0

    def __call__(self, gamma: Array) -> tuple[float, Array]:
        """Return the criterion and its gradient."""
        n, d = self._X.shape
        packing = Kernel("rbf", gamma).create_packing(self._X, self._X.dtype, center=self._center)
        points = pack_rows(packing, self._X, MAX_FEATURE_TERM)
        fractions, is_alignment = self._fractions, self._criterion == "alignment"
        # A centered target sums to 0, so the shift leaves P as it is.
        shift = 0.0 if self._criterion == "raw" else self._estimate_mean_entry(gamma)
        parts = partition_lower_triangle(n, PAIR_COST + 2 * d, thread_count=2)
        caches = self._allocate_caches(parts, gamma) if is_alignment else [None] * len(parts)
        sum_pairs = partial(self._sum_pairs, points, gamma, list(zip(parts, caches, strict=True)))
        totals, rows, derivative = sum_pairs(self._by_point, 0.0, shift, not is_alignment)
        value = totals[0] + (1 - shift) * self._diagonal
        if not is_alignment:
            return float(value * self._unit), derivative * self._unit

        row_means = rows / fractions + (1 - shift) * fractions
        mean = fractions @ row_means
        squared_norm = (
            totals[1]
            + (1 - shift) ** 2 * (fractions @ fractions)
            - 2 * fractions @ row_means**2
            + mean**2
        )
        if squared_norm <= 0 or self._target_norm == 0:
            return 0.0, np.zeros(len(gamma))  # a constant kernel or target aligns with nothing
        ratio = value / squared_norm
        by_point = self._by_point.copy()
        by_point[1, :n] = self._offsets + ratio * (row_means - mean / 2)
        derivative = sum_pairs(by_point, -ratio, shift, True)[2]
        norms = np.sqrt(squared_norm) * self._target_norm
        return float(value / norms), derivative / norms


def as_target(y: Any, n_rows: int, task: str) -> Array:
    """Return y in the form that `Polarization` takes, for "classification" or "regression"."""
    if task == "classification":
        return as_labels(y, n_rows)[1]
    return as_values(y, n_rows).reshape(n_rows, -1)
