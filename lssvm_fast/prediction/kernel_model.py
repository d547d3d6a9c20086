"""Fitted functions: each maps a block of rows to its outputs."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from .._native import voting
from .._typing import Array, Table
from ..inputs.class_coding import list_class_pairs
from ..kernels.cross_operators import CrossOperator, Multiplier
from ..kernels.factory import create_cross_operator
from ..kernels.function import Kernel
from ..linalg.centering import NotFiniteError
from .linear_model import LinearModel, RowCosts

ALL_ROWS = slice(None)


@dataclass(frozen=True, eq=False)
class KernelModel:
    """f(x) = Σ_i coef_i k(x, center_i) + intercept.

    `coef` has a column for each output. With `class_ends`, the centers are sorted by class and
    `coef` has a column for each class but the center's own, as a center is in only those pairs.
    """

    kernel: Kernel
    centers: Table  # (m, d), or (m, 0) for a precomputed kernel
    support: Array  # (m,): each center's row in the training data
    coef: Array
    intercept: Array  # (outputs,)
    class_ends: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _operator(self) -> CrossOperator:
        return create_cross_operator(self.kernel, self.centers, support=self.support)

    @cached_property
    def _multiplier(self) -> Multiplier:
        return self._operator.create_multiplier(self.coef, self.class_ends)

    @cached_property
    def row_cost(self) -> float:
        """The work in one row, in multiply-adds."""
        return len(self.coef) * (self._operator.entry_cost + self.coef.shape[1])

    def estimate_row_costs(self, X: Table) -> RowCosts:
        """Estimate what `compute_outputs` needs for one row of X."""
        output_elements = len(self.intercept) * (1 if self.class_ends is None else 3)
        return RowCosts(self.row_cost, X.shape[1] + 1 + output_elements)

    def compute_gradient(self, X: Table) -> Array:
        """Return ∂ output / ∂ X, of shape (rows, outputs, columns), without storing the kernel."""
        return self._operator.compute_gradient(X, self.expand_coef().T)

    def expand_coef(self) -> Array:
        """Return the coefficients as (outputs, m)."""
        if self.class_ends is None:
            return self.coef.T
        blocks = np.split(np.arange(len(self.coef)), self.class_ends[:-1])
        dense = np.zeros((len(self.intercept), len(self.coef)))
        for output, (a, b) in enumerate(zip(*list_class_pairs(len(blocks)), strict=True)):
            dense[output, blocks[a]] = self.coef[blocks[a], b - 1]
            dense[output, blocks[b]] = self.coef[blocks[b], a]
        return dense

    def compute_outputs(self, X: Table, rows: slice = ALL_ROWS) -> Array:
        """Evaluate every output on a range of rows, without storing the kernel."""
        X = X if rows == ALL_ROWS else X[rows]
        is_precomputed = self.kernel.family.is_precomputed
        if is_precomputed and self.class_ends is None and len(self.coef) == X.shape[1]:
            return X @ self.coef + self.intercept  # which propagates NaN and infinity
        # The kernel of an infinite row is 0, so the outputs would not reveal it.
        values = X if isinstance(X, np.ndarray) else X.data
        if np.count_nonzero(np.isfinite(values)) < values.size:
            raise NotFiniteError("X contains NaN or infinity.")
        sums = self._multiplier(X)
        if self.class_ends is None:
            return sums[:, 0] + self.intercept
        return voting.join_halves(sums, self.intercept)


type Model = LinearModel | KernelModel
