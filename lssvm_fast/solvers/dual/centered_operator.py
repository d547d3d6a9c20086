"""A positive semi-definite stand-in for the offset kernel K - 1.

With a tiny gamma, K is 1 in most of its digits, and K - 1 keeps the rest. It is positive
semi-definite only within the plane Σα = 0, so it cannot be factored. With its row means r,

    K - 1 - r1ᵀ - 1rᵀ

can be: it is the doubly centered matrix plus the constant -mean(r) ≥ 0. It gives the same α, and
an intercept that is larger by rᵀα.
"""

from typing import override

import numpy as np
from numpy.typing import DTypeLike

from ..._typing import Array
from ...kernels.operators import KernelOperator, RowReader


class CenteredKernelOperator(KernelOperator):
    """The elements operator[i, j] + shifts[i] + shifts[j]."""

    def __init__(self, operator: KernelOperator, shifts: Array | None = None) -> None:
        self._operator = operator
        self.size = operator.size
        self.dtype = operator.dtype
        self.entry_cost = operator.entry_cost
        self.own_bytes = operator.own_bytes
        self.centers = operator.centers
        if shifts is None:
            shifts = -operator.multiply(np.full((self.size, 1), 1 / self.size))[:, 0]
        self.shifts = shifts

    @override
    def diagonal(self) -> Array:
        return self._operator.diagonal() + 2 * self.shifts

    @override
    def multiply(self, vectors: Array) -> Array:
        products = self._operator.multiply(vectors) + self.shifts @ vectors
        products += self.shifts[:, None] * vectors.sum(axis=0)
        return products

    @override
    def fill_strip(self, rows: slice, out: Array) -> None:
        self._operator.fill_strip(rows, out)
        out += self.shifts[rows, None]
        out += self.shifts[: rows.stop]

    @override
    def create_row_reader(self, indices: Array) -> RowReader:
        read_rows = self._operator.create_row_reader(indices)

        def read_shifted_rows(columns: slice, out: Array) -> None:
            read_rows(columns, out)
            out += self.shifts[indices, None] + self.shifts[columns]

        return read_shifted_rows

    @override
    def take_subset(self, indices: Array) -> CenteredKernelOperator:
        return CenteredKernelOperator(self._operator.take_subset(indices), self.shifts[indices])

    @override
    def astype(self, dtype: DTypeLike) -> CenteredKernelOperator:
        return CenteredKernelOperator(self._operator.astype(dtype), self.shifts)
