/* The gradient of sum_ij T_ij k(x_i, z_j) in the rows x_i, from blocks of the radial derivative D:
 *
 *     sum_j T_ij D_ij term(x_im, z_jm)    term = z (product), x - z (squared), sign(x - z) (Manhattan)
 *
 * The caller multiplies by each feature's constant. The terms come from raw values, so nothing
 * cancels between near-duplicate or distant rows. Mirrored columns get their transposed terms. */

/* A band of rows shares each load of the columns, whose values for a few features stay in cache. */
enum { GRADIENT_ROWS = 4, GRADIENT_FEATURES = 4 };

/* -1, 0 or 1. The factor takes every normal number to at least 1. */
INLINE vec sign_lanes(vec v)
{
    const real factor = (real)(REAL_BYTES == 8 ? 0x1p1022 : 0x1p126);
    return min_lanes(max_lanes(v * factor, splat(-1)), splat(1));
}

/* Adds one feature's terms for a band of rows and a panel of columns. */
INLINE void add_panel_terms(const int distance, const int mirror, const vec x[GRADIENT_ROWS], const real *col_values,
                            const real *weights, vec totals[GRADIENT_ROWS], real *col_out)
{
    EACH_VEC(v) {
        const vec z = in_register(load(col_values + v * LANES));
        vec column = mirror ? load(col_out + v * LANES) : splat(0);
        UNROLL for (int r = 0; r < GRADIENT_ROWS; r++) {
            const vec weight = in_register(load(weights + r * BLOCK_COLS + v * LANES));
            const vec term = distance == LSSVM_PRODUCT ? z : distance == LSSVM_MANHATTAN ? sign_lanes(x[r] - z) : x[r] - z;
            totals[r] += weight * term;
            if (distance == LSSVM_PRODUCT) column += weight * x[r];
            else column -= weight * term;
        }
        if (mirror) store(col_out + v * LANES, column);
    }
}

/* Adds feature m's terms for the band of rows from i. */
INLINE void add_band_terms(const int distance, const lssvm_region *region, const block *b, ptrdiff_t i, ptrdiff_t m,
                           const real *weights, real *out)
{
    const ptrdiff_t features = region->kernel->features, mirrored = b->mirrored, cols = b->cols;
    const real *row_values = locate_packed(region->rows->raw, features, i, m), *col_values = region->cols->raw;
    vec x[GRADIENT_ROWS], totals[GRADIENT_ROWS];
    UNROLL for (int r = 0; r < GRADIENT_ROWS; r++) {
        x[r] = splat(row_values[r]);
        totals[r] = splat(0);
    }
    ptrdiff_t c = 0, index = b->j * features + m * PANEL;
    for (; c < mirrored; c += PANEL, index += PANEL * features)
        add_panel_terms(distance, 1, x, col_values + index, weights + c, totals, out + index);
    for (; c < cols; c += PANEL, index += PANEL * features)
        add_panel_terms(distance, 0, x, col_values + index, weights + c, totals, NULL);
    real *row_out = out + (row_values - (const real *)region->rows->raw);
    UNROLL for (int r = 0; r < GRADIENT_ROWS; r++) row_out[r] += sum_lanes(totals[r]);
}

INLINE void add_block_terms(const int distance, const lssvm_region *region, const block *b, const real *weights, real *out)
{
    const ptrdiff_t features = region->kernel->features;
    for (ptrdiff_t first = 0; first < features; first += GRADIENT_FEATURES)
        for (ptrdiff_t top = 0; top < b->rows; top += GRADIENT_ROWS)
            for (ptrdiff_t m = first; m < min_index(first + GRADIENT_FEATURES, features); m++)
                add_band_terms(distance, region, b, b->i + top, m, weights + top * BLOCK_COLS, out);
}

/* The block fills at most half of the scratch memory, and its weights T D take the other half. */
NOINLINE void add_block_gradient(const lssvm_region *region, const block *b, const real *targets,
                                 ptrdiff_t target_stride, real *out)
{
    real *weights = (real *)region->scratch + LSSVM_BLOCK_ROWS / 2 * BLOCK_COLS;
    for (ptrdiff_t r = 0; r < round_up(b->rows, GRADIENT_ROWS); r++) {
        const ptrdiff_t count = r < b->rows ? b->cols : 0;
        real *line = weights + r * BLOCK_COLS;
        for (ptrdiff_t c = 0; c < count; c++)
            line[c] = b->values[r * b->stride + c] * targets[(b->i + r) * target_stride + b->j + c];
        for (ptrdiff_t c = count; c < b->stride; c++) line[c] = 0;
    }
    CALL_WITH_CONSTANT((int)region->kernel->distance, LSSVM_LAST_DISTANCE, add_block_terms, region, b, weights, out)
}

static void add_gradient(const lssvm_region *region, const lssvm_gradient *gradient)
{
    const ptrdiff_t height = region->kernel->features <= FEW_FEATURES ? TILE_ROWS : LSSVM_BLOCK_ROWS / 2;
    for (ptrdiff_t j = region->j0; j < region->j1; j += BLOCK_COLS)
        for (ptrdiff_t i = region->i0; i < region->i1; i += height) {
            const block b = locate_block(region, i, j, height, BLOCK_COLS);
            if (!b.cols) continue;
            evaluate_block(region, &b);
            for (ptrdiff_t k = 0; k < gradient->output_count; k++)
                add_block_gradient(region, &b, (const real *)gradient->targets + k * gradient->target_output_step,
                                   gradient->target_row_step, (real *)gradient->out + k * gradient->out_step);
        }
}
