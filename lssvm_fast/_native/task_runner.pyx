"""Lets compiled code that has released the GIL use the package's threads and see Ctrl-C."""
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport ceil
from libc.stdlib cimport malloc

from .core cimport LSSVM_ALIGN, lssvm_flush_subnormals, lssvm_restore_subnormals


cdef class TaskRunner:
    """The threads of one solve. Work is counted in multiply-adds."""

    def __cinit__(self, parallel_for, raise_if_cancelled, Py_ssize_t thread_count,
                  double min_task_work, double max_task_work):
        self.parallel_for = parallel_for
        self.raise_if_cancelled = raise_if_cancelled
        self.thread_count = max(1, thread_count)
        self.min_task_work = min_task_work
        self.max_task_work = max_task_work

    cdef Py_ssize_t choose_step(self, Py_ssize_t length, double work) noexcept nogil:
        """Return the rows in one task, for `work` that is spread evenly over `length` rows."""
        cdef Py_ssize_t threads = <Py_ssize_t>max(1, min(self.thread_count, work / self.min_task_work))
        cdef Py_ssize_t batches = <Py_ssize_t>max(1, ceil(work / threads / self.max_task_work))
        return LSSVM_ALIGN * max(1, divide_up(length, threads * batches * LSSVM_ALIGN))

    cdef int run_tasks(self, Task task, void *context, Py_ssize_t count, double work) except -1 nogil:
        """Call task(context, index) for each index below `count`."""
        cdef Py_ssize_t index
        if count > 1 and self.thread_count > 1 and work >= 2 * self.min_task_work:
            return self.run_parallel(task, context, count)
        for index in range(count):
            run_task(task, context, index)
            self.add_work(work / count)
        return 0

    cdef int add_work(self, double work) except -1 nogil:
        """Count finished work, and poll for interrupts after each `max_task_work`."""
        self.unpolled_work += work
        if self.unpolled_work >= self.max_task_work:
            self.unpolled_work = 0
            self.poll_interrupts()
        return 0

    cdef int poll_interrupts(self) except -1 with gil:
        PyErr_CheckSignals()
        self.raise_if_cancelled()
        return 0

    cdef int run_parallel(self, Task task, void *context, Py_ssize_t count) except -1 with gil:
        cdef BoundTask bound = BoundTask()
        bound.task = task
        bound.context = context
        self.parallel_for(bound, range(count))
        return 0


cdef class BoundTask:
    """A task as a Python callable; `context` is valid until `parallel_for` returns."""
    cdef Task task
    cdef void *context

    def __call__(self, Py_ssize_t index):
        with nogil:
            run_task(self.task, self.context, index)


cdef int run_task(Task task, void *context, Py_ssize_t index) except -1 nogil:
    cdef unsigned mode = lssvm_flush_subnormals()
    try:
        task(context, index)
    finally:
        lssvm_restore_subnormals(mode)
    return 0


cdef void *allocate_bytes(size_t size) except NULL nogil:
    """Return uninitialized memory for the caller to `free`, or raise MemoryError."""
    cdef void *memory = malloc(size + 1)
    if memory == NULL:
        raise_memory_error(size)
    return memory


cdef int raise_memory_error(size_t size) except -1 with gil:
    raise MemoryError(f"Could not allocate {size:,} bytes. Set max_memory to what is free.")
