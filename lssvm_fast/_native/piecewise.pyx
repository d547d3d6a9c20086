"""Piecewise-linear functions of each column, without the GIL.

A position is a segment's index plus the fraction of that segment below the value.
"""
from cython cimport floating
from libc.stdint cimport int64_t

from .views cimport require

import numpy as np


def locate_values(const double[:, :] values, const double[:, ::1] knots):
    cdef Py_ssize_t row, column, low, remaining, half, segment_count = knots.shape[1] - 1
    cdef const double *column_knots
    cdef double value, length, fraction
    require(knots.shape[0] == values.shape[1] and segment_count > 0, "knots do not match values")
    result = np.empty((values.shape[0], values.shape[1]), np.float32)
    cdef float[:, ::1] positions = result
    with nogil:
        for row in range(values.shape[0]):
            for column in range(values.shape[1]):
                value = values[row, column]
                column_knots = &knots[column, 0]
                low = 0
                remaining = segment_count
                while remaining > 1:
                    half = remaining // 2
                    low += half * (column_knots[low + half] < value)
                    remaining -= half
                length = column_knots[low + 1] - column_knots[low]
                fraction = (value - column_knots[low]) / length if length > 0 else 0
                positions[row, column] = low + (min(fraction, 1) if fraction > 0 else 0)
    return result


cdef inline int find_segment(float position, int last_segment) noexcept nogil:
    return <int>min(position, last_segment) if position > 0 else 0


cdef int check_shapes(const float[:, ::1] positions, const int64_t[::1] rows,
                      const double[:, ::1] heights, Py_ssize_t height, Py_ssize_t width) except -1:
    cdef Py_ssize_t index
    require(heights.shape[0] == positions.shape[1] == width and heights.shape[1] > 1
            and rows.shape[0] == height, "arrays do not match the positions")
    for index in range(height):
        require(0 <= rows[index] < positions.shape[0], "a row index is out of range")
    return 0


def interpolate_heights(const float[:, ::1] positions, const int64_t[::1] rows,
                        const double[:, ::1] heights, floating[:, ::1] out):
    cdef Py_ssize_t index, column
    cdef int segment, last_segment = heights.shape[1] - 2
    cdef const float *row_positions
    cdef const double *ends
    check_shapes(positions, rows, heights, out.shape[0], out.shape[1])
    with nogil:
        for index in range(out.shape[0]):
            row_positions = &positions[rows[index], 0]
            for column in range(out.shape[1]):
                segment = find_segment(row_positions[column], last_segment)
                ends = &heights[column, segment]
                out[index, column] = ends[0] + (row_positions[column] - segment) * (ends[1] - ends[0])


def accumulate_heights(const float[:, ::1] positions, const int64_t[::1] rows,
                       const float[:, :] gradient, double[:, ::1] out):
    cdef Py_ssize_t index, column
    cdef int segment, last_segment = out.shape[1] - 2
    cdef double upper
    check_shapes(positions, rows, out, gradient.shape[0], gradient.shape[1])
    with nogil:
        for index in range(gradient.shape[0]):
            for column in range(gradient.shape[1]):
                segment = find_segment(positions[rows[index], column], last_segment)
                upper = (positions[rows[index], column] - segment) * <double>gradient[index, column]
                out[column, segment] += gradient[index, column] - upper
                out[column, segment + 1] += upper
