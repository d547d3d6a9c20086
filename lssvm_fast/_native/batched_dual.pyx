"""Solves many small dual systems, each on some rows of one stored kernel matrix."""
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack
from scipy.linalg.cython_blas cimport blas_int

from .core cimport lssvm_flush_subnormals, lssvm_loops, lssvm_restore_subnormals
from .loops cimport Scratch, loops_for
from .views cimport require

import numpy as np


def solve_subsets(double[:, ::1] K, const double[::1] ridge, const int64_t[::1] rows,
                  const int64_t[::1] starts, const double[:, :] targets):
    cdef Py_ssize_t count = starts.shape[0] - 1, largest = 0, s, i, t, first, anchor
    cdef blas_int target_count = targets.shape[1], columns = target_count + 1, n, info = 0, step = 1
    require(K.shape[0] == K.shape[1] == ridge.shape[0] and count >= 0 and starts[0] == 0
            and starts[count] == rows.shape[0] == targets.shape[0], "systems do not fit the kernel")
    for s in range(count):
        require(starts[s] < starts[s + 1], "a system has no rows")
        largest = max(largest, starts[s + 1] - starts[s])
    for i in range(rows.shape[0]):
        require(0 <= rows[i] < K.shape[0], "a row is out of range")
    results = (np.zeros((rows.shape[0], target_count)), np.zeros((rows.shape[0], target_count)),
               np.zeros((count, target_count)), np.empty(count))
    cdef double[:, ::1] alpha = results[0], outputs = results[1], intercept = results[2]
    cdef double[::1] relative_residual = results[3]
    cdef double max_diagonal = 0, min_ridge = INFINITY, total_weight = 0, residual, spread
    for i in range(K.shape[0]):
        max_diagonal = max(max_diagonal, K[i, i])
        min_ridge = min(min_ridge, ridge[i])
        total_weight += 1 / ridge[i]
    # A second matrix would make the allocator fetch new pages for every fit.
    cdef bint in_place = count == 1 and largest == K.shape[0]
    cdef double[::1] work = np.empty(largest * (2 * columns + (0 if in_place else largest)))
    cdef double *solved = &work[0]
    cdef double *sums = solved + largest * columns
    cdef double *diagonal = sums + largest * target_count
    cdef double *A = &K[0, 0] if in_place else diagonal + largest
    cdef const lssvm_loops *loops = loops_for(8)
    cdef Scratch panel = Scratch(8 * loops.panel * largest)
    cdef const int64_t *indices
    cdef double total, b, mean, fitted, one = 1, zero = 0
    with nogil:
        mode = lssvm_flush_subnormals()
        for s in range(count):
            first, n = starts[s], starts[s + 1] - starts[s]
            indices = &rows[first]
            if not in_place:
                gather_submatrix(K, indices, n, A)
            # Targets are taken relative to that of the heaviest row, which is a typical one.
            anchor = first
            for i in range(n):
                if ridge[indices[i]] < ridge[rows[anchor]]:
                    anchor = first + i
            for i in range(n):
                diagonal[i] = A[i * n + i]
                A[i * n + i] += ridge[indices[i]]
                solved[i] = 1
                for t in range(target_count):
                    solved[(t + 1) * n + i] = targets[first + i, t] - targets[anchor, t]
            if not loops.factor_rows(A, n, n, A, n, n, panel.data):
                relative_residual[s] = INFINITY
                continue
            relative_residual[s] = 0
            # To Fortran, the row-major factor is an upper one.
            if target_count < 3:
                for t in range(columns):
                    blas.dtrsv(b"U", b"T", b"N", &n, A, &n, solved + t * n, &step)
                    blas.dtrsv(b"U", b"N", b"N", &n, A, &n, solved + t * n, &step)
            else:
                lapack.dpotrs(b"U", &n, &columns, A, &n, solved, &n, &info)
            total = sum_values(solved, n)
            for t in range(target_count):
                b = intercept[s, t] = sum_values(solved + (t + 1) * n, n) / total
                for i in range(n):
                    solved[(t + 1) * n + i] -= b * solved[i]
                    alpha[first + i, t] = solved[(t + 1) * n + i]
            # The factor left the other triangle alone, so only the diagonal needs restoring.
            for i in range(n):
                A[i * n + i] = diagonal[i]
            if target_count == 1:
                blas.dsymv(b"L", &n, &one, A, &n, solved + n, &step, &zero, sums, &step)
            else:
                blas.dsymm(b"L", b"L", &n, &target_count, &one, A, &n, solved + n, &n, &zero, sums, &n)
            for t in range(target_count):
                mean = sum_values(sums + t * n, n) / n
                residual = spread = 0
                for i in range(n):
                    fitted = sums[t * n + i]
                    spread = max(spread, fabs(fitted - mean))
                    outputs[first + i, t] = fitted + intercept[s, t] + targets[anchor, t]
                    fitted += intercept[s, t] + ridge[indices[i]] * alpha[first + i, t]
                    b = fabs(targets[first + i, t] - targets[anchor, t] - fitted)
                    residual = max(residual, b) if b == b else INFINITY
                if residual > 0:
                    residual = residual / spread if 0 < spread < INFINITY else INFINITY
                    relative_residual[s] = max(relative_residual[s], residual)
                intercept[s, t] += targets[anchor, t]
        lssvm_restore_subnormals(mode)
    return (*results, max_diagonal / min_ridge, max_diagonal * total_weight)


cdef void gather_submatrix(const double[:, ::1] K, const int64_t *rows, Py_ssize_t n, double *out) noexcept nogil:
    """out = K[rows][:, rows], copied by runs of neighbouring columns."""
    cdef Py_ssize_t i, stop, start = 0
    while start < n:
        stop = start + 1
        while stop < n and rows[stop] == rows[stop - 1] + 1:
            stop += 1
        for i in range(n):
            memcpy(out + i * n + start, &K[rows[i], rows[start]], (stop - start) * sizeof(double))
        start = stop


cdef double sum_values(const double *values, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += values[i]
    return total
