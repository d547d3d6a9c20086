"""Decides whether a target holds class labels or a quantity.

The values of y decide most cases. Integer codes of classes with long-tailed frequencies look like
counts, so X decides those: the mean of a feature is a smooth or monotonic function of a count,
but not of an arbitrary code.
"""

from decimal import Decimal
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression

from .._typing import Array
from ..inputs.parameters import check_choice
from ..inputs.targets import as_target_array
from .polynomials import compute_weight_fractions, normalize_functions
from .sample import Sample
from .univariate_tests import compute_neg_log_pvalue

TASKS = ("auto", "classification", "regression")

MAX_ROWS = 4096
MAX_TESTED_FEATURES = 32

# Codes are unordered if this fraction of the differences among their means has no smooth fit.
MIN_UNEXPLAINED_FRACTION = 0.15
SIGNIFICANCE_LEVEL = 1e-4


def infer_task(y: Any, n_rows: int, task: str = "auto") -> str:
    """Return `task`, or for "auto" the task that the values of y suggest."""
    if check_choice(task, "task", TASKS) != "auto":
        return task
    values = as_target_array(y, n_rows)
    if values.ndim > 1 and values.size > n_rows:
        return "regression"
    if values.dtype.kind == "O" and isinstance(values.flat[0], Number | np.bool_):
        values = np.array([float(v) if isinstance(v, Decimal) else v for v in values.flat])
    is_categorical = values is not y and str(getattr(y, "dtype", "")) == "category"
    if values.dtype.kind not in "iuf" or is_categorical:
        return "classification"
    if values.dtype.kind != "f" and int(values.max()) - int(values.min()) < 5 <= n_rows / 2:
        return "classification"  # the result of `_is_quantity`, without its sort
    return "regression" if _is_quantity(values) else "classification"


def _is_quantity(values: Array) -> bool:
    """Return whether numbers are distributed like measurements, counts, prices or ages."""
    distinct, counts = np.unique(values, return_counts=True)
    distinct = distinct.astype(np.float64)
    value_count = len(distinct)
    if not np.isfinite(distinct).all() or (distinct != np.floor(distinct)).any():
        return True
    if value_count <= 2:
        return False
    rarely_repeats = value_count > values.size / 2 or (value_count > 10 and np.median(counts) < 4)
    has_sparse_range = value_count > 20 and np.ptp(distinct) > 1.5 * value_count
    if rarely_repeats or has_sparse_range or value_count > 200:
        return True
    is_unimodal = np.abs(np.diff(counts, prepend=0, append=0)).sum() < 4 * counts.max()
    has_right_tail = value_count >= 6 and is_unimodal and counts[-1] < 0.15 * counts.max()
    is_concentrated = value_count > 20 and values.std(dtype=np.float64) < 0.8 * distinct.std()
    return bool(has_right_tail or is_concentrated)


def find_possible_class_codes(target: Array) -> Array | None:
    """Return a regression target as class codes, if its values could be codes at all."""
    if target.shape[1:] != (1,) or (target != np.floor(target)).any():
        return None
    distinct, codes = np.unique(target[:, 0], return_inverse=True)
    is_compact = len(distinct) <= 20 or np.ptp(distinct) <= 3 * len(distinct)
    return codes if is_compact and 3 < len(distinct) <= len(target) / 2 else None


def has_unordered_target(sample: Sample) -> bool:
    """Test whether the features' means depend on the target's value but not on its order."""
    sample = sample.subsample(MAX_ROWS)
    weights = sample.weights
    codes = np.unique(np.rint(sample.target_values[:, 0]), return_inverse=True)[1]
    totals = np.bincount(codes, weights)
    value_count = len(totals)
    if value_count <= 3:
        return False
    averaging = sparse.csr_array((weights / totals[codes], (codes, np.arange(len(codes)))))
    Z = normalize_functions(np.array(sample.ranks), compute_weight_fractions(weights))
    means = averaging @ Z
    effective_counts = totals**2 / np.bincount(codes, weights**2)
    # A rare feature value contributes its observed variance, as in the univariate tests.
    precisions = effective_counts[:, None] / np.maximum(averaging @ np.square(Z), 1)
    statistics = np.sum(precisions * means**2, axis=0)
    threshold = np.log(Z.shape[1] / SIGNIFICANCE_LEVEL)
    tested = np.argsort(-statistics, kind="stable")[:MAX_TESTED_FEATURES]
    tested = tested[compute_neg_log_pvalue(statistics[tested], value_count - 1) > threshold]
    if not len(tested):
        return False

    quantiles = (np.cumsum(totals) - totals / 2) / totals.sum()
    misfits = np.array([_compute_misfit(means[:, j], precisions[:, j], quantiles) for j in tested])
    unexplained = np.sum(misfits - (value_count - 3))
    return bool(
        compute_neg_log_pvalue(misfits.max(), value_count - 1) > -np.log(SIGNIFICANCE_LEVEL)
        and unexplained > MIN_UNEXPLAINED_FRACTION * np.sum(statistics[tested] - value_count + 1)
    )


def _compute_misfit(means: Array, precisions: Array, quantiles: Array) -> float:
    """Return the minimum χ² of `means` as a monotonic, quadratic or locally constant sequence."""
    basis = np.vander(quantiles, 3)
    scales = np.sqrt(precisions)
    fits = [
        basis @ np.linalg.lstsq(scales[:, None] * basis, scales * means)[0],
        isotonic_regression(means, weights=precisions, increasing=True).x,
        isotonic_regression(means, weights=precisions, increasing=False).x,
    ]
    roughness = np.sum(np.diff(means) ** 2 / (1 / precisions[1:] + 1 / precisions[:-1]))
    return float(min(roughness, *(precisions @ (means - fit) ** 2 for fit in fits)))
