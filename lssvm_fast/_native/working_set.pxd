from libc.stdint cimport int64_t

from .kernel_source cimport Indices, KernelSource
from .task_runner cimport TaskRunner
from .updated_cholesky cimport UpdatedCholesky


cdef struct Ranked:
    double key
    int64_t index


cdef void sort_largest(Ranked *items, Py_ssize_t length, Py_ssize_t count) noexcept nogil


cdef class WorkingSet:
    cdef KernelSource source
    cdef TaskRunner runner
    cdef UpdatedCholesky factor
    cdef object buffers
    cdef Py_ssize_t row_count, size
    cdef double intercept
    # For each row of the problem.
    cdef const int64_t *rows
    cdef const double *targets
    cdef const double *ridge
    cdef double *alpha
    # For each member, in the factor's order.
    cdef int64_t *members
    cdef int64_t *centers
    cdef double *residual
    cdef double *solved_ones
    # Scratch, with room for every row.
    cdef double *coef
    cdef Ranked *ranked

    cdef void add_member(self, int64_t index) noexcept nogil
    cdef int remove_members(self, const int64_t *positions, Py_ssize_t count) except -1 nogil
    cdef bint update_factor(self) except -1 nogil
    cdef int solve_system(self) except -1 nogil
    cdef int correct_solution(self) except -1 nogil
    cdef int compute_residual(self) except -1 nogil
    cdef int multiply_kernel(self, Indices rows, Py_ssize_t itemsize, double *out) except -1 nogil
