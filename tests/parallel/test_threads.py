"""Parallel loops, BLAS limits, and the state that an error or Ctrl-C leaves."""

import contextlib
import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from lssvm_fast import LSSVMRegressor
from lssvm_fast._native.thread_pool import ThreadScope
from lssvm_fast.parallel import block_sizes
from lssvm_fast.parallel.sums import parallel_sum, sum_accumulators
from lssvm_fast.parallel.threads import (
    get_thread_count,
    limit_threads,
    parallel_for,
    parallel_reduce,
    raise_if_cancelled,
)

TIMEOUT = 60
BLAS_CONTROLLERS = ThreadpoolController().select(user_api="blas").lib_controllers
needs_blas_limits = pytest.mark.skipif(not BLAS_CONTROLLERS, reason="this BLAS has no limit to set")


def get_blas_thread_counts():
    return {controller.get_num_threads() for controller in BLAS_CONTROLLERS}


@pytest.mark.parametrize("thread_count", [1, 2, 5])
@pytest.mark.parametrize("item_count", [0, 1, 3, 200])
def test_each_item_runs_once(thread_count, item_count):
    def record_item(item):
        time.sleep(0)
        visited.append(item)

    visited = []
    with limit_threads(thread_count):
        parallel_for(record_item, range(item_count))
        groups = parallel_reduce(lambda item, group: group.append(item), range(item_count), list)
    assert sorted(visited) == sorted(itertools.chain(*groups)) == list(range(item_count))


def test_tasks_run_concurrently_in_the_callers_context_and_nested_loops_serially():
    def record_state(_):
        barrier.wait(TIMEOUT)
        states.append((get_thread_count(), np.geterr()["over"]))

    barrier, states = threading.Barrier(4), []
    with limit_threads(4), np.errstate(over="ignore"):
        parallel_for(record_state, range(4))
        assert get_thread_count() == 4
    assert states == [(1, "ignore")] * 4


def test_items_are_assigned_to_accumulators_in_a_fixed_zigzag():
    with limit_threads(3):
        groups = parallel_reduce(lambda item, group: group.append(item), range(8), list)
    assert groups == [[0, 5, 6], [1, 4, 7], [2, 3]]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(7,), (300_000,), (700, 400), (1, 90_000)])
def test_accumulators_are_summed_in_order(shape, order):
    arrays = np.random.default_rng(0).normal(size=(3, *shape))
    with limit_threads(2):
        total = sum_accumulators([array.copy(order) for array in arrays])
    np.testing.assert_array_equal(total, arrays[0] + arrays[1] + arrays[2])


def test_parallel_sum_adds_every_item():
    with limit_threads(3):
        total = parallel_sum(lambda item, sums: np.add(sums, item, out=sums), range(101), 2)
    assert total.tolist() == [5050, 5050]


def test_a_failing_task_cancels_the_others_and_its_error_is_raised():
    def run_task(item):
        started.append(item)
        barrier.wait(TIMEOUT)
        if item == 1:
            raise ZeroDivisionError
        for _ in range(1000 * TIMEOUT):
            raise_if_cancelled()
            time.sleep(0.001)
        completed.append(item)

    barrier, started, completed = threading.Barrier(3), [], []
    with limit_threads(3), pytest.raises(ZeroDivisionError):
        parallel_for(run_task, range(100))
    assert (sorted(started), completed) == ([0, 1, 2], [])


def test_a_finished_loop_keeps_no_reference_to_its_items():
    items = [np.zeros(1) for _ in range(4)]
    reference = weakref.ref(items[0])
    with limit_threads(4):
        parallel_for(len, items)
    del items
    gc.collect()
    assert reference() is None


def test_the_default_thread_count_follows_blas():
    with threadpool_limits(1), limit_threads():
        assert get_thread_count() == 1
    with threadpool_limits(1), limit_threads(3), limit_threads(5):
        assert get_thread_count() == 3


def test_per_thread_limits_reach_the_workers():
    """MKL and OpenMP builds of OpenBLAS keep a separate count for each thread."""

    def get_count():
        return getattr(library, "count", 8)

    def record_count(_):
        barrier.wait(TIMEOUT)
        counts.append(get_count())

    library, barrier, counts = threading.local(), threading.Barrier(3), []
    control = (get_count, lambda count: setattr(library, "count", count))
    with ThreadScope(((), (control,), (lambda: 3,)), 0, False, None):
        parallel_for(record_count, range(get_thread_count()))
    assert (counts, get_count()) == ([1, 1, 1], 8)


