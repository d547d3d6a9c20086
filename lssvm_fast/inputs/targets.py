"""Class labels, regression targets and sample weights."""

import math
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.utils import column_or_1d

from .._typing import Array
from .frames import get_column_labels
from .tables import as_table


def as_target_array(y: Any, row_count: int) -> Array:
    """Return y as an array with `row_count` rows, keeping the types of its values."""
    if y is None:
        raise ValueError("This call requires y to be passed, but the target y is None.")
    is_plain = type(y) is np.ndarray
    if not is_plain and sparse.issparse(y):
        raise ValueError("y is a sparse matrix; pass a dense array.")
    if not is_plain and np.ma.is_masked(y):
        raise ValueError("y contains masked (missing) values. Drop those rows.")
    values = np.asarray(
        y.astype(object) if not is_plain and is_pandas_dataframe(y) and _has_categories(y) else y
    )
    if values.dtype.kind == "T" or (isinstance(y, (list, tuple)) and _may_be_coerced(values)):
        values = np.array(y, object)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if values.ndim == 0 or len(values) != row_count:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {row_count} rows against "
            f"shape {values.shape}."
        )
    return values


def _has_categories(frame: Any) -> bool:
    """Detect the frames whose missing values NumPy would cast to integers."""
    return any(dtype.name == "category" for dtype in frame.dtypes)


def _may_be_coerced(values: Array) -> bool:
    """Tell whether NumPy, to give a list one dtype, converted numbers to text or rounded them."""
    kind = values.dtype.kind
    return kind in "US" or (kind == "f" and np.abs(values).max(initial=0) >= 2.0**53)


def as_values(y: Any, row_count: int) -> Array:
    """Return a regression target as finite float64, with one or two dimensions as given."""
    values = as_target_array(y, row_count)
    named = y if values.ndim == 2 and get_column_labels(y) else values
    table = as_table(values[:, None] if values.ndim == 1 else named, "y")
    table = table if isinstance(table, np.ndarray) else table.toarray()
    return table.astype(np.float64, copy=False).reshape(values.shape)


def as_labels(y: Any, row_count: int) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's class index."""
    labels = as_target_array(y, row_count)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind == "O":
        return _encode_objects(labels.tolist())
    classes, codes = _encode_array(labels)
    if classes.dtype.kind in "fMm":
        _require_discrete(classes)
    return classes, codes


def _require_discrete(classes: Array) -> None:
    if not np.isfinite(classes).all():
        raise ValueError("y contains NaN or infinity, which is not a label. Drop those rows.")
    if classes.dtype.kind == "f" and (is_fractional := classes != np.floor(classes)).any():
        raise ValueError(
            f"Unknown label type: y is continuous, with values like {classes[is_fractional][0]}. "
            "Use a regressor, or pass labels as whole numbers or strings."
        )


def _encode_array(labels: Array) -> tuple[Array, Array]:
    """Do what np.unique does, without sorting every row."""
    if labels.dtype.kind != "V" and len(set(labels[:8].tolist())) <= 2 <= len(labels):
        differs = labels != labels[0]
        classes = labels.take((0, differs.argmax()))
        matches = labels == classes[1]
        if np.count_nonzero(matches) == np.count_nonzero(differs):
            if classes[0] < classes[1]:
                return classes, differs.astype(np.int64)
            return classes[::-1].copy(), (~differs).astype(np.int64)
    if len(labels) < 400:
        return np.unique(labels, return_inverse=True)
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < len(labels):
        numbers = labels.astype(np.int64, copy=False)
        present = np.bincount(numbers) > 0
        return np.flatnonzero(present).astype(labels.dtype), (present.cumsum() - 1).take(numbers)
    classes = np.unique(labels[:: len(labels) // 1000 + 3])
    codes = np.searchsorted(classes[:-1], labels)
    if (unseen := classes[codes] != labels).any():
        classes = np.union1d(classes, labels[unseen])
        codes = np.searchsorted(classes, labels)
    return classes, codes


def _encode_objects(labels: list[Any]) -> tuple[Array, Array]:
    try:
        distinct = set(labels)
    except TypeError as error:
        raise ValueError(f"y must have one label for each row ({error}).") from None
    text_count = sum(isinstance(label, str) for label in distinct)
    for label in distinct:
        if not isinstance(label, str) and str(label) in ("None", "nan", "NaN", "<NA>", "NaT"):
            row = next(index for index, other in enumerate(labels) if other is label)
            raise ValueError(
                f"y contains a missing label ({label}, NaN) in row {row}. Drop those rows."
            )
    if 0 < text_count < len(distinct):
        other = next(label for label in distinct if not isinstance(label, str))
        raise ValueError(
            f"y mixes text and other labels, such as {other!r}. Convert them to one type."
        )
    if all(isinstance(label, int | float | np.number | np.bool_) for label in distinct):
        numbers = np.array(labels)
        if numbers.dtype.kind in "biuf" and not _may_be_coerced(numbers):
            return as_labels(numbers, len(labels))
        _require_discrete(numbers.astype(np.float64))
    try:
        ordered = sorted(distinct)
    except TypeError as error:
        raise ValueError(f"y's labels have no order ({error}). Convert them to text.") from None
    class_indices = {label: code for code, label in enumerate(ordered)}
    codes = np.fromiter(map(class_indices.__getitem__, labels), np.int64, len(labels))
    return np.fromiter(ordered, object, len(ordered)), codes


def as_weights(sample_weight: Any, row_count: int, allow_all_zero: bool = False) -> Array | None:
    """Return finite, non-negative float64 weights, or None if there are none."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold only numbers ({error}).") from None
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, expected ({row_count},).")
    lowest = weights.min()
    highest = weights.max()
    if not math.isfinite(lowest) or not math.isfinite(highest):
        row = np.isfinite(weights).argmin()
        raise ValueError(f"sample_weight contains NaN or infinity: {weights[row]} in row {row}.")
    if np.ma.is_masked(sample_weight):
        raise ValueError("sample_weight contains masked (missing) values. Drop those rows.")
    if lowest < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}: {lowest}.")
    if highest == 0 and not allow_all_zero:
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")
    return np.require(weights, requirements="A")
