/* Compiles every loop for one instruction set and type. The including file defines
 * LOOPS (the table's name), REAL_BYTES, VECTOR_BYTES and, beyond baseline, TARGET. */
#include <math.h>
#include <string.h>

#include "lssvm.h"
#include "platform.h"

#ifdef LSSVM_X86_DISPATCH
#include <immintrin.h>
#endif

#if !defined(TARGET) || defined(LSSVM_X86_DISPATCH)

/* LSSVM_NO_TARGET keeps the wide vectors but spells them in baseline instructions, so
 * that any CPU can check every tile shape. */
#if defined(TARGET) && !defined(LSSVM_NO_TARGET)
#define PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define USE_TARGET(name) PRAGMA(clang attribute push(__attribute__((target(name))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define USE_TARGET(name) PRAGMA(GCC target(name))
#endif
USE_TARGET(TARGET)
#endif

#include "vector.h"

#include "exp.h"
#include "radial.h"
#include "tile.h"
#include "transpose.h"

#include "block.h"
#include "pack.h"

#include "cholesky.h"
#include "fill.h"
#include "gradient.h"
#include "multiply.h"
#include "polarize.h"
#if REAL_BYTES == 8
#include "moments.h"

#include "affine.h"
#include "column_sums.h"
#endif

#ifdef END_TARGET
END_TARGET
#endif

const lssvm_loops LOOPS = {
    .lanes = LANES,
    .panel = PANEL,
    .pack = pack,
    .compute_biases = compute_biases,
    .fill = fill,
    .multiply = multiply,
    .multiply_stored = multiply_stored,
    .add_gradient = add_gradient,
    .polarize = polarize,
    .factor_rows = factor_rows,
#if REAL_BYTES == 8
    .add_moments = add_moments,
    .add_column_sums = add_column_sums,
    .apply_affine = apply_affine,
#endif
    .apply_radial = apply_radial,
};

#endif
