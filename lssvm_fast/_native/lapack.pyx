"""SciPy's BLAS and LAPACK, in place on row-major views and without the GIL.

Fortran sees a row-major matrix as its transpose, so operands swap and "lower" is "U".
"""
from libc.string cimport memset
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack
from scipy.linalg.cython_blas cimport blas_int

from .core cimport lssvm_flush_subnormals, lssvm_loops, lssvm_restore_subnormals
from .loops cimport Scratch, loops_for
from .views cimport Matrix, require, view, view_rows

import numpy as np


cdef inline bint is_row_major(Matrix m) noexcept nogil:
    return m.col_step == 1 and m.row_step >= m.cols


cdef inline blas_int get_leading_dimension(Matrix m) noexcept nogil:
    return max(1, m.row_step) if is_row_major(m) else m.col_step


cdef inline Matrix take_block(Matrix m, Py_ssize_t row_start, Py_ssize_t row_stop,
                              Py_ssize_t col_start, Py_ssize_t col_stop) noexcept nogil:
    m.data += (row_start * m.row_step + col_start * m.col_step) * m.itemsize
    m.rows = row_stop - row_start
    m.cols = col_stop - col_start
    return m


cdef inline Matrix transpose_matrix(Matrix m) noexcept nogil:
    return Matrix(m.data, m.cols, m.rows, m.col_step, m.row_step, m.itemsize)


cdef Matrix view_operand(array, bint writable=False) except *:
    cdef Matrix m = view(array, writable)
    require(is_row_major(m) or ((m.row_step == 1 or m.rows == 1) and m.col_step >= m.rows),
            "no contiguous axis")
    return m


cdef Matrix view_square(array, bint writable=True) except *:
    cdef Matrix m = view(array, writable)
    require(m.rows == m.cols and m.col_step == 1, "expected a square, row-major matrix")
    return m


cdef void call_gemm(Matrix a, Matrix b, Matrix c, double factor) noexcept nogil:
    cdef blas_int m = b.cols, n = a.rows, k = a.cols, step = b.row_step
    cdef blas_int lda = get_leading_dimension(a), ldb = get_leading_dimension(b), ldc = c.row_step
    cdef char a_form = b"N" if is_row_major(a) else b"T"
    cdef char b_form = b"N" if is_row_major(b) else b"T"
    cdef double one = 1
    cdef float one32 = 1, factor32 = factor
    if m == 0 or n == 0 or k == 0:
        return
    # A product with one vector reads A once; gemm would pack it first.
    cdef char vector_form = b"T" if is_row_major(a) else b"N"
    cdef blas_int inner = k if is_row_major(a) else n, outer = n if is_row_major(a) else k
    if m == 1 and a.itemsize == 8:
        blas.dgemv(&vector_form, &inner, &outer, &factor, <double *>a.data, &lda,
                   <double *>b.data, &step, &one, <double *>c.data, &ldc)
    elif m == 1:
        blas.sgemv(&vector_form, &inner, &outer, &factor32, <float *>a.data, &lda,
                   <float *>b.data, &step, &one32, <float *>c.data, &ldc)
    elif a.itemsize == 8:
        blas.dgemm(&b_form, &a_form, &m, &n, &k, &factor, <double *>b.data, &ldb,
                   <double *>a.data, &lda, &one, <double *>c.data, &ldc)
    else:
        blas.sgemm(&b_form, &a_form, &m, &n, &k, &factor32, <float *>b.data, &ldb,
                   <float *>a.data, &lda, &one32, <float *>c.data, &ldc)


cdef void call_syrk(Matrix a, Matrix c, double factor) noexcept nogil:
    cdef blas_int n = a.cols, k = a.rows, lda = get_leading_dimension(a), ldc = c.row_step
    cdef char form = b"N" if is_row_major(a) else b"T"
    cdef double one = 1
    cdef float one32 = 1, factor32 = factor
    if n == 0 or k == 0:
        return
    if a.itemsize == 8:
        blas.dsyrk(b"U", &form, &n, &k, &factor, <double *>a.data, &lda, &one, <double *>c.data, &ldc)
    else:
        blas.ssyrk(b"U", &form, &n, &k, &factor32, <float *>a.data, &lda, &one32, <float *>c.data, &ldc)


cdef void call_trsm(Matrix lower, Matrix b, bint transpose) noexcept nogil:
    cdef bint row_major = is_row_major(b) and b.cols > 1
    cdef char side = b"R" if row_major else b"L"
    cdef char form = b"T" if transpose == row_major else b"N"
    cdef blas_int m = b.cols if row_major else b.rows, n = b.rows if row_major else b.cols
    cdef blas_int ld = lower.row_step, ldb = get_leading_dimension(b), step = b.row_step
    cdef double one = 1
    cdef float one32 = 1
    if m == 0 or n == 0:
        return
    if b.cols == 1 and b.itemsize == 8:
        blas.dtrsv(b"U", &form, b"N", &m, <double *>lower.data, &ld, <double *>b.data, &step)
    elif b.cols == 1:
        blas.strsv(b"U", &form, b"N", &m, <float *>lower.data, &ld, <float *>b.data, &step)
    elif b.itemsize == 8:
        blas.dtrsm(&side, b"U", &form, b"N", &m, &n, &one, <double *>lower.data, &ld,
                   <double *>b.data, &ldb)
    else:
        blas.strsm(&side, b"U", &form, b"N", &m, &n, &one32, <float *>lower.data, &ld,
                   <float *>b.data, &ldb)


