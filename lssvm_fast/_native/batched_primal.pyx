"""Builds, factors and solves stacks of small systems, where NumPy would take dozens of calls."""
from libc.math cimport sqrt
from libc.string cimport memcpy
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack
from scipy.linalg.cython_blas cimport blas_int

from .core cimport lssvm_loops
from .loops cimport Scratch, loops_for
from .views cimport get_doubles, require

import numpy as np

cdef object empty = np.empty, zeros = np.zeros


cdef void add_product(char *form, blas_int rows, blas_int cols, blas_int depth, const double *A,
                      const double *B, double *out) noexcept nogil:
    """out += A B, or Aᵀ B if `form` is "T", for row-major matrices."""
    cdef blas_int step = rows if form[0] == b"T" else depth
    cdef double one = 1
    blas.dgemm(b"N", form, &cols, &rows, &depth, &one, <double *>B, &cols, <double *>A, &step,
               &one, out, &cols)


def pool_groups(weights, origins, offsets, const double[:, :, :] scatters,
                const Py_ssize_t[:, :] groups, targets):
    cdef Py_ssize_t count = groups.shape[0], members = groups.shape[1], outputs = targets.shape[1]
    cdef Py_ssize_t k = scatters.shape[0], d = scatters.shape[1], s, m, g, i, j, heaviest
    require(scatters.shape[2] == d and members > 0, "expected square matrices, and some groups")
    for s in range(count):
        for m in range(members):
            require(0 <= groups[s, m] < k, "a group index is out of range")
    cdef const double *group_weight = get_doubles(weights, k)
    cdef const double *group_origin = get_doubles(origins, k * d)
    cdef const double *group_offset = get_doubles(offsets, k * d)
    cdef const double *target = get_doubles(targets, count * outputs * members)
    pooled = (zeros((count, d, d)), zeros((count, outputs, d)), zeros((count, 1, d)),
              empty((count, d)), zeros((count, d)), zeros((count, outputs)),
              zeros((count, outputs)), zeros(count))
    cdef double *matrix = get_doubles(pooled[0], count * d * d)
    cdef double *cross = get_doubles(pooled[1], count * outputs * d)
    cdef double *magnitude = get_doubles(pooled[2], count * d)
    cdef double *origin = get_doubles(pooled[3], count * d)
    cdef double *offset = get_doubles(pooled[4], count * d)
    cdef double *y_mean = get_doubles(pooled[5], count * outputs)
    cdef double *y_scatter = get_doubles(pooled[6], count * outputs)
    cdef double *weight = get_doubles(pooled[7], count)
    work = empty(members * (2 * d + outputs))
    cdef double *differences = get_doubles(work, members * (2 * d + outputs))
    cdef double *weighted = differences + members * d
    cdef double *y_differences = weighted + members * d
    cdef double fraction
    with nogil:
        for s in range(count):
            heaviest = groups[s, 0]
            for m in range(members):
                g = groups[s, m]
                weight[s] += group_weight[g]
                if group_weight[g] > group_weight[heaviest]:
                    heaviest = g
            memcpy(origin, group_origin + heaviest * d, d * sizeof(double))
            for m in range(members):
                g = groups[s, m]
                fraction = group_weight[g] / weight[s] if weight[s] > 0 else 0
                for j in range(d):
                    differences[m * d + j] = (group_origin[g * d + j] - origin[j]) + group_offset[g * d + j]
                    offset[j] += fraction * differences[m * d + j]
                    magnitude[j] += group_weight[g] * (group_offset[g * d + j] * group_offset[g * d + j])
                for i in range(outputs):
                    y_mean[i] += fraction * target[i * members + m]
            for m in range(members):
                g = groups[s, m]
                for j in range(d):
                    differences[m * d + j] -= offset[j]
                    weighted[m * d + j] = group_weight[g] * differences[m * d + j]
                for i in range(outputs):
                    fraction = y_differences[i * members + m] = target[i * members + m] - y_mean[i]
                    y_scatter[i] += group_weight[g] * fraction * fraction
                for i in range(d):
                    add_row(&scatters[g, i, 0], scatters.strides[2] // 8, d, matrix + i * d)
            add_product(b"T", d, d, members, differences, weighted, matrix)
            add_product(b"N", outputs, d, members, y_differences, weighted, cross)
            for j in range(d):
                magnitude[j] += matrix[j * d + j]
            matrix, cross, target = matrix + d * d, cross + outputs * d, target + outputs * members
            magnitude, origin, offset = magnitude + d, origin + d, offset + d
            y_mean, y_scatter = y_mean + outputs, y_scatter + outputs
    return pooled


cdef inline void add_row(const double *row, Py_ssize_t step, Py_ssize_t d, double *out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(d):
        out[j] += row[j * step]


cdef class Factors:
    """The Cholesky factor of each matrix + diag(ridge)."""
    cdef object stack
    cdef double *lower
    cdef Py_ssize_t count, d
    cdef readonly bint are_definite

    def __cinit__(self, matrices, ridges):
        cdef Py_ssize_t count = len(matrices), d = matrices.shape[1], s, j
        self.stack, self.count, self.d, self.are_definite = matrices.copy(), count, d, True
        cdef double *A = get_doubles(self.stack, count * d * d)
        cdef const double *ridge = get_doubles(ridges, count * d)
        cdef const lssvm_loops *loops = loops_for(8)
        cdef Scratch panel = Scratch(8 * loops.panel * d)
        self.lower = A
        with nogil:
            for s in range(count):
                for j in range(d):
                    A[j * d + j] += ridge[s * d + j]
                if not loops.factor_rows(A, d, d, A, d, d, panel.data):
                    self.are_definite = False
                A += d * d

    def solve(self, rows):
        solution = rows.copy()
        cdef blas_int d = self.d, rhs_count = rows.shape[1], info = 0
        cdef double *x = get_doubles(solution, self.count * rhs_count * d)
        cdef double *L
        cdef Py_ssize_t s, t
        with nogil:
            for s in range(self.count):
                L = self.lower + s * d * d
                if rhs_count > 3:  # to Fortran, the row-major factor is an upper one
                    lapack.dpotrs(b"U", &d, &rhs_count, L, &d, x + s * rhs_count * d, &d, &info)
                    continue
                for t in range(rhs_count):
                    solve_factored(L, d, x + (s * rhs_count + t) * d)
        return solution


cdef inline void solve_factored(double *L, blas_int d, double *x) noexcept nogil:
    cdef blas_int step = 1
    blas.dtrsv(b"U", b"T", b"N", &d, L, &d, x, &step)
    blas.dtrsv(b"U", b"N", b"N", &d, L, &d, x, &step)


def store_outputs(equations, solutions, const Py_ssize_t[:, :] output_indices, common_origin,
                   coefs, offsets, y_deviations):
    cdef Py_ssize_t count = output_indices.shape[0], outputs = output_indices.shape[1], total = len(coefs)
    cdef Py_ssize_t d = len(common_origin), s, t, j, output
    cdef const double *origin = get_doubles(equations.origin, count * d)
    cdef const double *offset = get_doubles(equations.offset, count * d)
    cdef const double *y_mean = get_doubles(equations.y_mean, count * outputs)
    cdef const double *y_scatter = get_doubles(equations.y_scatter, count * outputs)
    cdef const double *weight = get_doubles(equations.weight, count)
    cdef const double *common = get_doubles(common_origin, d)
    cdef const double *coef = get_doubles(solutions, count * outputs * d)
    cdef double *all_coefs = get_doubles(coefs, total * d)
    cdef double *all_offsets = get_doubles(offsets, total)
    cdef double *deviations = get_doubles(y_deviations, total)
    cdef double value_at_mean, about_mean = 0, of_means = 0
    for s in range(count):
        for t in range(s * outputs, (s + 1) * outputs):
            output, value_at_mean = output_indices[s, t - s * outputs], 0
            require(0 <= output < total, "an output index is out of range")
            memcpy(all_coefs + output * d, coef + t * d, d * sizeof(double))
            for j in range(d):
                value_at_mean += coef[t * d + j] * ((origin[s * d + j] - common[j]) + offset[s * d + j])
            all_offsets[output] = y_mean[t] - value_at_mean
            deviations[output] = sqrt(y_scatter[t] / weight[s]) if weight[s] > 0 else 0
            about_mean += y_scatter[t]
            of_means += weight[s] * y_mean[t] * y_mean[t]
    return about_mean, of_means
