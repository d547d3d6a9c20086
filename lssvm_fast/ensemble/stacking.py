"""Weights the components of an ensemble on their held-out outputs.

Inputs have the shape (components, rows, outputs). Numeric outputs are averaged with non-negative
weights. Class scores each pass through a rising piecewise-linear link to logits, which are pooled
linearly; both stages minimize the log loss under Gaussian priors.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_expit, log_softmax

from .._typing import Array
from ..metric.softmax import compute_probabilities

# The prior deviation of a numeric component's weight, about an equal weight for all.
WEIGHT_DEVIATION = 0.4

# Predictions stay within a limit of the targets that this fraction of them reaches.
MIN_LIMIT_FRACTION = 0.01

LINK_SEGMENT_COUNT = 5

# Prior precisions: of a link's log slopes, of their differences, of the pool's log weights, and of
# the class offsets in a link and in the pool.
SLOPE_PRECISION = 0.15
BEND_PRECISION = 12.0
POOL_PRECISION = 1.0
LINK_OFFSET_PRECISION = 0.1
POOL_OFFSET_PRECISION = 4.0

# No single component may give a class a lower log probability than this.
MIN_LOG_PROBABILITY = -16.0


class NumericStack(NamedTuple):
    """A weighted mean, clipped to `limits`, which are infinite unless the targets reach them."""

    weights: Array  # (components, outputs)
    limits: Array  # (2, outputs)

    @classmethod
    def fit(cls, inputs: Array, targets: Array, weights: Array) -> NumericStack:
        """Minimize each output's squared error."""
        count = len(inputs)
        mixtures = np.empty((count, targets.shape[1]))
        for output, y in enumerate(targets.T):
            errors = (inputs[:, :, output] - y) * np.sqrt(weights / weights.mean())
            errors /= np.abs(errors).max() or 1
            noise = np.sqrt(np.mean(errors**2, axis=1).min()) or 1e-12
            # If the weights sum to 1, the error of the mean is the mean of the errors. The last
            # row holds that sum, and the scale that it leaves free is divided out.
            rows = np.vstack([errors.T / noise, np.eye(count) / WEIGHT_DEVIATION, np.ones(count)])
            mixture = nnls(rows, np.append(np.zeros(len(rows) - 1), 1))[0]
            mixtures[:, output] = mixture / mixture.sum()
        limits = np.array([targets.min(axis=0), targets.max(axis=0)])
        counts = np.count_nonzero(targets == limits[:, None], axis=1)
        is_reached = counts >= max(5, MIN_LIMIT_FRACTION * len(targets))
        return cls(mixtures, np.where(is_reached, limits, [[-np.inf], [np.inf]]))

    def combine_inputs(self, inputs: Array) -> Array:
        """Return (rows, outputs) predictions."""
        return np.einsum("crk,ck->rk", inputs, self.weights).clip(*self.limits)

    @property
    def output_count(self) -> int:
        """The number of outputs."""
        return int(self.weights.shape[1])

    @property
    def component_weights(self) -> Array:
        """The mean weight of each component."""
        return self.weights.mean(axis=1)


