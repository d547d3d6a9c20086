"""Class probabilities from a classifier's outputs, calibrated on held-out outputs.

A class's margin m is its score less the highest other score. Probabilities are the softmax of

    logit_c = Σ_s slope_s · (the part of m_c within segment s) + offset_c,    slopes ≥ 0,

a monotonic, piecewise-linear link. The squared loss regresses outputs toward ±1, not toward the
log odds, so one slope is not enough. Where the most probable class would not be the predicted
one, just enough probability moves to the latter.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

from .._typing import Array
from ..inputs.class_coding import ClassCoding
from ..parallel.block_sizes import STREAM_ELEMENTS, compute_block_length

EDGES = np.array([-np.inf, -1.0, -0.5, 0.0, 0.5, 1.0, np.inf])
SEGMENT_COUNT = len(EDGES) - 1

# Gaussian priors: the mean and deviation of a slope, the deviation of the difference between
# adjacent slopes, and that of an offset.
SLOPE_MEAN, SLOPE_DEVIATION, BEND_DEVIATION, OFFSET_DEVIATION = 1.5, 4.0, 1.0, 0.3

_BENDS = np.diff(np.eye(SEGMENT_COUNT), axis=0) / BEND_DEVIATION
SLOPE_PRECISION = _BENDS.T @ _BENDS + np.eye(SEGMENT_COUNT) / (SEGMENT_COUNT * SLOPE_DEVIATION**2)


def compute_margins(coding: ClassCoding, outputs: Array) -> Array:
    """Return the margins as (rows, classes); ±1 is a typical unambiguous row."""
    class_count = coding.n_classes
    if coding.scheme == "ovo":
        by_output = np.ascontiguousarray(outputs.T)
        margins = np.full((class_count, len(outputs)), np.inf)
        start = 0
        for first in range(class_count - 1):
            pair_outputs = by_output[start : start + class_count - 1 - first]
            np.minimum(margins[first], -pair_outputs.max(axis=0), out=margins[first])
            np.minimum(margins[first + 1 :], pair_outputs, out=margins[first + 1 :])
            start += len(pair_outputs)
        return margins.T
    scores = coding.compute_scores(outputs)
    scale = 2.0
    if coding.scheme == "matrix":
        ideal = coding.compute_scores(coding.matrix.astype(float))
        scale = np.abs(ideal).mean() if class_count == 2 else np.diff(np.sort(ideal)[:, -2:]).mean()
    if class_count == 2:
        return np.array([-scores, scores]).T / scale
    second, best = np.partition(scores, -2)[:, -2:].T
    return (scores.T - np.where(best == scores.T, second, best)).T / scale


def _apply_softmax(logits: Array) -> Array:
    """Replace (classes, rows) logits by probabilities, and return each row's log normalizer."""
    largest = logits.max(axis=0)
    logits -= largest
    totals = np.exp(logits, out=logits).sum(axis=0)
    logits /= totals
    return largest + np.log(totals)


def _sample_by_class(codes: Array, weights: Array, class_count: int) -> tuple[Array, Array]:
    """Bound the margins that a fit holds; return row indices, and weights with the same totals."""
    sample_size = compute_block_length(class_count, 2 * class_count, 2 * STREAM_ELEMENTS)
    if len(codes) <= sample_size:
        return np.arange(len(codes)), weights
    sizes = np.bincount(codes, minlength=class_count)
    quotas = np.maximum(sizes * (sample_size / len(codes)), sample_size / (4 * class_count))
    ends = sizes.cumsum()
    order = np.argsort(codes, kind="stable")
    indices = order[
        np.concatenate([
            np.linspace(end - size, end - 1, min(int(size), int(np.ceil(quota))), dtype=np.intp)
            for end, size, quota in zip(ends, sizes, quotas, strict=True)
        ])
    ]  # fmt: skip
    sampled_codes = codes[indices]
    totals = np.bincount(codes, weights)[sampled_codes]
    sampled_totals = np.bincount(sampled_codes, weights[indices])[sampled_codes]
    return indices, weights[indices] * totals / sampled_totals


