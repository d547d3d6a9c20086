"""A Cholesky factor L Lᵀ = A, in float32 or float64, to which rows are added and removed.

Appending rows [B, C] to A appends [B L⁻ᵀ, chol(C - B A⁻¹ Bᵀ)] to L. Removing rows leaves
A = M Mᵀ + S Sᵀ, where the triangle M holds the kept columns of L's kept rows and S the removed
columns. The QR factorization of [M, S]ᵀ, by LAPACK's tpqrt, makes that one triangle again.

L is row-major, so Fortran sees the upper triangle Lᵀ.
"""
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from scipy.linalg cimport cython_blas as blas
from scipy.linalg cimport cython_lapack as lapack
from scipy.linalg.cython_blas cimport blas_int

from .core cimport lssvm_flush_subnormals, lssvm_restore_subnormals
from .loops cimport loops_for
from .precision cimport convert_from_double, convert_to_double, load_item, store_item
from .task_runner cimport TaskRunner, allocate_bytes, divide_up

cdef enum:
    CACHE_LINE = 64
    # The largest triangle that one call of `factor_rows` gets.
    MAX_TILE_SIZE = 384
    # Householder reflections in one block, and in one batch of tasks.
    REFLECTOR_BLOCK = 16
    REFLECTOR_BATCH = 192

# In multiply-adds of a factorization: one of tpqrt's, and its fixed cost for each column.
cdef double REMOVAL_SLOWDOWN = 2.5, REMOVAL_COLUMN_COST = 6e4


cdef struct Elimination:
    # Rows [middle, stop) against the finished triangle of rows and columns [start, middle).
    void *factor
    Py_ssize_t start, middle, stop, step


cdef struct Reflection:
    # The reflections of columns [start, stop), applied to the rows from `stop` on.
    void *factor
    char *spill
    char *block_factors
    blas_int spill_stride, active_count
    Py_ssize_t start, stop, step


