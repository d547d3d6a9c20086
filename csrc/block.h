/* Evaluates a kernel one cache-sized block at a time: the distances, then radial.h.
 *
 * On scaled, centered points, a stationary kernel's sum is expanded to save operations:
 *     -|x - z|^2 / 2 = x.z + bias(x) + bias(z)              bias(x) = -|x|^2 / 2
 *     -|x - z|_1 / 2 = sum min(x, z) + bias(x) + bias(z)    bias(x) = -sum x / 2
 * The error is near eps times the two norms. That only matters when both points are far from
 * the center (if one is, the entry is 0 anyway), so tiles between two far panels take
 * differences of the raw values instead. */

/* Tiles are written whole: `values` needs room up to the next TILE_ROWS and PANEL. */
typedef struct {
    ptrdiff_t i, j, rows, cols;
    ptrdiff_t mirrored; /* so many leading columns stand for their transposes too */
    ptrdiff_t stride;
    real *values;
    real *transposed; /* NULL, or where the mirror image is about to go, with the same stride */
} block;

enum {
    BLOCK_COLS = LSSVM_BLOCK_ROW_BYTES / REAL_BYTES,
    /* Features per sweep, so that the panels stay in cache; a multiple of 3. */
    DEPTH_STEP = 144,
    /* Up to here, column panels arrive from the outer caches as fast as they are used. */
    FEW_FEATURES = 24
};

/* Point i's value of a feature, followed by those of the rest of its panel. */
INLINE const real *locate_packed(const void *panels, ptrdiff_t features, ptrdiff_t i, ptrdiff_t feature)
{
    ptrdiff_t within = (ptrdiff_t)((size_t)i % PANEL);
    return (const real *)panels + (i - within) * features + feature * PANEL + within;
}

INLINE real *store_row(real *to, const vec row[TILE_VECS])
{
    to = hide_pointer(to);
    EACH_VEC(v) store(to + v * LANES, row[v]);
    return to;
}

/* Sums one sweep of features. The last sweep applies the commonest radial functions while the sums
 * are in registers. Returns whether it stored final sums, which still need theirs. */
INLINE int evaluate_tile(const tile_term term, const int is_stationary, const int in_triples,
                         const lssvm_region *region, ptrdiff_t i, ptrdiff_t j, ptrdiff_t first, real *out,
                         ptrdiff_t stride)
{
    const lssvm_kernel *kernel = region->kernel;
    const lssvm_points *rows = region->rows, *cols = region->cols;
    const int is_expanded = term == PRODUCT || term == MINIMUM;
    const int height = in_triples ? TRIPLE_ROWS : TILE_ROWS;
    const ptrdiff_t features = kernel->features, depth = min_index(DEPTH_STEP, features - first);
    const ptrdiff_t triples = in_triples ? (ptrdiff_t)((unsigned)depth / 3) : 0;
    const real *a = locate_packed(is_expanded ? rows->scaled : rows->raw, features, i, first);
    const real *b = (const real *)(is_expanded ? cols->scaled : cols->raw) + j * features + first * PANEL;
    const real *row_bias = (const real *)rows->bias + i, *col_bias = (const real *)cols->bias + j;
    const int is_last = first + DEPTH_STEP >= features;
    const int is_fused = is_last && kernel->output == LSSVM_VALUE &&
                         kernel->radial == (is_stationary ? LSSVM_EXPONENTIAL : LSSVM_POWER);

    UNROLL for (int top = 0; top < TILE_ROWS; top += height) {
        vec sums[TILE_ROWS][TILE_VECS];
        real *line = out + top * stride;
        if (first > 0) {
            const real *from = line;
            UNROLL for (int r = 0; r < height; r++) {
                from = hide_pointer(from + (r > 0) * stride);
                EACH_VEC(v) sums[r][v] = load(from + v * LANES);
            }
        } else {
            UNROLL for (int r = 0; r < height; r++) EACH_VEC(v)
                sums[r][v] = is_stationary && is_expanded ? load(col_bias + v * LANES) + row_bias[top + r] : splat(0);
        }
        accumulate_triples(sums, triples, a + top, b);
        accumulate(sums, term, height, TILE_VECS, depth - 3 * triples,
                   (strided){a + top + 3 * triples * PANEL, 1, PANEL}, height, b + 3 * triples * PANEL,
                   PANEL, (const real *)kernel->gamma + first);
        if (!is_fused) {
            UNROLL for (int r = 0; r < height; r++) line = store_row(line + (r > 0) * stride, sums[r]);
            continue;
        }
        UNROLL for (int r = 0; r < height; r++) {
            if (!is_stationary) raise_row(sums[r], (real)kernel->coef0, kernel->degree);
            else if (r % EXP_ROWS == 0) exp2_rows(sums + r, 0);
            line = store_row(line + (r > 0) * stride, sums[r]);
        }
    }
    return is_last && !is_fused;
}