def add_product(A, B, out, double factor=1.0):
    cdef Matrix a = view_operand(A), b = view_operand(B)
    cdef Matrix c = view_rows(out, a.itemsize, a.rows, b.cols, True)
    require(a.cols == b.rows and a.itemsize == b.itemsize, "factors do not match")
    with nogil:
        mode = lssvm_flush_subnormals()
        call_gemm(a, b, c, factor)
        lssvm_restore_subnormals(mode)


def add_gram(A, out, double factor=1.0):
    cdef Matrix a = view_operand(A), c = view_rows(out, a.itemsize, a.cols, a.cols, True)
    with nogil:
        mode = lssvm_flush_subnormals()
        call_syrk(a, c, factor)
        lssvm_restore_subnormals(mode)


def solve_lower(L, B, bint transpose=False):
    cdef Matrix lower = view_square(L, False), b = view_operand(B, True)
    require(lower.rows == b.rows and lower.itemsize == b.itemsize, "right-hand sides do not match")
    with nogil:
        mode = lssvm_flush_subnormals()
        call_trsm(lower, b, transpose)
        lssvm_restore_subnormals(mode)


cdef class Strips:
    """Operations on runs of strips of a `BlockedLowerTriangle`, each with one release of the GIL."""
    cdef object buffer
    cdef Matrix storage
    cdef Py_ssize_t size, height, count

    def __cinit__(self, buffer, Py_ssize_t size, Py_ssize_t height):
        require(size > 0 and height > 0, "size and height must be positive")
        self.buffer = buffer
        self.storage = view(buffer, True)
        self.size = size
        self.height = height
        self.count = (size + height - 1) // height
        cdef Py_ssize_t last = self.count - 1
        require(self.storage.cols == 1 and self.storage.row_step == 1
                and self.storage.rows == height * height * last * (last + 1) // 2 + (size - last * height) * size,
                "the buffer does not hold these strips")

    cdef Matrix get_strip(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t start = index * self.height, stop = min(start + self.height, self.size)
        cdef Py_ssize_t offset = self.height * self.height * index * (index + 1) // 2
        cdef Py_ssize_t itemsize = self.storage.itemsize
        return Matrix(self.storage.data + offset * itemsize, stop - start, stop, stop, 1, itemsize)

    cdef int check_run(self, Py_ssize_t minimum, Py_ssize_t start, Py_ssize_t stop) except -1:
        return require(0 <= minimum <= start < stop <= self.count, "the strips are out of range")

    def update_tiles(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t stop):
        self.check_run(column, start, stop)
        cdef Matrix above = self.get_strip(column), strip, tile
        cdef Py_ssize_t left = column * self.height, index
        cdef Matrix right_factor = transpose_matrix(take_block(above, 0, above.rows, 0, left))
        with nogil:
            mode = lssvm_flush_subnormals()
            for index in range(start, stop):
                strip = self.get_strip(index)
                tile = take_block(strip, 0, strip.rows, left, above.cols)
                if index == column:
                    call_syrk(right_factor, tile, -1)
                else:
                    call_gemm(take_block(strip, 0, strip.rows, 0, left), right_factor, tile, -1)
            lssvm_restore_subnormals(mode)

    def factor_tiles(self, Py_ssize_t column, Py_ssize_t start, Py_ssize_t stop):
        self.check_run(column, start, stop)
        cdef Matrix above = self.get_strip(column), strip
        cdef const lssvm_loops *loops = loops_for(above.itemsize)
        cdef Scratch panel = Scratch(loops.panel * above.rows * above.itemsize)
        cdef Py_ssize_t offset = column * self.height * above.itemsize, index
        cdef bint is_definite = True
        with nogil:
            mode = lssvm_flush_subnormals()
            for index in range(start, stop):
                strip = self.get_strip(index)
                is_definite &= loops.factor_rows(strip.data + offset, strip.row_step, strip.rows,
                                                 above.data + offset, above.row_step, above.rows,
                                                 panel.data) != 0
            lssvm_restore_subnormals(mode)
        return is_definite

    def substitute(self, B, Py_ssize_t start, Py_ssize_t stop, bint transpose):
        self.check_run(0, start, stop)
        cdef Matrix b = view(B, True), strip, left, diagonal, earlier, current
        require(b.rows == self.size and b.itemsize == self.storage.itemsize and is_row_major(b),
                "right-hand sides do not match")
        cdef Py_ssize_t step, first
        with nogil:
            mode = lssvm_flush_subnormals()
            for step in range(stop - start):
                strip = self.get_strip(stop - 1 - step if transpose else start + step)
                first = strip.cols - strip.rows
                left = take_block(strip, 0, strip.rows, 0, first)
                diagonal = take_block(strip, 0, strip.rows, first, strip.cols)
                earlier = take_block(b, 0, first, 0, b.cols)
                current = take_block(b, first, strip.cols, 0, b.cols)
                if transpose:
                    call_trsm(diagonal, current, True)
                    call_gemm(transpose_matrix(left), current, earlier, -1)
                else:
                    call_gemm(left, earlier, current, -1)
                    call_trsm(diagonal, current, False)
            lssvm_restore_subnormals(mode)


def factor_with_pivots(A, double tolerance):
    cdef Matrix a = view_square(A)
    require(a.itemsize == 8 and a.rows > 0, "expected a float64 matrix")
    cdef blas_int n = a.rows, ld = a.row_step, rank = 0, info = 0
    pivots = np.empty(n, f"i{sizeof(blas_int)}")
    cdef blas_int[::1] order = pivots
    cdef double[::1] work = np.empty(2 * n)
    with nogil:
        lapack.dpstrf(b"U", &n, <double *>a.data, &ld, &order[0], &rank, &tolerance, &work[0], &info)
    return pivots[:rank] - 1


cdef void call_trmm(char *side, char *form, blas_int rows, blas_int cols, double factor, char *L,
                    blas_int ld, char *B, blas_int step, int itemsize) noexcept nogil:
    cdef float factor32 = factor
    if itemsize == 8:
        blas.dtrmm(side, b"U", form, b"N", &cols, &rows, &factor, <double *>L, &ld,
                   <double *>B, &step)
    else:
        blas.strmm(side, b"U", form, b"N", &cols, &rows, &factor32, <float *>L, &ld,
                   <float *>B, &step)


def multiply_lower(L, B, bint transpose=False):
    cdef Matrix l = view_square(L, False), b = view_operand(B, True)
    require(l.rows == b.rows and l.itemsize == b.itemsize, "factors do not match")
    cdef blas_int ldb = get_leading_dimension(b)
    cdef bint row_major = is_row_major(b)
    cdef char *form = b"T" if transpose == row_major else b"N"
    if b.rows == 0 or b.cols == 0:
        return
    with nogil:
        mode = lssvm_flush_subnormals()
        if row_major:
            call_trmm(b"R", form, b.rows, b.cols, 1, l.data, l.row_step, b.data, ldb, b.itemsize)
        else:
            call_trmm(b"L", form, b.cols, b.rows, 1, l.data, l.row_step, b.data, ldb, b.itemsize)
        lssvm_restore_subnormals(mode)


cdef bint invert_block(char *A, blas_int n, blas_int ld, int itemsize) noexcept nogil:
    """With M the inverse factors of the top block and of its Schur complement, the block between
    them is -M₂ (A₂₁ M₁ᵀ) M₁. Halving leaves nearly all the work to trmm and syrk."""
    cdef blas_int top = (n + 16) // 32 * 16, rest = n - top, info = 0
    cdef Py_ssize_t row = <Py_ssize_t>ld * itemsize
    cdef char *side = A + top * row
    cdef char *corner = side + top * itemsize
    cdef double one = 1, minus = -1
    cdef float one32 = 1, minus32 = -1
    if n <= 32:
        if itemsize == 8:
            lapack.dpotrf(b"U", &n, <double *>A, &ld, &info)
            if info == 0:
                lapack.dtrtri(b"U", b"N", &n, <double *>A, &ld, &info)
        else:
            lapack.spotrf(b"U", &n, <float *>A, &ld, &info)
            if info == 0:
                lapack.strtri(b"U", b"N", &n, <float *>A, &ld, &info)
        return info == 0
    if not invert_block(A, top, ld, itemsize):
        return False
    call_trmm(b"L", b"T", rest, top, 1, A, ld, side, ld, itemsize)
    if itemsize == 8:
        blas.dsyrk(b"U", b"T", &rest, &top, &minus, <double *>side, &ld, &one, <double *>corner, &ld)
    else:
        blas.ssyrk(b"U", b"T", &rest, &top, &minus32, <float *>side, &ld, &one32, <float *>corner, &ld)
    if not invert_block(corner, rest, ld, itemsize):
        return False
    call_trmm(b"L", b"N", rest, top, 1, A, ld, side, ld, itemsize)
    call_trmm(b"R", b"N", rest, top, -1, corner, ld, side, ld, itemsize)
    return True


def invert_factor(A):
    cdef Matrix a = view_square(A)
    cdef Py_ssize_t i
    cdef bint is_definite
    with nogil:
        mode = lssvm_flush_subnormals()
        is_definite = invert_block(a.data, a.rows, a.row_step, a.itemsize)
        lssvm_restore_subnormals(mode)
        for i in range(1, a.rows):
            memset(a.data + ((i - 1) * a.row_step + i) * a.itemsize, 0, (a.rows - i) * a.itemsize)
    return is_definite
