"""Turns the `gamma` parameter into one gamma for each column."""

import math
from typing import Any

import numpy as np

from .._typing import Array, Table
from ..inputs.column_statistics import ColumnStatistics, compute_column_statistics
from ..inputs.robust_scales import (
    ColumnScales,
    ValueCounts,
    compute_robust_scales,
    count_column_values,
)
from .families import get_kernel_family

GAMMA_RULES = ("robust", "per_feature", "scale")

# Under "robust", a polynomial kernel centers a column whose mean is this many deviations from 0.
MAX_UNCENTERED_MEAN = 3

# What a rule reads. `+` pools the summaries of two sets of rows.
type ColumnSummary = ValueCounts | ColumnStatistics


def is_gamma_rule(gamma: Any) -> bool:
    """Tell whether `gamma` names a rule, which needs the training rows."""
    return isinstance(gamma, str) and gamma in GAMMA_RULES


def summarize_columns(rule: str, X: Table, weights: Array | None = None) -> ColumnSummary:
    """Summarize one chunk of rows; `Kernel.resolve` takes the sum over all chunks."""
    if rule == "robust":
        return count_column_values(X, weights)
    return compute_column_statistics(X, weights)


def _invert_spreads(numerators: Array | float, spreads: Array, is_used: Array) -> Array:
    """Return numerators / spreads for the used columns, and 0 for the others."""
    used_spreads = spreads[is_used]
    if len(used_spreads) and not 1e-300 <= used_spreads.min() <= used_spreads.max() < math.inf:
        column = np.argmax(is_used & ~((spreads >= 1e-300) & np.isfinite(spreads)))
        size = "small" if spreads[column] < 1 else "large"
        raise ValueError(f"Column {column} is too {size} to square; rescale it.")
    return np.divide(numerators, spreads, out=np.zeros(len(spreads)), where=is_used)


def compute_gamma_from_statistics(rule: str, statistics: ColumnStatistics, kernel: str) -> Array:
    """Apply the rule "per_feature" or "scale"."""
    d = len(statistics.mean)
    if rule == "scale":
        total_variance = statistics.variance.mean() + statistics.mean.var()
        return np.full(d, 1 / (d * total_variance) if total_variance else 1.0)
    is_squared = get_kernel_family(kernel).distance_power == 2
    spreads = statistics.variance if is_squared else np.sqrt(statistics.variance)
    return _invert_spreads(1 / d, spreads, statistics.varies)


def _apply_robust_rule(scales: ColumnScales, kernel: str) -> tuple[Array, Array | None]:
    """Return gamma, and the origin of a polynomial kernel if it needs one."""
    family, fractions = get_kernel_family(kernel), scales.unequal_fraction
    # The mean number of columns in which two rows differ replaces d.
    is_used, normalizer = fractions > 0, 1 / (float(fractions.sum()) or 1)
    if family.is_stationary:
        with np.errstate(over="ignore"):
            spreads = scales.scale**family.distance_power
        return _invert_spreads(normalizer, spreads, is_used), None
    # A polynomial is unbounded, so outliers and large means would make it ill-conditioned.
    gamma = _invert_spreads(normalizer * fractions, scales.variance, is_used)
    is_shifted = is_used & (np.abs(scales.mean) > MAX_UNCENTERED_MEAN * np.sqrt(scales.variance))
    return gamma, scales.mean * is_shifted if is_shifted.any() else None


def resolve_gamma_and_origin(
    gamma: Any,
    X: Table,
    weights: Array | None,
    kernel: str,
    summary: ColumnSummary | None = None,
) -> tuple[Array, Array | None]:
    """Validate `gamma`, or apply the rule that it names to `summary` if given, and else to X."""
    if is_gamma_rule(gamma):
        if isinstance(summary, ValueCounts):
            return _apply_robust_rule(summary.compute_scales(), kernel)
        if gamma == "robust":
            return _apply_robust_rule(compute_robust_scales(X, weights), kernel)
        statistics = summary or compute_column_statistics(X, weights)
        return compute_gamma_from_statistics(gamma, statistics, kernel), None
    d, values = X.shape[1], np.asarray(gamma)
    if values.dtype.kind not in "fiu" or values.shape not in ((), (d,)):
        actual = f"an array of shape {values.shape}" if values.ndim else repr(gamma)
        raise ValueError(
            f"gamma must be {', '.join(map(repr, GAMMA_RULES))}, a number, or one number for each "
            f"of the {d} features, not {actual}."
        )
    minimum, maximum = (values.min(), values.max()) if values.ndim else (float(values),) * 2
    if not (minimum >= 0 and math.isfinite(maximum)):
        raise ValueError(f"gamma must be finite and not negative, not {gamma!r}.")
    return np.full(d, values, np.float64), None