/* Functions of their own give each tile all of the registers. */
#define TILE(name, term, is_stationary, in_triples)                                                  \
    NOINLINE int name(const lssvm_region *region, ptrdiff_t i, ptrdiff_t j, ptrdiff_t first,         \
                      real *out, ptrdiff_t stride)                                                   \
    {                                                                                                \
        return evaluate_tile(term, is_stationary, in_triples, region, i, j, first, out, stride);     \
    }
TILE(evaluate_product_tile, PRODUCT, 0, 0)
TILE(evaluate_euclidean_tile, PRODUCT, 1, 0)
TILE(evaluate_triples_tile, PRODUCT, 1, 1)
TILE(evaluate_far_euclidean_tile, SQUARED_DIFFERENCE, 1, 0)
TILE(evaluate_manhattan_tile, MINIMUM, 1, 0)
TILE(evaluate_far_manhattan_tile, ABSOLUTE_DIFFERENCE, 1, 0)

/* Replaces the expanded sums of near-duplicate pairs by sums of differences. Each entry's choice
 * depends on its own pair alone, so a symmetric matrix stays symmetric. */
NOINLINE void refine_near_duplicates(const lssvm_region *region, ptrdiff_t i, ptrdiff_t j, real *out,
                                     ptrdiff_t stride)
{
    const ptrdiff_t features = region->kernel->features;
    const real *row_bias = (const real *)region->rows->bias + i, *col_bias = (const real *)region->cols->bias + j;
    vec_bits is_near[TILE_ROWS][TILE_VECS], has_near = to_bits(splat(0));
    EACH_ROW(r) EACH_VEC(v) {
        const vec limit = (load(col_bias + v * LANES) + row_bias[r]) * (real)(1.0 / LSSVM_NEAR_DUPLICATE_RATIO);
        has_near |= is_near[r][v] = MASK(load(out + r * stride + v * LANES) > limit);
    }
    if (sum_lanes(keep_where(has_near, splat(1))) == 0) return;
    const real *a = locate_packed(region->rows->scaled, features, i, 0);
    const real *b = locate_packed(region->cols->scaled, features, j, 0);
    for (int r = 0; r < TILE_ROWS; r++) {
        vec squares[TILE_VECS];
        EACH_VEC(v) squares[v] = splat(0);
        for (ptrdiff_t m = 0; m < features; m++) EACH_VEC(v) {
            const vec difference = load(b + m * PANEL + v * LANES) - a[m * PANEL + r];
            squares[v] += difference * difference;
        }
        real *line = out + r * stride;
        EACH_VEC(v) store(line + v * LANES, select_lanes(is_near[r][v], squares[v] * (real)-0.5, load(line + v * LANES)));
    }
}

