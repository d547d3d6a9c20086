"""Checks of the parameters that decide how rows are held out."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._typing import Array


def check_groups(groups: Any, row_count: int) -> Array | None:
    """Return `groups` as an array with one label for each row."""
    if groups is None:
        return None
    if (labels := np.asarray(groups)).shape != (row_count,):
        found = f"{len(labels)} entries" if labels.ndim == 1 else f"shape {labels.shape}"
        raise ValueError(f"groups has {found}, but X has {row_count} rows.")
    try:
        is_missing = not (labels == labels).all() or None in np.unique(labels).tolist()
    except TypeError:
        is_missing = True
    if is_missing:
        raise ValueError("groups must be labels of one type, with no missing values.")
    return labels


def draw_seed(random_state: Any) -> int:
    """Return a seed from `random_state`, without advancing it; None gives a fixed seed."""
    if random_state is None:
        return 0
    return int(check_random_state(deepcopy(random_state)).randint(2**31 - 1))
