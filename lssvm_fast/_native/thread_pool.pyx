"""Thread limits and parallel loops, whose bookkeeping runs no Python bytecode.

Python runs signal handlers only between bytecodes or when asked to. So Ctrl-C cannot separate a
change of the BLAS limits, or of a loop's counters, from the record that undoes it. For the same
reason the GIL makes each change atomic; critical sections do so on free-threaded builds.
"""
cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

import os
from concurrent.futures import CancelledError
from contextvars import copy_context
from queue import SimpleQueue
from threading import Lock, Thread, local

# Below this many multiply-adds, waking a thread costs more than it saves.
cdef double serial_work = 1e7
SERIAL_WORK = serial_work


@cython.final
cdef class ThreadState:
    cdef Py_ssize_t thread_count  # 0 outside any ThreadScope
    cdef bint is_verbose
    cdef tuple thread_controls
    cdef Loop loop  # the parallel loop whose task this thread is running


@cython.final
cdef class ProcessState:
    cdef Py_ssize_t open_scope_count, worker_count, requested_worker_count
    cdef list saved_limits
    cdef object pending_loops

    def __cinit__(self):
        self.saved_limits = []
        self.pending_loops = SimpleQueue()


cdef object thread_local = local()
cdef ProcessState process = ProcessState()


cdef ThreadState get_thread_state():
    state = getattr(thread_local, "state", None)
    if state is None:
        state = thread_local.state = ThreadState()
    return <ThreadState>state


cdef list limit_blas(tuple controls):
    """Set each library to one thread, and return each setter with the previous count."""
    # Read all before setting any: two libraries can share one limit.
    saved_limits = [(set_count, get_count()) for get_count, set_count in controls]
    for set_count, count in saved_limits:
        if count > 1:
            set_count(1)
    return saved_limits


cdef int restore_blas(list saved_limits) except -1:
    for set_count, count in saved_limits:
        if count > 1:
            set_count(count)
    return 0


def reset_after_fork():
    """Start the child with no workers and no open scope, even if it was forked inside one."""
    global process
    if process.open_scope_count:
        restore_blas(process.saved_limits)
    process = ProcessState()
    thread_local.state = ThreadState()


if os.name == "posix":
    os.register_at_fork(after_in_child=reset_after_fork)


@cython.final
@cython.no_gc_clear
cdef class ThreadScope:
    cdef object libraries, on_error
    cdef Py_ssize_t requested_count
    cdef bint is_verbose
    cdef ThreadState thread  # None unless this is an open, outermost scope
    cdef ProcessState process
    cdef list saved_limits

    def __init__(self, libraries, Py_ssize_t requested_count, bint is_verbose, on_error):
        self.libraries = libraries
        self.requested_count = requested_count
        self.is_verbose = is_verbose
        self.on_error = on_error

    def __enter__(self):
        cdef ThreadState thread = get_thread_state()
        cdef ProcessState owner = process
        if thread.thread_count:
            return
        process_controls, thread_controls, get_default_counts = self.libraries
        counts = [get_count() for get_count in get_default_counts]
        with cython.critical_section(owner):
            if not owner.open_scope_count:
                owner.saved_limits = limit_blas(process_controls)
            owner.open_scope_count += 1
        self.saved_limits = limit_blas(thread_controls)
        self.thread = thread
        self.process = owner
        counts += [count for _, count in owner.saved_limits + self.saved_limits]
        thread.thread_count = self.requested_count or max(1, min(counts))
        thread.is_verbose = self.is_verbose
        thread.thread_controls = thread_controls

    def __exit__(self, error_type=None, error=None, traceback=None):
        self.close()
        if error_type is not None and self.on_error is not None:
            self.on_error()

    def __dealloc__(self):
        # An interrupt between __enter__ and the body of `with` skips __exit__.
        self.close()

    cdef int close(self) except -1:
        if self.thread is None:
            return 0
        self.thread.thread_count = 0
        self.thread.is_verbose = False
        self.thread = None
        restore_blas(self.saved_limits)
        with cython.critical_section(self.process):
            self.process.open_scope_count -= 1
            if not self.process.open_scope_count:
                restore_blas(self.process.saved_limits)
        return 0


cpdef Py_ssize_t get_thread_count(double work=INFINITY) except -1:
    """Count the threads worth using for `work` multiply-adds."""
    if work < serial_work:
        return 1
    cdef double available = get_thread_state().thread_count
    return <Py_ssize_t>max(1, min(available, work / (serial_work / 2)))


