"""Classification losses ρ(y f) for labels y = ±1, such as the logistic loss log(1 + exp(-y f)).

A least-squares fit with weights w h is f = C Σ w u k(x, ·) + b, for the influence u = h (z - f)
of each row on it. Along the line between two such fits, the objective's slope is therefore
C Σ w Δf (u - g), where g = -∂ρ/∂f. The line search needs no more than that, for any model.
"""

from collections.abc import Callable
from functools import cache
from typing import override

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from ..._typing import Array
from ..options import SolverOptions
from .driver import LeastSquaresSolver, Loss

# Maps margins y f to -ρ' and ρ''. The curvature may be 0.
type Derivatives = Callable[[Array], tuple[Array, Array]]

# The floors on a row's curvature, which keep its ridge and its response finite: as a fraction of
# the largest curvature, and of the row's own influence.
MIN_RELATIVE_CURVATURE = 1e-9
MIN_CURVATURE_PER_INFLUENCE = 1e-4

# On separable data full steps are too short, so the line search may extend them.
MAX_STEP = 4.0

# The full step is accepted if it leaves at most this fraction of the slope.
MAX_SLOPE_FRACTION = 0.05

# A change in the working response moves f by up to about this multiple of itself.
ERROR_GAIN = 3.0


def compute_log_loss_derivatives(margins: Array) -> tuple[Array, Array]:
    """Return -ρ' and ρ'' for ρ(m) = log(1 + exp(-m))."""
    probabilities = expit(-margins)
    return probabilities, probabilities * (1 - probabilities)


class MarginLoss(Loss):
    """A convex loss of the margin with a continuous slope, given by its derivatives."""

    def __init__(
        self, derivatives: Derivatives, labels: Array, weights: Array, options: SolverOptions
    ) -> None:
        self._derivatives = derivatives
        self._labels = labels
        self._weights = weights
        self._fitted = np.zeros(len(labels))
        self._influence = np.zeros(len(labels))
        self._expansion_point = self._fitted
        self.mixture = np.ones(1)

    def _compute_gradient(self, fitted: Array) -> Array:
        return self._labels * self._derivatives(self._labels * fitted)[0]

    @override
    def initialize(self, solver: LeastSquaresSolver, outputs: Array | None) -> bool:
        # The first line search still starts at f = 0, so a poor guess costs one step at most.
        if outputs is not None:
            self._expansion_point = outputs
        return False

    @override
    def linearize(self) -> None:
        slope, curvature = self._derivatives(self._labels * self._expansion_point)
        curvature = np.maximum(curvature, MIN_CURVATURE_PER_INFLUENCE * slope)
        self.curvature = np.maximum(curvature, MIN_RELATIVE_CURVATURE * (curvature.max() or 1))
        self.response = (self._expansion_point + self._labels * slope / self.curvature)[:, None]

    @override
    def search_step(self, outputs: Array) -> float:
        """Find the minimum on the line from the iterate (0) through the new fit (1)."""
        self._new_influence = self.curvature * (self.response - outputs)[:, 0]
        self._mismatch = self._new_influence - self._compute_gradient(outputs[:, 0])
        direction = outputs[:, 0] - self._fitted
        weighted_direction = self._weights * direction
        penalty_slope = weighted_direction @ self._influence
        penalty_curvature = weighted_direction @ self._new_influence - penalty_slope

        @cache  # brentq evaluates the ends again
        def compute_slope(step: float) -> float:
            if step == 1:
                return weighted_direction @ self._mismatch
            gradient = self._compute_gradient(self._fitted + step * direction)
            return penalty_slope + step * penalty_curvature - weighted_direction @ gradient

        if compute_slope(0.0) >= 0:
            # Either the guess was poor, or both slopes are within the solver's error.
            return float(self._expansion_point is self._fitted)
        if abs(compute_slope(1.0)) <= -MAX_SLOPE_FRACTION * compute_slope(0.0):
            return 1.0
        if compute_slope(1.0) > 0:
            return brentq(compute_slope, 0.0, 1.0, rtol=0.01)
        if compute_slope(MAX_STEP) <= 0:
            return MAX_STEP
        return brentq(compute_slope, 1.0, MAX_STEP, rtol=0.01)

    @override
    def take_step(self, outputs: Array, step: float) -> float:
        new_fitted = outputs[:, 0]
        # The new fit is optimal once each row's influence on it equals the loss's gradient.
        min_curvature = MIN_RELATIVE_CURVATURE * self.curvature.max()
        response_errors = self._mismatch / np.maximum(self.curvature, min_curvature)
        error = min(
            ERROR_GAIN * np.abs(response_errors).max(),
            np.abs(new_fitted - self._expansion_point).max(),
        )
        self._fitted = self._expansion_point = self._fitted + step * (new_fitted - self._fitted)
        self._influence += step * (self._new_influence - self._influence)
        # The floor is the rounding of the response, for a model that is 0 everywhere.
        return float(error / max(np.abs(new_fitted).max(), 1e-8))
