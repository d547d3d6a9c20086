/* Checks the C core against naive loops, on every instruction set that the CPU runs and in both
 * types. It needs no Python, so it also runs cross-compiled: see scripts/check_core.sh. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "lssvm.h"

enum { MAX_ROWS = 6 * LSSVM_ALIGN, MAX_FEATURES = 272, MAX_BLOCKS = 96 };

typedef enum { RBF, RBF_IN_TRIPLES, FAR_RBF, LAPLACIAN, FAR_LAPLACIAN, MATERN12, MATERN32, MATERN52, POLY, VARIANTS } variant;

/* The case under test. */
static const lssvm_loops *loops;
static size_t item;
static int n, d;
static double X[MAX_ROWS][MAX_FEATURES], K[MAX_ROWS][MAX_ROWS], SUMS[MAX_ROWS][MAX_ROWS];
static char name[80];

static int comparisons, failures, block_count;
static void *blocks[MAX_BLOCKS];

static void *allocate_zeros(int count, size_t size) { return blocks[block_count++] = calloc((unsigned)count, size); }
static int round_up(int value, int step) { return (value + step - 1) / step * step; }
static double get_value(const void *a, int i) { return item == 4 ? ((const float *)a)[i] : ((const double *)a)[i]; }

static void set_value(void *a, int i, double value)
{
    if (item == 4) ((float *)a)[i] = (float)value;
    else ((double *)a)[i] = value;
}

/* In [-1, 1), and exact in either type. */
static double draw_uniform(void)
{
    static uint32_t state = 1;
    state = state * 1664525u + 1013904223u;
    return (state >> 22) / 512.0 - 1;
}

static void compare_values(const char *loop, double actual, double expected, double size)
{
    comparisons++;
    if (!(fabs(actual - expected) <= size * (item == 4 ? 2e-5 : 1e-12)) && failures++ < 20)
        printf("%s, %s: %.17g, not %.17g\n", name, loop, actual, expected);
}

static lssvm_table view_table(void)
{
    return (lssvm_table){.data = (const char *)X, .row_stride = sizeof X[0], .col_stride = 8, .cols = d};
}

/* The radial function at the tile's sum t. */
static double evaluate_radial(const lssvm_kernel *kernel, double t)
{
    if (kernel->radial == LSSVM_POWER) return pow(t + 0.5, 3);
    if (kernel->radial == LSSVM_EXPONENTIAL) return exp2(t);
    const double a = log(2) * sqrt(-t);
    return (1 + (kernel->radial != LSSVM_MATERN12) * a + (kernel->radial == LSSVM_MATERN52) * a * a / 3) * exp(-a);
}

/* Draws X with some duplicate rows, evaluates K naively, and packs the same kernel for the core. */
static void make_kernel(variant kind, lssvm_kernel *kernel, lssvm_points *points)
{
    static double gamma[MAX_FEATURES], scale[MAX_FEATURES], zero[MAX_FEATURES], one[MAX_FEATURES];
    static int64_t columns[MAX_FEATURES];
    const int is_far = kind == FAR_RBF || kind == FAR_LAPLACIAN, is_manhattan = kind == LAPLACIAN || kind == FAR_LAPLACIAN;
    void *typed_gamma = allocate_zeros(d, item);
    *kernel = (lssvm_kernel){
        .distance = kind == POLY ? LSSVM_PRODUCT : is_manhattan ? LSSVM_MANHATTAN : LSSVM_SQUARED_EUCLIDEAN,
        .radial = kind == POLY ? LSSVM_POWER : kind < MATERN12 ? LSSVM_EXPONENTIAL : (lssvm_radial)(LSSVM_MATERN12 + (kind - MATERN12)),
        .features = d, .gamma = typed_gamma, .coef0 = 0.5, .degree = 3, .far_bias = -16, .in_triples = kind == RBF_IN_TRIPLES};
    for (int m = 0; m < d; m++) {
        columns[m] = m, one[m] = 1, gamma[m] = (1.5 + draw_uniform()) / d;
        set_value(typed_gamma, m, gamma[m]);
        scale[m] = is_manhattan ? 2 * gamma[m] : sqrt(kind == POLY ? gamma[m] : 2 * gamma[m]);
        for (int i = 0; i < n; i++) X[i][m] = i % 40 == 5 ? X[i - 3][m] : draw_uniform() + is_far * 1000;
    }
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            double sum = 0;
            for (int m = 0; m < d; m++) {
                double difference = X[i][m] - X[j][m];
                sum += gamma[m] * (kind == POLY ? X[i][m] * X[j][m] : is_manhattan ? -fabs(difference) : -difference * difference);
            }
            SUMS[i][j] = SUMS[j][i] = sum;
            K[i][j] = K[j][i] = evaluate_radial(kernel, sum);
        }
    int padded = round_up(n, loops->panel);
    lssvm_table rows = view_table();
    *points = (lssvm_points){.scaled = allocate_zeros(padded * d, item), .bias = allocate_zeros(padded, item),
                             .raw = allocate_zeros(padded * d, item), .far = allocate_zeros(padded, 1)};
    loops->pack(&rows, n, columns, d, zero, scale, points->scaled);
    loops->pack(&rows, n, columns, d, zero, one, points->raw);
    if (kind != POLY) compare_values("compute_biases", loops->compute_biases(kernel, n, 20, points), is_far, 1);
}

