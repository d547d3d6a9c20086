"""The gradient of a weighted sum of kernel entries in the rows, for learning a metric.

    ∂/∂z_i Σ_jl G_jl k(z_j, z_l) = 2 Σ_j G_ij f'(s_ij) ∂s_ij/∂z_i    for a symmetric G

At a cusp (equal values under "manhattan", equal rows under Matérn 1/2), the term is 0.
"""

import numpy as np

from .._native import loops
from .._native.pair_sums import compute_region_gradient
from .._typing import Array
from .function import Kernel


def scatter_columns(gradient: Array, kernel: Kernel) -> Array:
    """Extend the last axis with zeros for the columns of gamma 0, which the loops skip."""
    if gradient.shape[-1] == len(kernel.gamma):
        return gradient
    scattered = np.zeros((*gradient.shape[:-1], len(kernel.gamma)), gradient.dtype)
    scattered[..., kernel.gamma.nonzero()[0]] = gradient
    return scattered


def compute_row_gradient(kernel: Kernel, Z: Array, targets: Array) -> Array:
    """Return the gradient of Σ targets ∘ k(Z, Z) in Z, in Z's precision, on this thread.

    `targets` is a symmetric (n, n) matrix. A float32 kernel has low precision.
    """
    packing = kernel.create_packing(Z, Z.dtype, is_low_precision=True, is_derivative=True)
    points = loops.PackedRows(packing, Z)
    region = loops.Region(points, 0, len(Z), points, 0, len(Z), True)
    targets = np.ascontiguousarray(targets.T if targets.flags.f_contiguous else targets, Z.dtype)
    return scatter_columns(2 * compute_region_gradient(region, targets, True)[:, 0], kernel)
