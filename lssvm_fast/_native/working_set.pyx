"""The LS-SVM on a changing subset W of a binary problem's rows, its members:

    (K_WW + D_W) α + b = y_W,    Σα = 0.

With L Lᵀ = K_WW + D_W and z = L⁻¹1, a residual r gives the correction

    u = L⁻¹r,    δb = zᵀu / zᵀz,    δα = L⁻ᵀ(u - z δb).
"""
from libc.stdint cimport int64_t

from .kernel_source cimport Indices, KernelSource
from .precision cimport load_item, store_item
from .task_runner cimport TaskRunner, divide_up
from .updated_cholesky cimport UpdatedCholesky
from .views cimport require

import numpy as np


cdef struct BlockJob:
    void *working_set
    Indices rows
    Py_ssize_t step, itemsize
    double *out


cdef class WorkingSet:
    """`rows` index the source, `targets` are ±1, `ridge` is D, and `alpha` holds α."""

    def __cinit__(self, KernelSource source not None, TaskRunner runner not None,
                  const int64_t[::1] rows, const double[::1] targets, const double[::1] ridge,
                  double[::1] alpha, Py_ssize_t capacity, Py_ssize_t itemsize):
        cdef Py_ssize_t i, n = rows.shape[0]
        require(0 < n == targets.shape[0] == ridge.shape[0] == alpha.shape[0], "arrays differ in length")
        for i in range(n):
            require(0 <= rows[i] < source.size, "a row is out of range")
        cdef double[:, ::1] floats = np.empty((5, n))
        cdef int64_t[:, ::1] integers = np.empty((2, n), np.int64)
        self.buffers = (rows, targets, ridge, alpha, floats, integers)
        self.source = source
        self.runner = runner
        self.factor = UpdatedCholesky(runner, min(n, capacity), itemsize)
        self.row_count = n
        self.rows = &rows[0]
        self.targets = &targets[0]
        self.ridge = &ridge[0]
        self.alpha = &alpha[0]
        self.members = &integers[0, 0]
        self.centers = &integers[1, 0]
        self.residual = &floats[0, 0]
        self.solved_ones = &floats[1, 0]
        self.coef = &floats[2, 0]
        self.ranked = <Ranked *>&floats[3, 0]

    cdef void add_member(self, int64_t index) noexcept nogil:
        self.members[self.size] = index
        self.centers[self.size] = self.rows[index]
        self.size += 1

    cdef int remove_members(self, const int64_t *positions, Py_ssize_t count) except -1 nogil:
        """Remove the members at ascending `positions`, by the cheaper of an update and a refactoring."""
        cdef Py_ssize_t first = positions[0], kept_count = 0, removed_count = 0, position, index
        cdef double size = self.size - count, unchanged = first
        cdef double refactoring_cost = ((size ** 3 - unchanged ** 3) / 6
                                        + (size ** 2 - unchanged ** 2) / 2 * self.source.entry_cost)
        for position in range(first, self.size):
            index = self.members[position]
            if removed_count < count and positions[removed_count] == position:
                removed_count += 1
                self.alpha[index] = 0
            else:
                self.ranked[kept_count] = Ranked(
                    self.targets[index] * self.alpha[index] * self.ridge[index], index)
                kept_count += 1
        if self.factor.estimate_removal_cost(positions, count) < refactoring_cost:
            self.factor.remove_rows(positions, count)
        else:
            # Members near the margin are the next to leave, and the last rows are cheap to remove.
            sort_largest(self.ranked, kept_count, kept_count)
            self.factor.size = first
        self.size = first
        for position in range(kept_count):
            self.add_member(self.ranked[position].index)
        return 0

    cdef bint update_factor(self) except -1 nogil:
        """Extend the factor to all members; return False if their matrix is not positive definite."""
        cdef Py_ssize_t first = self.factor.size, itemsize = self.factor.itemsize, position
        cdef double work = (self.size - first) * (self.size + first) / 2.0 * self.source.entry_cost
        cdef char *entry
        if first == self.size:
            return True
        cdef BlockJob job = BlockJob(<void *>self, Indices(self.centers + first, self.size - first),
                                     self.runner.choose_step(self.size - first, work), itemsize, NULL)
        # Short strips skip most of the upper triangle.
        job.step = min(job.step, max(96, self.size // 4))
        self.factor.reserve_rows(self.size)
        self.runner.run_tasks(fill_strip, &job, divide_up(job.rows.count, job.step), work)
        for position in range(first, self.size):
            entry = self.factor.get_entry(position, position)
            store_item(entry, 0, itemsize, load_item(entry, 0, itemsize) + self.ridge[self.members[position]])
        return self.factor.append_rows(self.size)

    cdef int solve_system(self) except -1 nogil:
        """Set α and b, to the precision of the factor."""
        cdef Py_ssize_t position
        for position in range(self.size):
            self.alpha[self.members[position]] = 0
            self.residual[position] = self.targets[self.members[position]]
            self.solved_ones[position] = 1
        self.intercept = 0
        self.factor.solve_triangle(self.solved_ones, False)
        return self.correct_solution()

    cdef int correct_solution(self) except -1 nogil:
        """Add the correction for `residual`, which is overwritten."""
        cdef Py_ssize_t position, index
        cdef double product = 0, squared_norm = 0, total = 0, total_weight = 0, shift
        self.factor.solve_triangle(self.residual, False)
        for position in range(self.size):
            product += self.solved_ones[position] * self.residual[position]
            squared_norm += self.solved_ones[position] * self.solved_ones[position]
        shift = product / squared_norm
        self.intercept += shift
        for position in range(self.size):
            self.residual[position] -= shift * self.solved_ones[position]
        self.factor.solve_triangle(self.residual, True)
        for position in range(self.size):
            index = self.members[position]
            self.alpha[index] += self.residual[position]
            total += self.alpha[index]
            total_weight += 1 / self.ridge[index]
        # A small residual proves nothing unless Σα = 0 holds in float64.
        for position in range(self.size):
            index = self.members[position]
            self.alpha[index] -= total / total_weight / self.ridge[index]
        return 0

    cdef int compute_residual(self) except -1 nogil:
        """Set `residual` to y - (K + D) α - b, in float64."""
        cdef Py_ssize_t position, index
        self.multiply_kernel(Indices(self.centers, self.size), 8, self.residual)
        for position in range(self.size):
            index = self.members[position]
            self.residual[position] = (self.targets[index] - self.intercept - self.residual[position]
                                       - self.ridge[index] * self.alpha[index])
        return 0

    cdef int multiply_kernel(self, Indices rows, Py_ssize_t itemsize, double *out) except -1 nogil:
        """out = K[rows, W] α, for `rows` of the source."""
        cdef Py_ssize_t position
        cdef double work = self.source.entry_cost * rows.count * self.size * itemsize / 4
        cdef BlockJob job = BlockJob(<void *>self, rows, self.runner.choose_step(rows.count, work),
                                     itemsize, out)
        for position in range(self.size):
            self.coef[position] = self.alpha[self.members[position]]
        return self.runner.run_tasks(multiply_strip, &job, divide_up(rows.count, job.step), work)


cdef int fill_strip(void *context, Py_ssize_t index) except -1 nogil:
    cdef BlockJob *job = <BlockJob *>context
    cdef const int64_t *centers = (<WorkingSet>job.working_set).centers
    cdef Py_ssize_t first = job.rows.data - centers
    cdef Py_ssize_t stop = first + job.rows.count - index * job.step, start = max(first, stop - job.step)
    return (<WorkingSet>job.working_set).source.fill_block(
        Indices(centers + start, stop - start), Indices(centers, stop), job.itemsize,
        (<WorkingSet>job.working_set).factor.get_entry(start, 0),
        (<WorkingSet>job.working_set).factor.stride)


cdef int multiply_strip(void *context, Py_ssize_t index) except -1 nogil:
    cdef BlockJob *job = <BlockJob *>context
    cdef Py_ssize_t start = index * job.step
    return (<WorkingSet>job.working_set).source.multiply_block(
        Indices(job.rows.data + start, min(job.step, job.rows.count - start)),
        Indices((<WorkingSet>job.working_set).centers, (<WorkingSet>job.working_set).size),
        (<WorkingSet>job.working_set).coef, job.itemsize, job.out + start)


cdef void sort_largest(Ranked *items, Py_ssize_t length, Py_ssize_t count) noexcept nogil:
    """Move the `count` items with the largest keys to the front, in descending order (quicksort)."""
    cdef Py_ssize_t low, high
    cdef double pivot
    while length > 1 and count > 0:
        # A pseudo-random pivot keeps the time and the recursion depth independent of the row order.
        pivot = items[<size_t>length * 2654435761u // 65536 % <size_t>length].key
        low = 0
        high = length - 1
        while low <= high:
            while items[low].key > pivot:
                low += 1
            while items[high].key < pivot:
                high -= 1
            if low <= high:
                items[low], items[high] = items[high], items[low]
                low += 1
                high -= 1
        sort_largest(items + low, length - low, count - low)
        length = high + 1
