/* Reduces kernel blocks to the sums behind polarization and its gradient.
 *
 * With W = M o K and its row and column sums r and c, the gradient needs
 *     sum_ij W_ij (x_im - x_jm)^2 = sum_i r_i x_im^2 + sum_j x_jm (c_j x_jm - 2 sum_i x_im W_ij).
 * That form cancels between far points, which take differences instead.
 *
 * A block is one panel wide and the lanes always run along it, so its columns' data stay in
 * registers and any number of features fills the vectors. Every pair counts twice, so those
 * that are not mirrored get half their weight. */

/* Sums that are still spread over the lanes move to double after this many columns. */
enum { FLUSH_COLS = 40 * PANEL };

/* PLAIN is UNIFORM with no shift, whose total is that of its column sums. */
typedef enum { PLAIN = 1, UNIFORM, BY_LABEL, BY_PRODUCT } target_form;

/* Adds the block's totals and row sums, and sets its column sums. With `gradient`, leaves
 * W in the scratch block. */
INLINE void apply_weights(const int form, const int gradient, const lssvm_region *region,
                  const block *b, const lssvm_pairs *pairs, double *totals,
                  const real *row_weights, real *restrict row_lanes, real *col_sums)
{
    const real *weights = pairs->weights, *offsets = pairs->offsets, *keys = pairs->keys;
    const vec same_label = splat((real)pairs->same_label), shift = splat((real)pairs->shift);
    const vec kernel_factor = splat((real)pairs->kernel_factor);
    const ptrdiff_t padded = pairs->padded, key_count = pairs->key_count, j = b->j;
    vec col_weight[TILE_VECS], col_key[TILE_VECS], col_offset[TILE_VECS];
    vec column[TILE_VECS], total[TILE_VECS], squares[TILE_VECS];
    EACH_VEC(v) {
        col_weight[v] = load(weights + j + v * LANES);
        col_key[v] = form <= UNIFORM ? splat(0) : load(keys + j + v * LANES);
        col_offset[v] = form <= UNIFORM ? splat(0) : load(offsets + j + v * LANES);
        column[v] = total[v] = squares[v] = splat(0);
    }
    const real *values = b->values;
    real *out = region->scratch;
    for (ptrdiff_t i = b->i, stop = i + b->rows; i < stop; i++) {
        vec target[TILE_VECS], summed[TILE_VECS];
        EACH_VEC(v) {
            target[v] = form <= UNIFORM ? splat(1) : col_offset[v] + offsets[i];
            if (form == BY_PRODUCT) target[v] += col_key[v] * keys[i];
            if (form == BY_LABEL) target[v] += keep_where(MASK(col_key[v] == splat(keys[i])), same_label);
        }
        for (ptrdiff_t t = 1; form == BY_PRODUCT && t < key_count; t++)
            EACH_VEC(v) target[v] += load(keys + t * padded + j + v * LANES) * keys[t * padded + i];
        const real weight = *row_weights++;
        EACH_VEC(v) {
            vec entry = load(values + v * LANES), shifted = entry - shift, factor = col_weight[v] * weight;
            if (gradient) {
                if (form > UNIFORM) factor *= target[v] + kernel_factor * shifted;
                total[v] += factor * shifted;
                summed[v] = factor * entry;
                store(out + v * LANES, summed[v]);
            } else {
                summed[v] = factor * shifted;
                total[v] += summed[v] * target[v];
                squares[v] += summed[v] * shifted;
            }
        }
        vec row = load(row_lanes);
        EACH_VEC(v) {
            summed[v] = in_register(summed[v]);
            row += summed[v];
            column[v] += summed[v];
        }
        store(row_lanes, row);
        row_lanes += LANES, values += PANEL, out += PANEL;
    }
    EACH_VEC(v) {
        store(col_sums + v * LANES, column[v]);
        if (form == PLAIN) total[v] = column[v];
        if (v > 0) total[0] += total[v], squares[0] += squares[v];
    }
    totals[0] += 2 * sum_lanes(total[0]);
    totals[1] += 2 * sum_lanes(squares[0]);
}

