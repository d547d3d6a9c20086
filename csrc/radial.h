/* The function that turns a tile's sum t into a kernel entry, apart from the distance in t.
 *
 * For a stationary kernel t = -exponent_scale s <= 0 (see families.py), in base 2:
 *     exponential  2^t
 *     Matern       p(a) exp(-a) for a = ln(2) sqrt(-t), and p = 1, 1 + a or 1 + a + a^2 / 3
 * For a product, t = s and the entry is (t + coef0)^degree. Derivatives are in -t and t. */

#define LN2 ((real)0.6931471805599453)
#define EACH_IN_GROUP(r, v) UNROLL for (int r = 0; r < EXP_ROWS; r++) EACH_VEC(v)

INLINE void raise_row(vec row[TILE_VECS], real coef0, int degree)
{
    vec base[TILE_VECS];
    EACH_VEC(v) {
        base[v] = row[v] + coef0;
        row[v] = degree & 1 ? base[v] : splat(1);
    }
    while (degree >>= 1) EACH_VEC(v) {
        base[v] *= base[v];
        if (degree & 1) row[v] *= base[v];
    }
}

/* The Taylor series of Matern 3/2 or 5/2 minus 1, which is exact to rounding for a < 1/2. */
INLINE vec sum_matern_series(const lssvm_radial radial, vec a)
{
    static const double INVERSE_FACTORIALS[] = {
        1., 1., 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
        1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800, 1. / 87178291200,
        1. / 1307674368000, 1. / 20922789888000};
    vec series = splat(0);
    UNROLL for (int n = REAL_BYTES == 8 ? 16 : 9; n >= 2; n--) {
        const double factor = radial == LSSVM_MATERN32 ? 1 - n : (n - 1) * (n - 3) / 3.0;
        series = (real)(factor * INVERSE_FACTORIALS[n]) - a * series;
    }
    return series * a * a;
}

INLINE void apply_matern(const lssvm_radial radial, const lssvm_output output, vec rows[EXP_ROWS][TILE_VECS])
{
    const int uses_expm1 = radial == LSSVM_MATERN12 && output == LSSVM_OFFSET;
    vec scaled[EXP_ROWS][TILE_VECS];
    EACH_IN_GROUP(r, v) {
        /* The limit gives an entry of 0, also for an overflowed or NaN sum. */
        const vec square = min_lanes(abs_lanes(rows[r][v]), splat(EXPONENT_BIAS * EXPONENT_BIAS));
        rows[r][v] = sqrt_lanes(square);
        scaled[r][v] = rows[r][v] * LN2;
    }
    exp2_rows(rows, uses_expm1);
    EACH_IN_GROUP(r, v) {
        const vec a = scaled[r][v], decay = rows[r][v];
        vec entry;
        if (output == LSSVM_DERIVATIVE) {
            /* Matern 1/2 has a cusp at a = 0, where the symmetric derivative is 0. */
            if (radial == LSSVM_MATERN12) entry = keep_where(MASK(a > splat(0)), decay / a);
            else entry = radial == LSSVM_MATERN32 ? decay : (decay + a * decay) * (real)(1.0 / 3);
            entry *= -LN2 * LN2 / 2;
        } else if (radial == LSSVM_MATERN12) {
            entry = decay;
        } else {
            const vec terms = radial == LSSVM_MATERN32 ? a : a + a * a * (real)(1.0 / 3);
            entry = min_lanes(decay + terms * decay, splat(1));
            if (output == LSSVM_OFFSET)
                entry = select_lanes(MASK(a < splat((real)0.5)), sum_matern_series(radial, a), entry - 1);
        }
        rows[r][v] = entry;
    }
}

/* Replaces the sums in `count` rows of PANEL values; `count` is a multiple of EXP_ROWS. */
INLINE void transform_rows(const lssvm_radial radial, const lssvm_output output, const lssvm_kernel *kernel,
                           real *values, ptrdiff_t stride, ptrdiff_t count)
{
    const int is_derivative = output == LSSVM_DERIVATIVE;
    for (; count > 0; count -= EXP_ROWS, values += EXP_ROWS * stride) {
        vec rows[EXP_ROWS][TILE_VECS];
        EACH_IN_GROUP(r, v) rows[r][v] = load(values + r * stride + v * LANES);
        if (radial == LSSVM_POWER) {
            const int degree = kernel->degree - (is_derivative && kernel->degree > 0);
            UNROLL for (int r = 0; r < EXP_ROWS; r++) raise_row(rows[r], (real)kernel->coef0, degree);
            if (is_derivative) EACH_IN_GROUP(r, v) rows[r][v] *= (real)kernel->degree;
        } else if (radial == LSSVM_EXPONENTIAL) {
            exp2_rows(rows, output == LSSVM_OFFSET);
            if (is_derivative) EACH_IN_GROUP(r, v) rows[r][v] *= -LN2;
        } else {
            apply_matern(radial, output, rows);
        }
        EACH_IN_GROUP(r, v) store(values + r * stride + v * LANES, rows[r][v]);
    }
}

INLINE void dispatch_output(const int radial, const lssvm_kernel *kernel, real *values, ptrdiff_t stride,
                            ptrdiff_t count)
{
    const lssvm_radial function = (lssvm_radial)radial;
    if (kernel->output == LSSVM_VALUE) transform_rows(function, LSSVM_VALUE, kernel, values, stride, count);
    else if (kernel->output == LSSVM_OFFSET) transform_rows(function, LSSVM_OFFSET, kernel, values, stride, count);
    else transform_rows(function, LSSVM_DERIVATIVE, kernel, values, stride, count);
}

NOINLINE void apply_radial_to_rows(const lssvm_kernel *kernel, real *values, ptrdiff_t stride, ptrdiff_t count)
{
    CALL_WITH_CONSTANT((int)kernel->radial, LSSVM_LAST_RADIAL, dispatch_output, kernel, values, stride, count)
}

static void apply_radial(const lssvm_kernel *kernel, void *sums, ptrdiff_t count)
{
    const ptrdiff_t whole = count - count % (EXP_ROWS * PANEL);
    const size_t remainder_bytes = (size_t)(count - whole) * sizeof(real);
    real remainder[EXP_ROWS * PANEL] = {0};
    apply_radial_to_rows(kernel, sums, PANEL, whole / PANEL);
    memcpy(remainder, (real *)sums + whole, remainder_bytes);
    apply_radial_to_rows(kernel, remainder, PANEL, EXP_ROWS);
    memcpy((real *)sums + whole, remainder, remainder_bytes);
}
