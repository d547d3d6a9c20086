"""Predicts labels in float32, and repeats in float64 only the rows where rounding could matter.

With a stationary kernel, a float32 output is wrong by at most e(x) Σ|coef|. The error of an entry,
e(x), grows with x's distance s from the middle of the centers, as the exponent's terms do. A label
is final if its class wins each of its own pairs by more than that bound.
"""

import math
from collections.abc import Callable

import numpy as np

from .._native import voting
from .._typing import Array, Table
from ..inputs.class_coding import ClassCoding
from ..inputs.column_statistics import estimate_column_medians
from ..kernels.factory import create_cross_operator
from .kernel_model import KernelModel

# e(x) = BASE_ERROR + DISTANCE_ERROR √d s, for d columns.
BASE_ERROR = 128 * float(np.finfo(np.float32).eps)
DISTANCE_ERROR = 8 * float(np.finfo(np.float32).eps)

# With a larger mean bound, as in models that keep every row, too many rows would be repeated.
MAX_MEAN_BOUND = 0.1

# Fewer rows do not repay packing the centers again, and fewer centers the test of each row.
MIN_ROW_COUNT = 1000
MIN_CENTER_COUNT = 600

# Screening is used if, in a sample of the rows, at most this fraction needs repeating.
PROBE_SIZE = 24
MAX_REPEATED_FRACTION = 0.25


def create_screened_evaluator(
    model: KernelModel, coding: ClassCoding, X: Table
) -> Callable[[slice], Array] | None:
    """Return a function of X's rows whose outputs give the exact labels, if one is faster."""
    kernel = model.kernel
    centers = model.centers
    if not (
        X.shape[0] >= MIN_ROW_COUNT
        and len(model.coef) >= MIN_CENTER_COUNT
        and (coding.decides_by_vote or (coding.scheme == "ovo" and coding.n_classes == 2))
        and kernel.family.is_stationary
        and isinstance(X, np.ndarray)
        and isinstance(centers, np.ndarray)
    ):
        return None
    coef_sums = _sum_absolute_coef(model)
    if not 0 < BASE_ERROR * coef_sums.mean() <= MAX_MEAN_BOUND:
        return None
    # A unit scale keeps tiny coefficients within float32's range.
    unit = coef_sums.max()
    operator = create_cross_operator(kernel, centers, np.float32)
    multiply = operator.create_multiplier(model.coef / unit, model.class_ends)
    origin = estimate_column_medians(centers)
    distance_error = DISTANCE_ERROR * math.sqrt(X.shape[1])
    own_outputs, own_signs = _list_own_pairs(coding)

    def screen_rows(block: Array) -> tuple[Array, Array]:
        """Return float32 outputs, and the indices of the rows that need repeating."""
        sums = np.multiply(multiply(block), unit, dtype=np.float64)
        if model.class_ends is None:
            outputs = sums[:, 0] + model.intercept
        else:
            outputs = voting.join_halves(sums, model.intercept)
        distances = np.abs(block - origin) ** kernel.family.distance_power @ kernel.gamma
        winners = coding.decide(outputs)
        columns = own_outputs[winners]
        margins = np.take_along_axis(outputs, columns, axis=1) * own_signs[winners]
        bounds = (BASE_ERROR + distance_error * distances)[:, None] * coef_sums[columns]
        # NaN and infinity fail this test too, and then raise in the model.
        return outputs, np.flatnonzero(~(margins > bounds).all(axis=1))

    def compute_outputs(rows: slice) -> Array:
        outputs, repeated = screen_rows(X[rows])
        if len(repeated):
            outputs[repeated] = model.compute_outputs(X[rows][repeated])
        return outputs

    with np.errstate(over="ignore", invalid="ignore"):
        repeated_count = len(screen_rows(X[:: len(X) // PROBE_SIZE])[1])
    return compute_outputs if repeated_count <= MAX_REPEATED_FRACTION * PROBE_SIZE else None


def _sum_absolute_coef(model: KernelModel) -> Array:
    """Return Σ|coef| for each output."""
    magnitudes = np.abs(model.coef)
    if model.class_ends is None:
        return magnitudes.sum(axis=0)
    by_class = np.stack([part.sum(axis=0) for part in np.split(magnitudes, model.class_ends[:-1])])
    return voting.join_halves(by_class[None], np.zeros(len(model.intercept)))[0]


def _list_own_pairs(coding: ClassCoding) -> tuple[Array, Array]:
    """For each class, list the outputs that it is part of, and its label (±1) in each."""
    order = np.argsort(np.concatenate(coding.pairs), kind="stable").reshape(coding.n_classes, -1)
    is_second, outputs = np.divmod(order, coding.output_count)
    return outputs, 2.0 * is_second - 1
