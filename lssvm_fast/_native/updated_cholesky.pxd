from libc.stdint cimport int64_t

from .core cimport lssvm_loops
from .task_runner cimport TaskRunner


cdef class UpdatedCholesky:
    cdef TaskRunner runner
    cdef const lssvm_loops *loops
    cdef const lssvm_loops *float64_loops
    cdef char *memory
    cdef char *data
    cdef Py_ssize_t size, stride, capacity, itemsize

    cdef char *get_entry(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    cdef void reset_to_float64(self) noexcept nogil
    cdef int reserve_rows(self, Py_ssize_t size) except -1 nogil
    cdef bint append_rows(self, Py_ssize_t size) except -1 nogil
    cdef bint factor_block(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil
    cdef int eliminate_block(self, Py_ssize_t start, Py_ssize_t middle, Py_ssize_t stop) except -1 nogil
    cdef double estimate_removal_cost(self, const int64_t *removed, Py_ssize_t count) noexcept nogil
    cdef int remove_rows(self, const int64_t *removed, Py_ssize_t count) except -1 nogil
    cdef void compact_rows(self, const int64_t *removed, Py_ssize_t count, char *spill) noexcept nogil
    cdef int solve_triangle(self, double *vector, bint transpose) except -1 nogil
