"""Orthonormal polynomials of ranks, in float32: the functions that the tests correlate."""

import numpy as np

from .._typing import Array
from .column_blocks import map_column_blocks

# A residual variance below this is rounding error, or the difference of two rare values.
MIN_POLYNOMIAL_VARIANCE = 1e-3


def compute_weight_fractions(weights: Array) -> Array:
    """Return the weights as float32 with a sum of 1."""
    return (weights / weights.sum()).astype(np.float32)


def normalize_functions(functions: Array, fractions: Array, min_variance: float = 1e-8) -> Array:
    """Give the columns mean 0 and variance 1 in place; those below `min_variance` become 0."""
    functions -= fractions @ functions
    variance = fractions @ np.square(functions)
    functions *= (variance > min_variance) / np.sqrt(np.maximum(variance, min_variance))
    return functions


def compute_polynomials(ranks: Array, fractions: Array, degree: int) -> list[Array]:
    """Return each column's polynomials of degree 1 to `degree`; 0 where it has too few values."""
    polynomials = [normalize_functions(np.array(ranks, order="F"), fractions)]
    for _ in range(degree - 1):
        higher = polynomials[-1] * ranks
        for lower in polynomials[-2:]:
            higher -= lower * (fractions @ (higher * lower))
        polynomials.append(normalize_functions(higher, fractions, MIN_POLYNOMIAL_VARIANCE))
    return polynomials


def stack_polynomials(ranks: Array, weights: Array, degree: int, limit: float = np.inf) -> Array:
    """Return `degree` adjacent columns for each column of `ranks`, clipped to ±`limit`."""
    fractions = compute_weight_fractions(weights)
    row_count, column_count = ranks.shape

    def compute_block(block: slice) -> Array:
        polynomials = compute_polynomials(ranks[:, block], fractions, degree)
        stacked = np.vstack(polynomials)
        return np.clip(stacked, -limit, limit, out=stacked)

    stacked = map_column_blocks(compute_block, (degree * row_count, column_count))
    return stacked.reshape(row_count, degree * column_count, order="F")
