# Declarations of csrc/lssvm.h.
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t


cdef extern from "lssvm.h" nogil:
    enum:
        LSSVM_ALIGN
        LSSVM_BLOCK_ROWS
        LSSVM_BLOCK_ROW_BYTES
        LSSVM_MOMENT_ROWS
        LSSVM_EDGE_COUNT
        LSSVM_NEAR_DUPLICATE_RATIO

    ctypedef enum lssvm_distance:
        LSSVM_PRODUCT
        LSSVM_SQUARED_EUCLIDEAN
        LSSVM_MANHATTAN

    ctypedef enum lssvm_radial:
        LSSVM_POWER
        LSSVM_EXPONENTIAL
        LSSVM_MATERN12
        LSSVM_MATERN32
        LSSVM_MATERN52

    ctypedef enum lssvm_output:
        LSSVM_VALUE
        LSSVM_OFFSET
        LSSVM_DERIVATIVE

    bint LSSVM_HAS_CUSP(lssvm_radial radial)

    ctypedef struct lssvm_table:
        const char *data
        ptrdiff_t row_stride, col_stride, cols
        int is_float

    ctypedef struct lssvm_points:
        void *scaled
        void *bias
        void *raw
        unsigned char *far

    ctypedef struct lssvm_kernel:
        lssvm_distance distance
        lssvm_radial radial
        lssvm_output output
        ptrdiff_t features
        const void *gamma
        double coef0
        int degree
        double far_bias
        int in_triples

    ctypedef struct lssvm_region:
        const lssvm_kernel *kernel
        const lssvm_points *rows
        const lssvm_points *cols
        ptrdiff_t i0, i1, j0, j1
        int mirror
        void *scratch

    ctypedef struct lssvm_product:
        const void *vectors
        ptrdiff_t length, width
        int is_narrow
        void *out
        ptrdiff_t out_start, out_row_step, out_col_step
        const int64_t *segment_ends

    ctypedef struct lssvm_gradient:
        const void *targets
        ptrdiff_t output_count, target_output_step, target_row_step
        void *out
        ptrdiff_t out_step

    ctypedef struct lssvm_pairs:
        const void *weights
        const void *offsets
        const void *keys
        ptrdiff_t padded, key_count
        double same_label, kernel_factor, shift
        void *cached
        const void *centered
        const void *raw
        ptrdiff_t features
        void *feature_lanes

    ctypedef struct lssvm_pair_sums:
        double *totals
        double *rows
        double *gradient

    ctypedef struct lssvm_moments:
        lssvm_table x, y
        const double *weights
        const double *origin
        double *products
        ptrdiff_t stride

    ctypedef struct lssvm_affine:
        const double *origin
        const double *coef
        const double *offset
        ptrdiff_t output_count, stride

    ctypedef struct lssvm_column_sums:
        lssvm_table x
        const double *weights
        const double *references
        double *sums
        ptrdiff_t stride
        int counts_below

    ctypedef struct lssvm_loops:
        int lanes, panel
        void (*pack)(const lssvm_table *, ptrdiff_t, const int64_t *, ptrdiff_t,
                     const double *, const double *, void *) noexcept nogil
        int (*compute_biases)(const lssvm_kernel *, ptrdiff_t, double,
                              lssvm_points *) noexcept nogil
        void (*fill)(const lssvm_region *, void *, ptrdiff_t, void *) noexcept nogil
        void (*multiply)(const lssvm_region *, const lssvm_product *) noexcept nogil
        void (*multiply_stored)(const void *, ptrdiff_t, ptrdiff_t, ptrdiff_t,
                                const lssvm_product *) noexcept nogil
        void (*add_gradient)(const lssvm_region *, const lssvm_gradient *) noexcept nogil
        void (*polarize)(const lssvm_region *, const lssvm_pairs *,
                         const lssvm_pair_sums *) noexcept nogil
        int (*factor_rows)(void *, ptrdiff_t, ptrdiff_t, const void *, ptrdiff_t, ptrdiff_t,
                           void *) noexcept nogil
        void (*add_moments)(const lssvm_moments *, const int64_t *, ptrdiff_t,
                            double *) noexcept nogil
        void (*apply_affine)(const lssvm_affine *, const lssvm_table *, ptrdiff_t, double *,
                             double *) noexcept nogil
        void (*add_column_sums)(const lssvm_column_sums *, ptrdiff_t) noexcept nogil
        void (*apply_radial)(const lssvm_kernel *, void *, ptrdiff_t) noexcept nogil

    ctypedef struct lssvm_isa:
        const char *name
        const lssvm_loops *f32
        const lssvm_loops *f64

    int lssvm_supported_isas(const lssvm_isa **isas)
    int lssvm_has_spare_adders()
    unsigned lssvm_flush_subnormals()
    void lssvm_restore_subnormals(unsigned mode)
