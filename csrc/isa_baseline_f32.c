#define LOOPS lssvm_baseline_f32
#define REAL_BYTES 4
#define VECTOR_BYTES 16
#include "loops.h"