NOINLINE void apply_block_weights(const lssvm_region *region, const block *b, const lssvm_pairs *pairs,
                          const lssvm_pair_sums *sums, real *row_lanes, real *col_sums)
{
    const target_form form = pairs->key_count ? (pairs->same_label ? BY_LABEL : BY_PRODUCT)
                                              : (pairs->shift ? UNIFORM : PLAIN);
    const real *row_weights = (const real *)pairs->weights + b->i;
    real halved[LSSVM_BLOCK_ROWS];
    if (!region->mirror || b->i == b->j) {
        for (ptrdiff_t r = 0; r < b->rows; r++) halved[r] = row_weights[r] / (region->mirror && r >= PANEL ? 1 : 2);
        row_weights = halved;
    }
    if (sums->gradient) {
        CALL_WITH_CONSTANT((int)form, BY_PRODUCT, apply_weights, 1, region, b, pairs, sums->totals, row_weights, row_lanes, col_sums)
    } else {
        CALL_WITH_CONSTANT((int)form, BY_PRODUCT, apply_weights, 0, region, b, pairs, sums->totals, row_weights, row_lanes, col_sums)
    }
}

static int has_far_panel(const lssvm_points *points, ptrdiff_t start, ptrdiff_t count)
{
    for (ptrdiff_t p = start / PANEL; p * PANEL < start + count; p++)
        if (points->far[p]) return 1;
    return 0;
}

/* The three functions below add -1/2 of their term to each feature's lanes. */
INLINE void add_to_feature(const lssvm_pairs *pairs, ptrdiff_t m, vec term)
{
    real *lanes = (real *)pairs->feature_lanes + m * LANES;
    store(lanes, load(lanes) + term);
}

/* sum_ij W_ij (x_im - x_jm)^2 */
static void add_squared_differences(const block *b, const real *W, const lssvm_pairs *pairs)
{
    for (ptrdiff_t m = 0; m < pairs->features; m++) {
        const real *right = locate_packed(pairs->raw, pairs->features, b->j, m);
        vec total[TILE_VECS];
        EACH_VEC(v) total[v] = splat(0);
        for (ptrdiff_t first = 0; first < b->rows; first += PANEL) {
            const real *left = locate_packed(pairs->raw, pairs->features, b->i + first, m);
            for (ptrdiff_t r = 0; r < min_index(PANEL, b->rows - first); r++) EACH_VEC(v) {
                vec difference = load(right + v * LANES) - left[r];
                total[v] += difference * load(W + (first + r) * PANEL + v * LANES) * difference;
            }
        }
        EACH_VEC(v) add_to_feature(pairs, m, total[v] * (real)-0.5);
    }
}

/* sum_j x_jm (c_j x_jm - 2 sum_i x_im W_ij), for `count` features from m on */
INLINE void add_column_terms(const int count, ptrdiff_t m, const block *b, const real *W,
                             const lssvm_pairs *pairs, const real *col_sums)
{
    const real *right = locate_packed(pairs->centered, pairs->features, b->j, m);
    vec sums[TILE_ROWS][TILE_VECS];
    UNROLL for (int r = 0; r < count; r++) EACH_VEC(v) sums[r][v] = splat(0);
    for (ptrdiff_t first = 0; first < b->rows; first += PANEL) {
        const real *left = (const real *)pairs->centered + (b->i + first) * pairs->features + m * PANEL;
        accumulate(sums, PRODUCT, count, TILE_VECS, min_index(PANEL, b->rows - first),
                   (strided){left, PANEL, 1}, count, W + first * PANEL, PANEL, NULL);
    }
    UNROLL for (int r = 0; r < count; r++) {
        vec term = splat(0);
        EACH_VEC(v) {
            vec x = load(right + r * PANEL + v * LANES);
            term += x * (sums[r][v] - load(col_sums + v * LANES) * (real)0.5 * x);
        }
        add_to_feature(pairs, m + r, term);
    }
}

NOINLINE void add_all_column_terms(const block *b, const real *W, const lssvm_pairs *pairs,
                                   const real *col_sums)
{
    for (ptrdiff_t m = 0, count; m < pairs->features; m += count) {
        count = choose_part_size(pairs->features - m, TILE_ROWS);
        prefetch(locate_packed(pairs->centered, pairs->features, b->j, m), count * PANEL * REAL_BYTES, 1);
        CALL_WITH_CONSTANT(count, TILE_ROWS, add_column_terms, m, b, W, pairs, col_sums)
    }
}

