from .._typing import Array

# Fits the columns of Y (one group), or each pair of the `group_count` classes in `codes` (Y has no
# columns). Returns the coefficients, the intercepts, the objective and the fields of `Moments`.
# Returns None if an element is not finite, a system's condition exceeds `max_condition`, or a
# column's mean adds more than `max_mean_term` standard deviations of y to an output.
def fit_small_linear(
    X: Array,
    Y: Array,
    weights: Array | None,
    codes: Array | None,
    group_count: int,
    ridge: float,
    max_condition: float,
    max_mean_term: float,
) -> tuple[Array, Array, Array, tuple[Array, Array, Array, Array]] | None: ...
