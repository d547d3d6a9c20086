"""Selects rows or columns of a user's table without converting it."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from .._typing import Array


def take_indices(data: Any, indices: Array, axis: int = 0) -> Any:
    """Select rows or columns by index, keeping the container and so its names and dtypes."""
    if hasattr(data, "iloc"):  # narwhals refuses duplicate pandas labels
        return data.take(indices, axis=axis)
    if sparse.issparse(data):
        data = data.tocsr()
    elif isinstance(data, list | tuple) and not axis:
        return [data[index] for index in indices]
    elif (frame := nw.from_native(data, pass_through=True, allow_series=True)) is not data:
        return (frame[:, indices.tolist()] if axis else frame[indices]).to_native()
    else:
        data = np.asanyarray(data)
    return data[:, indices] if axis else data[indices]
