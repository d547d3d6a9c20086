"""Chooses between the two primal models, linear and landmark, for rows in memory or in chunks."""

from collections.abc import Callable
from typing import NamedTuple

from ..._typing import Array
from ...inputs.class_coding import ClassCoding
from ...inputs.problem import Problem
from ...kernels.function import Kernel
from ...linalg.moments import Moments, compute_moments
from ...prediction.kernel_model import KernelModel, Model
from ..options import FitResult, SolverOptions
from .landmarks import Landmarks, choose_landmarks
from .linear import fit_linear, solve_linear
from .moment_layout import MomentLayout
from .newton import RowReducer

# Fits the squared loss on fixed features, given the problem, C and the options.
type PrimalSolver = Callable[[Problem, float | Array, SolverOptions], FitResult]


def is_primal_model(kernel: Kernel, options: SolverOptions) -> bool:
    """Tell whether the model has a fixed set of features, and not a center for each row."""
    return kernel.family.is_linear or options.landmarks is not None


def create_primal_solver(problem: Problem, kernel: Kernel, options: SolverOptions) -> PrimalSolver:
    """Fix the features: the columns of X, or landmarks chosen from the problem's rows."""
    if kernel.family.is_linear or options.landmarks is None:
        return fit_linear
    return choose_landmarks(
        lambda task: task(problem), kernel, options.landmarks, options, may_be_sparse=True
    ).fit_problem


class MomentAccumulator(NamedTuple):
    """How a linear or landmark model reduces any chunk of rows to moments, and fits their sum."""

    layout: MomentLayout
    coding: ClassCoding | None
    landmarks: Landmarks | None

    @classmethod
    def from_rows(
        cls,
        reduce_rows: RowReducer,
        template: Problem,
        kernel: Kernel,
        options: SolverOptions,
        choose_layout: Callable[[int, Problem], MomentLayout] = MomentLayout.choose_cheapest,
    ) -> MomentAccumulator:
        """Check the memory and choose any landmarks; `template` has the columns and outputs."""
        if kernel.family.is_linear or options.landmarks is None:
            layout = choose_layout(template.X.shape[1], template)
            remedy = "Use fewer columns, or fit in memory by solver='cg'."
            layout.require_memory(options.budget, remedy)
            return cls(layout, template.coding, None)
        landmarks = choose_landmarks(
            reduce_rows, kernel, options.landmarks, options, may_be_sparse=True
        )
        layout = choose_layout(len(landmarks.support), template)
        landmarks.require_memory(layout, options.budget)
        return cls(layout, template.coding, landmarks)

    @classmethod
    def from_model(
        cls, model: Model, moments: Moments, coding: ClassCoding | None
    ) -> MomentAccumulator:
        """Recover the accumulator that produced a model and its moments."""
        landmarks = None
        feature_count = model.coef.shape[1]
        if isinstance(model, KernelModel):
            landmarks = Landmarks(model.kernel, model.centers, model.support)
            feature_count = len(model.support)
        group_count, size = moments.origin.shape
        target_count = size - feature_count
        layout = MomentLayout(feature_count, group_count, target_count, len(model.intercept))
        return cls(layout, coding, landmarks)

    def compute_moments(self, problem: Problem) -> Moments:
        """Reduce one chunk."""
        if self.landmarks:
            return self.landmarks.compute_moments(self.layout, problem)
        return self.layout.compute_moments(compute_moments, problem)

    def solve_moments(
        self,
        moments: Moments,
        C: float | Array,
        options: SolverOptions,
        reduce_rows: RowReducer | None = None,
    ) -> FitResult:
        """Fit every output; `reduce_rows` gives access to the rows, if they can be read again."""
        if self.landmarks:
            return self.landmarks.solve_moments(moments, self.coding, C, options)
        feature_count = self.layout.feature_count
        return solve_linear(moments, feature_count, self.coding, C, options, reduce_rows)
