#define LOOPS lssvm_avx2_f64
#define REAL_BYTES 8
#define VECTOR_BYTES 32
#define TARGET "avx2,fma"
#include "loops.h"
