"""Loops over pairs of classes, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs
from libc.stdint cimport INT64_MIN, UINT32_MAX, int64_t, uint64_t
from libc.string cimport memcpy, memset
from scipy.linalg cimport cython_blas as blas
from scipy.linalg.cython_blas cimport blas_int

from .views cimport Matrix, get_doubles, require, view

import numpy as np


def join_halves(const double[:, :, :] sums, const double[:] intercept):
    cdef Py_ssize_t n = sums.shape[0], k = sums.shape[1], i, a, b, pair
    require(sums.shape[2] >= k - 1, "a class lacks a sum for each other class")
    require(intercept.shape[0] == k * (k - 1) // 2, "a pair lacks an intercept")
    result = np.empty((n, k * (k - 1) // 2))
    cdef double[:, ::1] outputs = result
    with nogil:
        for i in range(n):
            pair = 0
            for a in range(k):
                for b in range(a + 1, k):
                    outputs[i, pair] = sums[i, a, b - 1] + sums[i, b, a] + intercept[pair]
                    pair += 1
    return result


cdef enum:
    LANES = 8  # rows whose votes are counted side by side
    BATCH = 64  # rows that one class's outputs see at a time


cdef struct VoteCounts:
    uint64_t wins[LANES]
    double margins[LANES]


cdef inline uint64_t is_positive(double value) noexcept nogil:
    """A comparison would compile to a branch, which is wrong half the time."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return (~bits & (0 - bits)) >> 63


cdef inline double compute_score(double wins, double margin) noexcept nogil:
    return wins + margin / (3 * (fabs(margin) + 1))


cdef inline void count_votes(const double *outputs, Py_ssize_t rows, Py_ssize_t output_count,
                             Py_ssize_t k, VoteCounts *counts, double *scores) noexcept nogil:
    cdef Py_ssize_t a, b, r
    cdef VoteCounts own
    cdef double row[LANES]
    memset(counts, 0, k * sizeof(VoteCounts))
    for a in range(k):
        own = counts[a]
        for b in range(a + 1, k):
            for r in range(rows):
                row[r] = outputs[r * output_count]
            for r in range(rows):
                counts[b].wins[r] += is_positive(row[r])
                own.wins[r] -= is_positive(row[r])
            for r in range(rows):
                counts[b].margins[r] += row[r]
                own.margins[r] -= row[r]
            outputs += 1
        for r in range(rows):
            scores[r * k + a] = compute_score(<int>(own.wins[r] + (k - 1 - a)), own.margins[r])


