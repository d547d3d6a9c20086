"""Preconditioned conjugate gradients, for many quadratics ½ xᵀAx - cᵀx at once.

With the residual r = c - Ax and a preconditioner M, each iteration computes

    x += p (r·p) / (p·Ap),    z = M⁻¹r,    p = z - p (z·Ap) / (p·Ap).

This "flexible" form searches each line exactly, so it tolerates an inexact M and a residual that
the caller replaces. With M = A it is Newton's method.
"""

from collections.abc import Callable

from .._native.cg_steps import ConjugateGradientState
from .._typing import Array
from ..parallel.threads import raise_if_cancelled, track_progress

__all__ = ["ConjugateGradientState", "LinearMap", "run_conjugate_gradients"]

type LinearMap = Callable[[Array], Array]


def run_conjugate_gradients(
    state: ConjugateGradientState,
    multiply: LinearMap,
    precondition: LinearMap,
    should_stop: Callable[[], bool],
    label: str | None = None,
) -> None:
    """Update `state` until `should_stop`, which runs after each step and may reset the residual."""
    with track_progress(label) as advance:
        while True:
            raise_if_cancelled()
            state.take_step(multiply(state.direction))
            advance(1)
            if should_stop():
                return
            state.update_direction(precondition(state.residual))
