#define LOOPS lssvm_baseline_f64
#define REAL_BYTES 8
#define VECTOR_BYTES 16
#include "loops.h"
