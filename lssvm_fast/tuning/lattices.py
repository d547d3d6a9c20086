"""Where a search starts and how far it may go, from the scales of the data.

A point (i, j) stands for the base gamma times 2^(i/2), and the unit of C times 10^(j/4). Where the
user lists the values of gamma or of C, i or j is an index into that list.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..inputs.column_statistics import compute_column_statistics
from ..inputs.dense_conversion import to_dense
from ..kernels.factory import create_cross_operator
from ..kernels.function import Kernel
from ..parallel.block_sizes import BUFFER_ELEMENTS, compute_block_length
from .holdout_plan import HoldoutPlan
from .options import SearchOptions
from .trials import Candidate

type Point = tuple[int, int]

# A factor of 4 in gamma, or of 10 in C.
STEP = 4

# C times the mean weight and k(x, x), as values of j: 1e-6, 3 and 3e13.
MIN_J, START_J, MAX_J = -24, 2, 54

# The highest j at the base gamma, 3e8. A smaller gamma shrinks K - 1, which allows a larger C.
MAX_BASE_J = 34

# Points where the kernel is nearly linear and hardly regularized. With collinear columns, as in
# spectra, the error often has a second minimum there.
LINEAR_LIMIT = [(-32, j) for j in (30, 38, 46, 50)]

# Columns are collinear if this fraction of their covariance's eigenvalues, relative to the
# largest, lies in this range. Below it the dependence is exact, and carries no signal.
MIN_COLLINEAR_FRACTION, COLLINEAR_RANGE = 0.2, (1e-13, 1e-4)

# The smallest gamma, as a value of i: 4^-10 times the base.
MIN_I = -40

# Each factor of 10 in C above its unit, or in gamma above FREE_GAMMA times the base, must lower
# the error by PENALTY / √(rows) of itself. That is a part of the held-out error's own noise.
PENALTY, FREE_GAMMA = 0.2, 1 / 8

# The rows that distances and diagonals are measured on.
PROBE_COUNT, REFERENCE_COUNT = 48, 4096


class Lattice(NamedTuple):
    """The candidate at each point, or None outside the bounds; and the points to scan first."""

    create_candidate: Callable[[Point], Candidate | None]
    list_starts: Callable[[], list[Point]]
    list_restarts: Callable[[], list[Point]]  # to try once the first descent has ended
    searches_gamma: bool
    searches_c: bool


class DataScales:
    """The scales of the kernel's values and distances on the plan's rows."""

    def __init__(self, plan: HoldoutPlan) -> None:
        self._X = plan.problem.X
        self._rows = plan.rows
        self._mean_weight = float(plan.weights.sum()) / plan.unit_count
        self._get_diagonal = cache(self._compute_diagonal)

    def _take_references(self) -> Array:
        count = compute_block_length(self._X.shape[1], PROBE_COUNT, BUFFER_ELEMENTS)
        return to_dense(self._X[self._rows[: min(count, REFERENCE_COUNT)]]).astype(np.float64)

    def _compute_diagonal(self, kernel: Kernel) -> Array:
        if kernel.family.is_stationary:
            return np.ones(1)
        if kernel.family.is_precomputed:
            return np.abs(self._X.diagonal()[self._rows])
        if not kernel.family.is_linear:
            return np.abs(kernel.compute_diagonal(self._take_references()))
        return self._variances.sum(keepdims=True)

    @cached_property
    def _variances(self) -> Array:
        statistics = compute_column_statistics(self._X[self._rows[: 4 * REFERENCE_COUNT]])
        return statistics.variance[statistics.varies]

    def compute_linear_span(self) -> int:
        """Return the rise in j at which a linear model uses its column of minimum variance."""
        variances = self._variances
        if not 0 < len(variances) < min(len(self._rows), REFERENCE_COUNT):
            return 0
        return min(100, round(4 * math.log10(variances.sum() / variances.min())))

    def get_max_diagonal(self, kernel: Kernel) -> float:
        """Return the largest k(x, x); infinity for kernels whose scale float32 may not hold."""
        largest = float(self._get_diagonal(kernel).max())
        return largest if not kernel.family.is_linear and 1e-6 < largest < 1e6 else math.inf

    def get_c_unit(self, kernel: Kernel) -> float:
        """Return the C at which a typical row's ridge equals its diagonal entry."""
        diagonal = self._get_diagonal(kernel)
        typical = float(diagonal[0] if len(diagonal) == 1 else np.median(diagonal))
        return 1 / (self._mean_weight * (typical if 1e-200 < typical < 1e200 else 1))

    def are_collinear(self, base: Kernel) -> bool:
        """Tell whether much of the information lies in directions of tiny variance."""
        points = to_dense(self._X[self._rows[:PROBE_COUNT]]).astype(np.float64)
        points = (points[1:] - points[0]) * base.compute_feature_scales()
        gram = points.T @ points if points.shape[1] < len(points) else points @ points.T
        if not np.isfinite(gram).all():
            return False
        eigenvalues = np.linalg.eigvalsh(gram)
        lower, upper = np.multiply(COLLINEAR_RANGE, eigenvalues[-1])
        count = np.count_nonzero((lower < eigenvalues) & (eigenvalues < upper))
        return bool(count >= MIN_COLLINEAR_FRACTION * len(eigenvalues))

    def find_max_i(self, base: Kernel) -> int:
        """Find the gamma at which a typical row barely sees its nearest neighbour."""
        if not base.family.is_stationary:
            return 2 * STEP
        references = self._take_references()
        # So small a gamma does not underflow, and the logarithm of K gives the distances.
        exponential = "laplacian" if base.family.distance_power == 1 else "rbf"
        operator = create_cross_operator(Kernel(exponential, base.gamma / 16), references)
        K = operator.evaluate(references[:PROBE_COUNT])
        distance = -16 * math.log(np.median(np.where(K < 1 - 1e-13, K, 1e-300).max(axis=1)))
        return max(0, math.ceil(2 * math.log2(4 / distance)))


