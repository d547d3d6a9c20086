"""Solves one member under the softmax loss, with the outputs of its held-out rows.

    minimize  ½ αᵀKα + Σ w · (-log softmax(f + prior logits)[y]),    f = Kα,    K ∝ 1 / ridge

L-BFGS runs in the kernel's own inner product, where the gradient is r = w (y - p) - α. Every
vector is kept as a pair (α, Kα), so an iteration costs one product with K. That product serves
several models at once: each ridge, on all rows and on the training rows alone.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from .._typing import Array
from ..kernels.operators import multiply_triangle
from ..linalg.cholesky import BlockedLowerTriangle
from ..metric.softmax import compute_prior_logits, compute_probabilities
from ..parallel.threads import parallel_for, raise_if_cancelled
from .clustered_kernel import ClusteredKernel
from .member import Member

# The learned ridge suits the posterior mean. The mode, which is solved for here, often needs more.
RIDGE_FACTORS = (1.0, 4.0)

MAX_ITERATIONS = 80
HISTORY_LENGTH = 8

# The last few iterations together must lower the objective by this much for each row.
MIN_DECREASE = 3e-5
DECREASE_WINDOW = 4

# The largest change of a logit in one step of the line search.
MAX_LOGIT_STEP = 3.0

# The float32 numbers that the solver holds for each row and logit.
FLOATS_PER_LOGIT = 2 * len(RIDGE_FACTORS) * (4 * HISTORY_LENGTH + 24)


def solve_softmax_loss(
    kernel: ClusteredKernel, targets: Array, weights: Array, ridge: float
) -> tuple[Member, Array]:
    """Return the member on all rows, and held-out logits; both have a set for each ridge."""
    order = np.concatenate(kernel.clusters)
    ends = np.cumsum([len(rows) for rows in kernel.clusters]).tolist()
    runs = list(map(slice, [0, *ends[:-1]], ends, strict=True))
    features: dict[int, Array] = {}
    blocks: dict[int, BlockedLowerTriangle] = {}

    def store_cluster(index: int) -> None:
        features[index] = kernel.compute_features(kernel.clusters[index])
        blocks[index] = kernel.compute_block(kernel.clusters[index], features[index])

    parallel_for(store_cluster, range(len(runs)), kernel.solve_cost)

    def sum_features(vectors: Array) -> Array:
        """Return each cluster's Φᵀ vectors."""
        sums = np.empty((len(runs), features[0].shape[1], vectors.shape[1]), vectors.dtype)
        parallel_for(
            lambda index: np.matmul(features[index].T, vectors[runs[index]], out=sums[index]),
            range(len(runs)),
        )
        return sums

    def multiply_kernel(vectors: Array) -> Array:
        totals = sum_features(vectors).sum(axis=0)
        products = np.empty_like(vectors)

        def multiply_cluster(index: int) -> None:
            run = runs[index]
            products[run] = (
                multiply_triangle(blocks[index], vectors[run]) + features[index] @ totals
            )

        parallel_for(multiply_cluster, range(len(runs)))
        return products

    pairs = zip(kernel.clusters, kernel.train_counts, strict=True)
    is_train = np.concatenate([np.arange(len(rows)) < count for rows, count in pairs])
    ridge_count = len(RIDGE_FACTORS)
    model_weights = np.repeat([weights[order], weights[order] * is_train], ridge_count, axis=0)
    amplitudes = np.tile(1 / (ridge * np.array(RIDGE_FACTORS)), 2)
    prior_logits = compute_prior_logits(targets, weights)
    alpha, logits = _minimize_loss(
        multiply_kernel, targets[order], model_weights, amplitudes, prior_logits
    )
    coef = alpha[:ridge_count].reshape(-1, len(order)).T.astype(np.float64)
    cluster_sums = sum_features(coef)
    member = kernel.create_member(
        [coef], cluster_sums, cluster_sums.sum(axis=0), np.tile(prior_logits, ridge_count)
    )
    outputs = np.empty(coef.shape)
    outputs[order] = logits[ridge_count:].reshape(-1, len(order)).T
    return member, outputs


def _dot_models(first: Array, second: Array) -> Array:
    """Return the inner product of each model's (logits, rows) arrays, as (models, 1, 1)."""
    return np.vecdot(first.reshape(len(first), -1), second.reshape(len(first), -1))[:, None, None]


def _minimize_loss(
    multiply_kernel: Callable[[Array], Array],
    targets: Array,
    weights: Array,
    amplitudes: Array,
    prior_logits: Array,
) -> tuple[Array, Array]:
    """Return amplitude · α and the logits, both of shape (models, logits, rows)."""
    row_count, logit_count = targets.shape
    targets = np.ascontiguousarray(targets.T, np.float32)
    weights = weights[:, None].astype(np.float32)
    amplitudes = amplitudes[:, None, None].astype(np.float32)
    state = np.zeros((2, len(weights), logit_count, row_count), np.float32)
    alpha, logits = state
    logits += prior_logits[:, None]
    probabilities = compute_probabilities(logits, 1)
    history: deque[tuple[Array, Array, Array]] = deque(maxlen=HISTORY_LENGTH)
    decreases: deque[Array] = deque(maxlen=DECREASE_WINDOW)
    step = previous = None
    for _ in range(MAX_ITERATIONS):
        raise_if_cancelled()
        descent = np.empty_like(state)
        descent[0] = weights * (targets - probabilities) - alpha
        products = multiply_kernel(descent[0].reshape(-1, row_count).T)
        descent[1] = amplitudes * products.T.reshape(alpha.shape)
        if step is not None and previous is not None:
            change = previous - descent
            curvatures = _dot_models(step[1], change[0])
            history.append((step, change, (curvatures > 1e-12) / np.maximum(curvatures, 1e-12)))
        previous = descent
        direction = _apply_inverse_hessian(history, descent)

        lengths = np.zeros_like(amplitudes)
        limits = MAX_LOGIT_STEP / (np.abs(direction[1]).max(axis=(1, 2), keepdims=True) + 1e-20)
        penalty_curvatures = np.abs(_dot_models(direction[0], direction[1])) + 1e-20
        for _ in range(2):  # Newton's method on the step length
            weighted = probabilities * direction[1]
            centered = direction[1] - weighted.sum(axis=1, keepdims=True)
            curvatures = np.abs(_dot_models(weights * weighted, centered)) + penalty_curvatures
            slopes = _dot_models(weights * (targets - probabilities) - alpha, direction[1])
            increments = np.clip(slopes / curvatures, -limits, limits)
            state += increments * direction
            lengths += increments
            probabilities = compute_probabilities(logits, 1)
        step = lengths * direction
        decreases.append(_dot_models(descent[0], step[1]) / 2)
        if len(decreases) == DECREASE_WINDOW and np.max(sum(decreases)) < MIN_DECREASE * row_count:
            break
    return amplitudes * alpha, logits


def _apply_inverse_hessian(history: deque[tuple[Array, Array, Array]], descent: Array) -> Array:
    """Run the two-loop recursion on a pair (α, Kα)."""
    direction = descent.copy()
    coefficients = []
    for step, change, inverse_curvature in reversed(history):
        coefficients.append(inverse_curvature * _dot_models(step[1], direction[0]))
        direction -= coefficients[-1] * change
    for step, change, inverse_curvature in history:
        correction = inverse_curvature * _dot_models(change[0], direction[1])
        direction += (coefficients.pop() - correction) * step
    return direction
