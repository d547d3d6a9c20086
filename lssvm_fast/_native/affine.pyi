from .._typing import Array

# Returns (X - origin) @ coef + offset as one float64 column, for any layout and precision.
def dot_rows(X: Array, origin: Array, coef: Array, offset: float) -> Array: ...

# sums += offset; NumPy is slow at this when the rows are short.
def add_to_rows(sums: Array, offset: Array) -> None: ...
