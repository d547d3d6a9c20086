"""The fixed-size LS-SVM: f(x) = Σ β_j k(x, c_j) + b over m landmarks c_j.

    minimize  βᵀ K_mm β / 2C + ½ Σ weight (K_nm β + b - y)²

This is the linear problem on the features K_nm L⁻ᵀ, for K_mm = LLᵀ, written without the factor.
K_nm is computed by blocks and reduced to its moments at once, so memory does not grow with n.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._typing import Array, Table
from ...inputs.class_coding import ClassCoding
from ...inputs.dense_conversion import to_dense
from ...inputs.problem import Problem
from ...kernels.factory import create_cross_operator, create_kernel_operator
from ...kernels.function import Kernel
from ...kernels.sparse import should_stay_sparse
from ...linalg.moments import Moments, measure_features
from ...parallel.memory import MemoryBudget
from ...prediction.kernel_model import KernelModel
from ...sampling.landmarks import Candidates, ColumnMinima
from ..options import FitResult, LandmarkOptions, SolverOptions
from .moment_layout import MomentLayout
from .newton import RowReducer, solve_primal
from .outputs import fit_output_batches, solve_for_each_c


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The centers of a model, and their row indices in the training data."""

    kernel: Kernel
    centers: Table
    support: Array

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def kernel_matrix(self) -> Array:
        """K_mm."""
        return create_kernel_operator(self.kernel, self.centers).to_array()

    def compute_moments(self, layout: MomentLayout, problem: Problem) -> Moments:
        """Reduce K_nm, about the mean of the landmarks' own features."""
        operator = create_cross_operator(self.kernel, self.centers)
        with np.errstate(over="ignore", invalid="ignore"):
            origin = self.kernel_matrix.mean(axis=0)

        def compute_kernel_moments(X: Table, *others: Any) -> Moments:
            return measure_features(lambda rows: operator.evaluate(X[rows]), origin, *others)

        return layout.compute_moments(compute_kernel_moments, problem)

    def solve_moments(
        self, moments: Moments, coding: ClassCoding | None, C: float | Array, options: SolverOptions
    ) -> FitResult:
        """Run Newton's method on the moments of K_nm."""

        def solve_group(own_moments: Moments, own_C: float) -> FitResult:
            penalty = self.kernel_matrix / own_C
            solution = solve_primal(own_moments, len(self.support), coding, penalty, options)
            coef = np.ascontiguousarray(solution.coef.T)
            intercept = solution.offset - solution.coef @ solution.origin
            model = KernelModel(self.kernel, self.centers, self.support, coef, intercept)
            objective = solution.objective
            return FitResult(model, "newton", len(objective) - 1, objective, own_moments)

        return solve_for_each_c(solve_group, moments, C)

    def fit_problem(self, problem: Problem, C: float | Array, options: SolverOptions) -> FitResult:
        """Fit every output of a problem in memory."""

        def fit_batch(batch: Problem, batch_C: float | Array) -> FitResult:
            layout = MomentLayout.choose_cheapest(len(self.support), batch, len(batch.targets))
            self.require_memory(layout, options.budget)
            moments = self.compute_moments(layout, batch)
            return self.solve_moments(moments, batch.coding, batch_C, options)

        return fit_output_batches(fit_batch, problem, C, len(self.support))

    def require_memory(self, layout: MomentLayout, budget: MemoryBudget) -> None:
        """Raise MemoryError unless the landmarks, their kernel and the moments fit."""
        count = layout.feature_count
        own_bytes = 8 * (2 * count**2 + self.centers.size * (4 + 2000 / max(count, 100)))
        layout.require_memory(budget, "Lower n_landmarks.", own_bytes)


def choose_landmarks(
    reduce_rows: RowReducer,
    kernel: Kernel,
    sampling: LandmarkOptions,
    options: SolverOptions,
    may_be_sparse: bool = False,
) -> Landmarks:
    """Choose landmarks in two passes over the rows."""
    kernel = replace(kernel, is_offset=False)  # the penalty needs a positive semi-definite K_mm
    minima = reduce_rows(ColumnMinima.from_problem)
    candidates = reduce_rows(
        partial(Candidates.from_problem, kernel, minima, *sampling, options.budget)
    )
    if not len(candidates.keys):
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")
    centers, support = candidates.get_landmarks()
    if not (may_be_sparse and should_stay_sparse(kernel, centers)):
        centers = to_dense(centers, options.budget)
    return Landmarks(kernel, centers, support)
