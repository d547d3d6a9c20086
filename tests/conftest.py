import _thread
import itertools
import signal

import pytest

from lssvm_fast._native import loops
from lssvm_fast.parallel import threads


@pytest.fixture(params=loops.SUPPORTED_ISAS)
def isa(request):
    """Run a test on each instruction set of this CPU."""
    before = loops.get_active_isa()
    loops.use_isa(request.param)
    yield request.param
    loops.use_isa(before)


@pytest.fixture
def interrupt_at_task(monkeypatch):
    """Return a function that schedules Ctrl-C for the start of the n-th task of any loop.

    That function returns a list, which gains an element for each task that starts.
    """
    run_loop = threads.run_loop

    def schedule_interrupt(task_number):
        started, task_numbers = [], itertools.count(1)

        def run_counted_loop(task, *arguments):
            def run_task(item):
                started.append(item)
                if next(task_numbers) == task_number:
                    _thread.interrupt_main()
                task(item)

            run_loop(run_task, *arguments)

        monkeypatch.setattr(threads, "run_loop", run_counted_loop)
        return started

    # A background job ignores SIGINT, and then interrupt_main does nothing.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield schedule_interrupt
    signal.signal(signal.SIGINT, previous_handler)