INLINE void dispatch_tile(const lssvm_region *region, ptrdiff_t i, ptrdiff_t j, ptrdiff_t first, real *out,
                          ptrdiff_t stride)
{
    const lssvm_kernel *kernel = region->kernel;
    const int far = region->cols->far[j / PANEL] && region->rows->far[i / PANEL];
    int needs_radial;
    if (kernel->distance == LSSVM_PRODUCT)
        needs_radial = evaluate_product_tile(region, i, j, first, out, stride);
    else if (kernel->distance == LSSVM_MANHATTAN)
        needs_radial = (far ? evaluate_far_manhattan_tile : evaluate_manhattan_tile)(region, i, j, first, out, stride);
    else if (far)
        needs_radial = evaluate_far_euclidean_tile(region, i, j, first, out, stride);
    else if (kernel->in_triples)
        needs_radial = evaluate_triples_tile(region, i, j, first, out, stride);
    else
        needs_radial = evaluate_euclidean_tile(region, i, j, first, out, stride);
    if (!needs_radial) return;
    if (LSSVM_HAS_CUSP(kernel->radial) && !far) refine_near_duplicates(region, i, j, out, stride);
    apply_radial_to_rows(kernel, out, stride, TILE_ROWS);
}

/* Sets the entries that pair a point with itself. */
static void set_diagonal(const lssvm_region *region, const block *b, real value)
{
    if (region->rows != region->cols) return;
    for (ptrdiff_t p = max_index(b->i, b->j); p < min_index(b->i + b->rows, b->j + b->cols); p++)
        b->values[(p - b->i) * b->stride + p - b->j] = value;
}

/* Each tile of a tall block fetches its part of the column panel after the one at j. */
INLINE void prefetch_panel(const lssvm_region *region, ptrdiff_t j, ptrdiff_t first, ptrdiff_t row)
{
    const ptrdiff_t features = region->kernel->features, depth = min_index(DEPTH_STEP, features - first);
    const ptrdiff_t part_bytes = depth * PANEL * REAL_BYTES / (LSSVM_BLOCK_ROWS / TILE_ROWS);
    if (j + PANEL < region->j1)
        prefetch((const char *)locate_packed(region->cols->scaled, features, j + PANEL, first) + row / TILE_ROWS * part_bytes, part_bytes, 0);
}

static void evaluate_block(const lssvm_region *region, const block *b)
{
    const int is_streamed = b->rows > TILE_ROWS && region->kernel->features > FEW_FEATURES;
    ptrdiff_t first = 0;
    do {
        for (ptrdiff_t j = b->j; j < b->j + b->cols; j += PANEL)
            for (ptrdiff_t r = 0; r < b->rows; r += TILE_ROWS) {
                if (is_streamed) prefetch_panel(region, j, first, r);
                real *out = b->values + r * b->stride + j - b->j;
                /* Memory delivers the lines of the tile's mirror image while it is computed. */
                if (b->transposed && j - b->j + PANEL <= b->mirrored)
                    for (ptrdiff_t c = j - b->j; c < j - b->j + PANEL; c++)
                        PREFETCH(b->transposed + c * b->stride + r, 0);
                dispatch_tile(region, b->i + r, j, first, out, b->stride);
            }
        first += DEPTH_STEP;
    } while (first < region->kernel->features);
    if (region->kernel->distance != LSSVM_PRODUCT && region->kernel->output != LSSVM_DERIVATIVE)
        set_diagonal(region, b, region->kernel->output == LSSVM_VALUE ? 1 : 0);
}

/* The region's block of at most height x width entries at (i, j), in scratch memory and not
 * yet evaluated. A mirrored region ends with a small square on the diagonal, so a block may
 * have no columns. `height` divides LSSVM_ALIGN or is a multiple of it. */
INLINE block locate_block(const lssvm_region *region, ptrdiff_t i, ptrdiff_t j, ptrdiff_t height,
                      ptrdiff_t width)
{
    block b = {.i = i, .j = j, .rows = min_index(height, region->i1 - i),
               .cols = min_index(width, region->j1 - j), .values = region->scratch};
    if (region->mirror) {
        b.cols = max_index(0, min_index(b.cols, round_up(i + b.rows, LSSVM_ALIGN) - j));
        b.mirrored = max_index(0, min_index(b.cols, i - i % LSSVM_ALIGN - j));
    }
    b.stride = round_up(b.cols, PANEL);
    return b;
}

/* With few features a short block stays in the first-level cache; with many, a tall one
 * reuses each column panel more. */
INLINE ptrdiff_t choose_block_height(const lssvm_region *region)
{
    return region->kernel->features <= FEW_FEATURES ? TILE_ROWS : LSSVM_BLOCK_ROWS;
}
