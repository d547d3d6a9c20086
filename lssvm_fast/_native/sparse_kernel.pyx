"""Kernel entries and gradients from the columns that two sparse rows share."""
from libc.math cimport fabs
from libc.stdint cimport int64_t

from .core cimport *
from .loops cimport loops_for, parse_formula
from .views cimport require


cdef struct Compressed:
    const int64_t *starts
    const int64_t *indices
    const double *values
    const double *norms
    Py_ssize_t norm_count


cdef Compressed view_compressed(matrix) except *:
    """Borrow the arrays of a scaled CSR or CSC matrix."""
    cdef const int64_t[::1] starts, indices
    cdef const double[::1] values, norms
    starts, indices, values, norms = matrix
    return Compressed(&starts[0], &indices[0], &values[0], &norms[0], norms.shape[0])


cdef double compute_squared_distance(const Compressed *left, Py_ssize_t i, const Compressed *right,
                                     Py_ssize_t j) noexcept nogil:
    """Merge two rows with sorted indices."""
    cdef int64_t a = left.starts[i], a_stop = left.starts[i + 1]
    cdef int64_t b = right.starts[j], b_stop = right.starts[j + 1]
    cdef double total = 0, difference
    cdef bint takes_left, takes_right
    while a < a_stop or b < b_stop:
        takes_left = b == b_stop or (a < a_stop and left.indices[a] <= right.indices[b])
        takes_right = a == a_stop or (b < b_stop and right.indices[b] <= left.indices[a])
        difference = (left.values[a] if takes_left else 0) - (right.values[b] if takes_right else 0)
        total += difference * difference
        a += takes_left
        b += takes_right
    return total


def fill_sparse_block(queries, Py_ssize_t first_row, centers, center_columns,
                      Py_ssize_t first_center, tuple formula, double[:, ::1] out):
    cdef Compressed rows = view_compressed(queries), by_row = view_compressed(centers)
    cdef Compressed by_column = view_compressed(center_columns)
    cdef lssvm_kernel kernel = parse_formula(formula)
    cdef Py_ssize_t i, a, b, j, column, low, high, stop, middle, width = out.shape[1]
    cdef double value, other, bias
    cdef double factor = 2 if kernel.distance == LSSVM_SQUARED_EUCLIDEAN else 1
    cdef bint is_product = kernel.distance == LSSVM_PRODUCT
    cdef bint is_manhattan = kernel.distance == LSSVM_MANHATTAN
    cdef double *line
    cdef const lssvm_loops *loops = loops_for(sizeof(double))
    require(0 <= first_row <= rows.norm_count - out.shape[0]
            and 0 <= first_center <= by_row.norm_count - width, "rows do not fit the output")
    cdef const double *norms = by_row.norms + first_center
    with nogil:
        mode = lssvm_flush_subnormals()
        for i in range(first_row, first_row + out.shape[0]):
            line, bias = &out[i - first_row, 0], -rows.norms[i]
            for j in range(width):
                line[j] = 0 if is_product else bias - norms[j]
            for a in range(rows.starts[i], rows.starts[i + 1]):
                value, column = factor * rows.values[a], rows.indices[a]
                low = by_column.starts[column]
                high = stop = by_column.starts[column + 1]
                while first_center and low < high:
                    middle = (low + high) // 2
                    if by_column.indices[middle] < first_center:
                        low = middle + 1
                    else:
                        high = middle
                for b in range(low, stop):
                    j, other = by_column.indices[b] - first_center, by_column.values[b]
                    if j >= width:
                        break
                    if is_manhattan:
                        line[j] += fabs(value) + fabs(other) - fabs(value - other)
                    else:
                        line[j] += value * other
            if LSSVM_HAS_CUSP(kernel.radial):
                for j in range(width):
                    if line[j] * <int>LSSVM_NEAR_DUPLICATE_RATIO > bias - norms[j]:
                        line[j] = -compute_squared_distance(&rows, i, &by_row, first_center + j)
            loops.apply_radial(&kernel, line, width)
        lssvm_restore_subnormals(mode)


cdef inline double differentiate_term(lssvm_distance distance, double x, double z) noexcept nogil:
    if distance == LSSVM_PRODUCT:
        return z
    return 2 * (x - z) if distance == LSSVM_SQUARED_EUCLIDEAN else <int>(x > z) - <int>(x < z)


def fill_sparse_gradient(const double[:, ::1] queries, centers, const double[:, ::1] weights,
                         tuple formula, double[:, :] out):
    cdef Compressed by_row = view_compressed(centers)
    cdef lssvm_distance distance = parse_formula(formula).distance
    cdef Py_ssize_t i, j, b, m
    cdef double total, x
    require(out.shape[0] == queries.shape[0] == weights.shape[0]
            and out.shape[1] == queries.shape[1] and weights.shape[1] == by_row.norm_count,
            "queries, weights and output do not match")
    with nogil:
        for i in range(out.shape[0]):
            total = 0
            for j in range(weights.shape[1]):
                total += weights[i, j]
            # First as if every center were 0; then each stored value corrects its own term.
            for m in range(out.shape[1]):
                out[i, m] = total * differentiate_term(distance, queries[i, m], 0)
            for j in range(weights.shape[1]):
                for b in range(by_row.starts[j], by_row.starts[j + 1]):
                    m = by_row.indices[b]
                    x = queries[i, m]
                    out[i, m] += weights[i, j] * (differentiate_term(distance, x, by_row.values[b])
                                                  - differentiate_term(distance, x, 0))
