"""Binds the C loops. Every call checks its shapes, then runs without the GIL."""
from cpython.bytearray cimport PyByteArray_AsString, PyByteArray_FromStringAndSize
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memchr, memset

from .core cimport *
from .views cimport Matrix, dense, require, view, view_rows

import math
import os

import numpy as np

ALIGN = LSSVM_ALIGN
cdef Py_ssize_t MIN_TRIPLE_FEATURES = 12
cdef size_t MIN_HUGE_PAGE_BYTES = 2 ** 22
cdef dict DISTANCES = {"product": LSSVM_PRODUCT, "squared_euclidean": LSSVM_SQUARED_EUCLIDEAN,
                       "manhattan": LSSVM_MANHATTAN}
cdef dict RADIAL_FUNCTIONS = {
    "power": LSSVM_POWER, "exponential": LSSVM_EXPONENTIAL, "matern12": LSSVM_MATERN12,
    "matern32": LSSVM_MATERN32, "matern52": LSSVM_MATERN52}
cdef dict OUTPUTS = {"value": LSSVM_VALUE, "offset": LSSVM_OFFSET, "derivative": LSSVM_DERIVATIVE}

cdef const lssvm_isa *isas
cdef const lssvm_isa *current
cdef bint in_triples
SUPPORTED_ISAS = tuple([isas[i].name.decode() for i in range(lssvm_supported_isas(&isas))])


def use_isa(name, triples=None):
    global current, in_triples
    if name not in SUPPORTED_ISAS:
        raise ValueError(f"LSSVM_FAST_ISA={name!r} does not run on this CPU, "
                         f"which supports {', '.join(SUPPORTED_ISAS)}.")
    current = isas + <int>SUPPORTED_ISAS.index(name)
    # Narrower instruction sets lack the registers.
    in_triples = name == "avx512" and lssvm_has_spare_adders() if triples is None else triples


def get_active_isa():
    return current.name.decode()


use_isa(os.environ.get("LSSVM_FAST_ISA") or max(SUPPORTED_ISAS, key=SUPPORTED_ISAS.index))


cdef const lssvm_loops *loops_for(Py_ssize_t itemsize) noexcept:
    return current.f32 if itemsize == 4 else current.f64


def aligned_zeros(tuple shape, dtype=np.float64):
    buffer = np.zeros(math.prod(shape) + 16, dtype)
    return np.ndarray(shape, dtype, buffer, 64 - <uintptr_t>view(buffer).data % 64)


def arrange_vectors(vectors, dtype):
    cdef Py_ssize_t length = len(vectors), width = vectors.shape[1]
    cdef Py_ssize_t lanes = loops_for(np.dtype(dtype).itemsize).lanes
    # Vectors of their own cost about a third more than lanes of a register.
    if width == 1 or 4 * width <= 3 * lanes:
        arranged = aligned_zeros((width, length), dtype).T
    else:
        arranged = aligned_zeros((length, round_up(width, lanes)), dtype)
    arranged[:, :vectors.shape[1]] = vectors
    return arranged


