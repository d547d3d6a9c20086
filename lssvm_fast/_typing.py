"""Type names shared by the package."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]

# A checked table: an aligned float32 or float64 array, or a CSR array of either.
type Table = Any
