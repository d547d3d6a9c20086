/* The C core's interface. It has no Python, threads, allocation or BLAS: callers
 * bring the memory and split the work. A `void *` points at the loops' own type. */
#ifndef LSSVM_H
#define LSSVM_H

#include <stddef.h>
#include <stdint.h>

enum {
    /* Regions start at multiples of this; every panel width divides it. */
    LSSVM_ALIGN = 48,
    /* The most kernel entries that exist at one time. */
    LSSVM_BLOCK_ROWS = 96,
    LSSVM_BLOCK_ROW_BYTES = 1920,
    /* Rows that the moment loop centers at one time. */
    LSSVM_MOMENT_ROWS = 96,
    /* Thresholds that each column is compared with in one pass. */
    LSSVM_EDGE_COUNT = 4
};

/* A kernel is a sum over the features (block.h) and a function of that sum (radial.h). */
typedef enum {
    LSSVM_PRODUCT = 1,
    LSSVM_SQUARED_EUCLIDEAN,
    LSSVM_MANHATTAN,
    LSSVM_LAST_DISTANCE = LSSVM_MANHATTAN
} lssvm_distance;

typedef enum {
    LSSVM_POWER = 1,
    LSSVM_EXPONENTIAL,
    LSSVM_MATERN12,
    LSSVM_MATERN32,
    LSSVM_MATERN52,
    LSSVM_LAST_RADIAL = LSSVM_MATERN52
} lssvm_radial;

/* An infinite derivative at distance 0 magnifies the rounding of an expanded squared distance. Pairs
 * whose squared distance is this many times below their squared norms take differences. Only
 * Matern 1/2 needs that: the others have a bounded derivative in the squared distance. */
#define LSSVM_HAS_CUSP(radial) ((radial) == LSSVM_MATERN12)
enum { LSSVM_NEAR_DUPLICATE_RATIO = 256 };

/* What an entry holds: k, k - 1 (stationary kernels only), or the radial function's derivative. */
typedef enum { LSSVM_VALUE, LSSVM_OFFSET, LSSVM_DERIVATIVE } lssvm_output;

/* A user's float or double matrix, read in place. Strides are in bytes. */
typedef struct {
    const char *data;
    ptrdiff_t row_stride, col_stride, cols;
    int is_float;
} lssvm_table;

/* Points in panels: [panel][feature][point of the panel], zero-padded. */
typedef struct {
    void *scaled;       /* (x - center) * scale */
    void *bias;         /* each point's own term in the sum of a stationary kernel */
    void *raw;          /* x itself; needed only where `far` is set, and for gradients */
    unsigned char *far; /* for each panel: too far from the center for the expanded form */
} lssvm_points;

typedef struct {
    lssvm_distance distance;
    lssvm_radial radial;
    lssvm_output output;
    ptrdiff_t features;
    const void *gamma; /* for raw values, times the radial function's exponent scale */
    double coef0;
    int degree;
    double far_bias; /* points with a lower bias are far */
    int in_triples;  /* see accumulate_triples */
} lssvm_kernel;

/* The entries [i0, i1) x [j0, j1) of a kernel matrix. With `mirror`, those below the diagonal
 * also stand for their transposes, and those above it are not visited twice. `scratch` has
 * room for one block. */
typedef struct {
    const lssvm_kernel *kernel;
    const lssvm_points *rows, *cols;
    ptrdiff_t i0, i1, j0, j1;
    int mirror;
    void *scratch;
} lssvm_region;

/* out[i - out_start][s][:] += sum of K[i][j] * vectors[j][:] over the columns j of segment s.
 * Narrow vectors are each contiguous, like the columns of a mirrored `out`. Otherwise rows are
 * contiguous, and `width` is a multiple of the lane count. */
typedef struct {
    const void *vectors;
    ptrdiff_t length, width;
    int is_narrow;
    void *out;
    ptrdiff_t out_start, out_row_step, out_col_step;
    const int64_t *segment_ends; /* the last is `length` */
} lssvm_product;

/* out[k] += the terms (gradient.h) of the targets T[i][j] = targets[k][i][j], for each output k.
 * `out[k]` is laid out like the rows' panels. A mirrored region needs symmetric targets. */
typedef struct {
    const void *targets;
    ptrdiff_t output_count, target_output_step, target_row_step;
    void *out;
    ptrdiff_t out_step;
} lssvm_gradient;

/* Pair weights M[i][j] = w[i] w[j] (T[i][j] + u[i] + u[j] + kernel_factor (K[i][j] - shift)), where
 * T[i][j] is same_label [keys[0][i] == keys[0][j]], or keys[:][i] . keys[:][j] if same_label is 0.
 * With no keys, M[i][j] = w[i] w[j]. Arrays over points have `padded` entries, padded with 0. */
