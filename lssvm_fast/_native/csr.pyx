"""Loops over the rows of a checked CSR matrix, without the GIL and without copies of its rows."""
from libc.stdint cimport int32_t, int64_t

from .views cimport require

import numpy as np

ctypedef fused index:
    int32_t
    int64_t

ctypedef fused real:
    float
    double


cdef inline void multiply_row(const index *columns, const real *values, Py_ssize_t count, const double *V,
                        Py_ssize_t vector_count, const double *shift, double *out) noexcept nogil:
    """out = shift + row @ V"""
    cdef Py_ssize_t a, t
    cdef double even = shift[0], odd = 0, value
    cdef const double *target
    if vector_count == 1:
        for a in range(0, count - 1, 2):
            even += values[a] * V[columns[a]]
            odd += values[a + 1] * V[columns[a + 1]]
        if count % 2:
            even += values[count - 1] * V[columns[count - 1]]
        out[0] = even + odd
        return
    for t in range(vector_count):
        out[t] = shift[t]
    for a in range(count):
        value, target = values[a], V + columns[a] * vector_count
        for t in range(vector_count):
            out[t] += value * target[t]


cdef inline void add_outer_product(const index *columns, const real *values, Py_ssize_t count,
                         const double *row_values, Py_ssize_t vector_count, double *out) noexcept nogil:
    """out += outer(row, row_values)"""
    cdef Py_ssize_t a, t
    cdef double value, first = row_values[0]
    cdef double *target
    if vector_count == 1:
        for a in range(count):
            out[columns[a]] += values[a] * first
        return
    for a in range(count):
        value, target = values[a], out + columns[a] * vector_count
        for t in range(vector_count):
            target[t] += value * row_values[t]


cdef bint is_within(const index *columns, Py_ssize_t count, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t a
    cdef index signs = 0, last = <index>(d - 1)
    for a in range(count):
        signs |= columns[a] | <index>(<size_t>last - <size_t>columns[a])
    return signs >= 0


def multiply(const index[::1] indptr, const index[::1] indices, const real[::1] data,
             const double[:, ::1] V, const double[::1] shift):
    cdef Py_ssize_t n = indptr.shape[0] - 1, vector_count = V.shape[1], i, start
    cdef Py_ssize_t size = min(indices.shape[0], data.shape[0]), checked = indptr[0], check_stop
    require(shift.shape[0] == vector_count, "the shift does not match")
    result = np.empty((n, vector_count))
    cdef double[:, ::1] out = result
    with nogil:
        for i in range(n):
            start = indptr[i]
            if not 0 <= start <= indptr[i + 1] <= min(size, indptr[n]):
                raise ValueError("X is not a valid sparse matrix: its row pointers are not in order.")
            if indptr[i + 1] > checked:  # one range at a time, which then is in cache
                check_stop = min(size, indptr[n], <Py_ssize_t>indptr[i + 1] + 2048)
                if not is_within(&indices[checked], check_stop - checked, V.shape[0]):
                    raise ValueError("X is not a valid sparse matrix: an index is out of range.")
                checked = check_stop
            multiply_row(&indices[start], &data[start], indptr[i + 1] - start, &V[0, 0], vector_count, &shift[0], &out[i, 0])
    return result


def add_normal_product(const index[::1] indptr, const index[::1] indices, const real[::1] data,
                       const double[::1] weights, const double[:, ::1] V, const double[::1] shift,
                       double[:, ::1] out):
    cdef Py_ssize_t n = indptr.shape[0] - 1, d = V.shape[0], vector_count = V.shape[1], i, start, count, t
    require(weights.shape[0] == n and shift.shape[0] == vector_count and out.shape[0] == d + 1
            and out.shape[1] == vector_count, "arrays do not match")
    cdef double[::1] row_values = np.empty(vector_count)
    with nogil:
        for i in range(n):
            start, count = indptr[i], indptr[i + 1] - indptr[i]
            multiply_row(&indices[start], &data[start], count, &V[0, 0], vector_count, &shift[0], &row_values[0])
            for t in range(vector_count):
                row_values[t] *= weights[i]
                out[d, t] += row_values[t]
            add_outer_product(&indices[start], &data[start], count, &row_values[0], vector_count, &out[0, 0])


def add_column_sums(const index[::1] indptr, const index[::1] indices, const real[::1] data,
                    const double[::1] weights, double[:, ::1] out):
    cdef Py_ssize_t n = indptr.shape[0] - 1, i, a
    cdef double value
    require(weights.shape[0] == n and out.shape[1] == 2, "arrays do not match")
    with nogil:
        for i in range(n):
            for a in range(indptr[i], indptr[i + 1]):
                value = weights[i] * data[a]
                out[indices[a], 0] += value
                out[indices[a], 1] += value * data[a]


def add_moments(const index[::1] indptr, const index[::1] indices, const real[::1] data,
                const int64_t[::1] rows, const double[::1] weights, const double[:, ::1] Y,
                double[::1] sums, double[:, ::1] products):
    cdef Py_ssize_t size = sums.shape[0], d = size - Y.shape[1], r, a, t, start, count
    cdef double value
    require(weights.shape[0] == rows.shape[0] == Y.shape[0]
            and products.shape[0] == products.shape[1] == size, "arrays do not match")
    with nogil:
        for r in range(rows.shape[0]):
            start = indptr[rows[r]]
            count = indptr[rows[r] + 1] - start
            for a in range(count):
                value = weights[r] * data[start + a]
                sums[indices[start + a]] += value
                add_outer_product(&indices[start], &data[start], a + 1, &value, 1, &products[indices[start + a], 0])
            for t in range(Y.shape[1]):
                value = weights[r] * Y[r, t]
                sums[d + t] += value
                add_outer_product(&indices[start], &data[start], count, &value, 1, &products[d + t, 0])
                for a in range(t + 1):
                    products[d + t, d + a] += value * Y[r, a]


def add_row_products(const index[::1] indptr, const index[::1] indices, const real[::1] data,
                     const index[::1] column_indptr, const index[::1] column_indices,
                     const real[::1] column_data, Py_ssize_t start, Py_ssize_t stop, double[:, ::1] out):
    cdef Py_ssize_t i, a, b
    cdef double value
    cdef double *target
    require(0 <= start <= stop <= out.shape[0] == out.shape[1] == indptr.shape[0] - 1,
            "arrays do not match")
    with nogil:
        for i in range(start, stop):
            target = &out[i, 0]
            for a in range(indptr[i], indptr[i + 1]):
                value = data[a]
                for b in range(column_indptr[indices[a]], column_indptr[indices[a] + 1]):
                    if column_indices[b] > i:
                        break
                    target[column_indices[b]] += value * column_data[b]