static void check_fill(const lssvm_region parts[3])
{
    char *out = allocate_zeros(n * n, item);
    for (const lssvm_region *p = parts; p < parts + 3; p++)
        loops->fill(p, out + (size_t)(p->i0 * n + p->j0) * item, n, out + (size_t)(p->j0 * n + p->i0) * item);
    for (int i = 0; i < n * n; i++) compare_values("fill", get_value(out, i), K[i / n][i % n], 1 + fabs(K[i / n][i % n]));
}

static void check_radial(lssvm_kernel kernel, lssvm_output output)
{
    void *sums = allocate_zeros(n, item);
    for (int i = 0; i < n; i++) set_value(sums, i, -i / 16.0);
    kernel.output = output;
    loops->apply_radial(&kernel, sums, n);
    for (int i = 0; i < n; i++) {
        double expected = evaluate_radial(&kernel, -i / 16.0) - (output == LSSVM_OFFSET);
        compare_values("apply_radial", get_value(sums, i), expected, 1 + fabs(expected));
    }
}

/* The targets are K itself, and the derivatives are the radial loop's. */
static void check_gradient(const lssvm_region parts[3])
{
    lssvm_kernel kernel = *parts->kernel;
    kernel.output = LSSVM_DERIVATIVE;
    const int panel = loops->panel;
    void *targets = allocate_zeros(n * n, item), *slopes = allocate_zeros(n * n, item);
    for (int i = 0; i < n * n; i++) set_value(targets, i, K[i / n][i % n]), set_value(slopes, i, SUMS[i / n][i % n]);
    loops->apply_radial(&kernel, slopes, n * n);
    lssvm_gradient gradient = {.targets = targets, .output_count = 1, .target_row_step = n,
                               .out = allocate_zeros(round_up(n, panel) * d, item)};
    for (int p = 0; p < 3; p++) {
        lssvm_region part = parts[p];
        part.kernel = &kernel;
        loops->add_gradient(&part, &gradient);
    }
    for (int i = 0; i < n; i++)
        for (int m = 0; m < d; m++) {
            double sum = 0, size = 1;
            for (int j = 0; j < n; j++) {
                double term = kernel.distance == LSSVM_PRODUCT ? X[j][m] : X[i][m] - X[j][m];
                if (kernel.distance == LSSVM_MANHATTAN) term = (term > 0) - (term < 0);
                term *= K[i][j] * get_value(slopes, i * n + j);
                sum += term, size += fabs(term);
            }
            compare_values("add_gradient", get_value(gradient.out, (i / panel * d + m) * panel + i % panel), sum, size);
        }
}

static void check_multiply(const lssvm_region parts[3], int width, int is_narrow)
{
    void *vectors = allocate_zeros(n * width, item), *computed = allocate_zeros(n * width, item), *stored = allocate_zeros(n * width, item);
    char *matrix = allocate_zeros(n * n, item);
    for (int i = 0; i < n * width; i++) set_value(vectors, i, draw_uniform());
    for (int i = 0; i < n * n; i++) set_value(matrix, i, K[i / n][i % n]);
    int64_t end = n;
    const int row_step = is_narrow ? 1 : width, col_step = is_narrow ? n : 1;
    lssvm_product product = {.vectors = vectors, .length = n, .width = width, .is_narrow = is_narrow, .out = computed,
                             .out_row_step = row_step, .out_col_step = col_step, .segment_ends = &end};
    for (int p = 0; p < 3; p++) loops->multiply(parts + p, &product);
    product.out = stored;
    for (int p = 0; p < 2; p++)
        loops->multiply_stored(matrix + (size_t)(parts[p].i0 * n) * item, n, parts[p].i0, parts[p].i1, &product);
    for (int index = 0; index < n * width; index++) {
        const int i = index / row_step % n, k = index / col_step % width;
        double sum = 0, size = 0;
        for (int j = 0; j < n; j++) {
            sum += K[i][j] * get_value(vectors, j * row_step + k * col_step);
            size += 1 + fabs(K[i][j]);
        }
        compare_values("multiply", get_value(computed, index), sum, size);
        compare_values("multiply_stored", get_value(stored, index), sum, size);
    }
}

