"""Conjugate gradients on (K + D) α + b = y, within the plane Σα = 0.

With u = M⁻¹1, the preconditioner z = M⁻¹r - u (Σ M⁻¹r) / (Σu) keeps every step in that plane
and ignores b. The products with K may have low precision (float32): whenever the recurrence has
gained as many digits as they hold, the true float64 residual replaces it.
"""

import math
from functools import partial

import numpy as np

from ..._typing import Array
from ...linalg.conjugate_gradients import ConjugateGradientState, LinearMap, run_conjugate_gradients
from .system import DualSystem, Iterate, Preconditioner

# The number of iterations over which the convergence rate is measured.
RATE_WINDOW = 12

# In units of the allowed error.
MAX_NEGLIGIBLE_ERROR = 0.005


def _apply_normalized(linear_map: LinearMap, rows: Array) -> Array:
    """Apply the map at a scale where float32 neither overflows nor underflows."""
    scale = np.abs(rows).max(axis=1, keepdims=True) + 1e-300
    return np.multiply(linear_map((rows / scale).T).T, scale, order="C")


def project_preconditioner(apply_inverse: LinearMap, system: DualSystem) -> LinearMap:
    """Turn M⁻¹ into a map, on rows, whose results sum to 0."""
    solved_ones = _apply_normalized(apply_inverse, system.row_masks)
    solved_ones /= solved_ones.sum(axis=1, keepdims=True)

    def apply_projected(rows: Array) -> Array:
        solved = _apply_normalized(apply_inverse, rows)
        return solved - solved.sum(axis=1, keepdims=True) * solved_ones

    return apply_projected


def _estimate_remaining_iterations(errors: list[float]) -> float:
    if len(errors) <= 2 * RATE_WINDOW:
        return 0
    recent_error = min(errors[-RATE_WINDOW:])
    rate = math.log(min(errors[1 : len(errors) // 2]) / recent_error) / (len(errors) / 2)
    return math.log(recent_error) / rate if rate > 0 else math.inf


def improve_iterate(
    system: DualSystem,
    iterate: Iterate,
    preconditioner: Preconditioner,
    max_iter: int,
    max_remaining_iterations: float = math.inf,
) -> None:
    """Iterate until convergence, a stall, `max_iter`, or a forecast over the remaining limit."""
    errors: list[float] = []
    last_true_size = np.abs(iterate.residual).max()
    multiply_kernel = partial(_apply_normalized, preconditioner.multiply_kernel)

    def multiply_system(directions: Array) -> Array:
        products = multiply_kernel(directions)
        products += system.ridge * directions
        system.subtract_means(products)
        return products

    def should_stop() -> bool:
        nonlocal last_true_size
        iterate.n_iter += 1
        error = float(system.estimate_errors(iterate).max())
        errors.append(error)
        has_stalled = error > 1 and (
            state.curvature.min() < 0
            or not state.curvature.any()
            or _estimate_remaining_iterations(errors) > max_remaining_iterations
        )
        is_last = has_stalled or not 0 < error < math.inf or len(errors) >= max_iter
        size = np.abs(iterate.residual).max()
        if not is_last and error > 0.7 and size > preconditioner.product_error * last_true_size:
            return False
        # Near the tolerance, the product's error in the remaining change is negligible.
        is_negligible = 0 < iterate.error * preconditioner.product_error < MAX_NEGLIGIBLE_ERROR
        is_cheaper = preconditioner.multiply_kernel != system.multiply_kernel
        system.recompute_residual(
            iterate, multiply_kernel if is_negligible and is_cheaper else None
        )
        previous_size = last_true_size
        last_true_size = np.abs(iterate.residual).max()
        return is_last or iterate.error <= 1 or not last_true_size < previous_size / 2

    precondition = project_preconditioner(preconditioner.apply_inverse, system)
    state = ConjugateGradientState(iterate.alpha, iterate.residual, precondition(iterate.residual))
    run_conjugate_gradients(
        state, multiply_system, precondition, should_stop, "Conjugate gradients"
    )