@dataclass(frozen=True, eq=False)
class Calibration:
    """The slope of each segment, and the offset of each class."""

    slopes: Array
    offsets: Array

    @classmethod
    def fit(
        cls, margins: Array, codes: Array, weights: Array, observation_count: float
    ) -> Calibration:
        """Maximize the posterior on held-out `margins` (rows, classes) and their class `codes`."""
        class_count = margins.shape[1]
        indices, weights = _sample_by_class(codes, weights, class_count)
        codes = codes[indices]
        weights = weights * (observation_count / weights.sum())
        by_class = np.ascontiguousarray(margins[indices].T)
        segments = np.clip(by_class, EDGES[:-1, None, None], EDGES[1:, None, None])
        own_segments = segments[:, codes, np.arange(len(codes))]
        class_weights = np.bincount(codes, weights, class_count)
        observed = np.append(own_segments @ weights, class_weights)
        segments = segments.reshape(SEGMENT_COUNT, -1)

        def compute_loss(parameters: Array) -> tuple[float, Array]:
            slopes, offsets = parameters[:SEGMENT_COUNT], parameters[SEGMENT_COUNT:]
            probabilities = (slopes @ segments).reshape(class_count, -1)
            probabilities += offsets[:, None]
            loss = _apply_softmax(probabilities) @ weights - observed @ parameters
            probabilities *= weights
            slope_penalties = SLOPE_PRECISION @ (slopes - SLOPE_MEAN)
            offset_penalties = offsets / OFFSET_DEVIATION**2
            loss += (slope_penalties @ (slopes - SLOPE_MEAN) + offset_penalties @ offsets) / 2
            expected = np.concatenate([
                segments @ probabilities.ravel() + slope_penalties,
                probabilities.sum(axis=1) + offset_penalties,
            ])  # fmt: skip
            return loss, expected - observed

        # The optimizer works in units of an approximate standard error of each parameter.
        ambiguous_weight = weights @ (own_segments.sum(axis=0) < 0.5)
        curvatures = np.append(
            SLOPE_PRECISION.diagonal() + 0.005 * ambiguous_weight,
            1 / OFFSET_DEVIATION**2 + 0.5 * ambiguous_weight * class_weights / observation_count,
        )
        units = curvatures**-0.5
        is_slope = np.arange(len(units)) < SEGMENT_COUNT

        def compute_scaled_loss(scaled: Array) -> tuple[float, Array]:
            loss, gradient = compute_loss(scaled * units)
            return loss, gradient * units

        result = optimize.minimize(
            compute_scaled_loss,
            2.5 * is_slope / units,
            method="L-BFGS-B",
            jac=True,
            bounds=optimize.Bounds(np.where(is_slope, 0, -np.inf)),
            options={"gtol": 0.2},
        )
        parameters = result.x * units
        return cls(np.maximum(parameters[:SEGMENT_COUNT], 0), parameters[SEGMENT_COUNT:])

    def compute_probabilities(self, coding: ClassCoding, outputs: Array) -> Array:
        """Return (rows, classes) probabilities, whose argmax is the coding's decision."""
        return self.convert_margins(compute_margins(coding, outputs), coding.decide(outputs))

    def convert_margins(self, margins: Array, decisions: Array | None = None) -> Array:
        """Return probabilities whose argmax is `decisions`; by default, that of the margins."""
        by_class = np.ascontiguousarray(margins.T)
        probabilities = np.zeros(by_class.shape) + self.offsets[:, None]
        for slope, lower, upper in zip(self.slopes, EDGES[:-1], EDGES[1:], strict=True):
            probabilities += slope * np.clip(by_class, lower, upper)
        _apply_softmax(probabilities)
        decisions = by_class.argmax(axis=0) if decisions is None else decisions
        decided = decisions, np.arange(len(margins))
        # The excess rises with the margin, so that no two decisions tie.
        sizes = np.abs(by_class[decided])
        excess = 1e-12 + 1e-3 * sizes / (1 + sizes)
        probabilities[decided] = probabilities.max(axis=0) * (1 + excess)
        return (probabilities / probabilities.sum(axis=0)).T
