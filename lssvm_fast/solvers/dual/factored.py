"""A Cholesky factor M ≈ K + D, in float32 or float64, refined against the true K.

Each round adds the projected M⁻¹r to α and recomputes r. Where that gains too little, as with
a float32 factor at large C, conjugate gradients take over with the same factor.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from ...linalg.cholesky import CholeskyFactor
from .conjugate_gradients import improve_iterate, project_preconditioner
from .system import DualSystem, Iterate, Preconditioner

# A factor that needs more iterations than this is too inaccurate to be worth them.
MAX_ITERATIONS = {"float32": 40, "float64": 6}

# Refinement continues while each round divides the residual by this much.
MIN_REDUCTION = 30


def solve_by_factor(system: DualSystem, iterate: Iterate, dtype: DTypeLike) -> Preconditioner:
    """Improve `iterate` as far as a factor of this precision can, and return the factor."""
    triangle = system.store_triangle(dtype)
    triangle.add_to_diagonal(system.ridge)
    factor = CholeskyFactor(triangle, "Cholesky factor")
    preconditioner = Preconditioner(
        factor.solve, system.multiply_kernel, 0.0, system.ridge, "cholesky"
    )
    precondition = project_preconditioner(factor.solve, system)
    previous_size = math.inf
    size = np.abs(iterate.residual).max()
    while size < previous_size / MIN_REDUCTION and iterate.error > 1:
        iterate.alpha += precondition(iterate.residual)
        iterate.n_iter += 1
        system.recompute_residual(iterate)
        previous_size = size
        size = np.abs(iterate.residual).max()
    if iterate.error > 1:
        improve_iterate(system, iterate, preconditioner, MAX_ITERATIONS[triangle.dtype.name])
    return preconditioner
