/* The Hessian's sums, sum w z z' for z = [row - origin, 1], in one pass over the rows.
 * The origin is a row of the data, so large column means cost no digits. */

/* Centers the columns from m on, one vector or one element wide. */
INLINE void center_columns(const int wide, const int is_float, ptrdiff_t step, const lssvm_table *table,
                           ptrdiff_t m, const double *origin, const int64_t *rows, ptrdiff_t count,
                           const double *roots, double *restrict out, ptrdiff_t stride)
{
    const char *elements = table->data + m * step;
    const ptrdiff_t row_stride = table->row_stride;
    const vec center = wide ? load(origin + m) : splat(0);
    for (ptrdiff_t r = 0; r < count; r++) {
        const char *row = elements + rows[r] * row_stride;
        if (wide) store(out + r * stride + m, (read_elements(row, step, is_float) - center) * roots[r]);
        else out[r * stride + m] = (read_element(row, is_float) - origin[m]) * roots[r];
    }
}

INLINE void center_table(const int is_float, const lssvm_table *table, const double *origin,
                         const int64_t *rows, ptrdiff_t count, const double *roots, double *out,
                         ptrdiff_t stride)
{
    const ptrdiff_t cols = table->cols, step = table->col_stride, item = is_float ? 4 : 8;
    for (ptrdiff_t m = 0; m < cols; m += cols < LANES ? 1 : LANES) {
        /* The last vector overlaps the one before; a constant step allows vector loads. */
        const ptrdiff_t start = min_index(m, cols - LANES);
        if (cols < LANES) center_columns(0, is_float, step, table, m, origin, rows, count, roots, out, stride);
        else if (step == item) center_columns(1, is_float, item, table, start, origin, rows, count, roots, out, stride);
        else center_columns(1, is_float, step, table, start, origin, rows, count, roots, out, stride);
    }
}

/* Writes sqrt(w) z for each row. Padding is left as it is. */
NOINLINE void center_rows(const lssvm_moments *moments, const int64_t *rows, ptrdiff_t count, double *out)
{
    const double *weights = moments->weights, *origin = moments->origin;
    const ptrdiff_t stride = moments->stride;
    double roots[LSSVM_MOMENT_ROWS];
    for (ptrdiff_t r = 0; r < count; r++) roots[r] = weights ? weights[rows[r]] : 1;
    for (ptrdiff_t r = 0; weights && r < count; r++) roots[r] = sqrt(roots[r]);
    for (int side = 0; side < 2; side++) {
        const lssvm_table *table = side ? &moments->y : &moments->x;
        if (table->is_float) center_table(1, table, origin, rows, count, roots, out, stride);
        else center_table(0, table, origin, rows, count, roots, out, stride);
        origin += table->cols, out += table->cols;
    }
    for (ptrdiff_t r = 0; r < count; r++) out[r * stride] = roots[r];
}

/* Fetches one of `parts` parts of the given rows, along whichever axis is contiguous. */
static void prefetch_part(const lssvm_table *table, const int64_t *rows, ptrdiff_t count,
                           ptrdiff_t part, ptrdiff_t parts)
{
    const ptrdiff_t cols = table->cols, row_stride = table->row_stride, col_stride = table->col_stride;
    if (0 < col_stride && col_stride <= 8) {
        for (ptrdiff_t r = part * count / parts, stop = (part + 1) * count / parts; r < stop; r++)
            prefetch(table->data + rows[r] * row_stride, cols * col_stride, 1);
    } else if (0 < row_stride && row_stride <= 8) {
        const ptrdiff_t span = min_index(rows[count - 1] - rows[0] + 1, 8 * count);
        for (ptrdiff_t m = part * cols / parts, stop = (part + 1) * cols / parts; m < stop; m++)
            prefetch(table->data + rows[0] * row_stride + m * col_stride, span * row_stride, 1);
    }
}

/* `rows` increase, and `scratch` holds LSSVM_MOMENT_ROWS zeroed rows. */
static void add_moments(const lssvm_moments *moments, const int64_t *rows, ptrdiff_t count, double *scratch)
{
    const ptrdiff_t size = moments->x.cols + moments->y.cols + 1, stride = moments->stride;
    /* As many rows as the first-level cache holds, while that is enough to keep the tile busy. */
    const ptrdiff_t step = stride <= 40 || stride > 96 ? LSSVM_MOMENT_ROWS : LSSVM_MOMENT_ROWS / 2;
    ptrdiff_t tiles = 0;
    for (ptrdiff_t q = 0; q < size; q += PANEL) tiles += (size - q + TILE_ROWS - 1) / TILE_ROWS;

    for (ptrdiff_t first = 0; first < count; first += step) {
        const ptrdiff_t depth = min_index(step, count - first), upcoming = min_index(step, count - first - depth);
        center_rows(moments, rows + first, depth, scratch);
        for (ptrdiff_t q = 0, tile = 0; q < size; q += PANEL)
            for (ptrdiff_t p = q; p < size; p += TILE_ROWS, tile++) {
                /* The next rows arrive from memory while these are multiplied. */
                if (upcoming) prefetch_part(&moments->x, rows + first + depth, upcoming, tile, tiles);
                ptrdiff_t height = min_index(TILE_ROWS, size - p);
                add_product(height, min_index(PANEL, round_up(p + height, LANES) - q), depth,
                            (strided){scratch + p, 1, stride}, scratch + q, stride,
                            moments->products + p * stride + q, stride);
            }
    }
}
