"""Minimizes least-squares objectives ½ wᵀHw - cᵀw from w = 0, to a tolerance on their outputs."""

import numpy as np

from ..._typing import Array
from ...linalg.conjugate_gradients import ConjugateGradientState, LinearMap, run_conjugate_gradients

# Errors are measured by their root mean square over the rows, but promised for the worst row.
MARGIN = 30

# The fraction of y's scatter that stands in for wᵀHw, so that a zero model has a tolerance too.
MIN_EXPLAINED_FRACTION = 1e-8


def minimize_quadratics(
    cross: Array,
    multiply: LinearMap,
    precondition: LinearMap,
    y_scatter: Array,
    tol: float,
    max_iter: int,
    bound_errors: LinearMap | None = None,
    label: str | None = None,
) -> tuple[ConjugateGradientState, list[float]]:
    """Step until a step was not needed; return the state, and the sum of wᵀHw after each step.

    `cross` holds the vectors c. `bound_errors(residual)` bounds the sum of squared errors of each
    objective's outputs; the default is the decrement, residualᵀ M⁻¹ residual.
    """
    state = ConjugateGradientState(np.zeros(cross.shape), cross.copy(), precondition(cross))
    floors = MIN_EXPLAINED_FRACTION * y_scatter
    precision = (tol / MARGIN) ** 2
    gains: list[float] = []

    def mark_converged() -> None:
        errors = bound_errors(state.residual) if bound_errors else state.decrement
        state.mark_converged(errors, floors, precision)

    def mark_and_multiply(directions: Array) -> Array:
        mark_converged()
        return multiply(directions)

    def should_stop() -> bool:
        gains.append(state.total_gain)
        return not state.active_count or len(gains) >= max_iter

    run_conjugate_gradients(state, mark_and_multiply, precondition, should_stop, label)
    if state.active_count:  # the step at max_iter may have been enough
        state.update_direction(precondition(state.residual))
        mark_converged()
    return state, gains
