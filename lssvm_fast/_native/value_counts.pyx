"""Builds and merges each column's sorted distinct values, with their total weights."""
from libc.math cimport floor
from libc.stdint cimport int64_t

from .views cimport require

import numpy as np

cdef enum:
    MAX_INSERTION_SORT_LENGTH = 48


cdef struct Writer:
    double *values
    double *weights
    Py_ssize_t column_start, size


cdef inline void append_value(Writer *writer, double value, double weight) noexcept nogil:
    """Add the next value in ascending order to the current column."""
    if writer.size > writer.column_start and writer.values[writer.size - 1] == value:
        writer.weights[writer.size - 1] += weight
    elif weight > 0:
        writer.values[writer.size] = value
        writer.weights[writer.size] = weight
        writer.size += 1


def count_sorted_rows(double[:, ::1] values, double[:, ::1] weights):
    require(values.shape[0] == weights.shape[0] and values.shape[1] == weights.shape[1],
            "values and weights do not match")
    starts = np.zeros(values.shape[0] + 1, np.int64)
    cdef int64_t[::1] start_view = starts
    cdef Writer writer = Writer(&values[0, 0], &weights[0, 0], 0, 0)
    cdef Py_ssize_t m, i
    with nogil:
        for m in range(values.shape[0]):
            for i in range(values.shape[1]):
                append_value(&writer, values[m, i], weights[m, i])
            start_view[m + 1] = writer.column_start = writer.size
    return starts


cdef void sort_short_pairs(double *values, double *weights, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double value, weight
    for i in range(1, count):
        value, weight, j = values[i], weights[i], i
        while j > 0 and values[j - 1] > value:
            values[j], weights[j] = values[j - 1], weights[j - 1]
            j -= 1
        values[j], weights[j] = value, weight


def count_sparse_columns(const int64_t[::1] column_starts, const double[::1] stored_values,
                         const double[::1] stored_weights, double total_weight,
                         Py_ssize_t weighted_row_count):
    cdef Py_ssize_t d = column_starts.shape[0] - 1, m, i, first, stop
    require(d >= 0 and column_starts[d] == stored_values.shape[0] == stored_weights.shape[0],
            "starts, values and weights do not match")
    starts = np.zeros(d + 1, np.int64)
    value_array, weight_array = np.empty((2, stored_values.shape[0] + d))
    cdef int64_t[::1] start_view = starts
    cdef double[::1] values = value_array, weights = weight_array
    cdef Writer writer = Writer(&values[0], &weights[0], 0, 0)
    cdef double zero_weight
    for m in range(d):
        first = stop = writer.size
        zero_weight = total_weight
        for i in range(column_starts[m], column_starts[m + 1]):
            values[stop], weights[stop] = stored_values[i], stored_weights[i]
            zero_weight -= stored_weights[i]
            stop += stored_weights[i] > 0
        if stop - first < weighted_row_count:
            values[stop], weights[stop] = 0, zero_weight
            stop += 1
        if stop - first <= MAX_INSERTION_SORT_LENGTH:
            sort_short_pairs(&values[first], &weights[first], stop - first)
        else:
            order = value_array[first:stop].argsort()
            for array in (value_array[first:stop], weight_array[first:stop]):
                array[:] = array[order]
        for i in range(first, stop):
            append_value(&writer, values[i], weights[i])
        start_view[m + 1] = writer.column_start = writer.size
    return starts, value_array[:writer.size], weight_array[:writer.size]


cdef double compress_column(Writer *writer, Py_ssize_t bin_count) noexcept nogil:
    """Pool the current column's values within quantile bins, and return the lost sum of squares.

    A value that straddles a bin edge stays separate, and so do the two extremes.
    """
    cdef Py_ssize_t i, first = writer.column_start, stop = writer.size, last
    cdef double total = 0, cumulative = 0, lost = 0, weight, difference, fraction
    cdef double lower_bin, open_bin = -1
    for i in range(first, stop):
        total += writer.weights[i]
    writer.size = first
    for i in range(first, stop):
        weight, last = writer.weights[i], writer.size - 1
        lower_bin = floor(cumulative / total * bin_count)
        cumulative += weight
        if i == first or i == stop - 1 or floor(cumulative / total * bin_count) > lower_bin:
            lower_bin = -1
        if lower_bin >= 0 and lower_bin == open_bin:
            difference = writer.values[i] - writer.values[last]
            fraction = weight / (writer.weights[last] + weight)
            lost += writer.weights[last] * fraction * difference * difference
            writer.values[last] += fraction * difference
            writer.weights[last] += weight
        else:
            append_value(writer, writer.values[i], weight)
        open_bin = lower_bin
    return lost


def merge_value_counts(left, right, Py_ssize_t max_count):
    cdef const int64_t[::1] left_starts, right_starts
    cdef const double[::1] left_values, left_weights, right_values, right_weights
    left_starts, left_values, left_weights = left
    right_starts, right_values, right_weights = right
    cdef Py_ssize_t d = left_starts.shape[0] - 1, m, a, b
    require(right_starts.shape[0] == d + 1, "the column counts differ")
    starts, lost_squares = np.zeros(d + 1, np.int64), np.zeros(d)
    buffer = np.empty((2, left_values.shape[0] + right_values.shape[0]))
    cdef int64_t[::1] start_view = starts
    cdef double[::1] lost = lost_squares
    cdef double[:, ::1] out = buffer
    cdef Writer writer = Writer(&out[0, 0], &out[1, 0], 0, 0)
    with nogil:
        for m in range(d):
            a, b = left_starts[m], right_starts[m]
            while a < left_starts[m + 1] or b < right_starts[m + 1]:
                if b == right_starts[m + 1] or (a < left_starts[m + 1]
                                                and left_values[a] <= right_values[b]):
                    append_value(&writer, left_values[a], left_weights[a])
                    a += 1
                else:
                    append_value(&writer, right_values[b], right_weights[b])
                    b += 1
            if writer.size - writer.column_start > max_count:
                lost[m] = compress_column(&writer, max_count // 4)
            start_view[m + 1] = writer.column_start = writer.size
    values, weights = buffer[:, :writer.size].copy()
    return starts, values, weights, lost_squares