cdef class Scratch:
    """Uninitialized memory that starts on a cache line."""

    def __cinit__(self, size_t size):
        cdef char *first
        if size >= MIN_HUGE_PAGE_BYTES:  # NumPy asks for huge pages, but is slower to call
            self.owned = np.empty(size // 8 + 9)
            first = view(self.owned).data
        else:
            self.owned = PyByteArray_FromStringAndSize(NULL, size + 64)
            first = PyByteArray_AsString(self.owned)
        self.data = first + (64 - <uintptr_t>first % 64)


cdef lssvm_table as_table(Matrix m) noexcept:
    cdef lssvm_table table
    table.data, table.cols, table.is_float = m.data, m.cols, m.itemsize == 4
    table.row_stride, table.col_stride = m.row_step * m.itemsize, m.col_step * m.itemsize
    return table


cdef lssvm_kernel parse_formula(tuple formula) except *:
    cdef lssvm_kernel kernel
    memset(&kernel, 0, sizeof(kernel))
    distance, radial, output, kernel.coef0, kernel.degree = formula
    kernel.distance = DISTANCES[distance]
    kernel.radial = RADIAL_FUNCTIONS[radial]
    kernel.output = OUTPUTS[output]
    return kernel


cdef class PackingParameters:
    """A kernel with the center and scale that all of its points share."""

    def __cinit__(self, tuple formula, const int64_t[::1] columns, const double[:, ::1] maps,
                  gamma, double far_bias):
        self.kernel = parse_formula(formula)
        self.kernel.features = columns.shape[0]
        self.itemsize = view(gamma).itemsize
        self.kernel.gamma = dense(gamma, self.itemsize, columns.shape[0], 1)
        require(maps.shape[0] == 4 and maps.shape[1] == columns.shape[0], "maps has the wrong shape")
        self.loops = loops_for(self.itemsize)
        self.columns, self.maps, self.gamma = columns, maps, gamma
        self.kernel.far_bias = far_bias
        # Near-duplicates are detected from biases that are plain squared norms.
        self.kernel.in_triples = (in_triples and self.kernel.features >= MIN_TRIPLE_FEATURES
                                  and not LSSVM_HAS_CUSP(self.kernel.radial))

    cdef bint pack_scaled(self, const lssvm_table *table, Py_ssize_t count,
                          double max_feature_term, lssvm_points *points) noexcept nogil:
        """Fill all but `points.raw`, and return whether any panel is far."""
        self.loops.pack(table, count, &self.columns[0], self.kernel.features, &self.maps[0, 0],
                        &self.maps[1, 0], points.scaled)
        if self.kernel.distance != LSSVM_PRODUCT:
            return self.loops.compute_biases(&self.kernel, count, max_feature_term, points)
        memset(points.far, 0, round_up(count, self.loops.panel) // self.loops.panel)
        return False

    cdef void pack_raw(self, const lssvm_table *table, Py_ssize_t count, void *raw) noexcept nogil:
        self.loops.pack(table, count, &self.columns[0], self.kernel.features, &self.maps[2, 0],
                        &self.maps[3, 0], raw)

    cdef void pack_points(self, const lssvm_table *table, Py_ssize_t count,
                          lssvm_points *points) noexcept nogil:
        if self.pack_scaled(table, count, INFINITY, points):
            self.pack_raw(table, count, points.raw)


cdef class PackedRows:
    """Rows of X, in the panels that the loops read."""

    def __cinit__(self, PackingParameters packing not None, X, double max_feature_term=INFINITY,
                  run=None):
        cdef Matrix m = view(X)
        cdef Py_ssize_t i, d = packing.kernel.features
        cdef Py_ssize_t padded = round_up(m.rows, packing.loops.panel)
        for i in range(d):
            require(0 <= packing.columns[i] < m.cols, "X lacks a column that the kernel uses")
        self.packing, self.size = packing, m.rows
        cdef Py_ssize_t panel_bytes = padded * d * packing.itemsize
        self.scaled = Scratch(panel_bytes + padded * (packing.itemsize + 1))
        self.points.scaled = self.scaled.data
        self.points.bias = <char *>self.scaled.data + panel_bytes
        self.points.far = <unsigned char *>self.points.bias + padded * packing.itemsize
        self.pack_all(m, False, max_feature_term, run)
        if (packing.kernel.output == LSSVM_DERIVATIVE
                or memchr(self.points.far, 1, padded // packing.loops.panel) != NULL):
            self.raw = Scratch(panel_bytes)
            self.points.raw = self.raw.data
            self.pack_all(m, True, max_feature_term, run)

    cdef pack_all(self, Matrix m, bint is_raw, double max_feature_term, run):
        if run is None:
            self.pack_range(m, 0, m.rows, is_raw, max_feature_term)
        else:
            run(lambda rows: self.pack_range(m, rows.start, rows.stop, is_raw, max_feature_term))

    cdef pack_range(self, Matrix m, Py_ssize_t start, Py_ssize_t stop, bint is_raw,
                    double max_feature_term):
        require(0 <= start <= stop <= self.size and start % LSSVM_ALIGN == 0, "rows out of bounds")
        cdef PackingParameters packing = self.packing
        cdef lssvm_table table = as_table(m)
        cdef Py_ssize_t d = packing.kernel.features, skipped = start * packing.itemsize
        cdef lssvm_points part = lssvm_points(
            <char *>self.points.scaled + skipped * d, <char *>self.points.bias + skipped, NULL,
            self.points.far + start // packing.loops.panel)
        table.data += start * table.row_stride
        with nogil:
            if is_raw:
                packing.pack_raw(&table, stop - start, <char *>self.points.raw + skipped * d)
            else:
                packing.pack_scaled(&table, stop - start, max_feature_term, &part)


cdef class Region:
    """The kernel entries [i0, i1) x [j0, j1); with `mirror`, their transposes too."""

    def __cinit__(self, PackedRows rows not None, Py_ssize_t i0, Py_ssize_t i1,
                  PackedRows cols not None, Py_ssize_t j0, Py_ssize_t j1, bint mirror=False):
        require(rows.packing is cols.packing and (rows is cols or not mirror), "points do not match")
        require(0 <= i0 <= i1 <= rows.size and 0 <= j0 <= j1 <= cols.size
                and i0 % LSSVM_ALIGN == 0 and j0 % LSSVM_ALIGN == 0, "region is out of bounds")
        require(not mirror or i1 == rows.size or i1 % LSSVM_ALIGN == 0, "region ends within a square")
        self.rows, self.cols = rows, cols
        self.loops, self.itemsize = rows.packing.loops, rows.packing.itemsize
        self.scratch = Scratch(LSSVM_BLOCK_ROWS * LSSVM_BLOCK_ROW_BYTES)
        self.region = lssvm_region(&rows.packing.kernel, &rows.points, &cols.points,
                                   i0, i1, j0, j1, mirror, self.scratch.data)

    def fill(self, out, mirrored=None):
        cdef Py_ssize_t height = self.region.i1 - self.region.i0
        cdef Py_ssize_t width = self.region.j1 - self.region.j0
        cdef Matrix to = view_rows(out, self.itemsize, height, width, True), other = to
        if self.region.mirror:
            other = view_rows(mirrored, self.itemsize, width, height, True)
            if height == 1:
                to.row_step = other.row_step
            require(width <= 1 or other.row_step == to.row_step, "halves of different matrices")
        with nogil:
            mode = lssvm_flush_subnormals()
            self.loops.fill(&self.region, to.data, to.row_step, other.data)
            lssvm_restore_subnormals(mode)

    def multiply(self, vectors, out, Py_ssize_t out_start=0, const int64_t[::1] segment_ends=None):
        cdef int64_t end = self.cols.size
        cdef Py_ssize_t segments = 1 if segment_ends is None else segment_ends.shape[0]
        cdef lssvm_product product = as_product(vectors, out, segments, self.region.mirror,
                                                self.loops, self.itemsize, &end)
        if segment_ends is not None:
            require(segments > 0 and segment_ends[segments - 1] == end, "segments do not fit")
            product.segment_ends = &segment_ends[0]
        require(out_start <= self.region.i0 and self.region.i1 <= out_start + len(out)
                and not (self.region.mirror and out_start), "output does not cover the region")
        product.out_start = out_start
        with nogil:
            mode = lssvm_flush_subnormals()
            self.loops.multiply(&self.region, &product)
            lssvm_restore_subnormals(mode)


cdef lssvm_product as_product(vectors, out, Py_ssize_t segments, bint mirror,
                              const lssvm_loops *loops, Py_ssize_t itemsize,
                              const int64_t *end) except *:
    cdef Matrix v = view(vectors), to = view(out, True)
    cdef bint is_wide = v.col_step == 1 and v.cols % loops.lanes == 0 and v.cols > 1
    if is_wide:
        dense(vectors, itemsize, end[0], v.cols)
    else:
        require(v.itemsize == itemsize and v.rows == end[0]
                and (v.rows == 1 or v.row_step == 1) and (v.cols == 1 or v.col_step == v.rows),
                "vectors are not arranged")
    require(to.itemsize == itemsize and to.cols == v.cols * segments
            and (to.col_step == 1 or not is_wide), "output does not fit the vectors")
    require(not mirror or (segments == 1 and to.rows == end[0]
                           and (to.rows == 1 or to.row_step == (v.cols if is_wide else 1))),
            "output is not laid out like the vectors")
    return lssvm_product(v.data, end[0], v.cols, not is_wide,
                         to.data, 0, to.row_step, to.col_step, end)


def multiply_stored(strip, vectors, out):
    cdef Matrix m = view(strip)
    cdef const lssvm_loops *loops = loops_for(m.itemsize)
    cdef int64_t end = len(vectors)
    cdef lssvm_product product = as_product(vectors, out, 1, True, loops, m.itemsize, &end)
    require(m.col_step == 1 and m.rows <= m.cols <= end, "not a strip of this matrix")
    with nogil:
        mode = lssvm_flush_subnormals()
        loops.multiply_stored(m.data, m.row_step, m.cols - m.rows, m.cols, &product)
        lssvm_restore_subnormals(mode)


def factor_rows(rows, factor):
    cdef Matrix m = view(rows, True), lower = view_rows(factor, m.itemsize, m.cols, m.cols)
    cdef const lssvm_loops *loops = loops_for(m.itemsize)
    require(m.col_step == 1 and (m.data != lower.data or m.rows == m.cols),
            "rows do not fit the factor")
    cdef Scratch scratch = Scratch(loops.panel * m.cols * m.itemsize)
    with nogil:
        mode = lssvm_flush_subnormals()
        is_definite = loops.factor_rows(m.data, m.row_step, m.rows, lower.data, lower.row_step,
                                        m.cols, scratch.data)
        lssvm_restore_subnormals(mode)
    return is_definite != 0


cdef class RowSums:
    """Weighted sums over the rows of [X, Y], cached apart for each group of rows."""
    cdef readonly object totals, origins, sums, products
    cdef double[::1] total_view
    cdef double[:, ::1] origin_view
    cdef double[:, :, ::1] product_view
    cdef Py_ssize_t size, stride

    def __cinit__(self, Py_ssize_t groups, Py_ssize_t size):
        self.size, self.stride = size, round_up(size + 1, 8)
        if self.stride % 32 == 0:
            self.stride += 8  # a power-of-two stride would use few cache sets
        self.total_view = self.totals = np.zeros(groups)
        self.origin_view = self.origins = np.zeros((groups, size))
        self.product_view = self.products = aligned_zeros((groups, self.stride, self.stride))
        self.sums = self.products[:, size, :size]  # the products with a column of ones

    def add(self, X, Y, const double[::1] weights, const int64_t[::1] groups):
        cdef Matrix x = view(X), y = view(Y)
        cdef Py_ssize_t n = x.rows, group_count = self.total_view.shape[0], first, g
        require(y.rows == n and x.cols + y.cols == self.size
                and (weights is None or weights.shape[0] == n)
                and (groups is None or groups.shape[0] == n), "rows do not fit the sums")
        cdef lssvm_moments moments
        moments.x, moments.y, moments.stride = as_table(x), as_table(y), self.stride
        moments.weights = NULL
        if weights is not None:
            moments.weights = &weights[0]
        # Groups alternate within a chunk of rows that stays in cache.
        cdef Py_ssize_t chunk_size = max(2 ** 16 // self.size, 256 * group_count)
        if groups is None:
            chunk_size = 4096
        cdef Scratch lists = Scratch(8 * (group_count + min(n, chunk_size) + 3))
        cdef int64_t *starts = <int64_t *>lists.data
        cdef int64_t *rows = starts + group_count + 2
        centered = aligned_zeros((LSSVM_MOMENT_ROWS, self.stride))
        cdef double *scratch = <double *>view(centered).data
        cdef const int64_t *group_of = NULL
        if groups is not None:
            require(np.asarray(groups).view(np.uint64).max(initial=0) < group_count,
                    "a group number is out of range")
            group_of = &groups[0]
        with nogil:
            first = 0
            while first < n:
                sort_rows(first, min(first + chunk_size, n), group_of, group_count,
                          moments.weights, rows, starts)
                first += chunk_size
                for g in range(group_count):
                    count = starts[g + 1] - starts[g]
                    if count == 0:
                        continue
                    self.select_group(&moments, g, &rows[starts[g]], count)
                    current.f64.add_moments(&moments, &rows[starts[g]], count, scratch)

    cdef void select_group(self, lssvm_moments *moments, Py_ssize_t g, const int64_t *rows,
                         Py_ssize_t count) noexcept nogil:
        """Point `moments` at a group's sums, and count these rows' weight."""
        cdef Py_ssize_t r, m, heaviest = rows[0]
        cdef double total = count
        if moments.weights != NULL:
            total = 0
            for r in range(count):
                total += moments.weights[rows[r]]
        if self.total_view[g] == 0:
            for r in range(count if moments.weights != NULL else 0):
                if moments.weights[rows[r]] > moments.weights[heaviest]:
                    heaviest = rows[r]
            for m in range(moments.x.cols):
                self.origin_view[g, m] = read_element(&moments.x, heaviest, m)
            for m in range(moments.y.cols):
                self.origin_view[g, moments.x.cols + m] = read_element(&moments.y, heaviest, m)
        self.total_view[g] += total
        moments.origin = &self.origin_view[g, 0]
        moments.products = &self.product_view[g, 0, 0]


cdef void sort_rows(Py_ssize_t first, Py_ssize_t stop, const int64_t *groups, Py_ssize_t count,
                    const double *weights, int64_t *rows, int64_t *starts) noexcept nogil:
    """List the rows of positive weight by group: group g gets rows[starts[g]:starts[g + 1]]."""
    cdef Py_ssize_t i, g, listed = 0
    memset(starts, 0, (count + 2) * sizeof(int64_t))
    if count <= 3:
        # A sweep for each group is faster than counters in memory.
        for g in range(count):
            for i in range(first, stop):
                rows[listed] = i
                listed += ((groups[i] == g if groups != NULL else g == 0)
                           & (weights == NULL or weights[i] > 0))
            starts[g + 1] = listed
        return
    for i in range(first, stop):
        starts[2 + (groups[i] if groups != NULL else 0)] += weights == NULL or weights[i] > 0
    for g in range(count):
        starts[g + 2] += starts[g + 1]
    for i in range(first, stop):
        if weights == NULL or weights[i] > 0:
            g = groups[i] if groups != NULL else 0
            rows[starts[g + 1]] = i
            starts[g + 1] += 1
