"""The procedure of Wang, Chen and Zhang: gradient ascent on the uncentered polarization P.

On features scaled to [0, 1], from f = 1, until P/n changes by less than 1e-5:

    f ← max(0, f + 0.05 ∂(P/n)/∂f)

The step uses P/n, since it oscillates on P and stops immediately on P/n².
"""

import numpy as np

from ..kernels.polarization import Polarization
from ..parallel.threads import track_progress
from .outputs import encode_outputs, get_class_codes
from .ranking import Ranking
from .sample import Sample

LEARNING_RATE = 0.05
TOLERANCE = 1e-5

# An iteration costs n², and the step length grows with n, so larger tables are sampled.
MAX_ROWS = 2048


def rank_by_gradient_ascent(sample: Sample, max_iter: int) -> Ranking:
    """Rank the features by f; among those at 0, the last to reach it ranks first."""
    sample = sample.subsample(MAX_ROWS)
    X = sample.read_values(np.arange(len(sample.features))).astype(np.float64, order="C")
    total_weight = max(len(X), min(sample.raw_weights.sum(), MAX_ROWS))
    weights = sample.raw_weights / sample.raw_weights.sum() * total_weight
    ranges = np.ptp(X, axis=0)
    gamma = (ranges > 0).astype(np.float64)
    ranges[ranges == 0] = 1
    target = sample.target_values
    if get_class_codes(target) is None:  # like labels of ±1, numbers get mean 0 and variance 1
        target = encode_outputs(target, weights)

    polarization = Polarization((X - X.min(axis=0)) / ranges, target, "raw", weights)
    value, gradient = polarization(gamma)
    zero_crossings = np.zeros(len(gamma))  # in iterations
    converged = False
    iteration_count = 0
    with track_progress("Gradient ascent", max_iter) as advance:
        while iteration_count < max_iter and not converged:
            step = LEARNING_RATE * gradient / total_weight
            is_crossing = (gamma > 0) & (gamma + step <= 0)
            zero_crossings[is_crossing] = iteration_count - gamma[is_crossing] / step[is_crossing]
            gamma = np.maximum(gamma + step, 0)
            previous_value = value
            value, gradient = polarization(gamma)
            converged = bool(abs(value - previous_value) < TOLERANCE * total_weight)
            iteration_count += 1
            advance(1)
    active_count = int(np.count_nonzero(gamma))
    return Ranking(
        order=np.lexsort((-gradient, -zero_crossings, -gamma)),
        scores=gamma,
        gamma=gamma / ranges**2,
        certain_count=active_count,
        relevant_count=active_count,
        iteration_count=iteration_count,
        converged=converged,
    )
