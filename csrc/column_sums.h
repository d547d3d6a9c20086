/* Weighted sums down each column of a user's table, with the lanes across the columns. */

enum { COLUMN_SUM_ROWS = 32 };

/* Adds the rows [start, stop) of the columns from m on. Lanes past the last column repeat it. */
INLINE void add_column_strip(const int counts_below, const int is_float, const int is_contiguous,
                             const lssvm_column_sums *task, ptrdiff_t m, ptrdiff_t start, ptrdiff_t stop)
{
    const lssvm_table *x = &task->x;
    const int sum_count = counts_below ? LSSVM_EDGE_COUNT : 2;
    ptrdiff_t offsets[LANES];
    vec references[LSSVM_EDGE_COUNT], sums[LSSVM_EDGE_COUNT];
    UNROLL for (int l = 0; l < LANES; l++) offsets[l] = min_index(m + l, x->cols - 1) * x->col_stride;
    UNROLL for (int k = 0; k < sum_count; k++) {
        references[k] = load(task->references + (counts_below ? k : 0) * task->stride + m);
        sums[k] = splat(0);
    }
    for (ptrdiff_t i = start; i < stop; i++) {
        const double weight = task->weights ? task->weights[i] : 1;
        const char *row = x->data + i * x->row_stride;
        if (!(weight > 0)) continue;
        double lanes[LANES];
        if (!is_contiguous) UNROLL for (int l = 0; l < LANES; l++) lanes[l] = read_element(row + offsets[l], is_float);
        const vec value = is_contiguous ? read_elements(row + offsets[0], is_float ? 4 : 8, is_float) : load(lanes);
        if (counts_below) {
            UNROLL for (int k = 0; k < sum_count; k++) sums[k] += keep_where(MASK(value < references[k]), splat(weight));
        } else {
            const vec difference = value - references[0];
            sums[0] += difference * weight;
            sums[1] += difference * weight * difference;
        }
    }
    UNROLL for (int k = 0; k < sum_count; k++) {
        double *to = task->sums + k * task->stride + m;
        store(to, load(to) + sums[k]);
    }
}

INLINE void add_column_strips(const int counts_below, const int is_float, const lssvm_column_sums *task, ptrdiff_t rows)
{
    const int is_contiguous = task->x.col_stride == (is_float ? 4 : 8);
    const ptrdiff_t height = is_contiguous ? COLUMN_SUM_ROWS : 16 * COLUMN_SUM_ROWS;
    for (ptrdiff_t start = 0; start < rows; start += height)
        for (ptrdiff_t m = 0; m < task->x.cols; m += LANES) {
            const ptrdiff_t stop = min_index(start + height, rows);
            if (is_contiguous && m + LANES <= task->x.cols) add_column_strip(counts_below, is_float, 1, task, m, start, stop);
            else add_column_strip(counts_below, is_float, 0, task, m, start, stop);
        }
}

static void add_column_sums(const lssvm_column_sums *task, ptrdiff_t rows)
{
    if (task->counts_below && task->x.is_float) add_column_strips(1, 1, task, rows);
    else if (task->counts_below) add_column_strips(1, 0, task, rows);
    else if (task->x.is_float) add_column_strips(0, 1, task, rows);
    else add_column_strips(0, 0, task, rows);
}
