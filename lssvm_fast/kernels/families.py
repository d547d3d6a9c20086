"""One record for each kernel. Other modules read its properties and never test a kernel's name.

Every computed kernel is k(x, z) = f(s), for a sum s over the columns and a function f:

    "product"            s = Σ gamma x z
    "squared_euclidean"  s = Σ gamma (x - z)²
    "manhattan"          s = Σ gamma |x - z|

The compiled loops implement each distance once and each radial function once (csrc/radial.h).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .._typing import Array
from ..inputs.parameters import check_choice

LOG2_E = math.log2(math.e)

# The cost of an exponential, in multiply-adds.
EXP_COST = 11

type Distance = Literal["product", "squared_euclidean", "manhattan"]


@dataclass(frozen=True)
class RadialFunction:
    """The function f of a kernel; `evaluate` and `differentiate` take (s, coef0, degree)."""

    name: str  # in the compiled loops
    evaluate: Callable[[Array, float, int], Array]
    differentiate: Callable[[Array, float, int], Array]  # df/ds
    exponent_scale: float = 1.0  # the loops take this multiple of s, so as to raise 2, not e
    cost: int = EXP_COST


@dataclass(frozen=True)
class KernelFamily:
    """What a kernel is, apart from the values of its parameters."""

    name: str
    distance: Distance
    radial: RadialFunction
    has_gamma: bool = True
    is_linear: bool = False
    is_precomputed: bool = False

    @cached_property
    def is_stationary(self) -> bool:
        """Whether k depends on x - z only. Such a kernel is within [0, 1], with k(x, x) = 1."""
        return self.distance != "product"

    @cached_property
    def is_polynomial(self) -> bool:
        """Whether `coef0` and `degree` apply."""
        return self.has_gamma and not self.is_stationary

    @cached_property
    def distance_power(self) -> int:
        """The power of a column's unit in s, which its gamma has to cancel."""
        return 1 if self.distance == "manhattan" else 2


def _create_matern(
    name: str, order: int, polynomial: Callable[[Array], Any], slope: Callable[[Array], Any]
) -> RadialFunction:
    """Describe f = polynomial(a) exp(-a) for a = sqrt(order s), with df/ds = -slope(a) exp(-a)."""

    def multiply_by_decay(factor: Callable[[Array], Any], sums: Array) -> Array:
        distances = np.sqrt(order * sums)
        return factor(distances) * np.exp(-distances)

    return RadialFunction(
        name,
        lambda s, *_: multiply_by_decay(polynomial, s),
        lambda s, *_: -multiply_by_decay(slope, s),
        exponent_scale=order * LOG2_E**2,
        cost=2 * EXP_COST,
    )


# Matérn 1/2 has a cusp at s = 0, where its symmetric derivative in x is 0.
MATERN12 = _create_matern("matern12", 1, lambda a: 1, lambda a: 0.5 / np.where(a > 0, a, np.inf))
MATERN32 = _create_matern("matern32", 3, lambda a: 1 + a, lambda a: 3 / 2)
MATERN52 = _create_matern("matern52", 5, lambda a: 1 + a + a**2 / 3, lambda a: 5 / 6 * (1 + a))
EXPONENTIAL = RadialFunction(
    "exponential", lambda s, *_: np.exp(-s), lambda s, *_: -np.exp(-s), exponent_scale=LOG2_E
)
POWER = RadialFunction(
    "power",
    lambda s, coef0, degree: (s + coef0) ** degree,
    lambda s, coef0, degree: degree * (s + coef0) ** max(0, degree - 1),
)

KERNEL_FAMILIES = {
    family.name: family
    for family in (
        KernelFamily("rbf", "squared_euclidean", EXPONENTIAL),
        KernelFamily("laplacian", "manhattan", EXPONENTIAL),
        KernelFamily("matern12", "squared_euclidean", MATERN12),
        KernelFamily("matern32", "squared_euclidean", MATERN32),
        KernelFamily("matern52", "squared_euclidean", MATERN52),
        KernelFamily("poly", "product", POWER),
        KernelFamily("linear", "product", POWER, has_gamma=False, is_linear=True),
        KernelFamily("precomputed", "product", POWER, has_gamma=False, is_precomputed=True),
    )
}


def get_kernel_family(name: Any) -> KernelFamily:
    """Return the record of the kernel `name`, or raise a ValueError that lists the choices."""
    return KERNEL_FAMILIES[check_choice(name, "kernel", KERNEL_FAMILIES)]


def is_precomputed_kernel(name: Any) -> bool:
    """Test an unvalidated `kernel` parameter without raising, as scikit-learn's tags must."""
    family = KERNEL_FAMILIES.get(name) if isinstance(name, str) else None
    return family is not None and family.is_precomputed
