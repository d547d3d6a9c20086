"""Small dual systems, factored in float64 in one compiled call to save interpreter time."""

import math
from typing import NamedTuple

from ..._native.batched_dual import solve_subsets
from ..._typing import Array
from ...kernels.operators import KernelOperator
from .system import MARGIN

# Up to this many rows, nothing beats a plain float64 factor.
MAX_SMALL_SIZE = 640


class SmallSolutions(NamedTuple):
    """The solutions of several systems; `alpha` and `outputs` are shaped like their targets."""

    alpha: Array
    outputs: Array
    intercept: Array  # (systems, targets)
    is_accurate: Array  # (systems,)


def count_small_bytes(operator: KernelOperator, size: int, target_count: int) -> float:
    """Count the memory for solving `size` of the operator's rows from a dense matrix."""
    return size * (16 * size + 48 * target_count + 2 * operator.own_bytes / operator.size)


def solve_small(
    operator: KernelOperator, ridge: Array, rows: Array, starts: Array, targets: Array, tol: float
) -> SmallSolutions:
    """Solve the systems that `solve_subsets` describes, and test their accuracy."""
    alpha, outputs, intercept, residuals, max_condition, condition_sum = solve_subsets(
        operator.to_array(), ridge, rows, starts, targets
    )
    # The maximum of `compute_error_gain`, without its passes over the rows.
    gain = min(max(MARGIN, math.sqrt(max_condition)), MARGIN * condition_sum)
    return SmallSolutions(alpha, outputs, intercept, residuals * gain <= tol)
