# What other compiled modules may use of the loops.
from libc.stdint cimport int64_t

from .core cimport lssvm_kernel, lssvm_loops, lssvm_points, lssvm_region, lssvm_table
from .views cimport Matrix


cdef const lssvm_loops *loops_for(Py_ssize_t itemsize) noexcept
cdef lssvm_table as_table(Matrix m) noexcept
cdef lssvm_kernel parse_formula(tuple formula) except *


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t step) noexcept nogil:
    return (n + step - 1) // step * step


cdef inline double read_element(const lssvm_table *table, Py_ssize_t row,
                                Py_ssize_t col) noexcept nogil:
    cdef const char *address = table.data + row * table.row_stride + col * table.col_stride
    return (<const float *>address)[0] if table.is_float else (<const double *>address)[0]


cdef class Scratch:
    cdef object owned
    cdef void *data


cdef class PackingParameters:
    cdef lssvm_kernel kernel
    cdef const lssvm_loops *loops
    cdef Py_ssize_t itemsize
    cdef const int64_t[::1] columns
    cdef const double[:, ::1] maps
    cdef object gamma

    # These fill buffers that the caller has allocated for `count` rows, padded to whole panels.
    cdef bint pack_scaled(self, const lssvm_table *table, Py_ssize_t count,
                          double max_feature_term, lssvm_points *points) noexcept nogil
    cdef void pack_raw(self, const lssvm_table *table, Py_ssize_t count, void *raw) noexcept nogil
    cdef void pack_points(self, const lssvm_table *table, Py_ssize_t count,
                          lssvm_points *points) noexcept nogil


cdef class PackedRows:
    cdef lssvm_points points
    cdef PackingParameters packing
    cdef Scratch scaled, raw  # `scaled` also holds the biases and far flags
    cdef readonly Py_ssize_t size

    cdef pack_all(self, Matrix m, bint is_raw, double max_feature_term, run)
    cdef pack_range(self, Matrix m, Py_ssize_t start, Py_ssize_t stop, bint is_raw,
                    double max_feature_term)


cdef class Region:
    cdef lssvm_region region
    cdef const lssvm_loops *loops
    cdef Py_ssize_t itemsize
    cdef PackedRows rows, cols
    cdef Scratch scratch
