"""Binds the loop of linear predictions."""
from .core cimport LSSVM_ALIGN, lssvm_affine, lssvm_table
from .loops cimport Scratch, as_table, loops_for
from .views cimport Matrix, get_doubles, require, view

import numpy as np

from .loops import aligned_zeros


cdef class Affine:
    cdef lssvm_affine function
    cdef Py_ssize_t features
    cdef object owned

    def __cinit__(self, coef, origin, offset):
        cdef Py_ssize_t output_count = len(coef), d = coef.shape[1]
        cdef Py_ssize_t stride = 1 if output_count == 1 else (output_count + 7) // 8 * 8
        padded = aligned_zeros((d + 1, stride))
        padded[:d, :output_count], padded[d, :output_count] = coef.T, offset
        self.features, self.owned = d, (padded, np.array(origin, np.float64))
        cdef double *first = get_doubles(padded, (d + 1) * stride)
        self.function = lssvm_affine(get_doubles(self.owned[1], d), first, first + d * stride,
                                     output_count, stride)

    def __call__(self, X):
        cdef Matrix x = view(X)
        require(x.cols == self.features, "the columns do not match")
        cdef lssvm_table table = as_table(x)
        cdef const lssvm_affine *function = &self.function
        result = np.empty((x.rows, function.output_count))
        cdef double *out = get_doubles(result, x.rows * function.output_count)
        cdef void *scratch_data = NULL
        cdef Scratch scratch
        if function.output_count > 1:
            scratch = Scratch(8 * min(x.rows, LSSVM_ALIGN) * (function.stride + x.cols))
            scratch_data = scratch.data
        loops = loops_for(8)
        with nogil:
            loops.apply_affine(function, &table, x.rows, out, <double *>scratch_data)
        return result