typedef struct {
    const void *weights, *offsets, *keys;
    ptrdiff_t padded, key_count;
    double same_label, kernel_factor, shift;
    /* NULL, or where a pass without a gradient leaves the region's entries for one with. */
    void *cached;
    /* For the gradient: panels of every feature, centered and as given, and a vector for each. */
    const void *centered, *raw;
    ptrdiff_t features;
    void *feature_lanes;
} lssvm_pairs;

/* Sums over pairs i != j, added to what is there. */
typedef struct {
    double *totals;   /* sum M (K - shift); without a gradient, also sum w w (K - shift)^2 */
    double *rows;     /* without a gradient: sum_j w w (K - shift) */
    double *gradient; /* NULL, or sum M K (x[i][m] - x[j][m])^2 */
} lssvm_pair_sums;

/* The weighted sum of z z' over the chosen rows, for z = [[x, y] - origin, 1]. */
typedef struct {
    lssvm_table x, y;
    const double *weights; /* NULL for all 1 */
    const double *origin;
    double *products; /* lower triangle, `stride` x `stride` */
    ptrdiff_t stride; /* a multiple of the lane count */
} lssvm_moments;

/* (x - origin) coef + offset. `coef` has a row for each column of x. For several outputs, its
 * rows and `offset` are padded to `stride`, a multiple of the lane count. */
typedef struct {
    const double *origin, *coef, *offset;
    ptrdiff_t output_count, stride;
} lssvm_affine;

/* For each column m and k < LSSVM_EDGE_COUNT, adds w [x < references[k][m]] to sums[k][m]; without
 * `counts_below`, w (x - references[0][m])^(k + 1) for k < 2. */
typedef struct {
    lssvm_table x;
    const double *weights; /* NULL for all 1 */
    const double *references;
    double *sums;
    ptrdiff_t stride; /* a multiple of the lane count */
    int counts_below;
} lssvm_column_sums;

/* The loops for one instruction set and one type. */
typedef struct {
    int lanes, panel;
    void (*pack)(const lssvm_table *table, ptrdiff_t rows, const int64_t *columns,
                 ptrdiff_t features, const double *center, const double *scale, void *panels);
    int (*compute_biases)(const lssvm_kernel *kernel, ptrdiff_t rows, double reach, lssvm_points *points);
    void (*fill)(const lssvm_region *region, void *out, ptrdiff_t stride, void *mirrored);
    void (*multiply)(const lssvm_region *region, const lssvm_product *product);
    void (*multiply_stored)(const void *strip, ptrdiff_t stride, ptrdiff_t i0, ptrdiff_t i1,
                            const lssvm_product *product);
    void (*add_gradient)(const lssvm_region *region, const lssvm_gradient *gradient);
    void (*polarize)(const lssvm_region *region, const lssvm_pairs *pairs,
                     const lssvm_pair_sums *sums);
    /* rows = rows L^-T for the lower triangle L of `factor`; if both are one square, its lower
     * triangle becomes its Cholesky factor. `scratch` holds panel x size. 0 means a bad pivot. */
    int (*factor_rows)(void *rows, ptrdiff_t stride, ptrdiff_t count, const void *factor,
                       ptrdiff_t factor_stride, ptrdiff_t size, void *scratch);
    /* Double only: sums over many rows need its precision whatever the input. */
    void (*add_moments)(const lssvm_moments *moments, const int64_t *rows, ptrdiff_t count,
                        double *scratch);
    /* Double only. `out` is rows x output_count. For several outputs, `scratch` holds
     * stride + x->cols numbers for each row, up to LSSVM_ALIGN rows. */
    void (*apply_affine)(const lssvm_affine *function, const lssvm_table *x, ptrdiff_t rows,
                         double *out, double *scratch);
    void (*add_column_sums)(const lssvm_column_sums *task, ptrdiff_t rows); /* double only */
    /* Applies the radial function, in place, to sums that were made elsewhere. */
    void (*apply_radial)(const lssvm_kernel *kernel, void *sums, ptrdiff_t count);
} lssvm_loops;

typedef struct {
    const char *name;
    const lssvm_loops *f32, *f64;
} lssvm_isa;

/* The instruction sets that this CPU runs, slowest first; returns their number. */
int lssvm_supported_isas(const lssvm_isa **isas);

/* Whether this CPU adds vectors without taking turns from its multiply-add units. */
int lssvm_has_spare_adders(void);

/* Subnormal numbers are slow on x86. The first call flushes them to zero in this
 * thread and returns the old mode; the second puts it back. */
unsigned lssvm_flush_subnormals(void);
void lssvm_restore_subnormals(unsigned mode);

#endif
