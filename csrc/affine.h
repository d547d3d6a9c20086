/* A linear model's outputs, (x - origin) coef + offset, from a user's table as it lies. BLAS would
 * need a converted copy, and spends most of a narrow product on packing it. */

/* One output, with the lanes along a contiguous row. The last vector overlaps the one before. */
INLINE void dot_along_rows(const int is_float, const lssvm_affine *f, const lssvm_table *x,
                           ptrdiff_t rows, double *out)
{
    const ptrdiff_t item = is_float ? 4 : 8, last = x->cols - LANES, whole = round_up(last, LANES);
    double remaining_coef[LANES];
    for (int l = 0; l < LANES; l++) remaining_coef[l] = last + l < whole ? 0 : f->coef[last + l];
    const vec last_coef = load(remaining_coef), last_origin = load(f->origin + last);
    for (ptrdiff_t i = 0; i < rows; i += 2) {
        const ptrdiff_t pair[2] = {i, min_index(i + 1, rows - 1)};
        const char *row[2];
        vec sums[2];
        UNROLL for (int r = 0; r < 2; r++) {
            row[r] = x->data + pair[r] * x->row_stride;
            sums[r] = (read_elements(row[r] + last * item, item, is_float) - last_origin) * last_coef;
        }
        for (ptrdiff_t m = 0; m < whole; m += LANES)
            UNROLL for (int r = 0; r < 2; r++)
                sums[r] += (read_elements(row[r] + m * item, item, is_float) - load(f->origin + m)) * load(f->coef + m);
        UNROLL for (int r = 0; r < 2; r++) out[pair[r]] = sum_lanes(sums[r]) + f->offset[0];
    }
}

/* One output, with the lanes down the columns. */
INLINE void dot_down_columns(const int is_float, const ptrdiff_t step, const lssvm_affine *f,
                             const lssvm_table *x, ptrdiff_t rows, double *out)
{
    const ptrdiff_t height = step == (is_float ? 4 : 8) ? 2048 : 256;
    for (ptrdiff_t first = 0; first < rows; first += height) {
        const ptrdiff_t stop = min_index(first + height, rows);
        for (ptrdiff_t i = first; i < stop; i++) out[i] = f->offset[0];
        for (ptrdiff_t m = 0; m < x->cols; m++) {
            const char *column = x->data + m * x->col_stride;
            const double center = f->origin[m], weight = f->coef[m];
            ptrdiff_t i = first;
            for (; i + LANES <= stop; i += LANES)
                store(out + i, load(out + i) + (read_elements(column + i * step, step, is_float) - center) * weight);
            for (; i < stop; i++) out[i] += (read_element(column + i * step, is_float) - center) * weight;
        }
    }
}

INLINE void apply_one(const int is_float, const lssvm_affine *f, const lssvm_table *x, ptrdiff_t rows,
                      double *out)
{
    const ptrdiff_t item = is_float ? 4 : 8;
    if (x->col_stride == item && x->cols >= LANES) dot_along_rows(is_float, f, x, rows, out);
    else if (x->row_stride == item) dot_down_columns(is_float, item, f, x, rows, out);
    else dot_down_columns(is_float, x->row_stride, f, x, rows, out);
}

static void apply_many(const lssvm_affine *f, const lssvm_table *x, ptrdiff_t rows, double *out,
                       double *scratch)
{
    const ptrdiff_t d = x->cols, output_count = f->output_count, width = round_up(output_count, LANES);
    double *sums = scratch, *centered = scratch + min_index(rows, LSSVM_ALIGN) * width, ones[LSSVM_ALIGN];
    int64_t chosen[LSSVM_ALIGN];
    int is_ready = !x->is_float;
    for (ptrdiff_t m = 0; m < d; m++) is_ready &= f->origin[m] == 0;
    for (ptrdiff_t first = 0; first < rows; first += LSSVM_ALIGN) {
        const ptrdiff_t count = min_index(LSSVM_ALIGN, rows - first);
        strided elements = {centered, d, 1};
        if (is_ready) {
            elements = (strided){(const double *)(x->data + first * x->row_stride), x->row_stride / 8, x->col_stride / 8};
        } else {
            for (ptrdiff_t r = 0; r < count; r++) chosen[r] = first + r, ones[r] = 1;
            if (x->is_float) center_table(1, x, f->origin, chosen, count, ones, centered, d);
            else center_table(0, x, f->origin, chosen, count, ones, centered, d);
        }
        for (ptrdiff_t r = 0; r < count; r++)
            for (ptrdiff_t j = 0; j < width; j += LANES) store(sums + r * width + j, load(f->offset + j));
        add_product(count, width, d, elements, f->coef, f->stride, sums, width);
        /* A row's padding lands on the next row, and is overwritten in turn. */
        for (ptrdiff_t r = 0; r < count; r++) {
            double *to = out + (first + r) * output_count;
            if ((rows - first - r) * output_count < width) memcpy(to, sums + r * width, (size_t)output_count * sizeof *to);
            else for (ptrdiff_t j = 0; j < width; j += LANES) store(to + j, load(sums + r * width + j));
        }
    }
}

static void apply_affine(const lssvm_affine *f, const lssvm_table *x, ptrdiff_t rows, double *out,
                         double *scratch)
{
    if (f->output_count > 1) apply_many(f, x, rows, out, scratch);
    else if (x->is_float) apply_one(1, f, x, rows, out);
    else apply_one(0, f, x, rows, out);
}
