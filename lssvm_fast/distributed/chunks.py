"""Runs a task on each chunk of a Dask array or frame, and sums or stacks the results."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
lazy from dask.dataframe.utils import make_meta

from .._typing import Array
from ..parallel.threads import limit_threads, split_range
from .alignment import align_chunks, get_known_lengths, split_chunks, unwrap_collection

FAN_IN = 4


def get_header(X: Any) -> Any:
    """Return an array or frame with X's columns and no rows."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D Dask collection as X, not one of {X.ndim} dimensions.")
    X = unwrap_collection(X)
    return np.empty((0, X.shape[1])) if isinstance(X, da.Array) else make_meta(X)


class Chunks:
    """The rows of X with their targets and weights, in chunks that Dask processes in parallel."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, n_threads: int | None) -> None:
        if y is None:
            raise ValueError("This call requires y to be passed, but the target y is None.")
        self.n_threads = n_threads or 1
        X, y, sample_weight = map(unwrap_collection, (X, y, sample_weight))
        self.tables = split_chunks(X)
        self.targets = align_chunks(X, self.tables, y, "y")
        self.weights = align_chunks(X, self.tables, sample_weight, "sample_weight")

    def sum_results(self, task: Callable[..., Any], reads_x: bool = True) -> Any:
        """Sum `task(X, y, weights)`, or `task(y, weights)`, over the chunks, in their order."""
        task_node = _create_task_node(task)
        arguments = [self.tables] * reads_x + [self.targets, self.weights]
        level = [
            dask.delayed(_run_task)(task_node, self.n_threads, index, *chunk)
            for index, chunk in enumerate(zip(*arguments, strict=True))
        ]
        while len(level) > 1:
            groups = split_range(len(level), FAN_IN)
            level = [dask.delayed(_add_results)(*level[group]) for group in groups]
        if (result := level[0].compute()) is None:
            raise ValueError("X has no rows; at least one sample is required.")
        return result


def map_rows(
    task: Callable[[Any], Array], X: Any, sample: Array, n_threads: int | None
) -> da.Array:
    """Stack `task` over the chunks of X, lazily; `sample` has the result's dtype and row shape."""
    X = unwrap_collection(X)
    chunks = split_chunks(X)
    empty = sample[:0]
    lengths = get_known_lengths(X) or [np.nan] * len(chunks)
    task_node = _create_task_node(task)
    results = [
        dask.delayed(_map_chunk)(task_node, n_threads or 1, index, chunk, empty)
        for index, chunk in enumerate(chunks)
    ]
    return da.concatenate(
        [
            da.from_delayed(result, (length, *empty.shape[1:]), meta=empty)
            for result, length in zip(results, lengths, strict=True)
        ]
    )


def _create_task_node(task: Callable[..., Any]) -> Delayed:
    """Make the task one node of the graph, so that each worker receives its arrays once."""
    return dask.delayed(partial(task), traverse=False)


def _run_task(task: Callable[..., Any], n_threads: int, index: int, *chunk: Any) -> Any:
    if all(np.shape(argument)[:1] in ((0,), ()) for argument in chunk):
        return None
    try:
        with limit_threads(n_threads):
            return task(*chunk)
    except (TypeError, ValueError) as error:
        error.add_note(f"This is in chunk {index}, and rows are counted from its start.")
        raise


def _add_results(*results: Any) -> Any:
    present = [result for result in results if result is not None]
    with limit_threads(1):
        return sum(present[1:], present[0]) if present else None


def _map_chunk(
    task: Callable[[Any], Array], n_threads: int, index: int, chunk: Any, empty: Array
) -> Array:
    return _run_task(task, n_threads, index, chunk) if chunk.shape[0] else empty
