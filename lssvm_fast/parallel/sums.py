"""Parallel sums of arrays."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._typing import Array
from .block_sizes import CACHE_ELEMENTS, split_into_blocks
from .threads import parallel_for, parallel_reduce

# The time to add one element from memory, in multiply-adds.
ADDITION_COST = 20


def sum_accumulators(accumulators: Sequence[Array]) -> Array:
    """Add the other arrays into the first, in order and in parallel blocks, and return it."""
    total, *others = accumulators
    if total.size <= CACHE_ELEMENTS:
        for other in others:
            total += other
    elif others:
        # Split the axis that is outermost in memory.
        target, *sources = (
            array.T if total.flags.f_contiguous else array for array in accumulators
        )

        def add_block(block: slice) -> None:
            for source in sources:
                target[block] += source[block]

        blocks = split_into_blocks(len(target), target[0].size)
        parallel_for(add_block, blocks, ADDITION_COST * total.size * len(others))
    return total


def parallel_sum[Item](
    task: Callable[[Item, Array], object],
    items: Sequence[Item],
    shape: int | tuple[int, ...],
    work: float = math.inf,
    label: str | None = None,
) -> Array:
    """Run `task(item, accumulator)` on float64 zeros of `shape`, and return the total."""
    return sum_accumulators(parallel_reduce(task, items, lambda: np.zeros(shape), work, label))
