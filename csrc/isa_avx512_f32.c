#define LOOPS lssvm_avx512_f32
#define REAL_BYTES 4
#define VECTOR_BYTES 64
#define TARGET "avx512f,avx512dq,avx512vl,avx2,fma"
#include "loops.h"
