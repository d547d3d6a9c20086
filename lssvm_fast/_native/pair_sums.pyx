"""Binds the loops that reduce weighted kernel entries: polarization, and gradients in the rows."""
from .core cimport *
from .loops cimport PackedRows, PackingParameters, Region, Scratch, round_up
from .views cimport Matrix, dense, require, view

import numpy as np

from .loops import aligned_zeros


def polarize_region(Region task not None, by_point, double same_label, double kernel_factor,
                    double shift, totals, rows, gradient=None, PackedRows centered=None,
                    PackedRows raw=None, cached=None):
    cdef Py_ssize_t n = task.rows.size, padded = round_up(n, LSSVM_ALIGN)
    cdef Py_ssize_t line_bytes = padded * task.itemsize, line_count = len(by_point)
    cdef lssvm_pairs pairs
    cdef lssvm_pair_sums sums
    cdef Scratch scratch
    cdef char *first = <char *>dense(by_point, task.itemsize, line_count, padded)
    require(task.rows is task.cols and line_count > 0
            and (task.region.j1 == n or task.region.j1 % LSSVM_ALIGN == 0),
            "pairs do not fit the region")
    pairs.weights, pairs.padded, pairs.key_count = first, padded, max(0, line_count - 2)
    if pairs.key_count:
        pairs.offsets, pairs.keys = first + line_bytes, first + 2 * line_bytes
    pairs.same_label, pairs.kernel_factor, pairs.shift = same_label, kernel_factor, shift
    pairs.cached = NULL
    if cached is not None:
        size = compute_cache_size(slice(task.region.i0, task.region.i1),
                                  slice(task.region.j0, task.region.j1))
        pairs.cached = dense(cached, task.itemsize, size, 1, True)
    sums.totals = <double *>dense(totals, 8, 2, 1, True)
    sums.rows = <double *>dense(rows, 8, n, 1, True)
    sums.gradient = NULL
    if gradient is not None:
        pairs.features = len(gradient)
        sums.gradient = <double *>dense(gradient, 8, pairs.features, 1, True)
        pairs.centered = get_panels(task, centered, pairs.features)
        if task.rows.points.raw != NULL:
            pairs.raw = get_panels(task, raw, pairs.features)
        scratch = Scratch(pairs.features * task.loops.lanes * task.itemsize)
        pairs.feature_lanes = scratch.data
    with nogil:
        mode = lssvm_flush_subnormals()
        task.loops.polarize(&task.region, &pairs, &sums)
        lssvm_restore_subnormals(mode)


cdef const void *get_panels(Region task, PackedRows other, Py_ssize_t features) except NULL:
    require(other is not None and other.packing.loops == task.loops
            and other.size == task.rows.size and other.packing.kernel.features == features,
            "points do not match")
    return other.points.scaled


def compute_cache_size(rows, cols):
    return (round_up(rows.stop - rows.start, LSSVM_BLOCK_ROWS)
            * round_up(cols.stop - cols.start, LSSVM_ALIGN))


def has_far_points(PackedRows points not None):
    return points.points.raw != NULL


def compute_region_gradient(Region task not None, targets, bint is_matrix):
    cdef PackingParameters packing = task.rows.packing
    cdef Matrix target = view(targets)
    cdef Py_ssize_t d = packing.kernel.features, panel = task.loops.panel
    cdef Py_ssize_t padded = round_up(task.rows.size, panel)
    require(packing.kernel.output == LSSVM_DERIVATIVE, "points are not packed for derivatives")
    require(target.itemsize == task.itemsize and target.col_step == 1
            and target.cols == task.cols.size
            and (target.rows == task.rows.size if is_matrix else not task.region.mirror),
            "targets do not fit the region")
    cdef lssvm_gradient gradient = lssvm_gradient(
        target.data, 1 if is_matrix else target.rows, target.row_step,
        target.row_step if is_matrix else 0, NULL, padded * d)
    buffer = aligned_zeros((gradient.output_count * padded * d,), targets.dtype)
    gradient.out = view(buffer, True).data
    with nogil:
        mode = lssvm_flush_subnormals()
        task.loops.add_gradient(&task.region, &gradient)
        lssvm_restore_subnormals(mode)
    factors = packing.gamma * np.asarray(packing.maps[3])
    if packing.kernel.distance == LSSVM_SQUARED_EUCLIDEAN:
        factors *= 2
    panels = buffer.reshape(gradient.output_count, padded // panel, d, panel)
    terms = np.empty((padded // panel, panel, gradient.output_count, d), targets.dtype)
    np.multiply(panels.transpose(1, 3, 0, 2), factors.astype(targets.dtype), out=terms)
    return terms.reshape(padded, gradient.output_count, d)[:task.rows.size]
