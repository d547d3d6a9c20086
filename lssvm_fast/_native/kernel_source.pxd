from libc.stdint cimport int64_t


cdef struct Indices:
    const int64_t *data
    Py_ssize_t count


cdef class KernelSource:
    cdef readonly Py_ssize_t size
    cdef double entry_cost

    cdef bint load_centers(self, Indices centers) except -1 nogil
    cdef int fill_block(self, Indices centers, Indices columns, Py_ssize_t itemsize, char *out,
                        Py_ssize_t stride) except -1 nogil
    cdef int multiply_block(self, Indices rows, Indices centers, const double *coef,
                            Py_ssize_t itemsize, double *out) except -1 nogil
