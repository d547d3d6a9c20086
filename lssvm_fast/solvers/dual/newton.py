"""Newton's method on the primal of a kernel model (Algorithm 2 of Xiong, Wang and Zhu).

With L Lᵀ = K + ηI, the rows of L are features for the linear problem

    minimize ½ wᵀw + ½ Σ_i c_i (y_i - L_i w - b)²,    Hessian I + Lᵀ diag(c) L,    α = L⁻ᵀw.

η keeps a singular K factorable. It is taken out of the ridge, c = 1 / (D - η), so it does not
change the model. In terms of the dual residual r, the gradient is -Lᵀ(c r).
"""

import numpy as np

from ..._native import lapack
from ..._typing import Array
from ...linalg.cholesky import BlockedLowerTriangle, CholeskyFactor
from ...parallel.threads import raise_if_cancelled
from .conjugate_gradients import improve_iterate
from .system import DualSystem, Iterate, Preconditioner

# The objective is quadratic, so steps after the first only refine rounding.
MAX_STEPS = 8


class _NewtonStep:
    """Maps residuals of shape (n, k) to the Newton step in α."""

    def __init__(self, system: DualSystem) -> None:
        eta = system.ridge.min() / 2
        self._weights = 1 / (system.ridge - eta)[:, None]
        self._has_low_weight = self._weights * system.operator.diagonal().max() * system.size < 1
        triangle = system.store_triangle(np.float64)
        triangle.add_to_diagonal(np.full(system.size, eta))
        self._features = CholeskyFactor(triangle, "Factoring the kernel")
        self._strips = list(zip(triangle.spans, triangle.strips, strict=True))
        for rows, strip in self._strips:
            strip[:, rows] = np.tril(strip[:, rows])
        hessian = BlockedLowerTriangle(
            system.size, np.float64, self._fill_hessian, system.size**3 / 6, "Hessian"
        )
        hessian.add_to_diagonal(np.ones(system.size))
        self._hessian = CholeskyFactor(hessian, "Factoring the Hessian")

    def _fill_hessian(self, features: slice, out: Array) -> None:
        out[:] = 0
        for rows, strip in self._strips:
            if rows.stop >= features.stop:
                raise_if_cancelled()
                weighted = strip[:, features] * self._weights[rows]
                lapack.add_product(weighted.T, strip[:, : features.stop], out)

    def __call__(self, residuals: Array) -> Array:
        """Return L⁻ᵀ H⁻¹ Lᵀ (c r)."""
        weighted = residuals * self._weights
        descent = np.zeros(residuals.shape)
        for rows, strip in self._strips:
            lapack.add_product(strip.T, weighted[rows], descent[: rows.stop])
        step = self._hessian.solve(descent)
        changes = np.zeros(residuals.shape)
        for rows, strip in self._strips:
            lapack.add_product(strip, step[: rows.stop], changes[rows])
        self._features.substitute(step, transpose=True)
        # The same step is c (r - L δw), which keeps the digits of the tiny α of a low-weight row.
        return np.where(self._has_low_weight, self._weights * (residuals - changes), step)


def solve_by_newton(system: DualSystem, targets: Array, max_iter: int) -> tuple[Iterate, Array]:
    """Return the last iterate, and C times the objective from w = 0, b = 0 on."""
    newton_step = Preconditioner(
        _NewtonStep(system), system.multiply_kernel, 0.0, system.ridge, "newton"
    )
    iterate = system.create_iterate()
    objective = [float(np.sum(targets.T**2 / system.ridge)) / 2]
    while iterate.error > 1 and iterate.n_iter < min(max_iter, MAX_STEPS):
        # One iteration of conjugate gradients is an exact line search along the step.
        improve_iterate(system, iterate, newton_step, max_iter=1)
        objective.append(system.compute_objective(iterate))
    return iterate, np.array(objective)