/* The pair weights are w w ([same label] + u + u). */
static void check_polarize(const lssvm_region parts[3])
{
    int padded = round_up(n, LSSVM_ALIGN);
    void *w = allocate_zeros(padded, item), *labels = allocate_zeros(padded, item), *u = allocate_zeros(padded, item);
    for (int i = 0; i < n; i++) set_value(w, i, 1 + draw_uniform()), set_value(labels, i, i % 3), set_value(u, i, draw_uniform());
    lssvm_pairs pairs = {.weights = w, .offsets = u, .keys = labels, .padded = padded, .key_count = 1,
                         .same_label = 1, .centered = parts->rows->raw, .raw = parts->rows->raw,
                         .features = d, .feature_lanes = allocate_zeros(d * loops->lanes, item)};
    lssvm_pair_sums sums = {.totals = allocate_zeros(2, 8), .rows = allocate_zeros(n, 8), .gradient = allocate_zeros(d, 8)};
    for (int p = 0; p < 3; p++) loops->polarize(parts + p, &pairs, &sums);

    double total = 0, *gradient = allocate_zeros(d, 8);
    for (int i = 0; i < n; i++)
        for (int j = 0; j < i; j++) {
            double term = 2 * get_value(w, i) * get_value(w, j) * ((i % 3 == j % 3) + get_value(u, i) + get_value(u, j)) * K[i][j];
            total += term;
            for (int m = 0; m < d; m++) gradient[m] += term * (X[i][m] - X[j][m]) * (X[i][m] - X[j][m]);
        }
    compare_values("polarize, value", sums.totals[0], total, n * n);
    for (int m = 0; m < d; m++) compare_values("polarize, gradient", sums.gradient[m], gradient[m], n * n);
}

/* Factors K + I, and multiplies the factor out again. */
static void check_factor(void)
{
    void *L = allocate_zeros(n * n, item);
    for (int i = 0; i < n * n; i++) set_value(L, i, K[i / n][i % n] + (i / n == i % n));
    compare_values("factor_rows", loops->factor_rows(L, n, n, L, n, n, allocate_zeros(loops->panel * n, item)), 1, 1);
    for (int j = 0; j < n; j++) {
        double sum = 0;
        for (int p = 0; p <= j; p++) sum += get_value(L, (n - 1) * n + p) * get_value(L, j * n + p);
        compare_values("factor_rows", sum, K[n - 1][j] + (j == n - 1), 1);
    }
}

/* The last column stands for y. */
static void check_moments(void)
{
    int stride = round_up(d + 1, 8);
    int64_t *rows = allocate_zeros(n, 8);
    double *w = allocate_zeros(n, 8);
    for (int i = 0; i < n; i++) rows[i] = i, w[i] = 1.5 + draw_uniform();
    lssvm_moments moments = {.x = view_table(), .y = view_table(), .weights = w, .origin = X[0],
                             .products = allocate_zeros(stride * stride, 8), .stride = stride};
    moments.x.cols = d - 1, moments.y.cols = 1, moments.y.data = (const char *)&X[0][d - 1];
    loops->add_moments(&moments, rows, n, allocate_zeros(LSSVM_MOMENT_ROWS * stride, 8));
    for (int a = 0; a < d; a++)
        for (int b = -1; b <= a; b++) {
            double sum = 0;
            for (int i = 0; i < n; i++) sum += w[i] * (X[i][a] - X[0][a]) * (b < 0 ? 1 : X[i][b] - X[0][b]);
            compare_values("add_moments", moments.products[b < 0 ? d * stride + a : a * stride + b], sum, n);
        }
}

