"""The negative log marginal likelihood L of a batch of rows, and its derivative G in the kernel.

With A = K + diag(ridge / w), α = A⁻¹y and the signal variance s² at its optimum yᵀα / n,

    L = ½ log |A| + (n / 2) log yᵀα,        G = ∂L/∂K = (A⁻¹ - ααᵀ / s²) / 2.

The gradient of L in a metric is then that of the polarization ⟨G, K⟩, with G in place of yyᵀ.

For the softmax loss, expectation propagation replaces each row's likelihood by a Gaussian site: a
response z with precision τ. That is the squared loss on z with weights w τ and s² = 1 / ridge.
All classes share τ, and so one inverse. Sites persist from batch to batch.
"""

from typing import NamedTuple, Protocol

import numpy as np

from .._native import lapack
from .._typing import Array
from ..linalg.cholesky import NotPositiveDefiniteError
from ..parallel.threads import split_range
from .softmax import compute_prior_logits, compute_probabilities

# The prior variance of the intercept, in units of the kernel.
INTERCEPT_VARIANCE = 0.3

# The updates of the responses under one inverse, and their damping.
RESPONSE_UPDATE_COUNT = 3
RESPONSE_DAMPING = 0.8

MIN_CURVATURE = 1e-4


class Derivatives(NamedTuple):
    """∂L/∂K, ∂L/∂log(ridge), and L itself where it has a closed form."""

    kernel: Array
    log_ridge: float
    value: float = np.nan


class Evidence(Protocol):
    """A likelihood over all training rows."""

    def differentiate_batch(self, K: Array, batch: Array, ridge: float) -> Derivatives:
        """Take the lower triangle of the kernel of the rows `batch`, and overwrite it."""


def _invert_matrix(A: Array) -> tuple[Array, float]:
    """Return A⁻¹ and ½ log |A| from the lower triangle of A, which is overwritten."""
    if not lapack.invert_factor(A):
        raise NotPositiveDefiniteError
    lower = np.zeros_like(A)
    for rows in split_range(len(A), max(32, -(-len(A) // 4))):  # strips skip most of the zeros
        lapack.add_gram(A[rows, : rows.stop], lower[: rows.stop, : rows.stop])
    half_log_determinant = -float(np.log(A.diagonal()).sum())
    np.add(lower, lower.T, out=A)
    np.einsum("ii->i", A)[:] = lower.diagonal()
    return A, half_log_determinant


class GaussianEvidence:
    """The squared loss on centered (rows, outputs) targets, whose outputs share s²."""

    def __init__(self, targets: Array, weights: Array) -> None:
        self._targets = targets
        self._weights = weights

    def differentiate_batch(self, K: Array, batch: Array, ridge: float) -> Derivatives:
        """See `Evidence`."""
        noise = ridge / self._weights[batch]
        targets = self._targets[batch].astype(K.dtype)
        K += INTERCEPT_VARIANCE
        np.einsum("ii->i", K)[:] += noise
        G, half_log_determinant = _invert_matrix(K)
        alpha = G @ targets
        variance = max(float(np.vdot(alpha, targets)) / len(batch), 1e-20)
        lapack.add_product(alpha, alpha.T, G, -1 / variance)
        G *= 0.5
        value = half_log_determinant + len(batch) / 2 * np.log(variance)
        return Derivatives(G, float(G.diagonal() @ noise), value)


class SoftmaxEvidence:
    """The softmax loss on one-hot targets; two classes have a single 0/1 column."""

    def __init__(self, targets: Array, weights: Array) -> None:
        self._targets = targets
        self._weights = weights
        self._prior_logits = compute_prior_logits(targets, weights)
        self._dimension = max(1, targets.shape[1] - 1)
        self._precisions, self._responses = self._match_moments(
            np.zeros(targets.shape), np.full(len(targets), 2.0), targets
        )

    def _match_moments(self, means: Array, variances: Array, targets: Array) -> tuple[Array, Array]:
        """Return the sites τ and z, given each row's leave-one-out mean and variance."""
        is_binary = targets.shape[1] == 1
        # Averaging a sigmoid over a Gaussian is close to shrinking its argument.
        shrinkage = 1 / np.sqrt(1 + np.pi / (8 if is_binary else 4) * variances)
        probabilities = compute_probabilities(shrinkage[:, None] * means + self._prior_logits, 1)
        trace = np.einsum("ij,ij->i", probabilities, 1 - probabilities)
        curvatures = np.maximum(
            trace / self._dimension * shrinkage**2, MIN_CURVATURE / (1 + variances)
        )
        responses = means + (targets - probabilities) * (shrinkage / curvatures)[:, None]
        return curvatures / (1 - variances * curvatures), responses

    def differentiate_batch(self, K: Array, batch: Array, ridge: float) -> Derivatives:
        """See `Evidence`."""
        precisions = self._precisions[batch]
        responses = self._responses[batch]
        targets = self._targets[batch]
        noise = ridge / (precisions * self._weights[batch])
        K += INTERCEPT_VARIANCE
        np.einsum("ii->i", K)[:] += noise
        G = _invert_matrix(K)[0]
        pivots = G.diagonal().astype(np.float64)[:, None]
        variances = np.maximum((1 / pivots[:, 0] - noise) / ridge, 1e-3)
        for update in range(RESPONSE_UPDATE_COUNT + 1):
            alpha = G @ responses.astype(K.dtype)
            means = responses - alpha / pivots
            new_precisions, new_responses = self._match_moments(means, variances, targets)
            if update == RESPONSE_UPDATE_COUNT:
                break
            # The inverse fixes τ, so the response alone moves to give the new site's influence.
            ratios = ((variances + 1 / precisions) / (variances + 1 / new_precisions))[:, None]
            steps = np.minimum(RESPONSE_DAMPING, min(1, 1.5 / self._dimension) / ratios)
            responses += steps * (means + (new_responses - means) * ratios - responses)
        self._precisions[batch] = new_precisions
        self._responses[batch] = new_responses

        lapack.add_product(alpha, alpha.T, G, -ridge / self._dimension)
        G *= self._dimension / 2
        # The ridge also sets s², so its derivative is -⟨G, K⟩ = ⟨G, noise⟩ - ⟨G, A⟩.
        total = (self._dimension * len(batch) - ridge * float(np.vdot(alpha, responses))) / 2
        return Derivatives(G, float(G.diagonal() @ noise) - total)
