ctypedef int (*Task)(void *context, Py_ssize_t index) except -1 nogil


cdef class TaskRunner:
    cdef object parallel_for, raise_if_cancelled
    cdef Py_ssize_t thread_count
    cdef double min_task_work, max_task_work, unpolled_work

    cdef Py_ssize_t choose_step(self, Py_ssize_t length, double work) noexcept nogil
    cdef int run_tasks(self, Task task, void *context, Py_ssize_t count, double work) except -1 nogil
    cdef int add_work(self, double work) except -1 nogil
    cdef int poll_interrupts(self) except -1 with gil
    cdef int run_parallel(self, Task task, void *context, Py_ssize_t count) except -1 with gil


cdef void *allocate_bytes(size_t size) except NULL nogil


cdef inline Py_ssize_t divide_up(Py_ssize_t length, Py_ssize_t step) noexcept nogil:
    return (length + step - 1) // step
