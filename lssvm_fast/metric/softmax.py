"""The softmax link. Two classes have one logit, that of the second class."""

import numpy as np
from scipy.special import expit, softmax

from .._typing import Array


def compute_probabilities(logits: Array, class_axis: int) -> Array:
    """Return probabilities of the same shape as `logits`."""
    return expit(logits) if logits.shape[class_axis] == 1 else softmax(logits, class_axis)


def compute_prior_logits(targets: Array, weights: Array) -> Array:
    """Return the logits of the class frequencies in (rows, logits) 0/1 targets."""
    frequencies = (weights @ targets + 0.5) / (weights.sum() + 1)
    return np.log(frequencies / (1 - frequencies) if len(frequencies) == 1 else frequencies)
