"""A kernel with resolved parameters, and how its rows are packed for the compiled loops."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._native import loops
from .._typing import Array, Table
from ..inputs.column_statistics import estimate_column_medians
from ..inputs.parameters import check_count, check_number
from .families import KERNEL_FAMILIES, LOG2_E, KernelFamily, get_kernel_family
from .gamma_rules import ColumnSummary, resolve_gamma_and_origin

KERNELS = tuple(KERNEL_FAMILIES)

# Beyond these distances s from the center, the expanded form in csrc/block.h would lose the
# promised digits. A low-precision kernel, which only guides a solver or search, may lose one more.
MAX_FLOAT64_NORM, MAX_FLOAT32_NORM, MAX_LOW_PRECISION_NORM = 256 / LOG2_E, 16 / LOG2_E, 128 / LOG2_E

# Rounding grows with the number of columns, which lowers those limits, but not below this.
MIN_NORM_LIMIT = 6 / LOG2_E

# The distance, radial function, output, coef0 and degree, as the compiled loops name them.
type Formula = tuple[str, str, str, float, int]


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel with its parameters resolved; `gamma` is all ones where the family has none.

    With `is_offset`, a stationary kernel evaluates k - 1, which keeps its relative precision when
    gamma is tiny. That gives the same model wherever the coefficients sum to 0.
    """

    name: str
    gamma: Array
    degree: int = 3
    coef0: float = 1.0
    is_offset: bool = False
    origin: Array | None = None  # subtracted from the rows of a polynomial kernel

    def __post_init__(self) -> None:
        if not get_kernel_family(self.name).is_stationary and self.is_offset:
            raise ValueError(f"is_offset=True needs a stationary kernel, not {self.name!r}.")

    @classmethod
    def resolve(
        cls,
        name: Any,
        gamma: Any,
        degree: Any,
        coef0: Any,
        X: Table,
        weights: Array | None = None,
        summary: ColumnSummary | None = None,
    ) -> Kernel:
        """Validate a user's parameters, and apply a `gamma` rule to X or to `summary`."""
        family = get_kernel_family(name)
        degree = check_count(degree, "degree", 0)
        coef0 = check_number(coef0, "coef0", positive=False)
        if not family.has_gamma:
            return cls(name, np.ones(X.shape[1]), degree, coef0)
        gamma, origin = resolve_gamma_and_origin(gamma, X, weights, name, summary)
        return cls(name, gamma, degree, coef0, origin=origin)

    @property
    def family(self) -> KernelFamily:
        """The kernel's distance, radial function and properties."""
        return KERNEL_FAMILIES[self.name]

    @property
    def power_parameters(self) -> tuple[float, int]:
        """The `coef0` and `degree` that apply: the linear kernel is a polynomial too."""
        return (self.coef0, self.degree) if self.family.is_polynomial else (0.0, 1)

    @property
    def entry_cost(self) -> int:
        """The multiply-adds in one entry."""
        return int(np.count_nonzero(self.gamma)) + self.family.radial.cost

    def compute_feature_scales(self) -> Array:
        """Return the factor for each column that makes its `gamma` equal to 1."""
        return self.gamma ** (1 / self.family.distance_power)

    def apply_radial(self, sums: Array) -> Array:
        """Return f(s) in NumPy, for the sums s of `family.distance`; `is_offset` is ignored."""
        return self.family.radial.evaluate(sums, *self.power_parameters)

    def compute_diagonal(self, X: Array) -> Array:
        """Return k(x, x) for each row."""
        if self.family.is_stationary:
            return np.zeros(len(X)) if self.is_offset else np.ones(len(X))
        X = X if self.origin is None else X - self.origin
        with np.errstate(over="ignore"):
            return self.apply_radial(np.einsum("ij,ij,j->i", X, X, self.gamma))

    def get_formula(self, is_derivative: bool = False) -> Formula:
        """Describe the kernel, or its radial derivative, for the compiled loops."""
        output = "derivative" if is_derivative else "offset" if self.is_offset else "value"
        family = self.family
        return family.distance, family.radial.name, output, *self.power_parameters

    def create_packing(
        self,
        X: Array,
        dtype: DTypeLike,
        is_low_precision: bool = False,
        center: Array | None = None,
        is_derivative: bool = False,
    ) -> loops.PackingParameters:
        """Choose the scale, and the center unless it is given, for packing rows like X's."""
        family, formula = self.family, self.get_formula(is_derivative)
        columns = self.gamma.nonzero()[0]
        gamma = self.gamma[columns] * family.radial.exponent_scale
        maps = np.zeros((4, len(columns)))  # the center and scale of scaled, then raw, values
        maps[3] = 1
        if not family.is_stationary:
            np.sqrt(gamma, out=maps[1])
            if self.origin is not None:
                maps[0] = maps[2] = self.origin[columns]
            return loops.PackingParameters(formula, columns, maps, gamma.astype(dtype), 0.0)

        power = family.distance_power
        maps[0] = (estimate_column_medians(X) if center is None else center)[columns]
        maps[1] = gamma + gamma if power == 1 else np.sqrt(gamma + gamma)
        max_norm = MAX_FLOAT64_NORM
        if np.dtype(dtype).itemsize == 4:
            max_norm = MAX_LOW_PRECISION_NORM if is_low_precision else MAX_FLOAT32_NORM
            if X.dtype != np.float32:
                maps[2] = maps[0]  # or rounding to float32 would lose the differences
            # Powers of two are exact, and keep gamma and squared differences in float32's range.
            maps[3] = np.exp2(np.rint(np.log2(gamma) / power))
            gamma = gamma / maps[3] ** power
        max_norm = max(MIN_NORM_LIMIT, max_norm / math.sqrt(max(1, len(columns) / 32)))
        far_bias = -max_norm * family.radial.exponent_scale
        return loops.PackingParameters(formula, columns, maps, gamma.astype(dtype), far_bias)
