"""A fitted linear function."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._native import csr
from .._native.affine import Affine
from .._typing import Array, Table
from ..linalg.centering import SPARSE_VALUE_COST, get_csr_parts, shift_sparse

# A column gets an origin if its mean adds this many times the targets' deviation to an output.
LARGE_TERM = 1e3


class RowCosts(NamedTuple):
    """What one row of predictions needs."""

    work: float  # in multiply-adds
    element_count: float  # allocated


@dataclass(frozen=True, eq=False)
class LinearModel:
    """f(x) = coef (x - origin) + offset; the origin is 0 unless large means would cost digits."""

    coef: Array  # (outputs, d), best in Fortran order
    origin: Array  # (d,)
    offset: Array  # (outputs,)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_centered(
        cls, origin: Array, coef: Array, offset: Array, deviation: Array | float
    ) -> LinearModel:
        """Keep only as much of a typical row as the origin needs; `deviation` is each target's."""
        is_large = LARGE_TERM * deviation < np.abs(coef * origin).T
        retained = (
            origin * is_large.any(axis=1) if np.count_nonzero(is_large) else np.zeros(len(origin))
        )
        return cls(np.asfortranarray(coef), retained, offset - coef.dot(origin - retained))

    @classmethod
    def concatenate_outputs(cls, models: list[LinearModel]) -> LinearModel:
        """Put the outputs of several models side by side."""
        origins = np.array([model.origin for model in models])
        origin = origins[np.abs(origins).argmax(axis=0), np.arange(origins.shape[1])]
        offsets = [model.offset + model.coef @ (origin - model.origin) for model in models]
        return cls(
            np.asfortranarray(np.vstack([m.coef for m in models])), origin, np.hstack(offsets)
        )

    @property
    def intercept(self) -> Array:
        """The outputs at x = 0."""
        return self.offset - self.coef @ self.origin

    def reads_unchecked(self, X: Any) -> bool:
        """Tell whether X is a CSR matrix that `compute_outputs` can check as it goes."""
        return (
            sparse.issparse(X)
            and X.format == "csr"
            and X.ndim == 2
            and X.dtype in (np.float32, np.float64)
            and 0 < X.shape[0] == len(X.indptr) - 1
            and not self._has_origin
        )

    @cached_property
    def _has_origin(self) -> bool:
        return bool(self.origin.any())

    @cached_property
    def _affine(self) -> Affine:
        return Affine(self.coef, self.origin, self.offset)

    def is_blas_product(self, X: Table) -> bool:
        """Tell whether the outputs are one long product of X, as it is, with a vector."""
        if not isinstance(X, np.ndarray) or len(self.coef) > 1 or X.shape[1] < 16:
            return False
        return X.dtype == np.float64 and X.flags.forc and not self._has_origin

    def estimate_row_costs(self, X: Table) -> RowCosts:
        """Estimate what `compute_outputs` needs for one row of X."""
        output_count, stored_count = len(self.coef), X.size / X.shape[0]
        if sparse.issparse(X):
            work = SPARSE_VALUE_COST * (1 + stored_count) * (1.5 + output_count / 4)
            return RowCosts(work, output_count + 4 * stored_count * self._has_origin)
        return RowCosts(stored_count * (6 + output_count) + 30 * output_count, output_count)

    def compute_gradient(self, X: Table) -> Array:
        """Return ∂ output / ∂ X as a read-only view, of shape (rows, outputs, columns)."""
        return np.broadcast_to(self.coef, (X.shape[0], *self.coef.shape))

    def compute_outputs(self, X: Table, rows: slice = slice(None)) -> Array:
        """Evaluate every output on a range of rows."""
        if sparse.issparse(X):
            if self._has_origin:
                X, rows = shift_sparse(X[rows], self.origin), slice(None)
            return csr.multiply(
                *get_csr_parts(X, rows), np.ascontiguousarray(self.coef.T), self.offset
            )
        if not self.is_blas_product(X):
            return self._affine(X[rows])
        sums = X[rows] @ self.coef.T
        sums += self.offset
        return sums
