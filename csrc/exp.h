/* 2^-|t| as 2^k (1 + r q(r)), where k is the nearest multiple of 2^-TABLE_BITS and r the rest.
 * q is a Chebyshev fit, so 2^0 is exactly 1 and nothing exceeds it. Doubles are good to 2 ulp
 * with the table and 4 without; the table pays where one instruction looks it up. */

#if REAL_BYTES == 8 && VECTOR_BYTES == 64 && defined(NATIVE)
#define TABLE_BITS 4
static const real EXP_TABLE[] = {
    1.0,                1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
    1.189207115002721,  1.241857812073484,  1.2968395546510096, 1.3542555469368927,
    1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
    1.681792830507429,  1.7562521603732995, 1.8340080864093424, 1.9152065613971474};
static const real EXP_SERIES[] = {
    0.00015403723980749256, 0.0013333781576784268, 0.009618129106919537, 0.0555041086566393,
    0.24022650695910075,    0.6931471805599457,    1.0};
#elif REAL_BYTES == 8
#define TABLE_BITS 0
static const real EXP_SERIES[] = {
    7.070977866508138e-09,  1.0205905413765595e-07, 1.3215451633221434e-06, 1.5252672924850737e-05,
    0.00015403530424776529, 0.0013333558200794592,  0.009618129107618665,   0.05550410866465167,
    0.24022650695910075,    0.6931471805599462,     1.0};
#else
#define TABLE_BITS 0
static const real EXP_SERIES[] = {0.0013381302537320797f, 0.009666368515385448f,
                                  0.05550381013796457f,   0.2402234903802036f,
                                  0.6931471805599453f,    1.0f};
#endif

enum {
    EXP_TERMS = sizeof EXP_SERIES / sizeof(real),
    EXPONENT_BIAS = REAL_BYTES == 8 ? 1023 : 127,
    STEP_SHIFT = (REAL_BYTES == 8 ? 52 : 23) - TABLE_BITS,
    /* Rows of the tile that go through each step together, to hide its latency. */
    EXP_ROWS = VECTOR_BYTES == 64 ? 1 : 2,
    EXP_GROUP = EXP_ROWS * TILE_VECS
};

/* 2^k, from k + EXPONENT_BIAS in the low bits of `steps`. The lowest k gives 0. */
INLINE vec power_of_two(vec_bits steps)
{
    vec_bits bits = steps << STEP_SHIFT;
#if TABLE_BITS
    /* The shift interpolates linearly between whole powers; the table corrects that. */
    const vec_bits line = ((vec_bits){0, 1, 2, 3, 4, 5, 6, 7} << STEP_SHIFT) + to_bits(splat(1));
    vec low = from_bits(to_bits(load(EXP_TABLE)) - line);
    vec high = from_bits(to_bits(load(EXP_TABLE + 8)) - line - ((real_bits)8 << STEP_SHIFT));
    bits += to_bits(NATIVE(permutex2var)(low, (__m512i)steps, high));
#endif
    return from_bits(bits);
}

/* With `subtracts_one`, gives 2^k r q(r) + (2^k - 1), which keeps its relative precision near 0. */
INLINE void exp2_rows(vec rows[EXP_ROWS][TILE_VECS], const int subtracts_one)
{
    /* Adding this rounds to a step and leaves it in the low bits. */
    const vec rounder = splat((real)(((real_bits)3 << (STEP_SHIFT - 1)) + EXPONENT_BIAS));
    vec rounded[EXP_GROUP], rest[EXP_GROUP], series[EXP_GROUP];
    UNROLL for (int g = 0; g < EXP_GROUP; g++) {
        /* Rounding can leave an exponent just above 0. */
        vec t = from_bits(to_bits(rows[g / TILE_VECS][g % TILE_VECS]) | SIGN_BIT);
        t = max_lanes(t, splat(-EXPONENT_BIAS));
        rounded[g] = t + rounder;
        rest[g] = t - (rounded[g] - rounder);
        series[g] = splat(EXP_SERIES[0]);
    }
    UNROLL for (int term = 1; term < EXP_TERMS - subtracts_one; term++)
        UNROLL for (int g = 0; g < EXP_GROUP; g++) series[g] = series[g] * rest[g] + EXP_SERIES[term];
    UNROLL for (int g = 0; g < EXP_GROUP; g++) {
        const vec power = power_of_two(to_bits(rounded[g]));
        rows[g / TILE_VECS][g % TILE_VECS] = subtracts_one ? series[g] * (rest[g] * power) + (power - 1) : series[g] * power;
    }
}