/* sum_i r_i x_im^2 */
static void add_row_terms(ptrdiff_t i, ptrdiff_t rows, const lssvm_pairs *pairs, const real *row_sums)
{
    for (ptrdiff_t first = 0; first < rows; first += PANEL) {
        const real *left = locate_packed(pairs->centered, pairs->features, i + first, 0);
        for (ptrdiff_t m = 0; m < pairs->features; m++, left += PANEL) {
            vec term = splat(0);
            EACH_VEC(v) term += load(row_sums + first + v * LANES) * load(left + v * LANES) * load(left + v * LANES);
            add_to_feature(pairs, m, term * (real)-0.5);
        }
    }
}

/* The rows from i on, against FLUSH_COLS columns from `start` on. */
static void polarize_band(const lssvm_region *region, ptrdiff_t i, ptrdiff_t start,
                          const lssvm_pairs *pairs, const lssvm_pair_sums *sums)
{
    const ptrdiff_t rows = min_index(LSSVM_BLOCK_ROWS, region->i1 - i);
    const int far_rows = sums->gradient && has_far_panel(region->rows, i, rows);
    /* Far blocks need no row sums, and leave theirs in the second half. */
    _Alignas(64) real row_lanes[2][LSSVM_BLOCK_ROWS * LANES];
    memset(row_lanes, 0, sizeof row_lanes[0] * (far_rows ? 2 : 1));
    real row_sums[LSSVM_BLOCK_ROWS] = {0}, col_sums[PANEL];
    if (sums->gradient) memset(pairs->feature_lanes, 0, (size_t)pairs->features * sizeof(vec));

    for (ptrdiff_t j = start; j < min_index(start + FLUSH_COLS, region->j1); j += PANEL) {
        /* A mirrored region's blocks start at the diagonal, if not below it. */
        const ptrdiff_t top = region->mirror ? max_index(i, j) : i;
        if (top >= i + rows) break;
        block b = {.i = top, .j = j, .rows = i + rows - top, .cols = min_index(PANEL, region->j1 - j),
                   .stride = PANEL, .values = region->scratch};
        if (pairs->cached)
            b.values = (real *)pairs->cached + (j - region->j0) * LSSVM_BLOCK_ROWS +
                       (i - region->i0) * round_up(region->j1 - region->j0, LSSVM_ALIGN);
        if (!(pairs->cached && sums->gradient)) {
            evaluate_block(region, &b);
            set_diagonal(region, &b, (real)pairs->shift);
        }
        const int far = far_rows && region->cols->far[j / PANEL];
        apply_block_weights(region, &b, pairs, sums, row_lanes[far] + (top - i) * LANES, col_sums);
        if (far) add_squared_differences(&b, region->scratch, pairs);
        else if (sums->gradient) add_all_column_terms(&b, region->scratch, pairs, col_sums);
        else for (ptrdiff_t c = 0; c < b.cols; c++) sums->rows[j + c] += col_sums[c];
    }

    for (ptrdiff_t r = 0; r < rows; r++) row_sums[r] = sum_lanes(load(row_lanes[0] + r * LANES));
    if (!sums->gradient) {
        for (ptrdiff_t r = 0; r < rows; r++) sums->rows[i + r] += row_sums[r];
        return;
    }
    add_row_terms(i, rows, pairs, row_sums);
    for (ptrdiff_t m = 0; m < pairs->features; m++)
        sums->gradient[m] -= 4.0 * sum_lanes(load((const real *)pairs->feature_lanes + m * LANES));
}

static void polarize(const lssvm_region *region, const lssvm_pairs *pairs, const lssvm_pair_sums *sums)
{
    for (ptrdiff_t j = region->j0; j < region->j1; j += FLUSH_COLS)
        for (ptrdiff_t i = region->i0; i < region->i1; i += LSSVM_BLOCK_ROWS)
            if (!region->mirror || j < i + LSSVM_BLOCK_ROWS) polarize_band(region, i, j, pairs, sums);
}
