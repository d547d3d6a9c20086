/* Turns rows into columns, a square of vectors at a time. */

#ifdef LSSVM_VECTORS
/* Alternates the lanes of a and b, from lane `first` on. */
INLINE vec interleave(vec a, vec b, const int first)
{
#ifdef __clang__
    vec mixed = {0};
    UNROLL for (int l = 0; l < LANES; l++) mixed[l] = (l % 2 ? b : a)[first + l / 2];
    return mixed;
#else
    vec_bits order = {0};
    UNROLL for (int l = 0; l < LANES; l++) order[l] = (real_bits)(first + l / 2 + l % 2 * LANES);
    return __builtin_shuffle(a, b, order);
#endif
}
#endif

INLINE void transpose_square(const real *from, ptrdiff_t from_stride, real *to, ptrdiff_t to_stride)
{
    vec lines[LANES];
    UNROLL for (int l = 0; l < LANES; l++) lines[l] = load(from = hide_pointer(from + (l > 0) * from_stride));
#ifdef LSSVM_VECTORS
    UNROLL for (int round = 0; round < __builtin_ctz(LANES); round++) {
        vec mixed[LANES];
        UNROLL for (int l = 0; l < LANES; l++)
            mixed[l] = interleave(lines[l / 2], lines[l / 2 + LANES / 2], l % 2 * LANES / 2);
        UNROLL for (int l = 0; l < LANES; l++) lines[l] = mixed[l];
    }
#endif
    UNROLL for (int l = 0; l < LANES; l++) store(to = hide_pointer(to + (l > 0) * to_stride), lines[l]);
}

/* to[c][r] = from[r][c]. The last squares overlap the ones before. */
NOINLINE void transpose(const real *from, ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t cols,
                        real *to, ptrdiff_t to_stride)
{
    if (rows < LANES || cols < LANES) {
        for (ptrdiff_t r = 0; r < rows; r++)
            for (ptrdiff_t c = 0; c < cols; c++) to[c * to_stride + r] = from[r * from_stride + c];
        return;
    }
    for (ptrdiff_t left = 0; left < cols; left += LANES)
        for (ptrdiff_t top = 0; top < rows; top += LANES) {
            const ptrdiff_t r = min_index(top, rows - LANES), c = min_index(left, cols - LANES);
            transpose_square(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
        }
}
