/* What the compiler and the architecture offer. */
#ifndef LSSVM_PLATFORM_H
#define LSSVM_PLATFORM_H

#if defined(__x86_64__) || defined(_M_X64)
#define LSSVM_X86 1
#endif

#if (defined(__GNUC__) || defined(__clang__)) && !defined(LSSVM_ONE_LANE)
#define LSSVM_VECTORS 1
#endif

#if defined(LSSVM_X86) && defined(LSSVM_VECTORS)
#define LSSVM_X86_DISPATCH 1
#endif

#endif
