"""Runs tasks that release the GIL on Python threads.

Inside `limit_threads`, BLAS has one thread and every parallel loop is ours. That keeps BLAS's
spinning pool from competing with the compiled loops, avoids its threaded `syrk` (which crashes on
large matrices), survives `fork`, and lets Ctrl-C in between tasks. `work` counts multiply-adds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

lazy from tqdm.auto import tqdm

from .._native.thread_pool import (
    SERIAL_WORK,
    ThreadScope,
    get_thread_count,
    is_verbose,
    raise_if_cancelled,
    run_loop,
)
from .blas_limits import find_blas_libraries

__all__ = [
    "SERIAL_WORK",
    "Advance",
    "get_thread_count",
    "limit_threads",
    "parallel_for",
    "parallel_reduce",
    "raise_if_cancelled",
    "split_range",
    "track_progress",
]

Advance = Callable[[int], object]

_NO_PROGRESS_BAR: AbstractContextManager[Advance] = nullcontext(lambda step_count: None)


def limit_threads(
    n_threads: int | None = None,
    verbose: bool = False,
    on_error: Callable[[], object] | None = None,
) -> ThreadScope:
    """Set the thread count and the progress bars of the loops inside; an outer scope prevails.

    By default the count is that of BLAS, so the limits of joblib and threadpoolctl apply.
    `on_error` is called if the body raises. Use the result directly in a `with` statement:
    Ctrl-C can skip the cleanup of a Python context manager that wraps it.
    """
    return ThreadScope(find_blas_libraries(), n_threads or 0, verbose, on_error)


def track_progress(label: str | None, total: int | None = None) -> AbstractContextManager[Advance]:
    """Yield a function that advances a progress bar, which is shown only under `verbose`."""
    return _show_progress_bar(label, total) if label and is_verbose() else _NO_PROGRESS_BAR


@contextmanager
def _show_progress_bar(label: str, total: int | None) -> Iterator[Advance]:
    with tqdm(desc=label, total=total) as bar:
        yield bar.update


def parallel_for[Item](
    task: Callable[[Item], object],
    items: Sequence[Item],
    work: float = math.inf,
    label: str | None = None,
) -> None:
    """Start `task` on each item in order, on the scope's threads; nested loops run serially."""
    if label and is_verbose():
        with _show_progress_bar(label, len(items)) as advance:
            run_loop(task, items, work, advance)
    else:
        run_loop(task, items, work, None)


def parallel_reduce[Item, Accumulator](
    task: Callable[[Item, Accumulator], object],
    items: Sequence[Item],
    create_accumulator: Callable[[], Accumulator],
    work: float = math.inf,
    label: str | None = None,
) -> list[Accumulator]:
    """Run `task(item, accumulator)` with one accumulator per thread, and return those.

    Items are assigned in advance, so the same thread count gives the same rounding. The
    assignment zigzags over the accumulators, which balances items of growing or shrinking size.
    """
    if len(items) == 1 and not (label and is_verbose()):
        raise_if_cancelled()
        task(items[0], accumulator := create_accumulator())
        return [accumulator]
    count = max(1, min(get_thread_count(work), len(items)))
    accumulators: dict[int, Accumulator] = {}

    with track_progress(label, len(items)) as advance:

        def fill_accumulator(index: int) -> None:
            accumulator = accumulators[index] = create_accumulator()
            forward = range(index, len(items), 2 * count)
            backward = range(2 * count - 1 - index, len(items), 2 * count)
            for item_index in sorted([*forward, *backward]):
                raise_if_cancelled()
                task(items[item_index], accumulator)
                advance(1)

        run_loop(fill_accumulator, range(count), math.inf, None)
    return [accumulators[index] for index in range(count)]


def split_range(length: int, step: int) -> list[slice]:
    """Split range(length) into slices of `step` indices."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
