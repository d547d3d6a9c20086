"""The Box-Cox transform of a skewed target, under which effects and noise are more even."""

from typing import NamedTuple

import numpy as np
from scipy.special import boxcox, inv_boxcox

from .._typing import Array

# A target is transformed from this skewness on.
MIN_SKEWNESS = 1.0

POWERS = (0.0, 0.25, 0.5)

# The lowest target maps to this fraction of the median, so that zeros have a finite logarithm.
OFFSET_FRACTION = 0.1


class TargetPower(NamedTuple):
    """t = boxcox((y - origin) / unit, power), and y = origin + unit · gain · boxcox⁻¹(t)."""

    power: float
    origin: float
    unit: float
    lower: float  # the range of t in training
    upper: float
    gain: float = 1.0  # corrects the bias of transforming a mean back

    @classmethod
    def fit(cls, targets: Array, weights: Array) -> TargetPower | None:
        """Choose the power that makes (rows, 1) targets most nearly normal; None if not skewed."""
        y = targets[:, 0]
        deviations = y - np.average(y, weights=weights)
        deviations /= np.abs(deviations).max() or 1
        variance, third = (np.average(deviations**p, weights=weights) for p in (2, 3))
        if targets.shape[1] > 1 or not third > MIN_SKEWNESS * variance**1.5:
            return None
        lowest = float(y.min())
        unit = float(np.median(y[y > lowest])) - lowest
        origin = lowest - OFFSET_FRACTION * unit
        ratios = (y - origin) / unit
        mean_logarithm = np.average(np.log(ratios), weights=weights)

        def compute_deviance(power: float) -> float:
            variance = np.cov(boxcox(ratios, power), aweights=weights, ddof=0)
            return float(np.log(variance) / 2 - power * mean_logarithm)

        power = min(POWERS, key=compute_deviance)
        return cls(power, origin, unit, *boxcox([ratios.min(), ratios.max()], power).tolist())

    def transform_targets(self, targets: Array) -> Array:
        """Map targets to the scale of the members."""
        return boxcox((targets - self.origin) / self.unit, self.power)

    def invert_outputs(self, outputs: Array) -> Array:
        """Map the members' outputs to the scale of the targets."""
        ratios = inv_boxcox(np.clip(outputs, self.lower, self.upper), self.power)
        return self.origin + self.unit * self.gain * ratios

    def calibrate_gain(self, outputs: Array, targets: Array, weights: Array) -> TargetPower:
        """Set the gain at which held-out `outputs` have the mean of their targets."""
        expected = weights @ (targets[:, 0] - self.origin)
        actual = weights @ (self.invert_outputs(outputs)[:, 0] - self.origin)
        return self._replace(gain=self.gain * float(expected / actual))
