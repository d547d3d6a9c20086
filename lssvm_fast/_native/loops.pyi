from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike, NDArray

ALIGN: int
SUPPORTED_ISAS: tuple[str, ...]

# `triples` overrides the choice of Winograd's inner product, so that any CPU can test both.
def use_isa(name: str, triples: bool | None = None) -> None: ...
def get_active_isa() -> str: ...
def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = ...) -> NDArray[Any]: ...

# Lays (n, k) vectors out for `multiply` and `multiply_stored`, adding zero columns if that is
# faster. A mirrored product's `out` is laid out the same way: use np.zeros_like.
def arrange_vectors(vectors: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]: ...

class PackingParameters:
    # The rows of `maps` are the center and scale of the scaled panels, then of the raw ones.
    def __init__(
        self,
        formula: tuple[str, str, str, float, int],
        columns: NDArray[Any],
        maps: NDArray[Any],
        gamma: NDArray[Any],
        far_bias: float,
    ) -> None: ...

class PackedRows:
    size: int
    # A point is also far if one feature lowers its exponent by more than `max_feature_term`.
    # `run` calls its argument on aligned slices that cover the rows, on any threads.
    def __init__(
        self,
        packing: PackingParameters,
        X: NDArray[Any],
        max_feature_term: float = ...,
        run: Callable[[Callable[[slice], object]], object] | None = None,
    ) -> None: ...

class Region:
    def __init__(
        self,
        rows: PackedRows,
        i0: int,
        i1: int,
        cols: PackedRows,
        j0: int,
        j1: int,
        mirror: bool = False,
    ) -> None: ...
    def fill(self, out: NDArray[Any], mirrored: NDArray[Any] | None = None) -> None: ...
    def multiply(
        self,
        vectors: NDArray[Any],
        out: NDArray[Any],
        out_start: int = 0,
        segment_ends: NDArray[Any] | None = None,
    ) -> None: ...

# out += the product of a strip of a lower triangle, and of its mirror image, with vectors.
def multiply_stored(strip: NDArray[Any], vectors: NDArray[Any], out: NDArray[Any]) -> None: ...

# rows = rows L⁻ᵀ for the lower triangle L of `factor`. If both are one square, its lower triangle
# becomes its Cholesky factor, and False means that it has none.
def factor_rows(rows: NDArray[Any], factor: NDArray[Any]) -> bool: ...

class RowSums:
    totals: NDArray[Any]
    origins: NDArray[Any]
    sums: NDArray[Any]
    products: NDArray[Any]
    def __init__(self, groups: int, size: int) -> None: ...
    def add(
        self,
        X: NDArray[Any],
        Y: NDArray[Any],
        weights: NDArray[Any] | None,
        groups: NDArray[Any] | None,
    ) -> None: ...
