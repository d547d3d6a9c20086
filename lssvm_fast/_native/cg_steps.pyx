"""Small steps on stacks of quadratics, for which NumPy would take a dozen calls and passes each."""
from .views cimport get_doubles, require

import numpy as np

cdef object make_contiguous = np.ascontiguousarray, empty = np.empty, zeros = np.zeros


cdef double compute_dot(const double *a, const double *b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t j, lane
    cdef double lanes[4]
    lanes[:] = [0, 0, 0, 0]
    for j in range(count // 4):
        for lane in range(4):
            lanes[lane] += a[4 * j + lane] * b[4 * j + lane]
    for j in range(count - count % 4, count):
        lanes[0] += a[j] * b[j]
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


def compute_dots(a, b):
    a, b, shape = make_contiguous(a), make_contiguous(b), a.shape
    result = empty(shape[:len(shape) - 1])
    cdef Py_ssize_t d = shape[len(shape) - 1], count = result.size, others = b.size // d, row
    require(others > 0 and count % others == 0, "the vectors do not match")
    cdef const double *left = get_doubles(a, count * d)
    cdef const double *right = get_doubles(b, others * d)
    cdef double *out = get_doubles(result, count)
    for row in range(count):
        out[row] = compute_dot(left + row * d, right + row // (count // others) * d, d)
    return result


cdef class ConjugateGradientState:
    """The vectors and scalars of linalg/conjugate_gradients.py, for each of many quadratics."""
    cdef readonly object solution, residual, direction, decrement, curvature, gain, allowed
    cdef readonly Py_ssize_t active_count
    cdef readonly double total_gain
    cdef object last_products
    cdef double *x
    cdef double *r
    cdef double *p
    cdef double *decrements
    cdef double *curvatures
    cdef double *gains
    cdef double *bounds
    cdef unsigned char[::1] is_converged
    cdef Py_ssize_t count, d

    def __cinit__(self, solution, residual, preconditioned):
        shape = residual.shape
        scalar_shape = shape[:len(shape) - 1]
        self.solution = solution
        self.residual = residual
        self.direction = zeros(shape)
        self.last_products = self.direction  # unused while the curvatures are 0
        self.decrement = zeros(scalar_shape)
        self.curvature = zeros(scalar_shape)
        self.gain = zeros(scalar_shape)
        self.allowed = zeros(scalar_shape)
        self.count = self.active_count = self.gain.size
        self.d = shape[len(scalar_shape)]
        self.is_converged = zeros(self.count, np.uint8)
        self.x = get_doubles(solution, self.count * self.d)
        self.r = get_doubles(residual, self.count * self.d)
        self.p = get_doubles(self.direction, self.count * self.d)
        self.decrements = get_doubles(self.decrement, self.count)
        self.curvatures = get_doubles(self.curvature, self.count)
        self.gains = get_doubles(self.gain, self.count)
        self.bounds = get_doubles(self.allowed, self.count)
        self.update_direction(preconditioned)

    def update_direction(self, preconditioned):
        preconditioned = make_contiguous(preconditioned)
        cdef const double *z = get_doubles(preconditioned, self.count * self.d)
        cdef const double *product = get_doubles(self.last_products, self.count * self.d)
        cdef Py_ssize_t row, j, start
        cdef double beta
        with nogil:
            for row in range(self.count):
                start = row * self.d
                if self.is_converged[row]:
                    self.decrements[row] = 0
                    continue
                self.decrements[row] = compute_dot(self.r + start, z + start, self.d)
                beta = 0
                if self.curvatures[row] > 0:
                    beta = -compute_dot(z + start, product + start, self.d) / self.curvatures[row]
                for j in range(start, start + self.d):
                    self.p[j] = z[j] + beta * self.p[j]

    def take_step(self, products):
        self.last_products = make_contiguous(products)
        cdef const double *product = get_doubles(self.last_products, self.count * self.d)
        cdef Py_ssize_t row, j, start
        cdef double curvature, slope, length
        self.total_gain = 0
        with nogil:
            for row in range(self.count):
                start = row * self.d
                curvature = self.curvatures[row] = compute_dot(self.p + start, product + start, self.d)
                if self.decrements[row] != 0 and curvature > 0:
                    slope = compute_dot(self.r + start, self.p + start, self.d)
                    if self.is_converged[row]:  # the curvature may be rounding alone
                        curvature = max(curvature, abs(slope))
                    length = slope / curvature
                    for j in range(start, start + self.d):
                        self.x[j] += length * self.p[j]
                        self.r[j] -= length * product[j]
                    self.gains[row] += length * slope
                self.total_gain += self.gains[row]

    def mark_converged(self, errors, floors, double precision):
        cdef const double *error = get_doubles(errors, self.count)
        cdef const double *floor = get_doubles(floors, self.count)
        cdef Py_ssize_t row
        self.active_count = 0
        for row in range(self.count):
            self.bounds[row] = precision * (self.gains[row] + floor[row])
            self.is_converged[row] |= error[row] <= self.bounds[row]
            self.active_count += not self.is_converged[row]


def mirror_rows(double[:, :, :] stack, Py_ssize_t start, Py_ssize_t stop,
                const double[:, :] vectors=None, const double[:] factors=None):
    cdef Py_ssize_t size = stack.shape[1], g, i, j
    cdef bint adds = vectors is not None
    cdef double left
    require(stack.shape[2] == size and 0 <= start <= stop <= size, "expected rows of square matrices")
    require(not adds or (factors is not None and vectors.shape[1] == size
                         and vectors.shape[0] == factors.shape[0] == stack.shape[0]),
            "the vectors do not match")
    with nogil:
        for g in range(stack.shape[0]):
            for i in range(start, stop if adds else start):
                left = factors[g] * vectors[g, i]
                for j in range(i + 1):
                    stack[g, i, j] += left * vectors[g, j]
            for j in range(stop):
                for i in range(max(start, j + 1), stop):
                    stack[g, j, i] = stack[g, i, j]
