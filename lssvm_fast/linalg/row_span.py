"""Ridge regression from a singular scatter matrix S = RᵀR, within the span of the rows.

Outside that span only the ridge holds w, so S's rounding would decide it there. A pivoted
Cholesky factor R drops those directions. With c = Rᵀg and R = U diag(s) Vᵀ,

    w = (S + ridge)⁻¹ c = V diag(s / (s² + ridge)) Uᵀ g.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular, svd

from .._typing import Array

# A pivot below this fraction of its column's scatter is rounding.
MIN_RELATIVE_PIVOT = 1e-13


def solve_in_span(scatter: Array, magnitude: Array, cross: Array, ridge: float) -> Array:
    """Return w for each row c of `cross`; `magnitude` is the size of each column's sums."""
    scale = np.sqrt(np.where(magnitude > 0, magnitude, 1))
    factor, pivots, rank, _ = lapack.dpstrf(scatter / scale / scale[:, None], MIN_RELATIVE_PIVOT)
    if not rank:
        return np.zeros(cross.shape)
    order = pivots - 1
    R = np.empty((rank, len(scale)))
    R[:, order] = np.triu(factor[:rank]) * scale[order]
    g = solve_triangular(R[:, order[:rank]], cross[:, order[:rank]].T, trans="T")
    U, s, Vt = svd(R, full_matrices=False, lapack_driver="gesvd")
    return g.T @ U * (s / (s**2 + ridge)) @ Vt