@needs_blas_limits
def test_overlapping_scopes_limit_blas_until_the_last_exits():
    first, second, counts = limit_threads(2), limit_threads(2), []
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        expected = get_blas_thread_counts(), other.submit(get_blas_thread_counts).result()
        other.submit(first.__enter__).result()
        with second:
            other.submit(first.__exit__).result()
            parallel_for(lambda _: counts.append(get_blas_thread_counts()), range(8))
        assert (get_blas_thread_counts(), other.submit(get_blas_thread_counts).result()) == expected
    assert counts == [{1}] * 8


@needs_blas_limits
def test_another_thread_can_limit_blas_afterwards():
    def get_limited_counts():
        with threadpool_limits(1):
            return get_blas_thread_counts()

    with limit_threads():
        pass
    with ThreadPoolExecutor(1) as other:
        assert other.submit(get_limited_counts).result() == {1}


def get_counts_around_scope():
    outside = get_blas_thread_counts()
    with limit_threads(3):
        return outside, get_blas_thread_counts(), get_thread_count()


@needs_blas_limits
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_child_forked_inside_a_scope_starts_outside_it():
    with (
        threadpool_limits(2),
        limit_threads(2),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        assert pool.apply_async(get_counts_around_scope).get(TIMEOUT) == ({2}, {1}, 3)


@needs_blas_limits
def test_blas_is_limited_when_all_imports_are_lazy():
    script = """
from lssvm_fast.parallel.threads import limit_threads
from threadpoolctl import threadpool_info
with limit_threads():
    from scipy.linalg import cholesky
    cholesky([[1.0]])
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})
"""
    command = [sys.executable, "-X", "lazy_imports=all", "-c", script]
    assert subprocess.check_output(command, text=True).strip() == "{1}"


@contextlib.contextmanager
def interrupt_at_instruction(instruction_number, function):
    """Raise KeyboardInterrupt at that bytecode of a call to `function`, if it has so many."""

    def count_instruction(code, offset):
        stack = traceback.walk_stack(sys._getframe())
        is_inside = any(frame.f_code is function.__code__ for frame, _ in stack)
        if is_inside and next(instruction_numbers) == instruction_number:
            raise KeyboardInterrupt

    instruction_numbers = itertools.count(1)
    monitoring, tool = sys.monitoring, 4
    monitoring.use_tool_id(tool, "interrupts")
    monitoring.register_callback(tool, monitoring.events.INSTRUCTION, count_instruction)
    monitoring.set_events(tool, monitoring.events.INSTRUCTION)
    try:
        yield
    finally:
        monitoring.free_tool_id(tool)


@needs_blas_limits
def test_an_interrupt_at_any_bytecode_restores_the_thread_counts():
    def run_loops():
        with limit_threads(2):
            parallel_for(lambda item: item, range(4))
            parallel_reduce(lambda item, group: group.append(item), range(4), list)
        finished.append(True)

    finished = []
    with threadpool_limits(2):
        run_loops()  # starts the worker
        finished.clear()
        for instruction_number in itertools.count(1):
            with interrupt_at_instruction(instruction_number, run_loops):
                try:
                    run_loops()
                except KeyboardInterrupt as error:
                    last_error = error  # an interactive session keeps the frames alive too
            assert (get_blas_thread_counts(), get_thread_count()) == ({2}, 1)
            if finished:
                break
    assert isinstance(last_error, KeyboardInterrupt)
    assert instruction_number > 100


@pytest.mark.parametrize("solver", ["cg", "cholesky"])
def test_ctrl_c_ends_a_fit_and_keeps_the_earlier_model(solver, interrupt_at_task):
    X = np.random.default_rng(0).normal(size=(2000, 5))
    model = LSSVMRegressor(100, solver=solver, n_threads=2).fit(X[:50], X[:50, 0])
    expected, blas_counts = model.predict(X[:5]), get_blas_thread_counts()
    interrupt_at_task(3)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0] ** 2)
    np.testing.assert_array_equal(model.predict(X[:5]), expected)
    assert get_blas_thread_counts() == blas_counts


@pytest.mark.parametrize("item_count", [0, 1, 1000, 12_345])
@pytest.mark.parametrize("item_size", [0, 3, 1e5, 1e10])
def test_blocks_and_tasks_cover_the_range_within_their_limits(item_count, item_size):
    with limit_threads(3):
        blocks = block_sizes.split_into_blocks(item_count, item_size)
        tasks = block_sizes.split_into_tasks(item_count, item_size)
    for slices, limit in (blocks, block_sizes.CACHE_ELEMENTS), (tasks, block_sizes.MAX_TASK_WORK):
        ranges = [range(item_count)[part] for part in slices]
        assert list(itertools.chain(*ranges)) == list(range(item_count))
        assert all((len(indices) - 1) * item_size <= limit for indices in ranges)
