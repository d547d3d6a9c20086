"""The constants of the cost model by which solver="auto" chooses a method.

The unit is the time of one float32 multiply-add in a large matrix product. The values depend on
the instruction set, never on clocks or thread counts, so that choices are repeatable.
`scripts/refit_cost_model.py` measures the first group on the current machine.
"""

from .._native.loops import get_active_isa

# Narrower vectors make the unit longer, but do not slow memory or the interpreter.
VECTOR_RATE = 1.0 if get_active_isa() == "avx512" else 0.5

BYTE_READ_COST = 4.2 * VECTOR_RATE
BYTE_WRITE_COST = 5 * VECTOR_RATE
NEW_PAGE_BYTE_COST = 50 * VECTOR_RATE  # for each byte beyond ALLOCATOR_CACHE_BYTES
VECTOR_COST = 2.4  # multiplying a kernel element by one more vector
FACTOR_CUBIC_COST = 1 / 6  # a Cholesky factorization, for each n³
FACTOR_SQUARE_COST = 400 / 6  # and for each n²
PIVOT_UPDATE_COST = 0.6  # an element of a partial Cholesky factor, for each unit of rank
PIVOT_ELEMENT_COST = 350  # and its constant part
CORE_PRODUCT_COST = 0.65  # the preconditioner's core, for each n · rank²

ALLOCATOR_CACHE_BYTES = 2**26

# The interpreter and thread wake-ups: in one iteration, and for each pivot.
ITERATION_OVERHEAD = 2.5e7 * VECTOR_RATE
PIVOT_OVERHEAD = 7e7 / 64 * VECTOR_RATE
VECTOR_ELEMENT_COST = 2000  # an iteration's passes over its vectors, for each element

# Iterations ≈ 2 + ITERATION_FACTOR · s^ITERATION_EXPONENT; dual/iterative.py defines s.
ITERATION_FACTOR = 13.5
ITERATION_EXPONENT = 0.65

# A factorization's cost is predictable, while iterations tend to exceed their estimate.
FACTOR_DISCOUNT = 0.8

# Sparse linear models: an element of a dense d x d and n x n matrix, and one iteration.
SPARSE_SCATTER_ELEMENT_COST = 100
SPARSE_KERNEL_ELEMENT_COST = 200
LINEAR_ITERATION_PASSES = 1.8
LINEAR_VECTOR_ELEMENT_COST = 200
LINEAR_ITERATION_OVERHEAD = 2.5e6
