"""The selector's access to a Dask collection: a sample of its rows, and lazy column selection."""

import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
lazy import pandas as pd

from .._typing import Array
from ..inputs.dense_conversion import to_dense
from ..inputs.targets import as_labels, as_weights
from ..kernels.polarization import as_target
from ..sampling.priority import sample_by_priority, select_candidates
from ..selection.task_inference import infer_task
from .chunks import Chunks, get_header

# Several samples are in memory during each merge, so they are smaller than an in-memory one.
MAX_ROWS = 2**14
MAX_ELEMENTS = 2**22
MIN_ROWS = 512

# A target with more distinct values than this gets no class quota.
MAX_CLASSES = 1000


def _find_class_codes(y: Array) -> Array | None:
    if y.size > len(y):
        return None
    classes, codes = np.unique(y.ravel(), return_inverse=True)
    return codes if len(classes) <= MAX_CLASSES else None


@dataclass(frozen=True)
class Reservoir:
    """The rows that decide a priority sample of `size`; `+` merges two reservoirs."""

    size: int
    X: Any  # an array, or a pandas frame with its original dtypes
    y: Array
    weights: Array
    priorities: Array

    def take_rows(self, rows: Array) -> Reservoir:
        """Keep these rows."""
        X = self.X.take(rows, axis=0)
        return Reservoir(self.size, X, self.y[rows], self.weights[rows], self.priorities[rows])

    def drop_low_priorities(self) -> Reservoir:
        """Drop the rows that no sample of this size can include."""
        class_codes = _find_class_codes(self.y)
        return self.take_rows(select_candidates(self.priorities, self.size, class_codes))

    def __add__(self, other: Reservoir) -> Reservoir:
        concatenate = np.concatenate if isinstance(self.X, np.ndarray) else pd.concat
        return Reservoir(
            self.size,
            concatenate([self.X, other.X]),
            np.concatenate([self.y, other.y]),
            np.concatenate([self.weights, other.weights]),
            np.concatenate([self.priorities, other.priorities]),
        ).drop_low_priorities()


def _sample_chunk(size: int, task: str, seed: int, X: Any, y: Any, sample_weight: Any) -> Reservoir:
    row_count = X.shape[0]
    # An invalid label is an error even in a row that is not drawn.
    as_target(y, row_count, infer_task(y, row_count, task))
    weights = as_weights(sample_weight, row_count, allow_all_zero=True)
    weights = np.ones(row_count) if weights is None else weights
    if not hasattr(X, "iloc"):
        X = to_dense(X)
    # Chunks need different seeds, which their content provides.
    probe_rows = np.asarray(X.take(np.arange(0, row_count, row_count // 64 + 1), axis=0))
    is_object = probe_rows.dtype.hasobject
    checksum = zlib.crc32(repr(probe_rows.tolist()).encode() if is_object else probe_rows.tobytes())
    priorities = weights / (1 - np.random.default_rng([seed, checksum]).random(row_count))
    return Reservoir(size, X, np.asarray(y), weights, priorities).drop_low_priorities()


def sample_rows(
    X: Any, y: Any, sample_weight: Any, task: str, seed: int, n_threads: int | None
) -> tuple[Any, Array, Array, str]:
    """Return X, y and weights of a bounded sample, drawn in one pass, and the `task` to use."""
    if task == "auto" and str(getattr(y, "dtype", "")) == "category":
        task = "classification"
    header = get_header(X)
    size = int(np.clip(MAX_ELEMENTS // max(1, header.shape[1]), MIN_ROWS, MAX_ROWS))
    chunks = Chunks(X, y, sample_weight, n_threads)
    reservoir = chunks.sum_results(partial(_sample_chunk, size, task, seed))
    if not len(reservoir.y):
        raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")

    rows, weights, threshold = sample_by_priority(reservoir.priorities, size, reservoir.weights)
    if infer_task(reservoir.y[rows], len(rows), task) == "classification":
        task = "classification"
        class_codes = as_labels(reservoir.y, len(reservoir.y))[1]
        rows, weights, threshold = sample_by_priority(
            reservoir.priorities, size, reservoir.weights, class_codes
        )
    sample = reservoir.take_rows(rows)
    table = sample.X
    if hasattr(table, "iloc"):  # concatenation drops a categorical dtype whose levels differ
        table = table.astype(dict.fromkeys(header.select_dtypes("category"), "category"))
    return table, sample.y, weights / (threshold or 1.0), task


def take_columns(X: Any, columns: Array) -> Any:
    """Select columns of a Dask array or frame, without computing it."""
    return X[:, columns] if isinstance(X, da.Array) else X.iloc[:, columns.tolist()]
