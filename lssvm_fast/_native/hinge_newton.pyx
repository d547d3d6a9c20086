# cython: initializedcheck=False
"""Newton's method on a working set, for one binary problem with the squared hinge loss.

    minimize  ½ ‖f‖² + ½ Σ max(0, 1 - y (f + b))² / D,    D = 1 / (C w)

At the optimum, y α D = max(0, 1 - y (f + b)) in every row, so a Newton step is the LS-SVM on the
rows inside the margin. Each iteration solves it on the working set, removes the members with
y α < 0, and adds the rows that violate the margin most. Three rules are tried in turn:

1. Remove and add in the same iteration, while the set grows or the infeasible rows get fewer.
2. Add only at feasible points (y α ≥ 0), while the dual objective ½ yᵀα reaches new maxima.
3. Until it does again, step only as far as feasibility allows (Lawson and Hanson).

Rule 3 increases the objective at each step, so no working set recurs and the method terminates.
The search runs in the factor's precision and skips rows far outside the margin. A solution is
accepted only after the conditions hold on all rows in float64.
"""
cimport cython
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t

from .kernel_source cimport Indices
from .task_runner cimport divide_up
from .views cimport require
from .working_set cimport Ranked, WorkingSet, sort_largest

import numpy as np

cpdef enum Status:
    SOLVED
    RUNNING
    TOO_LARGE
    NOT_DEFINITE
    NOT_ACCURATE
    MAX_ITER_REACHED

cdef enum:
    # Iterations without progress that rule 1 is allowed.
    MAX_STALLS = 4
    # Early iterations screen a regular sample of at least this many rows. It is doubled whenever it
    # holds fewer than MIN_VIOLATOR_SURPLUS violators for each one that is added.
    MIN_SAMPLE_SIZE = 500
    MIN_VIOLATOR_SURPLUS = 8
    MIN_ADDED_ROWS = 24

# The rows added in one iteration, as a fraction of the working set.
cdef double GROWTH = 0.4
# Most rows violate the margin until the working set has about this fraction of its final size.
cdef double EARLY_FRACTION = 0.35
# A residual r in row i moves f by at most |r| √(C w_i max K_jj), and a smooth residual moves it, or
# b, by about its own size. The larger of these is the gain; the second has this safety factor.
cdef double MIN_GAIN = 10
# Rounding is compared with outputs of at least this size, as a model can be 0 everywhere.
cdef double MIN_OUTPUT_SCALE = 0.1
# Beyond this rounding error in the margins, float32 cannot tell which rows violate them.
cdef double MAX_FLOAT32_NOISE = 3e-3