def is_verbose():
    """Tell whether this thread shows progress bars."""
    return get_thread_state().is_verbose


def raise_if_cancelled():
    """Raise CancelledError if the loop that runs this task has failed or been interrupted."""
    check_cancellation(get_thread_state().loop)


cdef int check_cancellation(Loop loop) except -1:
    if loop is not None and loop.error is not None:
        raise CancelledError
    return PyErr_CheckSignals()


@cython.final
cdef class Loop:
    cdef object task, advance, context, error
    cdef object finished  # a lock that the last worker releases, if the caller is waiting
    cdef tuple items, thread_controls
    cdef Py_ssize_t next_index, item_count, active_worker_count

    cdef Py_ssize_t claim_index(self) noexcept:
        """Return the index of the next item, or -1."""
        with cython.critical_section(self):
            if self.error is not None or self.next_index == self.item_count:
                return -1
            self.next_index += 1
            return self.next_index - 1

    cdef void record_error(self, error, bint replace) noexcept:
        with cython.critical_section(self):
            if self.error is None or replace:
                self.error = error

    cpdef void run_tasks(self):
        cdef ThreadState thread = get_thread_state()
        cdef Py_ssize_t index, outer_count = thread.thread_count
        cdef bint outer_verbose = thread.is_verbose
        thread.thread_count = 1
        thread.is_verbose = False
        thread.loop = self
        try:
            while (index := self.claim_index()) >= 0:
                self.task(self.items[index])
                if self.advance is not None:
                    self.advance(1)
                PyErr_CheckSignals()
        except BaseException as error:
            # KeyboardInterrupt and SystemExit take precedence over a task's own error.
            self.record_error(error, not isinstance(error, Exception))
        thread.thread_count = outer_count
        thread.is_verbose = outer_verbose
        thread.loop = None

    cdef int join_as_worker(self) except -1:
        with cython.critical_section(self):
            if self.next_index == self.item_count:
                return 0
            self.active_worker_count += 1
        try:
            limit_blas(self.thread_controls)
            self.context.copy().run(self.run_tasks)
        finally:
            with cython.critical_section(self):
                self.active_worker_count -= 1
                finished = None if self.active_worker_count else self.finished
            if finished is not None:
                finished.release()
        return 0

    cdef int wait_for_workers(self) except -1:
        """Admit no more workers, and wait for those that have joined."""
        finished = Lock()
        finished.acquire()
        with cython.critical_section(self):
            self.next_index = self.item_count
            if not self.active_worker_count:
                return 0
            self.finished = finished
        try:
            self.finished.acquire()
        except BaseException as interrupt:
            self.record_error(interrupt, True)
            self.finished.acquire()  # a second interrupt abandons the running tasks
        return 0


def run_worker(pending_loops):
    while True:
        (<Loop>pending_loops.get()).join_as_worker()


cdef int run_on_workers(Loop loop, Py_ssize_t worker_count) except -1:
    cdef ProcessState owner = process
    with cython.critical_section(owner):
        owner.requested_worker_count += worker_count
    try:
        while owner.worker_count < owner.requested_worker_count:
            Thread(None, run_worker, "lssvm_fast", (owner.pending_loops,), daemon=True).start()
            with cython.critical_section(owner):
                owner.worker_count += 1
        for _ in range(worker_count):
            owner.pending_loops.put(loop)
        loop.run_tasks()
        loop.wait_for_workers()
    finally:
        with cython.critical_section(owner):
            owner.requested_worker_count -= worker_count
    return 0


def run_loop(task, items, double work, advance):
    cdef Py_ssize_t thread_count = min(get_thread_count(work), len(items))
    cdef ThreadState thread = get_thread_state()
    if thread_count <= 1:
        for item in items:
            check_cancellation(thread.loop)
            task(item)
            if advance is not None:
                advance(1)
        return
    cdef Loop loop = Loop()
    loop.task = task
    loop.advance = advance
    loop.items = tuple(items)
    loop.item_count = len(loop.items)
    loop.thread_controls = thread.thread_controls
    loop.context = copy_context()  # holds np.errstate
    run_on_workers(loop, thread_count - 1)
    try:
        if loop.error is not None:
            raise loop.error
    finally:
        # The loop may stay queued for a worker that has not woken; it must not keep arrays alive.
        loop.task = loop.advance = loop.items = loop.error = None