static void check_affine(int output_count)
{
    int stride = output_count > 1 ? round_up(output_count, 8) : 1;
    double *coef = allocate_zeros((d + 1) * stride, 8), *out = allocate_zeros(n * output_count, 8);
    for (int i = 0; i < (d + 1) * stride; i++) coef[i] = draw_uniform();
    lssvm_affine function = {X[0], coef, coef + d * stride, output_count, stride};
    lssvm_table x = view_table();
    loops->apply_affine(&function, &x, n, out, allocate_zeros(LSSVM_ALIGN * (stride + d), 8));
    for (int i = 0; i < n * output_count; i++) {
        double sum = function.offset[i % output_count];
        for (int m = 0; m < d; m++) sum += (X[i / output_count][m] - X[0][m]) * coef[m * stride + i % output_count];
        compare_values("apply_affine", out[i], sum, d);
    }
}

static void check_column_sums(int counts_below)
{
    const int stride = round_up(d, 8);
    double *references = allocate_zeros(LSSVM_EDGE_COUNT * stride, 8);
    for (int i = 0; i < LSSVM_EDGE_COUNT * stride; i++) references[i] = draw_uniform();
    lssvm_column_sums task = {.x = view_table(), .references = references, .stride = stride,
                              .sums = allocate_zeros(LSSVM_EDGE_COUNT * stride, 8), .counts_below = counts_below};
    loops->add_column_sums(&task, n);
    for (int k = 0; k < (counts_below ? LSSVM_EDGE_COUNT : 2); k++)
        for (int m = 0; m < d; m++) {
            double sum = 0;
            for (int i = 0; i < n; i++)
                sum += counts_below ? X[i][m] < references[k * stride + m] : pow(X[i][m] - references[m], k + 1);
            compare_values("add_column_sums", task.sums[k * stride + m], sum, n);
        }
}

static void check_case(variant kind)
{
    lssvm_kernel kernel;
    lssvm_points points;
    make_kernel(kind, &kernel, &points);
    /* A whole and a mirrored square on the diagonal, and the mirrored rectangle between them. */
    int cut = n / 3 / LSSVM_ALIGN * LSSVM_ALIGN;
    lssvm_region whole = {.kernel = &kernel, .rows = &points, .cols = &points, .i1 = n, .j1 = n,
                          .scratch = allocate_zeros(LSSVM_BLOCK_ROWS, LSSVM_BLOCK_ROW_BYTES)};
    lssvm_region parts[3] = {whole, whole, whole};
    parts[0].i1 = parts[0].j1 = parts[1].i0 = parts[1].j0 = parts[2].i0 = parts[2].j1 = cut;
    parts[1].mirror = parts[2].mirror = 1;

    unsigned mode = lssvm_flush_subnormals();
    check_fill(parts);
    check_radial(kernel, LSSVM_VALUE);
    if (kind != POLY) check_radial(kernel, LSSVM_OFFSET);
    check_gradient(parts);
    check_multiply(parts, 1, 1);
    check_multiply(parts, 3, 1);
    check_multiply(parts, loops->lanes, 0);
    if (kind == RBF) check_factor();
    if (kind <= FAR_RBF) check_polarize(parts);
    if (kind == FAR_RBF && item == 8) check_moments();
    if (kind == RBF && item == 8) check_affine(1), check_affine(3), check_affine(29);
    if (kind == RBF && item == 8) check_column_sums(0), check_column_sums(1);
    lssvm_restore_subnormals(mode);
    while (block_count) free(blocks[--block_count]);
}

int main(void)
{
    static const int shapes[][2] = {{1, 1}, {7, 3}, {47, 16}, {150, 5}, {251, 2}, {19, 259}};
    const lssvm_isa *isas;
    for (int isa = 0, count = lssvm_supported_isas(&isas); isa < count; isa++) {
        for (item = 4; item <= 8; item += 4)
            for (size_t shape = 0; shape < sizeof shapes / sizeof *shapes; shape++)
                for (int kind = RBF; kind < VARIANTS; kind++) {
                    loops = item == 4 ? isas[isa].f32 : isas[isa].f64;
                    n = shapes[shape][0], d = shapes[shape][1];
                    snprintf(name, sizeof name, "%s, float%d, %d x %d, variant %d", isas[isa].name, 8 * (int)item, n, d, kind);
                    check_case((variant)kind);
                }
        printf("%s ", isas[isa].name);
    }
    printf("- %d comparisons, %d failures\n", comparisons, failures);
    return failures > 0;
}
