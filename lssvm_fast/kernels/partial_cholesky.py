"""Randomly pivoted partial Cholesky: K ≈ FᵀF, with F grown a block of rows at a time.

With the residual R = K - FᵀF, a round draws pivots S where R's diagonal is large, and appends
L⁻¹ R[S, :] for L Lᵀ = R[S, S]. Only those rows of K are ever evaluated.
"""

import math

import numpy as np

from .._native import lapack, loops
from .._typing import Array
from ..parallel.threads import SERIAL_WORK, parallel_for, split_range
from .operators import KernelOperator
from .regions import round_up_to_alignment


class PartialCholesky:
    """A factor of up to `capacity` rows, in the operator's precision; unused rows take no memory.

    Rows are drawn in proportion to their positive `weights` too.
    """

    def __init__(
        self, operator: KernelOperator, capacity: int, weights: Array, seed: int = 0
    ) -> None:
        self._operator, self._weights, self._random = operator, weights, np.random.default_rng(seed)
        self._rows = np.empty((min(capacity, operator.size), operator.size), operator.dtype)
        self.pivots = np.empty(0, np.int64)
        self.residual = operator.diagonal()  # R's diagonal
        self._rounding_errors = 100 * np.finfo(operator.dtype).eps * self.residual

    @property
    def factor(self) -> Array:
        """F, of shape (rank, n)."""
        return self._rows[: len(self.pivots)]

    def _draw_pivots(self, count: int) -> Array:
        eligible = np.flatnonzero(self.residual > self._rounding_errors)
        if len(eligible) <= count:
            return eligible
        rates = self.residual[eligible] * self._weights[eligible]
        arrival_times = self._random.standard_exponential(len(eligible)) / rates
        return eligible[np.argpartition(arrival_times, count)[:count]]

    def grow(self, count: int) -> int:
        """Add at most `count` rows, and return how many; 0 when full, or when R is rounding."""
        operator, F = self._operator, self.factor
        count = min(count, len(self._rows) - len(F))
        if not count or not len(drawn := self._draw_pivots(count)):
            return 0
        factor_columns = F[:, drawn]
        pivot_block = operator.take_subset(drawn).to_array()
        lapack.add_gram(factor_columns, pivot_block, -1.0)
        pivot_block = pivot_block.astype(np.float64)
        # A pivot that its neighbors nearly explain would only amplify rounding.
        min_pivot = max(
            self._rounding_errors[drawn].max(), 1e-3 * np.median(pivot_block.diagonal())
        )
        accepted = lapack.factor_with_pivots(pivot_block, min_pivot)
        if not (added_count := len(accepted)):
            return 0
        inverse = np.eye(added_count)
        loops.factor_rows(inverse, pivot_block[:added_count, :added_count])
        inverse, factor_columns = inverse.T.astype(operator.dtype), factor_columns[:, accepted]
        read_rows = operator.create_row_reader(drawn[accepted])
        new_rows = self._rows[len(F) : len(F) + added_count]

        def extend_columns(cols: slice) -> None:
            block, out = (
                np.empty((added_count, cols.stop - cols.start), operator.dtype),
                new_rows[:, cols],
            )
            read_rows(cols, block)
            lapack.add_product(factor_columns.T, F[:, cols], block, -1.0)
            np.matmul(inverse, block, out=out)
            self.residual[cols] -= np.einsum("ij,ij->j", out, out)

        work = operator.size * added_count * (len(F) + added_count + operator.entry_cost)
        # The split does not depend on the thread count, so neither does the rounding.
        task_count = 2 * math.ceil(operator.size / 2560) if work > SERIAL_WORK else 1
        step = round_up_to_alignment(operator.size / task_count)
        parallel_for(extend_columns, split_range(operator.size, step), work)
        np.maximum(self.residual, 0, out=self.residual)
        self.pivots = np.append(self.pivots, drawn[accepted])
        return added_count
