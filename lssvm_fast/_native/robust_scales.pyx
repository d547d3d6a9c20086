"""The loops of inputs/robust_scales.py, which states the rule."""
from libc.math cimport INFINITY, fabs, floor, pow, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from .core cimport lssvm_column_sums, lssvm_loops
from .loops cimport Scratch, as_table, loops_for, read_element, round_up
from .views cimport Matrix, require, view

cdef enum:
    MEAN, VARIANCE, SCALE, UNEQUAL_FRACTION  # the rows of the output
    EDGE_COUNT = 4  # LSSVM_EDGE_COUNT
    BLOCK_COLUMNS = 256
    BLOCK_STRIDE = BLOCK_COLUMNS + 8
    # Rounding errors of a difference of larger numbers take only a few distinct values.
    MAX_ROUNDING_LEVELS = 32

# In standard deviations. Neither these nor the fractions are round, so that rounding cannot decide
# a comparison on discrete data.
cdef double[EDGE_COUNT] EDGES = [-0.8154845, -0.2718282, 0.2718282, 0.8154845]
cdef double MAX_BIN_FRACTION = 0.5 - 1e-9, CORE_PAIR_FRACTION = 0.2 - 1e-9

# The longest difference kept, in core lengths: about 18 standard deviations for a Gaussian.
cdef double MAX_DIFFERENCE = 15

# A core of m observations is ε times too short with probability ε^m; this is 1 / that probability.
cdef double SMALL_SAMPLE_FACTOR = 100

cdef double CANCELLATION_ERROR = 2.0 ** -35


cdef inline bint is_diffuse(const double *below, double total, double variance) noexcept nogil:
    """Tell whether every two adjacent bins hold less than half of the weight."""
    return 0 < variance < INFINITY and total * MAX_BIN_FRACTION > max(
        below[1], below[2] - below[0], below[3] - below[1], total - below[2])


cdef void screen_block(const lssvm_loops *loops, lssvm_column_sums task, Py_ssize_t row_count,
                       Py_ssize_t heaviest_row, double total, double epsilon, double[:, :] out,
                       Py_ssize_t first) noexcept nogil:
    cdef double references[EDGE_COUNT][BLOCK_STRIDE]
    cdef double sums[EDGE_COUNT][BLOCK_STRIDE]
    cdef double below[EDGE_COUNT]
    cdef Py_ssize_t m, k, padded_bytes = 8 * round_up(task.x.cols, loops.lanes)
    cdef double shift, mean, variance, deviation
    task.references, task.sums, task.stride = &references[0][0], &sums[0][0], BLOCK_STRIDE
    for k in range(EDGE_COUNT):
        memset(references[k], 0, padded_bytes)
        memset(sums[k], 0, padded_bytes)
    for m in range(task.x.cols):
        references[0][m] = read_element(&task.x, heaviest_row, m)
    task.counts_below = False
    loops.add_column_sums(&task, row_count)
    for m in range(task.x.cols):
        shift = sums[0][m] / total
        out[MEAN, first + m] = mean = references[0][m] + shift
        out[VARIANCE, first + m] = variance = max(sums[1][m] / total - shift * shift, 0.0)
        out[SCALE, first + m] = deviation = sqrt(variance)
        for k in range(EDGE_COUNT):
            references[k][m], sums[k][m] = mean + EDGES[k] * deviation, 0
    task.counts_below = True
    loops.add_column_sums(&task, row_count)
    for m in range(task.x.cols):
        for k in range(EDGE_COUNT):
            below[k] = sums[k][m]
        out[UNEQUAL_FRACTION, first + m] = (
            is_diffuse(below, total, out[VARIANCE, first + m])
            and out[SCALE, first + m]
            > 2 * max(CANCELLATION_ERROR, 4 * epsilon) * fabs(out[MEAN, first + m]))


def screen_columns(X, const double[::1] weights, double epsilon, double[:, :] out):
    cdef Matrix x = view(X)
    require(x.rows > 0 and (weights is None or weights.shape[0] == x.rows)
            and out.shape[0] == 4 and out.shape[1] == x.cols, "X, weights and output do not match")
    cdef const lssvm_loops *loops = loops_for(sizeof(double))
    cdef lssvm_column_sums task
    cdef Py_ssize_t i, first = 0, heaviest_row = 0
    cdef double total = x.rows
    task.x, task.weights = as_table(x), NULL
    with nogil:
        if weights is not None:
            task.weights, total = &weights[0], 0
            for i in range(x.rows):
                total += weights[i]
                if weights[i] > weights[heaviest_row]:
                    heaviest_row = i
        while first < x.cols:
            task.x.data = x.data + first * task.x.col_stride
            task.x.cols = min(BLOCK_COLUMNS, x.cols - first)
            screen_block(loops, task, x.rows, heaviest_row, total, epsilon, out, first)
            first += BLOCK_COLUMNS


cdef Py_ssize_t merge_rounding_ties(double *values, double *weights, Py_ssize_t count,
                                    double epsilon) noexcept nogil:
    """Merge the values that differ only by rounding, and return how many remain."""
    cdef Py_ssize_t i, last = 0
    cdef double tolerance = 4 * epsilon
    for i in range(count if count <= MAX_ROUNDING_LEVELS else 0):
        if values[i] != floor(values[i]):  # whole numbers are exact
            tolerance = max(tolerance, CANCELLATION_ERROR)
            break
    for i in range(1, count):
        if values[i] - values[last] <= tolerance * fabs(values[i]):
            weights[last] += weights[i]
        else:
            last += 1
            values[last], weights[last] = values[i], weights[i]
    return last + 1


