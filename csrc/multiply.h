/* K V, from blocks that are evaluated on the spot or stored. Mirrored columns also add
 * their transpose's terms, so a symmetric K is read or computed once. */

/* The product of some rows of a block with one contiguous vector. */
typedef struct {
    const real *values, *row_vector, *col_vector;
    real *row_out, *col_out;
    ptrdiff_t cols, stride, out_step;
} band;

/* A few vectors have no width to spread over the lanes, so the lanes run along the row. */
INLINE void multiply_band(const int rows, const int mirror, band b)
{
    vec dots[TILE_ROWS], factors[TILE_ROWS];
    UNROLL for (int r = 0; r < rows; r++) {
        dots[r] = splat(0);
        factors[r] = splat(mirror ? b.row_vector[r] : 0);
    }
    ptrdiff_t j = 0;
    for (; j + LANES <= b.cols; j += LANES) {
        vec right = load(b.col_vector + j), column[2] = {splat(0), splat(0)};
        UNROLL for (int r = 0; r < rows; r++) {
            vec entry = in_register(load(b.values + r * b.stride + j));
            dots[r] += entry * right;
            column[r % 2] += entry * factors[r];
        }
        if (mirror) store(b.col_out + j, load(b.col_out + j) + (column[0] + column[1]));
    }
    real totals[TILE_ROWS];
    UNROLL for (int r = 0; r < rows; r++) totals[r] = sum_lanes(dots[r]);
    for (ptrdiff_t left = (b.cols - j) % LANES; left > 0; left--, j++)
        UNROLL for (int r = 0; r < rows; r++) {
            totals[r] += b.values[r * b.stride + j] * b.col_vector[j];
            if (mirror) b.col_out[j] += b.values[r * b.stride + j] * b.row_vector[r];
        }
    UNROLL for (int r = 0; r < rows; r++) b.row_out[r * b.out_step] += totals[r];
}

/* Multiplies the block's columns [start, stop) into `out`, the sums of its first row. */
INLINE void multiply_narrow(const int mirror, const block *b, const lssvm_product *product,
                            ptrdiff_t start, ptrdiff_t stop, real *out)
{
    for (ptrdiff_t r = 0, rows; r < b->rows; r += rows) {
        rows = b->rows - r >= TILE_ROWS ? TILE_ROWS : 1;
        for (ptrdiff_t k = 0; k < product->width; k++) {
            const real *vector = (const real *)product->vectors + k * product->length;
            band part = {b->values + r * b->stride + start - b->j,
                         mirror ? vector + b->i + r : NULL,
                         vector + start,
                         out + r * product->out_row_step + k * product->out_col_step,
                         mirror ? (real *)product->out + k * product->out_col_step + start : NULL,
                         stop - start, b->stride, product->out_row_step};
            if (rows == TILE_ROWS) multiply_band(TILE_ROWS, mirror, part);
            else multiply_band(1, mirror, part);
        }
    }
}

/* A mirrored product has one segment and out_start 0. */
static void multiply_block(const block *b, const lssvm_product *product)
{
    const ptrdiff_t width = product->width;
    const real *vectors = product->vectors;
    real *out = (real *)product->out + (b->i - product->out_start) * product->out_row_step;
    ptrdiff_t start = b->j;
    if (b->mirrored && product->is_narrow) {
        start += b->mirrored;
        multiply_narrow(1, b, product, b->j, start, out);
    }
    for (ptrdiff_t s = 0; start < b->j + b->cols; s++) {
        ptrdiff_t stop = min_index((ptrdiff_t)product->segment_ends[s], b->j + b->cols);
        if (stop <= start) continue;
        real *sums = out + s * width * product->out_col_step;
        if (product->is_narrow)
            multiply_narrow(0, b, product, start, stop, sums);
        else
            add_product(b->rows, width, stop - start, (strided){b->values + start - b->j, b->stride, 1},
                        vectors + start * width, width, sums, product->out_row_step);
        start = stop;
    }
    if (b->mirrored && !product->is_narrow)
        add_product(b->mirrored, width, b->rows, (strided){b->values, 1, b->stride},
                    vectors + b->i * width, width, (real *)product->out + b->j * width, width);
}

static void multiply(const lssvm_region *region, const lssvm_product *product)
{
    const ptrdiff_t height = product->is_narrow ? choose_block_height(region) : LSSVM_BLOCK_ROWS;
    /* Rows vary fastest, so that column panels stay in cache. */
    for (ptrdiff_t j = region->j0; j < region->j1; j += BLOCK_COLS)
        for (ptrdiff_t i = region->i0; i < region->i1; i += height) {
            block b = locate_block(region, i, j, height, BLOCK_COLS);
            evaluate_block(region, &b);
            multiply_block(&b, product);
        }
}

/* `strip` holds rows [i0, i1) and columns [0, i1) of a symmetric matrix. */
static void multiply_stored(const void *strip, ptrdiff_t stride, ptrdiff_t i0, ptrdiff_t i1,
                            const lssvm_product *product)
{
    /* Whole rows stream best from memory, when one pass over them is enough. */
    const ptrdiff_t height = product->is_narrow ? TILE_ROWS : 24;
    const ptrdiff_t width = product->width == 1 ? i1 : 960;
    for (ptrdiff_t i = i0; i < i1; i += height)
        for (ptrdiff_t j = 0; j < i1; j += width) {
            ptrdiff_t cols = min_index(width, i1 - j);
            block b = {.i = i, .j = j, .rows = min_index(height, i1 - i), .cols = cols,
                       .mirrored = max_index(0, min_index(cols, i0 - j)), .stride = stride,
                       .values = (real *)strip + (i - i0) * stride + j};
            multiply_block(&b, product);
        }
}