def _count_effective_rows(plan: HoldoutPlan) -> float:
    """Count the rows; with unequal classes, the rare ones decide the noise of the error."""
    if (coding := plan.problem.coding) is None:
        return plan.unit_count
    fractions = np.bincount(plan.problem.targets[plan.rows]) / len(plan.rows)
    impurity = (1 - fractions @ fractions) / (1 - 1 / coding.n_classes)
    return max(1, plan.unit_count * float(impurity))


def create_lattice(plan: HoldoutPlan, options: SearchOptions, scales: DataScales) -> Lattice:
    """Lay out the candidates: the user's values, and a geometric range for the rest."""
    base, Cs = options.base, options.Cs
    kernels = options.kernels if base.family.has_gamma else [(1.0, base)]
    span = scales.compute_linear_span() if base.family.is_linear else 0
    get_max_i = cache(lambda: scales.find_max_i(base))
    gamma_sum = float(base.gamma.sum()) or 1.0
    penalty = (
        0 if options.maximizes_likelihood else PENALTY / math.sqrt(_count_effective_rows(plan))
    )

    @cache
    def scale_gamma(i: int) -> tuple[float, Kernel]:
        return 2 ** (i / 2), replace(base, gamma=base.gamma * 2 ** (i / 2))

    def create_candidate(point: Point) -> Candidate | None:
        i, j = point
        if kernels is None and (i < MIN_I or (i > STEP and i > get_max_i() + STEP)):
            return None
        param_gamma, kernel = scale_gamma(i) if kernels is None else kernels[i]
        unit = scales.get_c_unit(kernel)
        log_gamma = math.log10(float(kernel.gamma.sum()) / gamma_sum or 1e-300)
        if Cs is None:
            max_j = min(MAX_J, MAX_BASE_J + 4 * max(0, -log_gamma)) + span
            if not MIN_J <= j <= max_j:
                return None
        C = unit * 10 ** (j / 4) if Cs is None else Cs[j]
        complexity = max(0, math.log10(C / unit) - span / 4)
        if base.family.has_gamma:
            complexity += max(0, log_gamma - math.log10(FREE_GAMMA))
        return Candidate(param_gamma, kernel, C, penalty * complexity)

    def list_starts() -> list[Point]:
        if kernels is not None:
            c_scan = range(-2 * STEP, 3 * STEP + span, 2 * STEP)
            return list(product(range(len(kernels)), c_scan if Cs is None else range(len(Cs))))
        scan = [-STEP, 0, STEP, *range(2 * STEP, get_max_i() - 1, 2 * STEP)]
        if Cs is None:
            # The last point finds a weak signal, where every other point overfits.
            return [*((i, START_J + max(0, -i)) for i in scan), (-STEP, START_J - STEP)]
        # A larger C does best at a smaller gamma, often beyond a ridge of overfitting.
        lowest = [max(MIN_I, round(-6 * math.log10(C / scales.get_c_unit(base)))) for C in Cs]
        return [
            (i, j)
            for j in range(len(Cs))
            for i in (*range(-2 * STEP, lowest[j] - 1, -2 * STEP), *scan)
        ]

    def list_restarts() -> list[Point]:
        is_free = kernels is None and Cs is None
        return LINEAR_LIMIT if is_free and scales.are_collinear(base) else []

    return Lattice(create_candidate, list_starts, list_restarts, kernels is None, Cs is None)
