"""Blocks of a kernel matrix at arbitrary rows and columns, without the GIL.

One source serves all the binary problems of a fit, on any number of threads.
"""
cimport cython
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .core cimport *
from .loops cimport PackingParameters, as_table
from .precision cimport convert_from_double, convert_to_double, store_item
from .task_runner cimport allocate_bytes, divide_up
from .views cimport Matrix, dense, require, view

import threading

import numpy as np

cdef enum:
    CACHE_LINE = 64
    # Rows that are packed and multiplied together, so that they stay in cache.
    BATCH_ROWS = 10 * LSSVM_ALIGN
    # The multiply-adds that reading one cached entry is worth.
    CACHED_ENTRY_COST = 40


cdef class KernelSource:
    """The interface. An `itemsize` of 4 asks for float32 precision, and 8 for float64."""

    cdef bint load_centers(self, Indices centers) except -1 nogil:
        """Prepare rows for use as `centers` below; return False if memory does not allow it."""
        return True

    cdef int fill_block(self, Indices centers, Indices columns, Py_ssize_t itemsize, char *out,
                        Py_ssize_t stride) except -1 nogil:
        """out = K[centers, columns], with `stride` items between rows."""
        raise NotImplementedError

    cdef int multiply_block(self, Indices rows, Indices centers, const double *coef,
                            Py_ssize_t itemsize, double *out) except -1 nogil:
        """out = K[rows, centers] @ coef."""
        raise NotImplementedError


cdef struct Workspace:
    char *memory
    lssvm_points rows, columns
    lssvm_region region
    char *gathered  # LSSVM_ALIGN rows of X
    char *vector  # one item for each column
    char *sums  # one item for each row


cdef inline char *take_bytes(char **cursor, size_t size) noexcept nogil:
    cdef char *start = cursor[0] + (-<uintptr_t>cursor[0]) % CACHE_LINE
    cursor[0] = start + size
    return start


