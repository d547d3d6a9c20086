"""The rules that size blocks and tasks.

A block is sized by memory: the elements of its temporaries. A task is sized by work, counted in
multiply-adds: enough tasks to balance the threads, each short enough for Ctrl-C to be prompt.
"""

import math

from .threads import get_thread_count, split_range

# Elements in a block that is read several times, and so should stay in the L2 cache.
CACHE_ELEMENTS = 2**16

# Elements in a block that is read once, or whose Python overhead matters more than cache misses.
STREAM_ELEMENTS = 2**18

# Elements in a temporary that is split only to bound memory.
BUFFER_ELEMENTS = 2**22

# Multiply-adds in the longest task: about 0.1 s.
MAX_TASK_WORK = 2e9


def compute_block_length(
    item_elements: float, min_length: int = 1, block_elements: int = CACHE_ELEMENTS
) -> int:
    """Count the items (rows or columns) of `item_elements` elements that fill one block."""
    return max(min_length, int(block_elements // max(1, item_elements)))


def split_into_blocks(
    item_count: int, item_elements: float, min_length: int = 1, block_elements: int = CACHE_ELEMENTS
) -> list[slice]:
    """Split range(item_count) into slices of `compute_block_length` items."""
    return split_range(item_count, compute_block_length(item_elements, min_length, block_elements))


def compute_task_length(item_work: float, min_length: int = 1) -> int:
    """Count the items of `item_work` multiply-adds that fill the longest task."""
    return max(min_length, int(MAX_TASK_WORK // max(1, item_work)))


def split_into_tasks(
    item_count: int, item_work: float, min_length: int = 1, tasks_per_thread: int = 1
) -> list[slice]:
    """Split range(item_count) into equal slices, the same number for each thread worth using.

    There are `tasks_per_thread` for each, or more if a task would exceed `MAX_TASK_WORK`.
    """
    work = item_count * item_work
    thread_count = get_thread_count(work)
    round_count = max(
        tasks_per_thread if thread_count > 1 else 1, math.ceil(work / thread_count / MAX_TASK_WORK)
    )
    length = math.ceil(item_count / (thread_count * round_count))
    return split_range(item_count, max(1, min_length, length))
