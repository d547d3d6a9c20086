"""The target as a matrix. A target is an integer vector of class codes, or a float matrix."""

import numpy as np

from .._typing import Array
from ..inputs.column_statistics import standardize_columns

MAX_OUTPUTS = 64


def get_class_codes(target: Array) -> Array | None:
    """Return the target if it holds class codes, and None if it holds numbers."""
    return target if target.ndim == 1 else None


def _create_class_points(class_count: int) -> Array:
    """Return equidistant points for the classes; above `MAX_OUTPUTS`, random approximations."""
    if class_count > MAX_OUTPUTS:
        return np.random.default_rng(0).choice([-1.0, 1.0], (class_count, MAX_OUTPUTS))
    return np.eye(class_count)[:, int(class_count == 2) :]


def encode_outputs(target: Array, weights: Array) -> Array:
    """Return class indicators or numbers as centered columns with a total variance of 1."""
    fractions = weights / weights.sum()
    if get_class_codes(target) is None:
        magnitudes = np.maximum(np.abs(target).max(axis=0), 1e-300)  # keeps the squares finite
        outputs = standardize_columns(target / magnitudes, weights)
    else:
        is_present = np.bincount(target) > 0
        class_count = int(np.count_nonzero(is_present))
        outputs = _create_class_points(class_count)[is_present.cumsum()[target] - 1]
        outputs -= fractions @ outputs
    return outputs / (np.sqrt(np.sum(fractions @ outputs**2)) or 1.0)
