/* Finds the instruction sets of the running CPU. */
#include "lssvm.h"
#include "platform.h"

extern const lssvm_loops lssvm_baseline_f32, lssvm_baseline_f64, lssvm_avx2_f32, lssvm_avx2_f64,
    lssvm_avx512_f32, lssvm_avx512_f64;

static const lssvm_isa ISAS[] = {
    {"baseline", &lssvm_baseline_f32, &lssvm_baseline_f64},
#ifdef LSSVM_X86_DISPATCH
    {"avx2", &lssvm_avx2_f32, &lssvm_avx2_f64},
    {"avx512", &lssvm_avx512_f32, &lssvm_avx512_f64},
#endif
};

#ifdef LSSVM_X86_DISPATCH
/* __builtin_cpu_supports needs a runtime library that clang-cl does not link, so read the CPU's
 * registers directly. */
#include <cpuid.h>

/* The bits of XCR0 that are set if the operating system saves each set of registers. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_result;

/* All zeros if the CPU lacks the leaf. */
static cpuid_result read_cpuid(unsigned leaf)
{
    cpuid_result result = {0, 0, 0, 0};
    __get_cpuid_count(leaf, 0, &result.eax, &result.ebx, &result.ecx, &result.edx);
    return result;
}

#ifndef LSSVM_NO_TARGET
static int has_all_bits(unsigned value, unsigned bits) { return (value & bits) == bits; }

static int count_supported_isas(void)
{
    if (!has_all_bits(read_cpuid(1).ecx, bit_OSXSAVE | bit_AVX | bit_FMA)) return 1;
    unsigned saved_registers, high_half, extensions = read_cpuid(7).ebx;
    __asm__ volatile("xgetbv" : "=a"(saved_registers), "=d"(high_half) : "c"(0));
    if (!has_all_bits(saved_registers, SAVES_YMM) || !has_all_bits(extensions, bit_AVX2)) return 1;
    unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512VL;
    return has_all_bits(saved_registers, SAVES_ZMM) && has_all_bits(extensions, avx512) ? 3 : 2;
}
#endif
#endif

int lssvm_supported_isas(const lssvm_isa **isas)
{
    *isas = ISAS;
#if defined(LSSVM_X86_DISPATCH) && !defined(LSSVM_NO_TARGET)
    return count_supported_isas();
#else
    return (int)(sizeof ISAS / sizeof ISAS[0]);
#endif
}

int lssvm_has_spare_adders(void)
{
#ifdef LSSVM_X86_DISPATCH
    return read_cpuid(0).ebx == signature_AMD_ebx;
#else
    return 0;
#endif
}
