#define LOOPS lssvm_avx512_f64
#define REAL_BYTES 8
#define VECTOR_BYTES 64
#define TARGET "avx512f,avx512dq,avx512vl,avx2,fma"
#include "loops.h"
