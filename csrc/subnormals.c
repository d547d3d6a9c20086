/* Switches this thread's handling of subnormal numbers. */
#include "lssvm.h"
#include "platform.h"

#ifdef LSSVM_X86
#include <xmmintrin.h>

enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };

unsigned lssvm_flush_subnormals(void)
{
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
    return mode;
}

void lssvm_restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
unsigned lssvm_flush_subnormals(void) { return 0; }
void lssvm_restore_subnormals(unsigned mode) { (void)mode; }
#endif