cdef class UpdatedCholesky:
    """Holds up to `capacity` rows. Setting `size` lower drops the last ones."""

    def __cinit__(self, TaskRunner runner not None, Py_ssize_t capacity, Py_ssize_t itemsize):
        self.runner = runner
        self.capacity = capacity
        self.itemsize = itemsize
        self.loops = loops_for(itemsize)
        self.float64_loops = loops_for(8)

    def __dealloc__(self):
        free(self.memory)

    cdef char *get_entry(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return self.data + (row * self.stride + column) * self.itemsize

    cdef void reset_to_float64(self) noexcept nogil:
        free(self.memory)
        self.memory = self.data = NULL
        self.size = self.stride = 0
        self.itemsize = 8
        self.loops = self.float64_loops

    cdef int reserve_rows(self, Py_ssize_t size) except -1 nogil:
        """Make room for `size` rows, which may move the existing ones."""
        if size <= self.stride:
            return 0
        cdef Py_ssize_t row, row_count = min(self.capacity, max(3 * size, 512))
        # An odd number of cache lines spreads a column over all cache sets.
        cdef Py_ssize_t row_bytes = (divide_up(row_count * self.itemsize, CACHE_LINE) | 1) * CACHE_LINE
        cdef Py_ssize_t stride = row_bytes // self.itemsize
        cdef char *memory = <char *>allocate_bytes(stride * row_bytes + CACHE_LINE)
        cdef char *data = memory + (-<uintptr_t>memory) % CACHE_LINE
        for row in range(self.size):
            memcpy(data + row * row_bytes, self.get_entry(row, 0), (row + 1) * self.itemsize)
        free(self.memory)
        self.memory = memory
        self.data = data
        self.stride = stride
        return 0

    cdef bint append_rows(self, Py_ssize_t size) except -1 nogil:
        """Factor the rows up to `size`, which hold A's lower triangle; False on a bad pivot."""
        self.eliminate_block(0, self.size, size)
        if not self.factor_block(self.size, size):
            return False
        self.size = size
        return True

    cdef bint factor_block(self, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t size = stop - start, middle = start + size // 96 * 48
        if size > MAX_TILE_SIZE:
            if not self.factor_block(start, middle):
                return False
            self.eliminate_block(start, middle, stop)
            return self.factor_block(middle, stop)
        cdef char *tile = self.get_entry(start, start)
        cdef char *scratch = <char *>allocate_bytes(self.loops.panel * size * self.itemsize + CACHE_LINE)
        cdef unsigned mode = lssvm_flush_subnormals()
        cdef bint is_definite = self.loops.factor_rows(
            tile, self.stride, size, tile, self.stride, size, scratch + (-<uintptr_t>scratch) % CACHE_LINE)
        lssvm_restore_subnormals(mode)
        free(scratch)
        return is_definite

    cdef int eliminate_block(self, Py_ssize_t start, Py_ssize_t middle, Py_ssize_t stop) except -1 nogil:
        """Finish columns [start, middle) of rows [middle, stop), and form their Schur complement."""
        cdef Py_ssize_t height = stop - middle
        cdef double width = middle - start, work = height * width * width / 2
        if height == 0 or width == 0:
            return 0
        cdef Elimination job = Elimination(<void *>self, start, middle, stop, 0)
        job.step = self.runner.choose_step(height, work)
        self.runner.run_tasks(solve_strip, &job, divide_up(height, job.step), work)
        work = width * height * height / 2
        # Lower strips are longer, so the threads need several each to finish together.
        job.step = self.runner.choose_step(height, work)
        if job.step < height:
            job.step = divide_up(job.step, 3)
        return self.runner.run_tasks(update_strip, &job, divide_up(height, job.step), work)

    cdef double estimate_removal_cost(self, const int64_t *removed, Py_ssize_t count) noexcept nogil:
        """Count the multiply-adds that `remove_rows` is worth."""
        cdef double work = 0, later_count
        cdef Py_ssize_t j
        for j in range(count):
            later_count = self.size - removed[j] - (count - j)
            work += later_count * later_count
        later_count = self.size - removed[0] - count
        return (REMOVAL_SLOWDOWN * (work + REFLECTOR_BLOCK * later_count * later_count)
                + REMOVAL_COLUMN_COST * later_count)

    cdef int remove_rows(self, const int64_t *removed, Py_ssize_t count) except -1 nogil:
        """Remove the rows and columns of A at `removed`, which is ascending."""
        cdef Py_ssize_t size = self.size - count, spill_bytes = size * count * self.itemsize
        cdef double work
        cdef Reflection job
        job.spill = <char *>allocate_bytes(
            spill_bytes + 2 * REFLECTOR_BLOCK * REFLECTOR_BATCH * self.itemsize)
        job.block_factors = job.spill + spill_bytes
        job.factor = <void *>self
        job.spill_stride = count
        job.active_count = 0
        job.stop = removed[0]
        self.compact_rows(removed, count, job.spill)
        self.size = size
        try:
            while job.stop < size:
                job.start = job.stop
                job.stop = min(size, job.start + REFLECTOR_BATCH)
                # A removed column is 0 in the rows above it, so it takes no part until they are done.
                while job.active_count < count and removed[job.active_count] - job.active_count < job.stop:
                    job.active_count += 1
                self.runner.run_tasks(compute_reflections, &job, 1, 0)
                work = (REMOVAL_SLOWDOWN * (2.0 * job.active_count + REFLECTOR_BLOCK)
                        * REFLECTOR_BATCH * (size - job.stop))
                job.step = self.runner.choose_step(size - job.stop, work)
                self.runner.run_tasks(apply_reflections, &job, divide_up(size - job.stop, job.step), work)
        finally:
            free(job.spill)
        return 0

    cdef void compact_rows(self, const int64_t *removed, Py_ssize_t count, char *spill) noexcept nogil:
        """Move M into the leading rows of L, and write S to `spill`."""
        cdef Py_ssize_t itemsize = self.itemsize, earlier_count = 0, row, j, start, stop
        cdef char *source
        cdef char *target
        cdef char *spilled
        for row in range(removed[0], self.size):
            if earlier_count < count and removed[earlier_count] == row:
                earlier_count += 1
                continue
            source = self.get_entry(row, 0)
            target = self.get_entry(row - earlier_count, 0)
            spilled = spill + (row - earlier_count) * count * itemsize
            memset(spilled, 0, count * itemsize)
            start = 0
            for j in range(earlier_count + 1):
                stop = row + 1
                if j < earlier_count:
                    stop = removed[j]
                    store_item(spilled, j, itemsize, load_item(source, stop, itemsize))
                memcpy(target + (start - j) * itemsize, source + start * itemsize, (stop - start) * itemsize)
                start = stop + 1

    cdef int solve_triangle(self, double *vector, bint transpose) except -1 nogil:
        """Replace `vector` by L⁻¹ vector, or by L⁻ᵀ vector."""
        cdef blas_int size = self.size, stride = self.stride, step = 1
        cdef char *form = b"N" if transpose else b"T"
        cdef char *rounded = <char *>allocate_bytes(self.size * self.itemsize)
        cdef unsigned mode = lssvm_flush_subnormals()
        convert_from_double(vector, size, self.itemsize, rounded)
        if self.itemsize == 4:
            blas.strsv(b"U", form, b"N", &size, <float *>self.data, &stride, <float *>rounded, &step)
        else:
            blas.dtrsv(b"U", form, b"N", &size, <double *>self.data, &stride, <double *>rounded, &step)
        convert_to_double(rounded, size, self.itemsize, vector)
        lssvm_restore_subnormals(mode)
        free(rounded)
        return self.runner.add_work(4.0 * size * size)


cdef struct Layout:
    char *data
    Py_ssize_t stride, itemsize
    const lssvm_loops *loops


cdef inline Layout get_layout(void *factor) noexcept nogil:
    return Layout((<UpdatedCholesky>factor).data, (<UpdatedCholesky>factor).stride,
                  (<UpdatedCholesky>factor).itemsize, (<UpdatedCholesky>factor).loops)


cdef inline void *locate_entry(Layout L, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return L.data + (row * L.stride + column) * L.itemsize


cdef void subtract_product(Layout L, Py_ssize_t row, blas_int height, Py_ssize_t column,
                           blas_int width, Py_ssize_t start, blas_int depth) noexcept nogil:
    """Subtract L[row:, start:] L[column:, start:]ᵀ, over `depth` columns, from L[row:, column:]."""
    cdef void *left = locate_entry(L, row, start)
    cdef void *right = locate_entry(L, column, start)
    cdef void *out = locate_entry(L, row, column)
    cdef blas_int stride = L.stride
    cdef double one = 1, minus = -1
    cdef float one32 = 1, minus32 = -1
    if width == 0 or depth == 0:
        return
    if row == column and L.itemsize == 4:
        blas.ssyrk(b"U", b"T", &height, &depth, &minus32, <float *>left, &stride, &one32,
                   <float *>out, &stride)
    elif row == column:
        blas.dsyrk(b"U", b"T", &height, &depth, &minus, <double *>left, &stride, &one,
                   <double *>out, &stride)
    elif L.itemsize == 4:
        blas.sgemm(b"T", b"N", &width, &height, &depth, &minus32, <float *>right, &stride,
                   <float *>left, &stride, &one32, <float *>out, &stride)
    else:
        blas.dgemm(b"T", b"N", &width, &height, &depth, &minus, <double *>right, &stride,
                   <double *>left, &stride, &one, <double *>out, &stride)


cdef int solve_strip(void *context, Py_ssize_t index) except -1 nogil:
    cdef Elimination *job = <Elimination *>context
    cdef Layout L = get_layout(job.factor)
    cdef Py_ssize_t row = job.middle + index * job.step, height = min(job.step, job.stop - row)
    cdef Py_ssize_t column = job.start, width
    cdef char *scratch = <char *>allocate_bytes(L.loops.panel * MAX_TILE_SIZE * L.itemsize + CACHE_LINE)
    while column < job.middle:
        width = min(<Py_ssize_t>MAX_TILE_SIZE, job.middle - column)
        subtract_product(L, row, height, column, width, job.start, column - job.start)
        L.loops.factor_rows(locate_entry(L, row, column), L.stride, height, locate_entry(L, column, column),
                            L.stride, width, scratch + (-<uintptr_t>scratch) % CACHE_LINE)
        column += width
    free(scratch)
    return 0


cdef int update_strip(void *context, Py_ssize_t index) except -1 nogil:
    cdef Elimination *job = <Elimination *>context
    cdef Layout L = get_layout(job.factor)
    cdef Py_ssize_t stop = job.stop - index * job.step, row = max(job.middle, stop - job.step)
    cdef Py_ssize_t depth = job.middle - job.start
    subtract_product(L, row, stop - row, job.middle, row - job.middle, job.start, depth)
    subtract_product(L, row, stop - row, row, stop - row, job.start, depth)
    return 0


cdef int compute_reflections(void *context, Py_ssize_t index) except -1 nogil:
    cdef Reflection *job = <Reflection *>context
    cdef Layout L = get_layout(job.factor)
    cdef blas_int width = job.stop - job.start, block = min(width, REFLECTOR_BLOCK)
    cdef blas_int stride = L.stride, zero = 0, info = 0
    cdef void *triangle = locate_entry(L, job.start, job.start)
    cdef void *vectors = job.spill + job.start * job.spill_stride * L.itemsize
    cdef void *work = job.block_factors + REFLECTOR_BLOCK * REFLECTOR_BATCH * L.itemsize
    if L.itemsize == 4:
        lapack.stpqrt(&job.active_count, &width, &zero, &block, <float *>triangle, &stride,
                      <float *>vectors, &job.spill_stride, <float *>job.block_factors, &block,
                      <float *>work, &info)
    else:
        lapack.dtpqrt(&job.active_count, &width, &zero, &block, <double *>triangle, &stride,
                      <double *>vectors, &job.spill_stride, <double *>job.block_factors, &block,
                      <double *>work, &info)
    return 0


cdef int apply_reflections(void *context, Py_ssize_t index) except -1 nogil:
    cdef Reflection *job = <Reflection *>context
    cdef Layout L = get_layout(job.factor)
    cdef Py_ssize_t row = job.stop + index * job.step
    cdef blas_int height = min(job.step, (<UpdatedCholesky>job.factor).size - row)
    cdef blas_int width = job.stop - job.start, block = min(width, REFLECTOR_BLOCK)
    cdef blas_int stride = L.stride, zero = 0, info = 0
    cdef void *vectors = job.spill + job.start * job.spill_stride * L.itemsize
    cdef void *kept = locate_entry(L, row, job.start)
    cdef void *spilled = job.spill + row * job.spill_stride * L.itemsize
    cdef void *work = allocate_bytes(block * height * L.itemsize)
    if L.itemsize == 4:
        lapack.stpmqrt(b"L", b"T", &job.active_count, &height, &width, &zero, &block, <float *>vectors,
                       &job.spill_stride, <float *>job.block_factors, &block, <float *>kept, &stride,
                       <float *>spilled, &job.spill_stride, <float *>work, &info)
    else:
        lapack.dtpmqrt(b"L", b"T", &job.active_count, &height, &width, &zero, &block, <double *>vectors,
                       &job.spill_stride, <double *>job.block_factors, &block, <double *>kept, &stride,
                       <double *>spilled, &job.spill_stride, <double *>work, &info)
    free(work)
    return 0