class ClassStack(NamedTuple):
    """Links and their pool. Two classes have one logit."""

    knots: Array  # (components, segments - 1): where each link bends
    slopes: Array  # (components, segments)
    link_offsets: Array  # (components, logits)
    component_weights: Array
    offsets: Array

    @classmethod
    def fit(cls, inputs: Array, targets: Array, weights: Array) -> ClassStack:
        """Fit to 0/1 `targets`. Each input's scale should be about that of a logit."""
        count = len(inputs)
        low, high = np.quantile(inputs.reshape(count, -1), [0.01, 0.995], axis=1)
        knots = np.linspace(low, high, LINK_SEGMENT_COUNT + 1)[1:-1].T.copy()
        bends = np.diff(np.eye(LINK_SEGMENT_COUNT), axis=0)
        # Scores of several classes are further from being logits than the score of two.
        precision = BEND_PRECISION / targets.shape[1] * bends.T @ bends
        precision += SLOPE_PRECISION * np.eye(LINK_SEGMENT_COUNT)
        links = [
            _fit_logits(_cut_segments(*pair), targets, weights, precision, LINK_OFFSET_PRECISION)
            for pair in zip(inputs, knots, strict=True)
        ]
        slopes, link_offsets = map(np.array, zip(*links, strict=True))
        stack = cls(knots, slopes, link_offsets, np.empty(0), np.empty(0))
        pool_weights, offsets = _fit_logits(
            stack._apply_links(inputs) / count,
            targets,
            weights,
            POOL_PRECISION * np.eye(count),
            POOL_OFFSET_PRECISION,
            is_centered=False,
        )
        return stack._replace(component_weights=pool_weights / count, offsets=offsets)

    @property
    def output_count(self) -> int:
        """The number of logits."""
        return len(self.offsets)

    def _apply_links(self, inputs: Array) -> Array:
        logits = self.slopes[:, :1, None] * inputs + self.link_offsets[:, None]
        for knots, bends in zip(self.knots.T, np.diff(self.slopes).T, strict=True):
            logits += bends[:, None, None] * np.maximum(inputs - knots[:, None, None], 0)
        if inputs.shape[2] == 1:
            return logits.clip(MIN_LOG_PROBABILITY, -MIN_LOG_PROBABILITY)
        return np.maximum(logits - logits.max(axis=2, keepdims=True), MIN_LOG_PROBABILITY)

    def combine_inputs(self, inputs: Array) -> Array:
        """Return (rows, logits) logits."""
        linked = self._apply_links(inputs)
        return np.einsum("crk,c->rk", linked, self.component_weights) + self.offsets


def compute_log_losses(logits: Array, targets: Array) -> Array:
    """Return each row's log loss, for 0/1 `targets` of the same shape."""
    if logits.shape[1] == 1:
        return -log_expit(logits[:, 0] * (2 * targets[:, 0] - 1))
    return -np.einsum("ij,ij->i", log_softmax(logits, axis=1), targets)


def _cut_segments(scores: Array, knots: Array) -> Array:
    """Split scores into (segments, rows, logits) parts that sum to them."""
    ramps = np.concatenate([scores[None], np.maximum(scores - knots[:, None, None], 0)])
    ramps[:-1] -= ramps[1:].copy()
    return ramps


def _fit_logits(
    terms: Array,
    targets: Array,
    weights: Array,
    precision: Array,
    offset_precision: float,
    is_centered: bool = True,
) -> tuple[Array, Array]:
    """Fit exp(θ) and the offsets of Σ exp(θ) terms + offsets, under θ's prior `precision`."""
    count, row_count, logit_count = terms.shape
    means = terms.mean(axis=(1, 2)) * is_centered
    # With the classes first, sums over them run along contiguous rows.
    flat = (terms - means[:, None, None]).transpose(0, 2, 1).reshape(count, -1)
    targets = np.ascontiguousarray(targets.T)
    total = weights.sum()

    def compute_objective(parameters: Array) -> tuple[float, Array]:
        logarithms, offsets = np.split(parameters, [count])
        slopes = np.exp(logarithms)
        logits = (slopes @ flat).reshape(logit_count, row_count) + offsets[:, None]
        residuals = (compute_probabilities(logits, 0) - targets) * weights
        prior_gradient = np.append(precision @ logarithms, offset_precision * offsets)
        gradient = np.append(flat @ residuals.ravel() * slopes, residuals.sum(axis=1))
        loss = compute_log_losses(logits.T, targets.T) @ weights + parameters @ prior_gradient / 2
        return loss / total, (gradient + prior_gradient) / total

    parameters = minimize(
        compute_objective,
        np.zeros(count + logit_count),
        jac=True,
        bounds=[(-10, 10)] * count + [(None, None)] * logit_count,
        options={"ftol": 1e-7, "gtol": 1e-5},
    ).x
    slopes = np.exp(parameters[:count])
    return slopes, parameters[count:] - slopes @ means
