"""The number of classes, and their weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._typing import Array


def require_classes(n_classes: int, n_rows: int) -> None:
    """Raise ValueError unless there are at least 2 classes, and few enough to be labels."""
    if n_classes < 2:
        raise ValueError(
            f"y has only one class with any weight (n_samples = {n_rows}); "
            "a classifier needs at least two classes."
        )
    if n_classes > max(100, n_rows / 2):
        raise ValueError(
            f"y has {n_classes:,} distinct labels in {n_rows:,} rows, too many to be classes. "
            "Use a regressor for a quantity, and check that y is not an identifier."
        )


def compute_class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Return each class's factor, given the total sample weight of each."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        mean_total = totals.sum() / np.count_nonzero(totals)
        return np.divide(mean_total, totals, out=np.zeros(len(totals)), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced', a dict or None, not {class_weight!r}.")
    labels = classes.tolist()
    if classes.dtype.kind in "Mm":  # keys may be dates or times of any library and unit
        keys = [getattr(key, "asm8", key) for key in class_weight]
        keys = np.array(keys, classes.dtype).tolist()
        class_weight = dict(zip(keys, class_weight.values(), strict=True))
    # A fold may lack a class, but an unknown key beside an unweighted class is a typo.
    if (unknown := set(class_weight) - set(labels)) and set(labels) - set(class_weight):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)}, but y has {labels}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError(f"class_weight must be finite and not negative, not {class_weight!r}.")
    return factors
