"""AᵀA for a tall A that is produced in chunks. All threads write to one result, strip by strip."""

from collections.abc import Callable, Sequence

import numpy as np

from .._native import lapack
from .._typing import Array
from ..parallel.block_sizes import STREAM_ELEMENTS, compute_block_length, split_into_blocks
from ..parallel.threads import parallel_for, split_range, track_progress

# Fewer rows than this make an inefficient matrix product.
MIN_CHUNK_ROWS = 384


def add_gram_strip(A: Array, rows: slice, strip: Array) -> None:
    """Add (AᵀA)[rows, :rows.stop] to `strip`; above the diagonal it is left unchanged."""
    lapack.add_product(A[:, rows].T, A[:, : rows.start], strip[:, : rows.start])
    lapack.add_gram(A[:, rows], strip[:, rows])


def count_chunk_bytes(depth: int, size: int, itemsize: int) -> int:
    """Count the memory that `accumulate_gram` allocates."""
    return _choose_chunk_length(depth, size) * size * itemsize


def _choose_chunk_length(depth: int, size: int) -> int:
    return min(depth, compute_block_length(size, MIN_CHUNK_ROWS, STREAM_ELEMENTS))


def accumulate_gram(
    fill_rows: Callable[[slice, Array], object],
    depth: int,
    spans: Sequence[slice],
    strips: Sequence[Array],
    label: str,
    is_column_major: bool = False,
) -> None:
    """Add AᵀA to the strips of a lower triangle; `fill_rows(rows, out)` writes rows of A.

    A has `depth` rows. `is_column_major` sets the layout of `out`, to match its source.
    """
    size = spans[-1].stop
    chunks = split_range(depth, _choose_chunk_length(depth, size))
    buffer = np.empty((chunks[0].stop, size), strips[0].dtype, "F" if is_column_major else "C")

    def add_chunk(chunk: slice) -> None:
        A = buffer[: chunk.stop - chunk.start]

        def fill_block(block: slice) -> None:
            fill_rows(slice(chunk.start + block.start, chunk.start + block.stop), A[block])

        blocks = split_into_blocks(len(A), size, 128 if is_column_major else 1)
        parallel_for(fill_block, blocks, 20 * A.size)
        parallel_for(
            lambda index: add_gram_strip(A, spans[index], strips[index]),
            range(len(spans))[::-1],
            A.size * size / 2,
        )

    with track_progress(label, len(chunks)) as advance:
        for chunk in chunks:
            add_chunk(chunk)
            advance(1)
