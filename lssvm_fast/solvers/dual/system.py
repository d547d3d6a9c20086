"""The dual system (K + D) α + b = y, Σα = 0, with D = diag(1 / (C w)), and its accuracy test.

A residual r in row i moves the fitted function, anywhere, by at most |r| √(C w_i max K_jj),
and a smooth residual moves it by about its own size. The test takes the larger of these, with
a margin, and compares it with the largest decision value.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..._typing import Array
from ...kernels.operators import KernelOperator, multiply_triangle
from ...linalg.cholesky import BlockedLowerTriangle
from ...linalg.conjugate_gradients import LinearMap

MARGIN = 10.0
EPS = float(np.finfo(np.float64).eps)


class DualSolution(NamedTuple):
    """α and b for each column of y, and how they were found."""

    alpha: Array
    intercept: Array
    solver: str
    n_iter: int
    objective: Array | None = None
    outputs: Array | None = None  # K α + b, for the solution of a single system


def merge_solutions(parts: list[DualSolution], alpha: Array, intercept: Array) -> DualSolution:
    """Report several systems as one: "cg" if any of them used it, and the maximum n_iter."""
    solver = max(parts, key=lambda part: part.solver == "cg").solver
    n_iter = max(part.n_iter for part in parts)
    # A system that stopped early keeps its last objective.
    objectives = [
        np.pad(part.objective, (0, n_iter - part.n_iter), "edge")
        for part in parts
        if part.objective is not None
    ]
    objective = np.sum(objectives, axis=0) if objectives else None
    return DualSolution(alpha, intercept, solver, n_iter, objective)


def compute_error_gain(ridge: Array, max_diagonal: float) -> Array:
    """Bound the error in decision values that a unit residual in each row can cause."""
    condition = max_diagonal / ridge
    # When C is tiny, even all rows together cannot move the function far.
    return np.minimum(np.maximum(MARGIN, np.sqrt(condition)), MARGIN * condition.sum())


class Preconditioner(NamedTuple):
    """The maps of a conjugate-gradient run; each takes and returns arrays of shape (n, k)."""

    apply_inverse: LinearMap  # M⁻¹
    multiply_kernel: LinearMap
    product_error: float  # the relative error that `multiply_kernel` leaves in a residual
    ridge: Array  # the D that M was built for
    solver: str


@dataclass(eq=False)
class SolverCache:
    """What one solve leaves for the next one on the same kernel matrix."""

    stored_kernel: BlockedLowerTriangle | None = None
    preconditioner: Preconditioner | None = None


@dataclass(eq=False)
class Iterate:
    """A solution in progress; `residual` is y - (K + D) α - b."""

    alpha: Array
    intercept: Array
    residual: Array
    error: float = np.inf  # from the last true residual; at most 1 means converged
    n_iter: int = 0
    checkpoint: tuple[Array, Array] | None = None  # α and K α, from the last float64 product


class DualSystem:
    """One matrix with any number of targets, which it centers and scales to unit size.

    Vectors are rows, of shape (targets, n). With `row_ranges`, target t is fitted only to the rows
    in row_ranges[0] and row_ranges[t + 1], and its vectors are 0 elsewhere.
    """

    def __init__(
        self,
        operator: KernelOperator,
        ridge: Array,
        targets: Array,
        tol: float,
        row_ranges: Sequence[slice] = (),
    ) -> None:
        self.operator = operator
        self.ridge = ridge
        self.tol = tol
        self.size, self.target_count = targets.shape
        self.row_ranges = row_ranges or [slice(0, self.size)]
        self.row_masks = np.zeros((max(1, len(row_ranges) - 1), self.size))
        self.row_masks[:, self.row_ranges[0]] = 1
        for target, rows in enumerate(row_ranges[1:]):
            self.row_masks[target, rows] = 1
        self.stored_kernel: BlockedLowerTriangle | None = None

        diagonal = operator.diagonal()
        max_diagonal = float(diagonal.max())
        self._trace = float(diagonal.sum())
        # The effect of a relative rounding error in K's elements, compared with the ridge.
        self.sensitivity = math.sqrt(self.size) * float(np.mean(diagonal / ridge))
        magnitudes = (max_diagonal, ridge.min(), ridge.max())
        suits_float32 = self.sensitivity < 4e6 and 1e-12 < min(magnitudes) <= max(magnitudes) < 1e12
        self.dtypes: list[DTypeLike] = [np.float32, np.float64] if suits_float32 else [np.float64]

        self.weights = ridge.min() / ridge
        self._total_weights = self.row_masks @ self.weights
        origin = targets[self.weights.argmax()]
        centered = np.subtract(targets.T, origin[:, None], order="C")
        self._target_mean = origin + self.subtract_means(centered)
        self._target_scale = np.abs(centered).max(axis=1)
        self._divisor = np.where(self._target_scale > 0, self._target_scale, 1)[:, None]
        self.targets = centered / self._divisor

        self._error_gain = compute_error_gain(ridge, max_diagonal)
        # |K_ij| ≤ √(K_ii K_jj) bounds the rounding of each column's elements.
        self._element_rounding = EPS * math.sqrt(abs(max_diagonal)) * np.sqrt(np.abs(diagonal))
        self._rounding_error = 64 * EPS * min(MARGIN, float(self._error_gain.min()))
        self._start: Iterate | None = None

    def subtract_means(self, vectors: Array) -> Array:
        """Subtract each vector's weighted mean over its own rows in place, and return the means."""
        if is_split := len(self.row_ranges) > 1:
            vectors *= self.row_masks
        means = vectors @ self.weights / self._total_weights
        vectors -= means[:, None] * self.row_masks if is_split else means[:, None]
        return means

    def multiply_kernel(self, vectors: Array) -> Array:
        """Return K V for (n, k) vectors, in float64."""
        if self.stored_kernel:
            return multiply_triangle(self.stored_kernel, vectors)
        return self.operator.multiply(vectors)

    def store_triangle(self, dtype: DTypeLike) -> BlockedLowerTriangle:
        """Return a new lower triangle of K."""
        if self.stored_kernel:
            return self.stored_kernel.astype(dtype)
        return self.operator.astype(dtype).store_triangle()

    def set_initial_guess(self, guess: DualSolution) -> None:
        """Start from the multiple of the guess that minimizes the dual objective."""
        alpha = np.divide(guess.alpha.T, self._divisor, order="C")
        if guess.outputs is not None:
            # A damped Jacobi step corrects the rows whose ridge has grown to dominate K.
            fitted = (guess.outputs - self._target_mean).T / self._divisor
            alpha += (self.targets - fitted - self.ridge * alpha) / (self.ridge + self._trace)
        state = Iterate(alpha, np.zeros(self.target_count), np.empty_like(alpha))
        self.recompute_residual(state)
        product = self.targets - state.residual
        factors = np.vecdot(self.targets, alpha) / np.vecdot(product, alpha)
        if np.isfinite(factors).all():
            state.alpha *= factors[:, None]
            state.residual = self.targets - factors[:, None] * product
            self._start = state

    def create_iterate(self) -> Iterate:
        """Return a new copy of the starting point: the initial guess, or α = 0."""
        intercept = np.zeros(self.target_count)
        if self._start is None:
            return Iterate(np.zeros_like(self.targets), intercept, self.targets.copy())
        return Iterate(self._start.alpha.copy(), intercept, self._start.residual.copy())

    def _compute_fitted(self, state: Iterate) -> Array:
        return self.targets - self.ridge * state.alpha - state.residual

    def _compute_allowed_errors(self, state: Iterate) -> Array:
        largest = np.abs(self._compute_fitted(state)).max(axis=1)
        return self.tol * largest + (self._rounding_error + 1e-300)

    def estimate_errors(self, state: Iterate) -> Array:
        """Estimate each target's error, in units of what is allowed."""
        errors = np.abs(state.residual * self._error_gain).max(axis=1)
        return errors / self._compute_allowed_errors(state)

    def recompute_residual(self, state: Iterate, multiply_change: LinearMap | None = None) -> None:
        """Recompute the residual in place, and the intercept and the error, from K in float64.

        `multiply_change` is a cheaper product with K, for a small change since the last call.
        """
        # A small residual proves nothing about an α that has left the plane Σα = 0.
        drift = state.alpha.sum(axis=1) / self._total_weights
        state.alpha -= drift[:, None] * (self.row_masks * self.weights)
        if multiply_change is None or state.checkpoint is None:
            products = self.multiply_kernel(state.alpha.T).T
            state.checkpoint = (state.alpha.copy(), products)
        else:
            products = state.checkpoint[1] + multiply_change(state.alpha - state.checkpoint[0])
        np.subtract(self.targets, products, out=state.residual)
        state.residual -= self.ridge * state.alpha
        state.intercept = self.subtract_means(state.residual)
        allowed = self._compute_allowed_errors(state)
        errors = np.abs(state.residual * self._error_gain).max(axis=1)
        sizes = np.abs(state.residual).max(axis=1)
        # A residual that is all rounding has random signs, so the worst-case gain does not apply.
        product_rounding = np.linalg.norm(state.alpha * self._element_rounding, axis=1)
        is_rounding = sizes <= (16 + math.sqrt(self.size) / 2) * product_rounding
        errors[is_rounding] = np.minimum(errors, MARGIN * sizes)[is_rounding]
        # Predictions have the same rounding as K α, even where the residual happens to hide it.
        errors = np.maximum(errors, MARGIN * product_rounding) / allowed
        error = float(errors.max())
        state.error = error if np.isfinite(error) else np.inf

    def compute_objective(self, state: Iterate) -> float:
        """Return C times the primal objective, ½ αᵀKα + ½ Σ (y - f)² / D, over all targets."""
        errors = self.ridge * state.alpha + state.residual
        sums = (state.alpha * (self.targets - errors) + errors**2 / self.ridge).sum(axis=1)
        return float(sums @ self._target_scale**2) / 2

    def create_solution(self, state: Iterate, solver: str) -> DualSolution:
        """Undo the centering and scaling."""
        alpha = state.alpha.T * self._target_scale
        intercept = self._target_mean + self._target_scale * state.intercept
        outputs = self._target_mean + self._compute_fitted(state).T * self._target_scale
        return DualSolution(alpha, intercept, solver, state.n_iter, None, outputs)
