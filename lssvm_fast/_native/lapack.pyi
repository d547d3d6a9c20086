from typing import Any

from numpy.typing import NDArray

# out += factor A B
def add_product(
    A: NDArray[Any], B: NDArray[Any], out: NDArray[Any], factor: float = 1.0
) -> None: ...

# The lower triangle of out += factor AᵀA
def add_gram(A: NDArray[Any], out: NDArray[Any], factor: float = 1.0) -> None: ...

# B = L⁻¹B, or L⁻ᵀB
def solve_lower(L: NDArray[Any], B: NDArray[Any], transpose: bool = False) -> None: ...

# Returns the pivots above the tolerance; their factor is left in A's leading lower triangle.
def factor_with_pivots(A: NDArray[Any], tolerance: float) -> NDArray[Any]: ...

# B = L B, or LᵀB
def multiply_lower(L: NDArray[Any], B: NDArray[Any], transpose: bool = False) -> None: ...

# Replaces A = L Lᵀ, read from its lower triangle, by L⁻¹; False if it is not positive definite.
def invert_factor(A: NDArray[Any]) -> bool: ...
