"""ρ(m) = ½ max(0, 1 - m)² for the Newton driver: each step fits the rows inside the margin."""

import math
from typing import override

import numpy as np

from ..._typing import Array
from ..dual.system import EPS
from ..newton.driver import MAX_NEWTON_STEPS
from ..newton.margin_loss import MarginLoss
from ..options import AccuracyError, SolverOptions


def compute_hinge_derivatives(margins: Array) -> tuple[Array, Array]:
    """Return -ρ' and ρ''."""
    return np.maximum(1 - margins, 0), (margins < 1).astype(np.float64)


class SquaredHingeLoss(MarginLoss):
    """Gives the rows outside the margin no weight at all, and raises unless it converges."""

    def __init__(self, labels: Array, weights: Array, options: SolverOptions) -> None:
        super().__init__(compute_hinge_derivatives, labels, weights, options)
        self._max_steps = min(options.max_iter, MAX_NEWTON_STEPS)
        self._step_count = 0
        self._is_feasible = False

    @override
    def linearize(self) -> None:
        super().linearize()
        # With no row inside the margin, the floor on the curvature keeps the step defined.
        if self.curvature.max() == 1:
            self.curvature = np.floor(self.curvature)
            self.response = self._labels[:, None]

    @override
    def take_step(self, outputs: Array, step: float) -> float:
        """Also bound the error from rows on the wrong side of the margin, which grows with C.

        Omitted rows with slack s give ‖δf‖² ≤ C Σ w s², while ‖f‖² ≤ C Σ w slack over all rows. A
        fitted row outside the margin has a coefficient of the wrong sign, and no such bound.
        """
        shortfall = 1 - self._labels * outputs[:, 0]
        slack = np.maximum(shortfall, 0)
        is_fitted = self.curvature == 1
        omitted = self._weights @ (slack * ~is_fitted) ** 2
        self._is_feasible = bool(shortfall[is_fitted].min(initial=0) >= -8 * EPS)
        norm_error = math.sqrt(omitted / (self._weights @ (slack + EPS)))
        return max(super().take_step(outputs, step), norm_error)

    @override
    def check_convergence(self, error: float, tol: float) -> bool:
        self._step_count += 1
        if self._is_feasible and error <= tol:
            return True
        if self._step_count == self._max_steps:
            raise AccuracyError(
                f"The rows inside the margin still changed after {self._max_steps} Newton steps "
                f"(max_iter, or {MAX_NEWTON_STEPS} at most), short of tol={tol:g}. Lower C, or "
                "raise max_iter."
            )
        return False
