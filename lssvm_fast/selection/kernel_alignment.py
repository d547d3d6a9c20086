"""Learns one gamma for each feature by maximizing centered kernel alignment on blocks of rows."""

import numpy as np
from scipy.optimize import Bounds, minimize

from .._typing import Array
from ..kernels.polarization import Polarization
from ..parallel.threads import parallel_for
from .kernel_tests import split_interleaved

# The relevant features separate after a few iterations; further ones only fit noise.
MAX_ITERATIONS = 20

# Large enough for the kernel to detect interactions of four or five features.
INITIAL_GAMMA_SUM = 2.5


def maximize_alignment(
    ranks: Array, features: Array, target: Array, weights: Array
) -> tuple[Array, int]:
    """Return the gamma of `features`, optimized from equal values, and the iteration count."""
    feature_count = len(features)
    row_blocks = split_interleaved(len(ranks))
    criteria: dict[int, Polarization] = {}
    values = np.zeros(len(row_blocks))
    gradients = np.zeros((len(row_blocks), feature_count))

    def compute_loss(gamma: Array) -> tuple[float, Array]:
        def evaluate_block(index: int) -> None:
            if index not in criteria:
                rows = row_blocks[index]
                block = np.ascontiguousarray(ranks[rows][:, features])
                criteria[index] = Polarization(block, target[rows], "alignment", weights[rows])
            values[index], gradients[index] = criteria[index](gamma)

        parallel_for(evaluate_block, range(len(row_blocks)))
        return -values.mean(), -gradients.mean(axis=0)

    # Alignments are small numbers, and the search may start on a plateau.
    options = {"maxiter": MAX_ITERATIONS, "maxfun": 2 * MAX_ITERATIONS, "ftol": 1e-7, "gtol": 1e-6}
    initial_gamma = np.full(feature_count, INITIAL_GAMMA_SUM / feature_count)
    bounds = Bounds(0, np.inf)
    result = minimize(compute_loss, initial_gamma, jac=True, bounds=bounds, options=options)
    return result.x, max(1, result.nit)
