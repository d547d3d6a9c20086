/* Rows of a Cholesky factor: L_ji = (A_ji - L_j,:i . L_i,:i) / L_ii.
 *
 * PANEL rows at a time are transposed into columns, so that each is a lane of the register tile.
 * At the size of one tile of the blocked factorization, LAPACK's potrf and trsm reach about
 * half of this rate. */

/* Solves the panel's columns [i, i + count). `l` is L from its row i on. If those rows are in
 * the panel itself, `own_lane` is the lane of row i, and their pivots are made here. */
INLINE int solve_columns(const int count, ptrdiff_t i, strided l, ptrdiff_t own_lane, real *panel)
{
    vec sums[TILE_ROWS][TILE_VECS];
    UNROLL for (int r = 0; r < count; r++)
        UNROLL for (int v = 0; v < TILE_VECS; v++) sums[r][v] = splat(0);
    accumulate(sums, PRODUCT, count, TILE_VECS, i, l, count - 1, panel, PANEL, NULL);
    UNROLL for (int r = 0; r < count; r++) {
        real *column = panel + (i + r) * PANEL;
        const real *l_column = l.data + (i + r) * l.depth_step;
        vec x[TILE_VECS];
        UNROLL for (int v = 0; v < TILE_VECS; v++) x[v] = load(column + v * LANES) - sums[r][v];
        real pivot = l_column[r * l.row_step];
        if (own_lane >= 0) {
            UNROLL for (int v = 0; v < TILE_VECS; v++) store(column + v * LANES, x[v]);
            if (!(column[own_lane + r] > 0)) return 0;
            pivot = (real)sqrt(column[own_lane + r]);
        }
        const real inverse = 1 / pivot;
        UNROLL for (int v = 0; v < TILE_VECS; v++) store(column + v * LANES, x[v] *= inverse);
        UNROLL for (int q = 1; q < count; q++)
            if (q > r) UNROLL for (int v = 0; v < TILE_VECS; v++) sums[q][v] += x[v] * l_column[q * l.row_step];
    }
    return 1;
}

static int factor_rows(void *rows, ptrdiff_t stride, ptrdiff_t count, const void *factor,
                       ptrdiff_t factor_stride, ptrdiff_t size, void *scratch)
{
    const int is_diagonal = rows == factor;
    real *panel = scratch;
    for (ptrdiff_t j = 0; j < count; j += PANEL) {
        const ptrdiff_t height = min_index(PANEL, count - j), width = is_diagonal ? j + height : size;
        real *band = (real *)rows + j * stride;
        if (height < PANEL) memset(panel, 0, (size_t)(width * PANEL) * sizeof(real));
        transpose(band, stride, height, width, panel, PANEL);
        for (ptrdiff_t i = 0, step; i < width; i += step) {
            const ptrdiff_t own_lane = is_diagonal ? i - j : -1;
            strided l = own_lane >= 0 ? (strided){panel + own_lane, 1, PANEL}
                                      : (strided){(const real *)factor + i * factor_stride, factor_stride, 1};
            step = width - i >= TILE_ROWS ? TILE_ROWS : 1;
            if (!(step == 1 ? solve_columns(1, i, l, own_lane, panel)
                            : solve_columns(TILE_ROWS, i, l, own_lane, panel)))
                return 0;
        }
        transpose(panel, PANEL, is_diagonal ? j : width, height, band, stride);
        for (ptrdiff_t lane = 0; is_diagonal && lane < height; lane++)
            for (ptrdiff_t p = j; p <= j + lane; p++) band[lane * stride + p] = panel[p * PANEL + lane];
    }
    return 1;
}
