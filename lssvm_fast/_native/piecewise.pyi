from typing import Any

from numpy.typing import NDArray

# The float32 position of each value among its column's non-decreasing knots, clamped to them.
def locate_values(values: NDArray[Any], knots: NDArray[Any]) -> NDArray[Any]: ...

# out[i, j] = heights[j], interpolated at positions[rows[i], j]
def interpolate_heights(
    positions: NDArray[Any], rows: NDArray[Any], heights: NDArray[Any], out: NDArray[Any]
) -> None: ...

# The transpose of interpolate_heights: adds the gradient in the heights to `out`.
def accumulate_heights(
    positions: NDArray[Any], rows: NDArray[Any], gradient: NDArray[Any], out: NDArray[Any]
) -> None: ...