@cython.final
cdef class Packer:
    """Packs chosen rows of X in one precision."""
    cdef PackingParameters parameters
    cdef object X
    cdef lssvm_table table
    cdef Py_ssize_t row_bytes

    def __cinit__(self, PackingParameters parameters not None, X):
        cdef Matrix matrix = view(X)
        dense(X, matrix.itemsize, matrix.rows, matrix.cols)
        self.parameters = parameters
        self.X = X
        self.table = as_table(matrix)
        self.row_bytes = matrix.cols * matrix.itemsize

    cdef int allocate_workspace(self, Workspace *space, Py_ssize_t row_count,
                                Py_ssize_t column_count) except -1 nogil:
        cdef Py_ssize_t itemsize = self.parameters.itemsize
        cdef Py_ssize_t point_bytes = (2 * self.parameters.kernel.features + 3) * itemsize
        cdef Py_ssize_t scratch_bytes = LSSVM_BLOCK_ROWS * LSSVM_BLOCK_ROW_BYTES
        row_count = LSSVM_ALIGN * divide_up(row_count, LSSVM_ALIGN)
        column_count = LSSVM_ALIGN * divide_up(column_count, LSSVM_ALIGN)
        space.memory = <char *>allocate_bytes(
            (row_count + column_count) * point_bytes + LSSVM_ALIGN * self.row_bytes
            + scratch_bytes + 16 * CACHE_LINE)
        cdef char *cursor = space.memory
        space.rows = self.take_points(&cursor, row_count)
        space.columns = self.take_points(&cursor, column_count)
        space.gathered = take_bytes(&cursor, LSSVM_ALIGN * self.row_bytes)
        space.vector = take_bytes(&cursor, column_count * itemsize)
        space.sums = take_bytes(&cursor, row_count * itemsize)
        memset(&space.region, 0, sizeof(lssvm_region))
        space.region.kernel = &self.parameters.kernel
        space.region.rows = &space.rows
        space.region.cols = &space.columns
        space.region.scratch = take_bytes(&cursor, scratch_bytes)
        return 0

    cdef lssvm_points take_points(self, char **cursor, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t size = count * self.parameters.itemsize
        cdef lssvm_points points
        points.scaled = take_bytes(cursor, size * self.parameters.kernel.features)
        points.raw = take_bytes(cursor, size * self.parameters.kernel.features)
        points.bias = take_bytes(cursor, size)
        points.far = <unsigned char *>take_bytes(cursor, count)
        return points

    cdef void pack_rows(self, Indices rows, char *gathered, lssvm_points points) noexcept nogil:
        cdef Py_ssize_t step = LSSVM_ALIGN * self.parameters.itemsize, batch, count, i
        cdef const int64_t *indices
        cdef lssvm_table table = self.table
        table.data = gathered
        for batch in range(divide_up(rows.count, LSSVM_ALIGN)):
            indices = rows.data + batch * LSSVM_ALIGN
            count = min(<Py_ssize_t>LSSVM_ALIGN, rows.count - batch * LSSVM_ALIGN)
            for i in range(count):
                memcpy(gathered + i * self.row_bytes, self.table.data + indices[i] * self.row_bytes,
                       self.row_bytes)
            self.parameters.pack_points(&table, count, &points)
            points.scaled = <char *>points.scaled + step * self.parameters.kernel.features
            points.raw = <char *>points.raw + step * self.parameters.kernel.features
            points.bias = <char *>points.bias + step
            points.far += LSSVM_ALIGN // self.parameters.loops.panel

    cdef int fill_block(self, Indices rows, Indices columns, char *out,
                        Py_ssize_t stride) except -1 nogil:
        cdef Workspace space
        self.allocate_workspace(&space, rows.count, columns.count)
        self.pack_rows(rows, space.gathered, space.rows)
        self.pack_rows(columns, space.gathered, space.columns)
        space.region.i1 = rows.count
        space.region.j1 = columns.count
        self.parameters.loops.fill(&space.region, out, stride, NULL)
        free(space.memory)
        return 0

    cdef int multiply_block(self, Indices rows, Indices centers, const double *coef,
                            double *out) except -1 nogil:
        cdef Py_ssize_t itemsize = self.parameters.itemsize, batch, start, count
        cdef int64_t end = centers.count
        cdef Workspace space
        self.allocate_workspace(&space, min(rows.count, <Py_ssize_t>BATCH_ROWS), centers.count)
        self.pack_rows(centers, space.gathered, space.columns)
        convert_from_double(coef, centers.count, itemsize, space.vector)
        cdef lssvm_product product = lssvm_product(space.vector, end, 1, True, space.sums, 0, 1, 1, &end)
        space.region.j1 = centers.count
        for batch in range(divide_up(rows.count, BATCH_ROWS)):
            start = batch * BATCH_ROWS
            space.region.i1 = count = min(<Py_ssize_t>BATCH_ROWS, rows.count - start)
            self.pack_rows(Indices(rows.data + start, count), space.gathered, space.rows)
            memset(space.sums, 0, count * itemsize)
            self.parameters.loops.multiply(&space.region, &product)
            convert_to_double(space.sums, count, itemsize, out + start)
        free(space.memory)
        return 0


@cython.final
cdef class ComputedKernel(KernelSource):
    """Entries that the compiled loops evaluate from a C-contiguous X whenever they are needed."""
    cdef Packer float32, float64

    def __cinit__(self, X, PackingParameters float32 not None, PackingParameters float64 not None,
                  double entry_cost):
        require(float32.itemsize == 4 and float64.itemsize == 8, "parameters have the wrong type")
        self.float32 = Packer(float32, X)
        self.float64 = Packer(float64, X)
        self.size = len(X)
        self.entry_cost = entry_cost

    cdef int fill_block(self, Indices centers, Indices columns, Py_ssize_t itemsize, char *out,
                        Py_ssize_t stride) except -1 nogil:
        if itemsize == 4:
            return self.float32.fill_block(centers, columns, out, stride)
        return self.float64.fill_block(centers, columns, out, stride)

    cdef int multiply_block(self, Indices rows, Indices centers, const double *coef,
                            Py_ssize_t itemsize, double *out) except -1 nogil:
        if itemsize == 4:
            return self.float32.multiply_block(rows, centers, coef, out)
        return self.float64.multiply_block(rows, centers, coef, out)


@cython.final
cdef class CachedKernel(KernelSource):
    """Whole rows in float64, each read once by `read_rows(indices)`, up to `capacity` of them."""
    cdef object read_rows, lock, blocks, addresses
    cdef const double **cached_rows  # NULL until a row is complete
    cdef dict pending  # for each row that a thread has started to read, a lock that it holds
    cdef Py_ssize_t capacity

    def __cinit__(self, read_rows, Py_ssize_t size, Py_ssize_t capacity):
        cdef uintptr_t[::1] addresses = np.zeros(size, np.uintp)
        self.addresses = addresses
        self.cached_rows = <const double **>&addresses[0]
        self.read_rows = read_rows
        self.size = size
        self.capacity = capacity
        self.entry_cost = CACHED_ENTRY_COST
        self.lock = threading.Lock()
        self.blocks = []
        self.pending = {}

    cdef bint load_centers(self, Indices centers) except -1 nogil:
        with gil:
            return self.load_rows([centers.data[i] for i in range(centers.count)])

    cdef bint load_rows(self, list rows) except -1:
        cdef double *block
        cdef Py_ssize_t index, row
        with (reading := threading.Lock()):
            with self.lock:
                missing = [row for row in rows if row not in self.pending]
                if len(self.pending) + len(missing) > self.capacity:
                    return False
                self.pending.update(dict.fromkeys(missing, reading))
            if missing:
                self.blocks.append(values := self.read_rows(np.array(missing, np.int64)))
                block = <double *>dense(values, 8, len(missing), self.size)
                for index, row in enumerate(missing):
                    self.cached_rows[row] = block + index * self.size
        for reading in {self.pending[row] for row in rows}:
            with reading:
                pass
        # A row is still absent if the thread that read it failed; that thread raises the error.
        for row in rows:
            if self.cached_rows[row] == NULL:
                return False
        return True

    cdef int fill_block(self, Indices centers, Indices columns, Py_ssize_t itemsize, char *out,
                        Py_ssize_t stride) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef const double *values
        for i in range(centers.count):
            values = self.cached_rows[centers.data[i]]
            for j in range(columns.count):
                store_item(out, i * stride + j, itemsize, values[columns.data[j]])
        return 0

    cdef int multiply_block(self, Indices rows, Indices centers, const double *coef,
                            Py_ssize_t itemsize, double *out) except -1 nogil:
        cdef Py_ssize_t i, j, group, lane
        cdef const double *values[4]
        cdef double factors[4]
        cdef int64_t row
        memset(out, 0, rows.count * sizeof(double))
        # Four centers at a time share the loads of the row indices and the sums.
        for group in range(divide_up(centers.count, 4)):
            for lane in range(4):
                j = 4 * group + lane
                values[lane] = self.cached_rows[centers.data[min(j, centers.count - 1)]]
                factors[lane] = coef[j] if j < centers.count else 0
            for i in range(rows.count):
                row = rows.data[i]
                out[i] += ((factors[0] * values[0][row] + factors[1] * values[1][row])
                           + (factors[2] * values[2][row] + factors[3] * values[3][row]))
        return 0
