/* Reads a user's table into the panels that the tile streams through. */

INLINE double read_element(const char *element, const int is_float)
{
    return is_float ? *(const float *)element : *(const double *)element;
}

#if REAL_BYTES == 8
INLINE vec read_elements(const char *elements, ptrdiff_t step, const int is_float)
{
#ifdef LSSVM_VECTORS
    if (step == sizeof(double) && !is_float) return load((const double *)elements);
    typedef float floats __attribute__((vector_size(VECTOR_BYTES / 2)));
    floats singles = {0};
    vec doubles = {0};
    if (step == sizeof(float) && is_float) memcpy(&singles, elements, sizeof singles);
    else UNROLL for (int l = 0; l < LANES; l++) {
        if (is_float) singles[l] = *(const float *)(elements + l * step);
        else doubles[l] = *(const double *)(elements + l * step);
    }
    return is_float ? __builtin_convertvector(singles, vec) : doubles;
#else
    (void)step;
    return read_element(elements, is_float);
#endif
}
#endif

/* Writes (x - center) * scale for the chosen columns. */
static void pack(const lssvm_table *table, ptrdiff_t rows, const int64_t *columns,
                 ptrdiff_t features, const double *center, const double *scale, void *panels)
{
    /* Rows that are already of the right type and order are transposed by whole vectors. */
    int is_plain = table->is_float == (REAL_BYTES == 4) && table->col_stride == REAL_BYTES && features >= LANES;
    for (ptrdiff_t m = 0; m < features; m++) is_plain &= columns[m] == m;

    for (ptrdiff_t first = 0; first < rows; first += PANEL) {
        const char *top = table->data + first * table->row_stride;
        const ptrdiff_t count = min_index(PANEL, rows - first), step = table->row_stride;
        real *panel = (real *)panels + first * features;
        const int is_transposed = is_plain && count == PANEL;
        if (is_transposed) transpose((const real *)top, step / REAL_BYTES, PANEL, features, panel, PANEL);
        for (ptrdiff_t m = 0; m < features; m++, panel += PANEL) {
            const char *elements = top + columns[m] * table->col_stride;
            const double origin = center[m], factor = scale[m];
            if (is_transposed) {
                for (int i = 0; i < PANEL; i++) panel[i] = (real)((panel[i] - origin) * factor);
                continue;
            }
            for (ptrdiff_t i = 0; i < count; i++)
                panel[i] = (real)((read_element(elements + i * step, table->is_float) - origin) * factor);
            for (ptrdiff_t i = count; i < PANEL; i++) panel[i] = 0;
        }
    }
}

/* Sets `bias` and `far` from the scaled panels, and returns whether any is far. A point is
 * also far if one feature alone lowers a Gaussian's exponent by more than `max_feature_term`. */
static int compute_biases(const lssvm_kernel *kernel, ptrdiff_t rows, double max_feature_term, lssvm_points *points)
{
    const ptrdiff_t features = kernel->features;
    int has_far = 0;
    for (ptrdiff_t first = 0; first < rows; first += PANEL) {
        const real *panel = (const real *)points->scaled + first * features;
        /* The bias is corrections - norms / 2. */
        double norms[PANEL] = {0}, corrections[PANEL] = {0};
        const vec limit = splat((real)sqrt(2 * max_feature_term));
        vec outlier_counts = splat(0);
        for (ptrdiff_t m = 0; m < features; m++, panel += PANEL) {
            if (kernel->distance == LSSVM_MANHATTAN) {
                for (int i = 0; i < PANEL; i++) {
                    const double value = panel[i], size = fabs(value);
                    norms[i] += size;
                    corrections[i] += 0.5 * (size - value);
                }
                continue;
            }
            for (int i = 0; i < PANEL; i++) norms[i] += (double)panel[i] * panel[i];
            EACH_VEC(v) outlier_counts += keep_where(MASK(abs_lanes(load(panel + v * LANES)) > limit), splat(1));
            if (kernel->in_triples && m % 3 == 2)
                for (int i = 0; i < PANEL; i++) corrections[i] += (double)panel[i - 2 * PANEL] * panel[i - PANEL];
        }
        int far = sum_lanes(outlier_counts) > 0;
        for (int i = 0; i < PANEL; i++) {
            double uncorrected = -0.5 * norms[i], bias = uncorrected + corrections[i];
            ((real *)points->bias)[first + i] = (real)bias;
            far |= !(uncorrected >= kernel->far_bias && bias >= kernel->far_bias);
        }
        has_far |= points->far[first / PANEL] = (unsigned char)far;
    }
    return has_far;
}
