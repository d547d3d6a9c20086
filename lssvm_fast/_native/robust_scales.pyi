from .._typing import Array

# The rows of `out` are the fields of ColumnScales, and `epsilon` is the precision of the input.

# Measures the diffuse columns of a dense X, and leaves an unequal fraction of 0 for the others.
def screen_columns(X: Array, weights: Array | None, epsilon: float, out: Array) -> None: ...
def measure_value_counts(
    starts: Array, values: Array, weights: Array, lost_squares: Array, epsilon: float, out: Array
) -> None: ...
