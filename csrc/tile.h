/* The register tile: TILE_ROWS broadcast values against a row of vectors, summed over
 * a depth. Every hot loop spends its time here. */

/* A matrix whose entry (i, p) is data[i * row_step + p * depth_step]. */
typedef struct {
    const real *data;
    ptrdiff_t row_step, depth_step;
} strided;

typedef enum { PRODUCT, MINIMUM, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE } tile_term;

/* sums[r][v] += the product or minimum of a[r][p] and b[p][v], or -gamma[p] times their squared or
 * absolute difference, over p < depth. Rows of `a` beyond `last_row` repeat it. */
INLINE void accumulate(vec sums[TILE_ROWS][TILE_VECS], const tile_term term, const int rows,
                       const int vecs, ptrdiff_t depth, strided a, ptrdiff_t last_row,
                       const real *b, ptrdiff_t b_step, const real *gamma)
{
    /* A minimum shares its execution units with additions, but not with multiply-adds, so it is
     * multiplied by 1. With 16 registers, that leaves room for only one vector of `b`. */
    const vec one = term == MINIMUM && VECTOR_BYTES > 16 ? in_register(splat(1)) : splat(1);
    const int reloads = term == MINIMUM && VECTOR_BYTES == 32;
    a.data = hide_pointer(a.data);
    for (ptrdiff_t p = 0; p < depth; p++) {
        vec right[TILE_VECS];
        UNROLL for (int v = 0; v < vecs; v++) right[v] = load(b + p * b_step + v * LANES);
        UNROLL for (int r = 0; r < rows; r++) {
            vec left = splat(a.data[min_index(r, last_row) * a.row_step + p * a.depth_step]);
            if (reloads) b = hide_pointer(b);
            UNROLL for (int v = 0; v < vecs; v++) {
                if (reloads && v > 0) right[v] = load(b + p * b_step + v * LANES);
                vec difference = left - right[v];
                if (term == PRODUCT) sums[r][v] += left * right[v];
                else if (term == MINIMUM) sums[r][v] += min_lanes(left, right[v]) * one;
                else if (term == SQUARED_DIFFERENCE) sums[r][v] -= difference * gamma[p] * difference;
                else sums[r][v] -= abs_lanes(difference) * gamma[p];
            }
        }
    }
}

/* Winograd's identity, a0 b0 + a1 b1 = a0 a1 + b0 b1 - (a0 - b1)(a1 - b0), trades a multiplication
 * for two additions. With one plain term after each such pair, a CPU that has separate adders
 * keeps all of them busy. This sums over panels, and leaves a0 a1 and b0 b1 to the caller. */
enum { TRIPLE_ROWS = 4 };

INLINE void accumulate_triples(vec sums[TILE_ROWS][TILE_VECS], ptrdiff_t triples, const real *a, const real *b)
{
    a = hide_pointer(a);
    for (; triples > 0; triples--, a += 3 * PANEL, b += 3 * PANEL) {
        vec right[3][TILE_VECS];
        UNROLL for (int p = 0; p < 3; p++) EACH_VEC(v) right[p][v] = in_register(load(b + p * PANEL + v * LANES));
        UNROLL for (int r = 0; r < TRIPLE_ROWS; r++) {
            vec left[3];
            UNROLL for (int p = 0; p < 3; p++) left[p] = in_register(splat(a[p * PANEL + r]));
            EACH_VEC(v) sums[r][v] += left[2] * right[2][v];
            EACH_VEC(v) sums[r][v] -= (left[0] - right[1][v]) * (left[1] - right[0][v]);
        }
    }
}

INLINE void add_tile_product(const int height, const int vecs, ptrdiff_t rows, ptrdiff_t depth,
                             strided a, const real *b, ptrdiff_t b_stride, real *c, ptrdiff_t c_stride)
{
    vec sums[TILE_ROWS][TILE_VECS];
    UNROLL for (int r = 0; r < height; r++)
        UNROLL for (int v = 0; v < vecs; v++) sums[r][v] = splat(0);
    accumulate(sums, PRODUCT, height, vecs, depth, a, rows - 1, b, b_stride, NULL);
    UNROLL for (int r = 0; r < height; r++)
        if (r < rows) {
            real *to = hide_pointer(r ? c += c_stride : c);
            UNROLL for (int v = 0; v < vecs; v++) store(to + v * LANES, load(to + v * LANES) + sums[r][v]);
        }
}

/* A tile this low is bound by latency, so a lower one would be no faster. */
enum { LOW_TILE = 3 };

INLINE void add_band_product(const int vecs, ptrdiff_t rows, ptrdiff_t depth, strided a,
                             const real *b, ptrdiff_t b_stride, real *c, ptrdiff_t c_stride)
{
    if (rows >= TILE_ROWS) add_tile_product(TILE_ROWS, vecs, TILE_ROWS, depth, a, b, b_stride, c, c_stride);
    else if (rows > LOW_TILE) add_tile_product(TILE_ROWS, vecs, rows, depth, a, b, b_stride, c, c_stride);
    else add_tile_product(LOW_TILE, vecs, rows, depth, a, b, b_stride, c, c_stride);
}

/* C += A B for blocks that are already in cache. `width` is a multiple of LANES. */
INLINE void add_product(ptrdiff_t rows, ptrdiff_t width, ptrdiff_t depth, strided a,
                        const real *b, ptrdiff_t b_stride, real *c, ptrdiff_t c_stride)
{
    for (ptrdiff_t j = 0, vecs; j < width; j += vecs * LANES) {
        vecs = choose_part_size((width - j) / LANES, TILE_VECS);
        for (ptrdiff_t i = 0; i < rows; i += TILE_ROWS) {
            strided band = {a.data + i * a.row_step, a.row_step, a.depth_step};
            CALL_WITH_CONSTANT(vecs, TILE_VECS, add_band_product, rows - i, depth, band, b + j, b_stride,
                               c + i * c_stride + j, c_stride)
        }
    }
}
