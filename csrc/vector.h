/* The vector type and the register tile, from REAL_BYTES and VECTOR_BYTES. */

#if REAL_BYTES == 8
typedef double real;
typedef uint64_t real_bits;
#else
typedef float real;
typedef uint32_t real_bits;
#endif

#ifdef LSSVM_VECTORS
#define LANES (VECTOR_BYTES / REAL_BYTES)
typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BYTES)));
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
#ifdef __clang__ /* given a count, clang unrolls before inlining has fixed the bounds */
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define PREFETCH(address, soon) (soon ? __builtin_prefetch(address, 0, 3) : __builtin_prefetch(address, 0, 2))
#define MASK(condition) ((vec_bits)(condition))
#else
#define LANES 1
typedef real vec;
typedef real_bits vec_bits;
#define INLINE static inline
#define NOINLINE static
#define UNROLL
#define PREFETCH(address, soon) ((void)(address), (void)(soon))
#define MASK(condition) ((vec_bits)0 - (vec_bits)(condition))
#endif

/* NATIVE(name) is the x86 instruction of that name for `vec`, where it may be used. */
#if defined(LSSVM_X86_DISPATCH) && (VECTOR_BYTES == 16 || !defined(LSSVM_NO_TARGET))
#if VECTOR_BYTES == 64
#define OF_WIDTH(name) _mm512_##name
#elif VECTOR_BYTES == 32
#define OF_WIDTH(name) _mm256_##name
#else
#define OF_WIDTH(name) _mm_##name
#endif
#if REAL_BYTES == 8
#define NATIVE(name) OF_WIDTH(name##_pd)
#else
#define NATIVE(name) OF_WIDTH(name##_ps)
#endif
#endif

/* The accumulators, a row of vectors and one broadcast must fit the registers, and
 * TILE_ROWS must divide PANEL, so that rows and columns share one packed layout. */
#if LANES == 1 || (VECTOR_BYTES == 16 && !defined(LSSVM_X86))
enum { TILE_ROWS = 4, TILE_VECS = 4 };
#elif VECTOR_BYTES == 16
enum { TILE_ROWS = 4, TILE_VECS = 2 };
#else
enum { TILE_ROWS = VECTOR_BYTES / 8, TILE_VECS = 3 };
#endif
enum { PANEL = TILE_VECS * LANES };

#define EACH_ROW(r) UNROLL for (int r = 0; r < TILE_ROWS; r++)
#define EACH_VEC(v) UNROLL for (int v = 0; v < TILE_VECS; v++)

/* Calls f(value, ...) with a value from 1 to `maximum` (8 at most) as a constant. */
#define CALL_WITH_CONSTANT(value, maximum, f, ...) \
    switch (value) { \
    case 1: if (1 <= (maximum)) f(1, __VA_ARGS__); break; \
    case 2: if (2 <= (maximum)) f(2, __VA_ARGS__); break; \
    case 3: if (3 <= (maximum)) f(3, __VA_ARGS__); break; \
    case 4: if (4 <= (maximum)) f(4, __VA_ARGS__); break; \
    case 5: if (5 <= (maximum)) f(5, __VA_ARGS__); break; \
    case 6: if (6 <= (maximum)) f(6, __VA_ARGS__); break; \
    case 7: if (7 <= (maximum)) f(7, __VA_ARGS__); break; \
    case 8: if (8 <= (maximum)) f(8, __VA_ARGS__); break; \
    }

#define SIGN_BIT ((real_bits)1 << (8 * REAL_BYTES - 1))

INLINE ptrdiff_t min_index(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t max_index(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
INLINE ptrdiff_t round_up(ptrdiff_t n, ptrdiff_t step) { return (n + step - 1) / step * step; }

/* The size of the next of several parts. The last two are even, as a very small one cannot fill the
 * pipeline. */
INLINE ptrdiff_t choose_part_size(ptrdiff_t remaining, ptrdiff_t max_size)
{
    return remaining <= max_size ? remaining : min_index(max_size, (remaining + 1) / 2);
}

INLINE vec splat(real x) { return x - (vec){0}; }

INLINE vec load(const real *from)
{
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(real *to, vec v) { memcpy(to, &v, sizeof v); }

/* Writes a whole, aligned vector past the cache, which then need not read its line first.
 * Other threads see it after `end_streaming`. */
INLINE void stream(real *to, vec v)
{
#ifdef NATIVE
    NATIVE(stream)(to, v);
#else
    store(to, v);
#endif
}

INLINE void end_streaming(void)
{
#ifdef NATIVE
    _mm_sfence();
#endif
}

INLINE vec_bits to_bits(vec v)
{
    vec_bits bits;
    memcpy(&bits, &v, sizeof v);
    return bits;
}

INLINE vec from_bits(vec_bits bits)
{
    vec v;
    memcpy(&v, &bits, sizeof v);
    return v;
}

INLINE vec keep_where(vec_bits mask, vec v) { return from_bits(to_bits(v) & mask); }
INLINE vec abs_lanes(vec v) { return from_bits(to_bits(v) & ~SIGN_BIT); }

INLINE vec select_lanes(vec_bits mask, vec if_set, vec if_clear)
{
    return from_bits((to_bits(if_set) & mask) | (to_bits(if_clear) & ~mask));
}

/* NaN becomes `minimum` too. */
INLINE vec max_lanes(vec v, vec minimum)
{
#ifdef NATIVE
    return NATIVE(max)(v, minimum);
#else
    return select_lanes(MASK(v > minimum), v, minimum);
#endif
}

/* NaN becomes `maximum` too. */
INLINE vec min_lanes(vec v, vec maximum)
{
#ifdef NATIVE
    return NATIVE(min)(v, maximum);
#else
    return select_lanes(MASK(v < maximum), v, maximum);
#endif
}

INLINE vec sqrt_lanes(vec v)
{
#ifdef NATIVE
    return NATIVE(sqrt)(v);
#else
    real lanes[LANES];
    store(lanes, v);
    UNROLL for (int l = 0; l < LANES; l++) lanes[l] = (real)sqrt(lanes[l]);
    return load(lanes);
#endif
}

/* Stops the compiler from loading or multiplying `v` again for each of its uses. */
INLINE vec in_register(vec v)
{
#ifdef NATIVE
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* Stops the compiler from working out, and spilling, each address of a tile in advance. */
INLINE real *hide_pointer(const void *pointer)
{
#ifdef LSSVM_VECTORS
    __asm__ volatile("" : "+r"(pointer));
#endif
    return (real *)pointer;
}

/* What is needed `soon` goes to the first-level cache. Without `hide_pointer`, gcc drops a function
 * that does nothing but prefetch. */
INLINE void prefetch(const void *start, ptrdiff_t bytes, const int soon)
{
    const char *first = (const char *)hide_pointer(start);
    for (ptrdiff_t byte = 0; byte < bytes; byte += 64) PREFETCH(first + byte, soon);
}

INLINE real sum_lanes(vec v)
{
#ifdef LSSVM_VECTORS
    typedef real narrowest __attribute__((vector_size(16)));
    union {
        vec whole;
        narrowest parts[VECTOR_BYTES / 16];
    } split = {v};
    narrowest sum = split.parts[0];
    UNROLL for (int p = 1; p < VECTOR_BYTES / 16; p++) sum += split.parts[p];
#if REAL_BYTES == 4
    sum += (narrowest){sum[2], sum[3], sum[2], sum[3]};
#endif
    return sum[0] + sum[1];
#else
    return v;
#endif
}
