#define LOOPS lssvm_avx2_f32
#define REAL_BYTES 4
#define VECTOR_BYTES 32
#define TARGET "avx2,fma"
#include "loops.h"