def vote(outputs, Py_ssize_t k):
    cdef Py_ssize_t n = len(outputs), output_count = k * (k - 1) // 2, i
    result, work = np.empty((n, k)), np.empty(2 * k * LANES)
    cdef const double *output = get_doubles(outputs, n * output_count)
    cdef double *scores = get_doubles(result, n * k)
    cdef VoteCounts *counts = <VoteCounts *>get_doubles(work, 2 * k * LANES)
    with nogil:
        for i in range(n // LANES):
            count_votes(output + i * LANES * output_count, LANES, output_count, k, counts,
                        scores + i * LANES * k)
        for i in range(n - n % LANES, n):
            count_votes(output + i * output_count, 1, output_count, k, counts, scores + i * k)
    return result


cdef inline Py_ssize_t get_pair_index(Py_ssize_t first, Py_ssize_t second,
                                      Py_ssize_t k) noexcept nogil:
    return (first * (2 * k - first - 3) >> 1) + second - 1


cdef inline Py_ssize_t find_undefeated_class(const double *outputs, const int64_t *bases,
                                Py_ssize_t k) noexcept nogil:
    """Find by elimination the class that wins all of its pairs, or return -1."""
    cdef Py_ssize_t a, candidate = 0, base = bases[0]
    cdef uint64_t won, all_won = 1
    for a in range(1, k):
        won = 0 - is_positive(outputs[base + a])
        candidate ^= (candidate ^ a) & won
        base ^= (base ^ bases[a]) & won
    for a in range(k - 1):  # it has beaten the later classes; a fixed count is faster
        all_won &= is_positive(outputs[bases[a] + max(candidate, a + 1)]) | (a >= candidate)
    return candidate if all_won else -1


def decide(outputs, Py_ssize_t k):
    cdef Py_ssize_t n = len(outputs), output_count = k * (k - 1) // 2, i, a
    result, work = np.empty(n, np.int64), np.empty(k * (2 * LANES + 2))
    cdef int64_t[::1] winners = result
    cdef const double *output = get_doubles(outputs, n * output_count)
    cdef double *scores = get_doubles(work, k * (2 * LANES + 2))
    cdef int64_t *bases = <int64_t *>(scores + k)
    with nogil:
        for a in range(k):
            bases[a] = get_pair_index(a, 0, k)
        for i in range(n):
            winners[i] = find_undefeated_class(output + i * output_count, bases, k)
        for i in range(n):
            if winners[i] < 0:
                count_votes(output + i * output_count, 1, output_count, k,
                            <VoteCounts *>(scores + 2 * k), scores)
                winners[i] = 0
                for a in range(1, k):
                    if scores[a] > scores[winners[i]]:
                        winners[i] = a
    return result


cdef struct RowState:
    double output_bound  # bounds the row's outputs
    double best_score
    int64_t best_losses, winner
    int64_t next_row  # in the queue of the same class


cdef Py_ssize_t score_class(RowState *state, const double *margins, float *losses, Py_ssize_t a,
                      Py_ssize_t k, double rounding) noexcept nogil:
    """Count class a's margins; return the next class, k at the end, or -1 if ambiguous."""
    cdef Py_ssize_t b, next_class = k
    cdef int64_t loss_count = 0
    cdef uint64_t close_count = 0, won
    cdef double margin = 0, tolerance = rounding * state.output_bound, step = 4 * state.output_bound
    cdef double key, min_key = INFINITY
    losses[a] = INFINITY
    for b in range(k):
        won = is_positive(margins[b])
        losses[b] += <int>won
        loss_count += 1 - won
        close_count += is_positive(tolerance - fabs(margins[b]))
    for b in range(k):
        margin += margins[b]
        key = losses[b] * step + margins[b]  # among equals, whichever did best against a
        if key < min_key:
            min_key, next_class = key, b
    loss_count -= 1  # a class's margin over itself is 0
    key = compute_score(k - 1 - loss_count, margin)
    if close_count != 1 or fabs(key - state.best_score) <= k * (tolerance + 4 * DBL_EPSILON):
        return -1
    if key > state.best_score:
        state.best_score, state.best_losses, state.winner = key, loss_count, a
    return next_class if next_class < k and losses[next_class] <= state.best_losses else k


cdef inline void read_row(const Matrix *x, Py_ssize_t i, const double *origin,
                          double *out) noexcept nogil:
    cdef Py_ssize_t j, step = x.col_step
    if x.itemsize == 8:
        for j in range(x.cols):
            out[j] = (<const double *>x.data)[i * x.row_step + j * step] - origin[j]
    else:
        for j in range(x.cols):
            out[j] = (<const float *>x.data)[i * x.row_step + j * step] - origin[j]
    out[x.cols] = 1


cdef void read_class(const double *parameters, Py_ssize_t a, Py_ssize_t k, Py_ssize_t size,
                     double *out) noexcept nogil:
    """Row b of `out` becomes the function that is positive where a beats b."""
    cdef Py_ssize_t b, j
    cdef const double *pair_parameters
    cdef double sign
    memset(out + a * size, 0, size * sizeof(double))
    for b in range(k):
        if b != a:
            pair_parameters = parameters + get_pair_index(min(a, b), max(a, b), k) * size
            sign = 1 if b < a else -1
            for j in range(size):
                out[b * size + j] = sign * pair_parameters[j]


cdef inline double sum_magnitudes(const double *row, const double *factors,
                                  Py_ssize_t size) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef Py_ssize_t j
    for j in range(size // 2):
        even += fabs(row[2 * j]) * factors[2 * j]
        odd += fabs(row[2 * j + 1]) * factors[2 * j + 1]
    return even + odd + (size % 2) * fabs(row[size - 1]) * factors[size - 1]


cdef inline Py_ssize_t find_largest(const double *values, Py_ssize_t k) noexcept nogil:
    """Return the index of the largest value, to 6 digits, with no branch on the data."""
    cdef int64_t key, best = INT64_MIN, index_mask = UINT32_MAX
    cdef Py_ssize_t a
    for a in range(k):
        memcpy(&key, values + a, 8)  # positive numbers are ordered like their bits
        best = max(best, (key & ~index_mask) | a)
    return best & index_mask


cdef inline bint is_undefeated(const double *margins, Py_ssize_t k,
                               double tolerance) noexcept nogil:
    """Tell whether all margins but one, a class's 0 over itself, exceed `tolerance`."""
    cdef uint64_t bits, close_count = 0
    cdef double excess
    cdef Py_ssize_t b
    for b in range(k):
        excess = margins[b] - tolerance
        memcpy(&bits, &excess, 8)
        close_count += bits >> 63
    return close_count == 1


cdef inline void multiply_batch(const double *rows, blas_int count, const double *functions,
                                blas_int k, blas_int size, double *out) noexcept nogil:
    cdef double one = 1, zero = 0
    blas.dgemm(b"T", b"N", &k, &count, &size, &one, <double *>functions, &size, <double *>rows,
               &size, &zero, out, &k)


def run_tournament(X, const double[:] origin, parameters, max_parameters, Py_ssize_t k,
                   int64_t[::1] winners):
    cdef Matrix x = view(X)
    cdef Py_ssize_t n = x.rows, size = x.cols + 1, count, a = 0, b, i, j, r
    require(origin.shape[0] == x.cols and winners.shape[0] == n > 0 and k > 1,
            "arrays do not match")
    cdef const double *pair_parameters = get_doubles(parameters, k * (k - 1) // 2 * size)
    cdef const double *limits = get_doubles(max_parameters, size)
    cdef const double[::1] center = np.ascontiguousarray(origin)
    cdef double[:, ::1] functions = np.empty((k, size)), margin_sums = np.zeros((k, size))
    cdef double[:, ::1] rows = np.empty((BATCH, size)), margins = np.empty((BATCH, k))
    cdef float[:, ::1] losses = np.empty((n, k), np.float32)
    cdef unsigned char[::1] memory = np.empty(n * sizeof(RowState), np.uint8)
    cdef RowState *states = <RowState *>&memory[0]
    # Each class has a queue of the rows that wait for it; one more takes those that are done.
    cdef int64_t[::1] heads = np.zeros(k + 1, np.int64), lengths = np.zeros(k + 1, np.int64)
    cdef int64_t batch[BATCH]
    cdef double bound, rounding = 4 * size * DBL_EPSILON
    cdef Py_ssize_t first = 0
    with nogil:
        for a in range(k):
            read_class(pair_parameters, a, k, size, &functions[0, 0])
            for b in range(k):
                for j in range(size):
                    margin_sums[a, j] += functions[b, j]
        # Each row starts at the class whose margins have the largest sum, which is linear in x.
        while first < n:
            count = min(n - first, BATCH)
            for r in range(count):
                read_row(&x, first + r, &center[0], &rows[r, 0])
            multiply_batch(&rows[0, 0], count, &margin_sums[0, 0], k, size, &margins[0, 0])
            for r in range(count):
                bound = sum_magnitudes(&rows[r, 0], limits, size)
                if not 1e-280 < bound < 1e290:
                    with gil:
                        return False
                b = find_largest(&margins[r, 0], k)
                states[first + r] = RowState(bound, -1, k, -1, heads[b])
                heads[b] = first + r
                lengths[b] += 1
            first += count
        a = b
        while lengths[a]:
            read_class(pair_parameters, a, k, size, &functions[0, 0])
            while lengths[a]:
                count = min(lengths[a], BATCH)
                lengths[a] -= count
                for r in range(count):
                    batch[r] = i = heads[a]
                    heads[a] = states[i].next_row
                    read_row(&x, i, &center[0], &rows[r, 0])
                multiply_batch(&rows[0, 0], count, &functions[0, 0], k, size, &margins[0, 0])
                for r in range(count):
                    i = batch[r]
                    if is_undefeated(&margins[r, 0], k, rounding * states[i].output_bound):
                        states[i].winner = a
                        continue
                    if states[i].winner < 0:
                        memset(&losses[i, 0], 0, k * sizeof(float))
                    b = score_class(&states[i], &margins[r, 0], &losses[i, 0], a, k, rounding)
                    if b < 0:
                        with gil:
                            return False
                    states[i].next_row, heads[b] = heads[b], i
                    lengths[b] += 1
            for b in range(k):
                if lengths[b] > lengths[a]:
                    a = b
        for i in range(n):
            winners[i] = states[i].winner
    return True
