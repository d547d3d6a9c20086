"""Orders the discovered features so that each adds the most to those before it.

A step tries the few features that best explain the current residuals, and the groups that are
relevant only jointly. It takes the candidate whose LS-SVM lowers the leave-one-out error most
for each feature added. The search ends when no candidate lowers the error.
"""

from collections.abc import Iterable

import numpy as np

from .._typing import Array
from ..parallel.threads import parallel_for
from .polynomials import stack_polynomials
from .proxy_model import compute_loo_residuals, compute_losses
from .sample import Sample

MAX_FEATURES = 16
MAX_CANDIDATES = 4

# A small, smooth model is enough to compare a few features.
MAX_ROWS = 2048
MODEL_RANK = 96
MODEL_C = 5.0
MODEL_GAMMA_SUM = 0.5


def select_forward(
    sample: Sample, discoveries: Array, groups: Iterable[tuple[int, ...]]
) -> tuple[Array, float]:
    """Return some of `discoveries` in the order selected, and their relative squared error.

    The last remaining feature needs no comparison, so it is not fitted.
    """
    if len(discoveries) < 2:
        return discoveries, 1.0
    sample = sample.subsample(MAX_ROWS)
    outputs = sample.outputs
    weights = sample.weights
    cubics = stack_polynomials(sample.ranks[:, discoveries], weights, degree=3)
    Z = cubics[:, ::3]
    group_indices = [np.flatnonzero(np.isin(discoveries, group)).tolist() for group in groups]
    selected: list[int] = []
    residuals = outputs
    error = compute_losses(outputs) @ weights
    candidate_residuals: dict[tuple[int, ...], Array] = {}

    def fit_candidate(candidate: tuple[int, ...]) -> None:
        candidate_residuals[candidate] = compute_loo_residuals(
            Z[:, [*selected, *candidate]], outputs, weights, MODEL_GAMMA_SUM, [MODEL_C], MODEL_RANK
        )[0]

    while len(selected) < min(MAX_FEATURES, len(discoveries) - 1):
        products = cubics.T @ (weights[:, None] * residuals).astype(np.float32)
        priorities = compute_losses(products.reshape(len(discoveries), -1))
        order = np.argsort(-priorities, kind="stable")[: MAX_CANDIDATES + len(selected)].tolist()
        singles = [(index,) for index in order if index not in selected][:MAX_CANDIDATES]
        remainders = [tuple(i for i in group if i not in selected) for group in group_indices]
        candidates = list(dict.fromkeys(singles + [r for r in remainders if r][:MAX_CANDIDATES]))
        parallel_for(fit_candidate, candidates, 4 * len(candidates) * len(sample) * MODEL_RANK**2)

        errors = np.array([compute_losses(candidate_residuals[c]) @ weights for c in candidates])
        best = np.argmax((error - errors) / [len(candidate) for candidate in candidates])
        if errors[best] >= error:
            break
        selected += candidates[best]
        residuals = candidate_residuals[candidates[best]]
        error = errors[best]
    return discoveries[selected], float(error / weights.sum())
