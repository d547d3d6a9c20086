"""A bounded sample of training rows in a model's metric, and brute-force neighbor search in it.

scikit-learn's search runs on OpenMP, which ignores `n_threads` and hangs in a forked child.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..parallel.block_sizes import (
    BUFFER_ELEMENTS,
    STREAM_ELEMENTS,
    compute_block_length,
    split_into_blocks,
)
from ..parallel.threads import parallel_for

MIN_REFERENCE_ROWS, MAX_REFERENCE_ROWS = 512, 4096

# Sparse rows with at most this many columns are stored dense.
MAX_DENSE_COLUMNS = 128

# Coordinates are clipped to this magnitude, so that squared distances stay finite.
MAX_COORDINATE = 1e100

# The cost of selecting among one reference row's distances, in multiply-adds.
SELECTION_COST = 100

# Stands for the temporaries of each query's neighbors, however few the reference rows are.
MIN_ROW_ELEMENTS = 1024

# With fewer queries in a block, the product with wide reference rows is bound by memory.
MIN_BLOCK_ROWS = 32


def sample_reference_indices(row_count: int, row_elements: float) -> Array:
    """Return the sorted indices of as many rows, of `row_elements` each, as a reference holds."""
    length = compute_block_length(row_elements, MIN_REFERENCE_ROWS, BUFFER_ELEMENTS)
    sample_size = min(length, MAX_REFERENCE_ROWS)
    if row_count <= sample_size:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, sample_size, replace=False))


class Neighbors(NamedTuple):
    """Some rows, and the indices and squared distances of their neighbors, nearest first."""

    embedding: Table
    indices: Array
    squared_distances: Array


@dataclass(frozen=True, eq=False)
class ReferenceSet:
    """Rows whose Euclidean distances are the model's, in units of its length scale.

    Rows with the same label in `groups` were held out together, so they are not each other's
    neighbors in calibration. Use `create`, which normalizes the arguments.
    """

    embedding: Table
    weights: Array
    groups: Array

    @classmethod
    def create(
        cls, embedding: Table, weights: Array | None = None, groups: Array | None = None
    ) -> ReferenceSet:
        """Keep the rows; `weights` are positive, and `groups` are integer labels."""
        row_count, column_count = embedding.shape
        if groups is not None:
            _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        # A single test fold has no other group to supply its neighbors.
        if groups is None or len(sizes) == 1:
            groups = np.arange(row_count)
        is_sparse = sparse.issparse(embedding) and column_count > MAX_DENSE_COLUMNS
        weights = np.ones(row_count) if weights is None else weights / weights.mean()
        return cls(_convert_embedding(embedding, is_sparse), weights, groups)

    @property
    def row_cost(self) -> float:
        """The multiply-adds in the search for one row."""
        return self.embedding.size + SELECTION_COST * len(self.weights)

    @cached_property
    def _centered(self) -> tuple[Array | None, Table, Array]:
        """The origin, the transposed rows about it times -2, and their squared norms."""
        if sparse.issparse(self.embedding):
            return None, (-2 * self.embedding.T).tocsr(), row_norms(self.embedding, squared=True)
        origin = np.median(self.embedding, axis=0)
        rows = self.embedding - origin
        return origin, -2 * rows.T, row_norms(rows, squared=True)

    @cached_property
    def radius(self) -> float:
        """The median distance of a row from the center of all rows."""
        return float(np.sqrt(np.median(self._centered[2])))

    @cached_property
    def _max_neighbor_count(self) -> int:
        return max(1, len(self.groups) - int(np.bincount(self.groups).max()))

    def map_neighbors(
        self,
        function: Callable[[slice, Neighbors], Array],
        neighbor_count: int,
        embedding: Table | None = None,
    ) -> Array:
        """Concatenate `function(rows, neighbors)` over blocks of the rows of `embedding`.

        By default the queries are the reference rows, each without its own group.
        """
        is_held_out = embedding is None
        queries = self.embedding if embedding is None else embedding
        count = min(neighbor_count, self._max_neighbor_count)
        row_elements = max(
            MIN_ROW_ELEMENTS, len(self.weights), 8 * self.embedding.size / len(self.weights)
        )
        blocks = split_into_blocks(queries.shape[0], row_elements, MIN_BLOCK_ROWS, STREAM_ELEMENTS)
        results = [np.empty(0)] * len(blocks)

        def search_block(index: int) -> None:
            rows = blocks[index]
            block = _convert_embedding(queries[rows], sparse.issparse(self.embedding))
            groups = self.groups[rows] if is_held_out else None
            results[index] = function(rows, self._find_neighbors(block, count, groups))

        parallel_for(search_block, range(len(blocks)), queries.shape[0] * self.row_cost)
        return np.concatenate(results)

    def _find_neighbors(self, block: Table, count: int, groups: Array | None) -> Neighbors:
        origin, transposed, squared_norms = self._centered
        rows = block if origin is None else block - origin
        distances = to_dense(rows @ transposed)
        distances += squared_norms
        if groups is not None and len(self.groups) > 1:
            distances[groups[:, None] == self.groups] = np.inf
        indices = np.argpartition(distances, count - 1)[:, :count]
        distances = np.take_along_axis(distances, indices, 1)
        distances += row_norms(rows, squared=True)[:, None]
        order = distances.argsort()
        return Neighbors(
            block,
            np.take_along_axis(indices, order, 1),
            np.maximum(np.take_along_axis(distances, order, 1), 0),
        )


def _convert_embedding(embedding: Table, is_sparse: bool) -> Table:
    """Return a float64 copy, CSR or dense, without coordinates beyond `MAX_COORDINATE`."""
    if not is_sparse:
        return np.clip(to_dense(embedding), -MAX_COORDINATE, MAX_COORDINATE, dtype=np.float64)
    converted = sparse.csr_array(embedding, dtype=np.float64, copy=True)
    np.clip(converted.data, -MAX_COORDINATE, MAX_COORDINATE, out=converted.data)
    return converted
