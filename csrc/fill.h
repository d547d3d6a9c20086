/* Stores kernel entries. `out` is the region's top-left entry, and `mirrored` (used with
 * region->mirror) is that of its transpose. */

/* Both ask for the output's lines a little before they write them. */
static void copy_rows(const block *b, real *out, ptrdiff_t stride)
{
    for (ptrdiff_t r = 0; r < b->rows; r++) {
        if (r + 4 < b->rows) prefetch(out + (r + 4) * stride, b->cols * REAL_BYTES, 1);
        const real *from = b->values + r * b->stride;
        real *to = out + r * stride;
        if (b->cols < LANES) memcpy(to, from, (size_t)b->cols * sizeof(real));
        else for (ptrdiff_t c = 0; c < b->cols; c += LANES) {
            const ptrdiff_t start = min_index(c, b->cols - LANES);
            store(to + start, load(from + start));
        }
    }
}

static void copy_mirrored(const block *b, real *out, ptrdiff_t stride)
{
    for (ptrdiff_t c = 0; c < b->mirrored; c += LANES) {
        for (ptrdiff_t next = c + LANES; next < min_index(c + 2 * LANES, b->mirrored); next++)
            prefetch(out + next * stride, b->rows * REAL_BYTES, 1);
        transpose(b->values + c, b->stride, b->rows, min_index(LANES, b->mirrored - c), out + c * stride, stride);
    }
}

/* Rows this long belong to a matrix that has outgrown the cache. */
enum { STREAMED_ROW_BYTES = 16384 };

/* Streaming pays only if it writes whole cache lines. */
INLINE int can_stream(const block *b, const real *out, ptrdiff_t stride)
{
    return b->rows == LSSVM_BLOCK_ROWS && stride * REAL_BYTES >= STREAMED_ROW_BYTES &&
           stride * REAL_BYTES % 64 == 0 && (uintptr_t)out % 64 == 0;
}

static void stream_mirrored(const block *b, real *out, ptrdiff_t stride)
{
    _Alignas(64) real transposed[LANES * LSSVM_BLOCK_ROWS];
    for (ptrdiff_t c = 0; c < b->mirrored; c += LANES) {
        const ptrdiff_t count = min_index(LANES, b->mirrored - c);
        transpose(b->values + c, b->stride, LSSVM_BLOCK_ROWS, count, transposed, LSSVM_BLOCK_ROWS);
        for (ptrdiff_t l = 0; l < count; l++)
            for (ptrdiff_t r = 0; r < LSSVM_BLOCK_ROWS; r += LANES)
                stream(out + (c + l) * stride + r, load(transposed + l * LSSVM_BLOCK_ROWS + r));
    }
}

static void fill(const lssvm_region *region, void *out, ptrdiff_t stride, void *mirrored)
{
    /* Tall blocks make the transposed writes long. Otherwise, writing along the rows meets
     * fresh pages while they are still in cache. */
    const ptrdiff_t height = region->mirror ? LSSVM_BLOCK_ROWS : choose_block_height(region);
    for (ptrdiff_t i = region->i0; i < region->i1; i += height)
        for (ptrdiff_t j = region->j0; j < region->j1; j += BLOCK_COLS) {
            block b = locate_block(region, i, j, height, BLOCK_COLS);
            real *corner = (real *)out + (i - region->i0) * stride + j - region->j0;
            real *transposed = b.mirrored ? (real *)mirrored + (j - region->j0) * stride + i - region->i0 : NULL;
            /* Whole tiles go straight to the output, unless later sweeps would read them back. */
            const int is_one_sweep = region->kernel->features <= DEPTH_STEP;
            const int in_place = is_one_sweep && b.rows % TILE_ROWS == 0 && b.cols % PANEL == 0;
            const int streams = transposed && can_stream(&b, transposed, stride);
            if (in_place) b.values = corner, b.stride = stride, b.transposed = streams ? NULL : transposed;
            evaluate_block(region, &b);
            if (!in_place) copy_rows(&b, corner, stride);
            if (streams) stream_mirrored(&b, transposed, stride);
            else if (transposed) copy_mirrored(&b, transposed, stride);
        }
    end_streaming();
}