@cython.final
cdef class HingeSolver:
    """`max_diagonal` is the largest k(x, x) among the problem's rows."""
    cdef WorkingSet system
    cdef double max_diagonal, tol
    cdef Py_ssize_t max_iter
    cdef readonly Py_ssize_t n_iter, boundary_step_count
    # For each row: y (f + b) - 1 when last known; a guess of its lower bound, infinite for members;
    # and α at the last feasible point.
    cdef double[::1] excess, clearance, feasible_alpha
    cdef double[::1] outputs
    cdef int64_t[::1] positions, candidates, candidate_rows
    cdef Ranked *violators
    cdef object violator_buffer
    cdef bint is_precise, uses_line_search
    cdef double largest_output, noise, best_objective
    cdef Py_ssize_t sampling_step, stall_count, min_infeasible_count, max_size

    def __cinit__(self, WorkingSet system not None, double max_diagonal, double tol,
                  Py_ssize_t max_iter):
        cdef Py_ssize_t n = system.row_count
        cdef double[:, ::1] floats = np.zeros((6, n))
        cdef int64_t[:, ::1] integers = np.empty((3, n), np.int64)
        self.system = system
        self.max_diagonal = max_diagonal
        self.tol = tol
        self.max_iter = max_iter
        self.excess = floats[0]
        self.clearance = floats[1]
        self.feasible_alpha = floats[2]
        self.outputs = floats[3]
        self.violators = <Ranked *>&floats[4, 0]
        self.positions = integers[0]
        self.candidates = integers[1]
        self.candidate_rows = integers[2]
        self.min_infeasible_count = n + 1
        self.best_objective = -1
        self.sampling_step = 1

    @property
    def intercept(self):
        return self.system.intercept

    def solve(self):
        """Iterate from the guess in the system's `alpha`, which may be 0, and return the status."""
        cdef Py_ssize_t count
        cdef Status status
        require(self.n_iter == 0, "a solver runs only once")
        with nogil:
            count = self.list_guessed_rows() or self.list_regular_rows()
            while self.system.row_count >= 2 * self.sampling_step * max(MIN_SAMPLE_SIZE, 10 * count):
                self.sampling_step *= 2
            status = <Status>self.add_violators(count)
            while status == RUNNING:
                status = <Status>self.run_iteration()
        return status

    cdef Py_ssize_t list_guessed_rows(self) noexcept nogil:
        """List the guess's support vectors in `violators`, deepest in the margin first, and clear it."""
        cdef Py_ssize_t index, count = 0
        cdef double slack
        for index in range(self.system.row_count):
            slack = self.system.targets[index] * self.system.alpha[index] * self.system.ridge[index]
            self.system.alpha[index] = 0
            if slack > 0:
                self.violators[count] = Ranked(slack, index)
                count += 1
        sort_largest(self.violators, count, count)
        return count

    cdef Py_ssize_t list_regular_rows(self) noexcept nogil:
        """List up to MIN_ADDED_ROWS evenly spaced rows of each class in `violators`."""
        cdef Py_ssize_t index, count = 0, n = self.system.row_count
        cdef Py_ssize_t[2] class_sizes = [0, 0], seen_counts = [0, 0]
        cdef bint label
        for index in range(n):
            class_sizes[self.system.targets[index] > 0] += 1
        for index in range(n):
            label = self.system.targets[index] > 0
            if seen_counts[label] % divide_up(class_sizes[label], MIN_ADDED_ROWS) == 0:
                self.violators[count].index = index
                count += 1
            seen_counts[label] += 1
        return count

    cdef int run_iteration(self) except -1 nogil:
        cdef Py_ssize_t negative_count, violator_count
        cdef int status = self.solve_members()
        if status != SOLVED:
            return self.increase_precision(status)
        negative_count = self.find_negative_members()
        if negative_count and self.stall_count >= MAX_STALLS:
            if self.uses_line_search:
                negative_count = self.step_to_boundary(negative_count)
            self.remove_members(negative_count)
            return RUNNING
        if not negative_count:
            self.record_feasible_point()
        violator_count = self.screen_rows(self.is_precise and not negative_count)
        if negative_count or violator_count or self.sampling_step > 1:
            return self.exchange_members(negative_count, violator_count)
        if self.is_precise:
            return SOLVED
        self.is_precise = True
        self.min_infeasible_count = self.system.row_count
        return RUNNING

    cdef int exchange_members(self, Py_ssize_t negative_count, Py_ssize_t violator_count) except -1 nogil:
        """Remove the members in `positions`, and add the worst violators."""
        cdef Py_ssize_t count = max(<Py_ssize_t>MIN_ADDED_ROWS, <Py_ssize_t>(GROWTH * self.system.size))
        if self.n_iter >= self.max_iter:
            return MAX_ITER_REACHED
        if self.predict_overflow(violator_count * self.sampling_step):
            return TOO_LARGE
        self.record_progress(negative_count + violator_count)
        # Rounding in the factor can make a row on the margin enter and leave forever.
        self.is_precise |= self.uses_line_search
        if self.sampling_step > 1 and violator_count < MIN_VIOLATOR_SURPLUS * count:
            self.sampling_step //= 2
            self.min_infeasible_count = self.system.row_count
        self.remove_members(negative_count)
        count = min(count, violator_count)
        sort_largest(self.violators, violator_count, count)
        return self.add_violators(count)

    cdef bint predict_overflow(self, Py_ssize_t violator_count) noexcept nogil:
        """Tell whether the working set is likely to outgrow the factor."""
        cdef Py_ssize_t size = self.system.size, capacity = self.system.factor.capacity
        return (size >= EARLY_FRACTION * capacity and size + violator_count > capacity
                and 2 * violator_count > self.system.row_count - size)

    cdef int increase_precision(self, int failure) noexcept nogil:
        if self.system.factor.itemsize == 8:
            return failure
        self.system.factor.reset_to_float64()
        return RUNNING

    cdef int solve_members(self) except -1 nogil:
        """Solve the working set's system; when `is_precise`, refine until it meets `tol`."""
        cdef double error, previous_error = INFINITY
        if not self.system.update_factor():
            return NOT_DEFINITE
        self.system.solve_system()
        while self.update_tolerances():
            if not self.is_precise:
                return SOLVED
            self.system.compute_residual()
            error = self.measure_residual()
            if error <= 1:
                return SOLVED
            if not error < previous_error / 4:
                break
            previous_error = error
            self.system.correct_solution()
        return NOT_ACCURATE

    cdef bint update_tolerances(self) noexcept nogil:
        """Set `largest_output` and `noise` from α; return False if the factor is too imprecise."""
        cdef Py_ssize_t position, index
        cdef double squared_norm = 0, largest_output = 0, alpha, scale
        for position in range(self.system.size):
            index = self.system.members[position]
            alpha = self.system.alpha[index]
            squared_norm += alpha * alpha
            largest_output = max(largest_output,
                                 fabs(self.system.targets[index] - self.system.ridge[index] * alpha))
        scale = self.max_diagonal * sqrt(squared_norm)
        self.largest_output = largest_output
        self.noise = DBL_EPSILON * (8 + scale * (16 + sqrt(self.system.size) / 2))
        if self.system.factor.itemsize == 8:
            return scale < INFINITY
        if not self.is_precise:
            self.noise = FLT_EPSILON * (1 + scale)
        return FLT_EPSILON * scale < MAX_FLOAT32_NOISE

    cdef double get_tolerance(self, Py_ssize_t index) noexcept nogil:
        """Return the residual allowed in a row. One that is all rounding needs no `gain`."""
        cdef double gain = max(MIN_GAIN, sqrt(self.max_diagonal / self.system.ridge[index]))
        cdef double noise = self.noise
        if self.is_precise:
            noise = min(noise, self.tol * max(self.largest_output, MIN_OUTPUT_SCALE) / 2)
        return max(self.tol * self.largest_output / gain, noise)

    cdef double measure_residual(self) noexcept nogil:
        """Return the members' largest residual, in units of what is allowed."""
        cdef Py_ssize_t position
        cdef double largest = 0, error
        for position in range(self.system.size):
            error = fabs(self.system.residual[position]) / self.get_tolerance(self.system.members[position])
            largest = max(largest, error) if error == error else INFINITY
        return largest

    cdef Py_ssize_t find_negative_members(self) noexcept nogil:
        """List the members with y α < 0 in `positions`, and return their number."""
        cdef Py_ssize_t position, index, count = 0
        for position in range(self.system.size):
            index = self.system.members[position]
            self.positions[count] = position
            count += self.system.targets[index] * self.system.alpha[index] < 0
        # As Σα = 0, all can be negative only by rounding, where α is 0.
        return min(count, self.system.size - 1)

    cdef void record_progress(self, Py_ssize_t infeasible_count) noexcept nogil:
        if infeasible_count >= self.min_infeasible_count and self.system.size <= self.max_size:
            self.stall_count += 1
        self.min_infeasible_count = min(self.min_infeasible_count, infeasible_count)
        self.max_size = max(self.max_size, self.system.size)

    cdef void record_feasible_point(self) noexcept nogil:
        """Under rules 2 and 3, choose between them by the dual objective."""
        cdef Py_ssize_t position, index
        cdef double objective = 0
        if self.stall_count < MAX_STALLS:
            return
        for position in range(self.system.size):
            index = self.system.members[position]
            self.feasible_alpha[index] = self.system.alpha[index]
            objective += self.system.targets[index] * self.system.alpha[index] / 2
        self.uses_line_search = objective <= self.best_objective
        self.best_objective = max(self.best_objective, objective)

    cdef Py_ssize_t step_to_boundary(self, Py_ssize_t negative_count) noexcept nogil:
        """Move `feasible_alpha` toward α until a member reaches 0; list those in `positions`."""
        cdef Py_ssize_t i, index, count = 0
        cdef double step = 1, start
        self.boundary_step_count += 1
        for i in range(negative_count):
            index = self.system.members[self.positions[i]]
            start = max(0.0, self.system.targets[index] * self.feasible_alpha[index])
            self.outputs[i] = start / (start + fabs(self.system.alpha[index]))
            step = min(step, self.outputs[i])
        for i in range(negative_count):
            self.positions[count] = self.positions[i]
            count += self.outputs[i] <= step
        for i in range(self.system.size):
            index = self.system.members[i]
            self.feasible_alpha[index] += step * (self.system.alpha[index] - self.feasible_alpha[index])
        return count

    cdef int remove_members(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(count):
            self.clearance[self.system.members[self.positions[i]]] = 0
        return self.system.remove_members(&self.positions[0], count) if count else 0

    cdef int add_violators(self, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t i, index, first = self.system.size
        self.n_iter += 1
        if first + count > self.system.factor.capacity:
            return TOO_LARGE
        for i in range(count):
            index = self.violators[i].index
            self.system.add_member(index)
            self.clearance[index] = INFINITY
            self.feasible_alpha[index] = 0
        if not self.system.source.load_centers(Indices(self.system.centers + first, count)):
            return TOO_LARGE
        return RUNNING

    cdef double measure_drift(self) noexcept nogil:
        """Estimate how far the margins fell since the last call, as the members' RMS change."""
        cdef Py_ssize_t position, index
        cdef double squares = 0, excess
        for position in range(self.system.size):
            index = self.system.members[position]
            excess = -self.system.targets[index] * self.system.alpha[index] * self.system.ridge[index]
            squares += (excess - self.excess[index]) * (excess - self.excess[index])
            self.excess[index] = excess
        return sqrt(squares / self.system.size)

    cdef Py_ssize_t screen_rows(self, bint is_exhaustive) except -1 nogil:
        """List violators among the rows near the margin and then, if there are none, the rest."""
        cdef Py_ssize_t position, index, count = 0, skipped_count = 0, n = self.system.row_count
        cdef double drift = self.measure_drift()
        if self.is_precise:
            drift += MAX_FLOAT32_NOISE
        for position in range(divide_up(n, self.sampling_step)):
            index = position * self.sampling_step
            self.clearance[index] -= drift
            if self.clearance[index] <= 0:
                self.candidates[count] = index
                count += 1
            elif self.clearance[index] < INFINITY:
                skipped_count += 1
                self.candidates[n - skipped_count] = index
        count = self.find_violators(0, count)
        if is_exhaustive and not count:
            count = self.find_violators(n - skipped_count, skipped_count)
        return count

    cdef Py_ssize_t find_violators(self, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
        """Evaluate `count` candidates from `first` on, and list those inside the margin."""
        cdef Py_ssize_t i, index, violator_count = 0
        cdef double excess
        for i in range(count):
            self.candidate_rows[i] = self.system.rows[self.candidates[first + i]]
        self.system.multiply_kernel(Indices(&self.candidate_rows[0], count),
                                    8 if self.is_precise else self.system.factor.itemsize, &self.outputs[0])
        for i in range(count):
            index = self.candidates[first + i]
            excess = self.system.targets[index] * (self.outputs[i] + self.system.intercept) - 1
            self.excess[index] = self.clearance[index] = excess
            if excess < 0 and -excess > self.get_tolerance(index):
                self.violators[violator_count] = Ranked(-excess, index)
                violator_count += 1
        return violator_count
