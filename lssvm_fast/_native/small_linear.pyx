"""A whole small linear fit in one call: the moments of the rows, then Newton's method.

The equations are those of solvers/primal/newton.py. Only well-conditioned systems are solved.
"""
from libc.math cimport fabs, isfinite, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack
from scipy.linalg.cython_blas cimport blas_int

from .core cimport lssvm_loops
from .loops cimport Scratch, loops_for
from .views cimport get_doubles, require

import numpy as np

from .loops import RowSums

cdef object empty = np.empty, zeros = np.zeros

cdef enum:
    STEP_COUNT = 2  # the second corrects the rounding of the first


cdef struct System:
    blas_int d
    double ridge
    double *matrix  # the centered scatter, (d, d)
    double *magnitude  # the sums of squares whose rounding is in the matrix
    double *mean
    double *cross
    double *factor  # (d, d)
    double *spare  # (d, d)


cdef bint factor_system(System *system, double max_condition, void *panel) noexcept:
    """Factor H = matrix + ridge; False unless Σ magnitude_j (H⁻¹)_jj ≤ max_condition."""
    cdef blas_int d = system.d, info = 0
    cdef Py_ssize_t i, j
    cdef double condition = 0
    cdef const lssvm_loops *loops = loops_for(8)
    memcpy(system.factor, system.matrix, d * d * sizeof(double))
    for j in range(d):
        system.factor[j * d + j] += system.ridge
        condition += system.magnitude[j] / system.ridge
    if not (isfinite(condition) and loops.factor_rows(system.factor, d, d, system.factor, d, d, panel)):
        return False
    if condition <= max_condition:  # as H⁻¹ ≤ 1 / ridge
        return True
    memcpy(system.spare, system.factor, d * d * sizeof(double))
    lapack.dtrtri(b"U", b"N", &d, system.spare, &d, &info)
    condition = 0
    for i in range(d):
        for j in range(i + 1):
            condition += system.magnitude[j] * system.spare[i * d + j] * system.spare[i * d + j]
    return condition * d <= max_condition


cdef void take_newton_steps(System *system, double y_scatter, double *coef, double *objective) noexcept:
    """Solve H coef = cross from coef = 0, and add to `objective` its value after each step."""
    cdef blas_int d = system.d, increment = 1
    cdef double *step = system.spare
    cdef double one = 1, minus_one = -1, gain = 0
    cdef Py_ssize_t iteration, j
    memset(coef, 0, d * sizeof(double))
    for iteration in range(STEP_COUNT):
        for j in range(d):
            step[j] = system.cross[j] - system.ridge * coef[j]
        if iteration:
            blas.dgemv(b"N", &d, &d, &minus_one, system.matrix, &d, coef, &increment, &one, step, &increment)
        # To Fortran, the row-major factor is an upper one.
        blas.dtrsv(b"U", b"T", b"N", &d, system.factor, &d, step, &increment)
        for j in range(d):
            gain += step[j] * step[j]
        blas.dtrsv(b"U", b"N", b"N", &d, system.factor, &d, step, &increment)
        for j in range(d):
            coef[j] += step[j]
        objective[iteration + 1] += max(y_scatter - gain, 0) / 2


def fit_small_linear(X, Y, weights, codes, Py_ssize_t group_count, double ridge,
                     double max_condition, double max_mean_term):
    cdef Py_ssize_t d = X.shape[1], target_count = Y.shape[1], size = d + target_count
    require(d > 0 and (group_count == 1) == (target_count > 0), "expected either targets or classes")
    sums = RowSums(group_count, size)
    sums.add(X, Y, weights, codes)
    cdef Py_ssize_t stride = sums.products.shape[1], g, h, i, j, output
    cdef Py_ssize_t output_count = target_count or group_count * (group_count - 1) // 2
    moments = (sums.totals, sums.origins, empty((group_count, size)), empty((group_count, size, size)))
    cdef const double *products = get_doubles(sums.products, group_count * stride * stride)
    cdef const double *weight = get_doubles(moments[0], group_count)
    cdef const double *origin = get_doubles(moments[1], group_count * size)
    cdef double *offset = get_doubles(moments[2], group_count * size)
    cdef double *scatter = get_doubles(moments[3], group_count * size * size)
    cdef const double *raw
    for g in range(group_count):
        if not weight[g] > 0:
            return None
        raw = products + g * stride * stride
        for i in range(size):
            offset[g * size + i] = raw[size * stride + i] / weight[g]
            for j in range(i + 1):
                scatter[(g * size + i) * size + j] = scatter[(g * size + j) * size + i] = (
                    raw[i * stride + j] - raw[size * stride + i] * offset[g * size + j])

    results = (empty((d, output_count)), empty(output_count), zeros(STEP_COUNT + 1))
    cdef double *all_coefs = get_doubles(results[0], d * output_count)
    cdef double *intercept = get_doubles(results[1], output_count)
    cdef double *objective = get_doubles(results[2], STEP_COUNT + 1)
    cdef Scratch panel = Scratch(8 * loops_for(8).panel * d), work = Scratch(8 * d * (3 * d + 4))
    cdef double *coef = <double *>work.data
    cdef System system = System(d, ridge, coef + 4 * d, coef + d, coef + 2 * d, coef + 3 * d,
                                coef + d * (d + 4), coef + d * (2 * d + 4))
    cdef double total = weight[0], y_mean = 0, y_scatter = 0, pair_weight, difference
    g = h = 0
    for output in range(output_count):
        if target_count:
            i = d + output
            y_mean = origin[i] + offset[i]
            y_scatter = scatter[i * size + i]
            for j in range(d):
                system.cross[j] = scatter[i * size + j]
                system.mean[j] = origin[j] + offset[j]
                system.magnitude[j] = products[j * stride + j]
                if output == 0:
                    memcpy(system.matrix + j * d, scatter + j * size, d * sizeof(double))
        else:
            # The next pair of classes: g has the target -1, and h has +1.
            g, h = (g, h + 1) if h + 1 < group_count else (g + 1, g + 2)
            total = weight[g] + weight[h]
            pair_weight = weight[g] / total * weight[h]
            y_mean = (weight[h] - weight[g]) / total
            y_scatter = 4 * pair_weight
            for i in range(d):
                difference = (origin[h * d + i] - origin[g * d + i]) + (offset[h * d + i] - offset[g * d + i])
                system.spare[i] = difference
                system.cross[i] = 2 * pair_weight * difference
                system.mean[i] = origin[g * d + i] + offset[g * d + i] + weight[h] / total * difference
                system.magnitude[i] = (products[(g * stride + i) * stride + i]
                                       + products[(h * stride + i) * stride + i]
                                       + pair_weight * difference * difference)
            for i in range(d):
                difference = pair_weight * system.spare[i]
                for j in range(d):
                    system.matrix[i * d + j] = (scatter[(g * d + i) * d + j] + scatter[(h * d + i) * d + j]
                                                + difference * system.spare[j])
        if not isfinite(y_scatter):
            return None
        if (output == 0 or not target_count) and not factor_system(&system, max_condition, panel.data):
            return None
        objective[0] += (y_scatter + total * y_mean * y_mean) / 2
        take_newton_steps(&system, y_scatter, coef, objective)
        intercept[output] = y_mean
        for j in range(d):
            if not fabs(coef[j] * system.mean[j]) <= max_mean_term * sqrt(y_scatter / total):
                return None
            all_coefs[j * output_count + output] = coef[j]
            intercept[output] -= coef[j] * system.mean[j]
    return results[0].T, results[1], results[2], moments
