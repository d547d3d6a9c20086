from .._typing import Array

# Multiplies vectors that lie along the last axis; each of b's may serve a run of a's.
def compute_dots(a: Array, b: Array) -> Array: ...

class ConjugateGradientState:
    # Vectors, along the last axis. `solution` and `residual` are the caller's C-contiguous arrays.
    solution: Array
    residual: Array
    direction: Array
    # One number for each vector.
    decrement: Array  # residual · M⁻¹ residual
    curvature: Array  # direction · A direction, in the last step
    gain: Array  # twice the objective's decrease so far; xᵀAx if x started at 0
    allowed: Array  # the bound of the last `mark_converged`
    active_count: int  # vectors that are not marked as converged
    total_gain: float

    def __init__(self, solution: Array, residual: Array, preconditioned: Array) -> None: ...
    # Makes M⁻¹ residual conjugate to the last direction. Converged vectors stop moving.
    def update_direction(self, preconditioned: Array) -> None: ...
    # Moves to the minimum along each direction, given its product with A.
    def take_step(self, products: Array) -> None: ...
    # Marks the vectors with error <= precision · (gain + floor); each takes one last step.
    def mark_converged(self, errors: Array, floors: Array, precision: float) -> None: ...

# In these rows of each matrix, adds factor · vvᵀ below the diagonal, and copies that above it.
def mirror_rows(
    stack: Array, start: int, stop: int, vectors: Array | None = None, factors: Array | None = None
) -> None: ...
