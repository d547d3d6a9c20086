"""Splits X, y and the weights into chunks that hold the same rows."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from .._typing import Array
from ..inputs.frames import is_dask

# Task names of the shuffles whose row order depends on timing, and of the sort that can follow.
_UNORDERED_SHUFFLES = ("diskshuffle-", "shuffle-barrier-")
_SORT_MARKER = "set_partitions_pre"


def unwrap_collection(values: Any) -> Any:
    """Return the Dask array inside a chunked xarray DataArray, and anything else as it is."""
    return values.data if is_dask(values) and not hasattr(type(values), "to_delayed") else values


def split_chunks(rows: Any) -> list[Delayed]:
    """Return the chunks of a collection, each with all of its columns."""
    # Optimized separately, X and y would each run their own shuffle.
    if isinstance(rows, da.Array):
        whole_rows = rows.rechunk({1: -1}) if rows.ndim == 2 and rows.numblocks[1] > 1 else rows
        return list(whole_rows.to_delayed(optimize_graph=False).ravel())
    return rows.to_delayed(optimize_graph=False)


def get_known_lengths(rows: Any) -> tuple[int, ...] | None:
    """Return the row count of each chunk, if that needs no computation."""
    return rows.chunks[0] if isinstance(rows, da.Array) and not np.isnan(rows.shape[0]) else None


def align_chunks(X: Any, X_chunks: list[Delayed], values: Any, name: str) -> list[Any]:
    """Split `values`, one for each row of X, at the boundaries of `X_chunks`."""
    if values is None or np.isscalar(values):
        return [values] * len(X_chunks)
    chunks: list[Any]
    if is_dask(values):
        chunks = split_chunks(values)
        _require_same_row_order(X_chunks[0], chunks[0], name)
        if len(chunks) == len(X_chunks) and _has_same_boundaries(X, values):
            return chunks
        lengths = _compute_lengths(values, chunks)
    else:
        if np.ma.is_masked(values):
            raise ValueError(f"{name} contains masked (missing) values. Drop those rows.")
        _require_same_row_order(X_chunks[0], None, name)
        # NumPy would convert a list of mixed labels to text.
        is_text = isinstance(values, list | tuple) and np.asarray(values).dtype.kind in "US"
        chunks = [np.asarray(values, object if is_text else None)]
        lengths = (len(chunks[0]),)

    expected_lengths = _compute_lengths(X, X_chunks)
    if sum(lengths) != sum(expected_lengths):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {sum(expected_lengths)} and "
            f"{sum(lengths)}."
        )
    ends = np.cumsum(lengths)
    starts = ends - lengths
    slice_rows = dask.delayed(_slice_rows) if is_dask(values) else _slice_rows
    aligned = []
    for end, length in zip(np.cumsum(expected_lengths), expected_lengths, strict=True):
        start = end - length
        pieces = [
            slice_rows(chunks[index], max(start - starts[index], 0), end - starts[index])
            for index in np.flatnonzero((starts < end) & (ends > start))
        ]
        aligned.append(dask.delayed(_join_rows)(pieces) if pieces else np.empty(0))
    return aligned


def _has_same_boundaries(X: Any, values: Any) -> bool:
    if isinstance(X, da.Array) or isinstance(values, da.Array):
        return get_known_lengths(X) == get_known_lengths(values)
    return bool(X.divisions == values.divisions)


def _compute_lengths(rows: Any, chunks: list[Delayed]) -> tuple[int, ...]:
    return get_known_lengths(rows) or dask.compute(*(chunk.shape[0] for chunk in chunks))


def _list_task_names(chunk: Delayed | None) -> set[str]:
    keys = () if chunk is None else chunk.__dask_graph__()
    return {str(key[0] if isinstance(key, tuple) else key) for key in keys}


def _require_same_row_order(X_chunk: Delayed, chunk: Delayed | None, name: str) -> None:
    """Raise ValueError if the two graphs order their rows in separate runs of a shuffle."""
    graphs = [_list_task_names(X_chunk), _list_task_names(chunk)]
    first, second = (
        {task for task in graph if task.startswith(_UNORDERED_SHUFFLES)} for graph in graphs
    )
    is_sorted = any(_SORT_MARKER in task for graph in graphs for task in graph)
    if first != second and ((first and second) or not is_sorted):
        raise ValueError(
            f"The rows of X and {name} may not match: Dask orders the result of a merge or a "
            "shuffle differently each time it runs. Pass both as columns of one Dask DataFrame, "
            "without to_dask_array or compute, or call persist() on that DataFrame first."
        )


def _slice_rows(values: Any, start: int, stop: int) -> Array:
    return np.asanyarray(values)[start:stop]


def _join_rows(pieces: list[Array]) -> Array:
    has_mask = any(map(np.ma.is_masked, pieces))
    return np.ma.concatenate(pieces) if has_mask else np.concatenate(pieces)