cdef double find_core_length(const double *values, const double *weights, Py_ssize_t count,
                             double min_pair_weight) noexcept nogil:
    """Return the length of the shortest interval whose unequal pairs have `min_pair_weight`."""
    cdef Py_ssize_t low = 0, high
    cdef double length = values[count - 1] - values[0], window_weight = 0, pair_weight = 0
    for high in range(count):
        pair_weight += weights[high] * window_weight
        window_weight += weights[high]
        while low < high and pair_weight >= min_pair_weight:
            length = min(length, values[high] - values[low])
            window_weight -= weights[low]
            pair_weight -= weights[low] * window_weight
            low += 1
    return length


cdef double compute_trimmed_scale(const double *values, const double *weights, Py_ssize_t count,
                                  double limit) noexcept nogil:
    """Return the root of half the mean square of the nonzero differences up to `limit`."""
    cdef Py_ssize_t low = 0, high
    # The window's power sums are in units of `limit`, about a nearby origin.
    cdef double origin = 0, window_weight = 0, first_sum = 0, second_sum = 0
    cdef double squares = 0, pair_weight = 0, x, inverse_limit = 1 / limit
    for high in range(count):
        while values[high] - values[low] > limit:
            x = (values[low] - origin) * inverse_limit
            window_weight -= weights[low]
            first_sum -= weights[low] * x
            second_sum -= weights[low] * x * x
            low += 1
        if low == high:
            origin = values[high]
            window_weight = first_sum = second_sum = 0
        x = (values[high] - origin) * inverse_limit
        squares += weights[high] * ((window_weight * x - 2 * first_sum) * x + second_sum)
        pair_weight += weights[high] * window_weight
        window_weight += weights[high]
        first_sum += weights[high] * x
        second_sum += weights[high] * x * x
    return limit * sqrt(squares / (2 * pair_weight))


cdef void measure_column(const double *values, const double *weights, Py_ssize_t count,
                         double lost_squares, double epsilon, double *scratch,
                         double *out) noexcept nogil:
    """Write the output rows of one column; `scratch` holds 2 * count numbers."""
    cdef Py_ssize_t i, k
    cdef double total = 0, max_weight = 0, origin = 0, shift = 0, squares = 0, cumulative = 0
    cdef double pair_weight = 0, difference, edge
    cdef double below[EDGE_COUNT]
    cdef double *merged_values = scratch
    cdef double *fractions = scratch + count
    for i in range(count):
        total += weights[i]
        if weights[i] > max_weight:
            max_weight, origin = weights[i], values[i]
    cdef double inverse_total = 1 / total
    cdef double core_count = CORE_PAIR_FRACTION * max(total - max_weight, count - 1.0)
    for i in range(count):
        merged_values[i], fractions[i] = values[i], weights[i] * inverse_total
        difference = values[i] - origin
        shift += fractions[i] * difference
        squares += fractions[i] * difference * difference
    out[MEAN] = origin + shift
    out[VARIANCE] = max(squares - shift * shift, 0.0) + lost_squares * inverse_total
    if not squares < INFINITY:
        out[VARIANCE] = INFINITY
    out[SCALE] = sqrt(out[VARIANCE])
    i = 0
    for k in range(EDGE_COUNT):
        edge = out[MEAN] + EDGES[k] * out[SCALE]
        while i < count and values[i] < edge:
            cumulative += fractions[i]
            i += 1
        below[k] = cumulative
    count = merge_rounding_ties(merged_values, fractions, count, epsilon)
    if count == 1:
        out[SCALE] = out[UNEQUAL_FRACTION] = 0
        return
    if is_diffuse(below, 1, out[VARIANCE]):
        out[UNEQUAL_FRACTION] = 1
        return
    cumulative = 0
    for i in range(count):
        pair_weight += fractions[i] * cumulative
        cumulative += fractions[i]
    out[UNEQUAL_FRACTION] = 2 * pair_weight
    cdef double span = merged_values[count - 1] - merged_values[0]
    cdef double limit = (1 + 1e-7) * MAX_DIFFERENCE * find_core_length(
        merged_values, fractions, count, CORE_PAIR_FRACTION * pair_weight)
    if limit < span:
        limit *= pow(SMALL_SAMPLE_FACTOR, 1 / max(core_count, 1.0))
    if limit < span or not 0 < out[VARIANCE] < INFINITY:
        out[SCALE] = compute_trimmed_scale(merged_values, fractions, count, min(limit, span))
    else:
        out[SCALE] = sqrt(out[VARIANCE] / out[UNEQUAL_FRACTION])


def measure_value_counts(const int64_t[::1] starts, const double[::1] values,
                         const double[::1] weights, const double[::1] lost_squares, double epsilon,
                         double[:, :] out):
    cdef Py_ssize_t d = starts.shape[0] - 1, m, k, count, max_count = 0
    require(out.shape[0] == 4 and out.shape[1] == d == lost_squares.shape[0]
            and starts[d] <= values.shape[0] == weights.shape[0], "counts and output do not match")
    for m in range(d):
        max_count = max(max_count, starts[m + 1] - starts[m])
    cdef Scratch scratch = Scratch(16 * max_count)
    cdef double measures[4]
    with nogil:
        for m in range(d):
            count = starts[m + 1] - starts[m]
            memset(measures, 0, sizeof(measures))
            if count == 1:
                measures[<int>MEAN] = values[starts[m]]
            elif count > 1:
                measure_column(&values[starts[m]], &weights[starts[m]], count, lost_squares[m],
                               epsilon, <double *>scratch.data, measures)
            for k in range(4):
                out[k, m] = measures[k]
