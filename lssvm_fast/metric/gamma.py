"""Learns one gamma for each feature, by L-BFGS on the marginal likelihood.

This is the metric of `learner` with one segment for each feature. It runs in float64 on fixed
batches, so that it converges on targets that have no noise. The logarithms of the gammas have a
Cauchy prior about their mean, so that a few features can differ much from the rest.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..kernels.factory import create_kernel_operator
from ..kernels.function import Kernel
from ..kernels.gradients import compute_row_gradient
from ..linalg.cholesky import NotPositiveDefiniteError
from ..parallel.threads import parallel_for, raise_if_cancelled
from .evidence import GaussianEvidence

BATCH_SIZE = 500
MAX_BATCH_COUNT = 4
MAX_EVALUATIONS = 80

# The prior scale of a log gamma about the mean, and the bound on its change.
LOG_GAMMA_SCALE = 2.0
MAX_LOG_CHANGE = 20.0

# The bounds of the ridge, in units of the kernel's diagonal.
MIN_RIDGE = 2e-13
MAX_RIDGE = 1e3

# Above any real value, but finite, so that the line search steps back instead of stopping.
FAILURE_OBJECTIVE = 1e3


def learn_gamma(
    kernel: Kernel, X: Table, targets: Array, weights: Array, C: float, seed: int = 0
) -> Kernel:
    """Return the kernel of `learn_gamma_and_c`."""
    return learn_gamma_and_c(kernel, X, targets, weights, C, seed)[0]


def learn_gamma_and_c(
    kernel: Kernel, X: Table, targets: Array, weights: Array, C: float, seed: int = 0
) -> tuple[Kernel, float]:
    """Start from a tuned `kernel` and C. `targets` are (rows, outputs), in comparable units.

    The batches are runs of a seeded permutation of the rows. A gamma of 0 stays 0.
    """
    used = np.flatnonzero(kernel.gamma)
    order = np.random.default_rng(seed).permutation(len(targets))[: BATCH_SIZE * MAX_BATCH_COUNT]
    centered = targets[order] - np.average(targets[order], 0, weights[order])
    if not len(used) or not centered.any():
        return kernel, C
    points = to_dense(X[order][:, used]) - (0.0 if kernel.origin is None else kernel.origin[used])
    points = points * kernel.compute_feature_scales()[used]
    unit_kernel = replace(kernel, gamma=np.ones(len(used)), is_offset=False, origin=None)
    evidence = GaussianEvidence(centered / np.abs(centered).max(), weights[order] / weights.mean())
    batches = np.array_split(np.arange(len(order)), -(-len(order) // BATCH_SIZE))
    power = kernel.family.distance_power
    diagonal = float(unit_kernel.compute_diagonal(points).mean())

    def compute_objective(logarithms: Array) -> tuple[float, Array]:
        """Take log(ridge) and then the logarithms of the factors on gamma."""
        raise_if_cancelled()
        coordinates = points * np.exp(logarithms[1:] / power)
        results = np.zeros((len(batches), 1 + len(logarithms)))

        def evaluate_batch(index: int) -> None:
            Z = coordinates[batches[index]]
            K = create_kernel_operator(unit_kernel, Z).to_array()
            G, by_ridge, value = evidence.differentiate_batch(
                K, batches[index], np.exp(logarithms[0])
            )
            by_gamma = np.einsum("ij,ij->j", compute_row_gradient(unit_kernel, Z, G), Z) / power
            results[index] = value, by_ridge, *by_gamma

        try:
            parallel_for(evaluate_batch, range(len(batches)), len(order) * len(batches[0]) ** 2)
        except NotPositiveDefiniteError:
            return FAILURE_OBJECTIVE, np.zeros(len(logarithms))
        total = results.sum(axis=0)
        deviations = (logarithms[1:] - logarithms[1:].mean()) / LOG_GAMMA_SCALE
        slopes = 2 * deviations / (1 + deviations**2) / LOG_GAMMA_SCALE
        total[0] += np.log1p(deviations**2).sum()
        total[2:] += slopes - slopes.mean()
        # Within bounds, the first step of L-BFGS is the whole gradient, so that is kept near 1.
        scale = np.sqrt(len(order))
        return total[0] / scale, total[1:] / scale

    ridge_bounds = np.log(np.multiply([MIN_RIDGE, MAX_RIDGE], diagonal))
    start = np.append(np.clip(-np.log(C * weights.mean()), *ridge_bounds), np.zeros(len(used)))
    result = minimize(
        compute_objective,
        start,
        jac=True,
        bounds=[tuple(ridge_bounds)] + [(-MAX_LOG_CHANGE, MAX_LOG_CHANGE)] * len(used),
        options={"maxfun": MAX_EVALUATIONS, "ftol": 1e-5, "gtol": 3e-3},
    )
    gamma = kernel.gamma.copy()
    gamma[used] *= np.exp(result.x[1:])
    return replace(kernel, gamma=gamma), float(np.exp(-result.x[0]) / weights.mean())
