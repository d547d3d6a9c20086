from typing import Any

from .._typing import Array

# The fields of `Equations` for systems that each pool some groups, given the fields of `Moments`.
def pool_groups(
    weights: Array, origins: Array, offsets: Array, scatters: Array, groups: Array, targets: Array
) -> tuple[Array, Array, Array, Array, Array, Array, Array, Array]: ...

class Factors:
    are_definite: bool
    def __init__(self, matrices: Array, ridges: Array) -> None: ...
    # Takes and returns (systems, right-hand sides, d).
    def solve(self, rows: Array) -> Array: ...

# Writes each output's coefficients, its value at `common_origin` and its targets' deviation.
# Returns the two parts of the targets' sum of squares: about their means, and of the means.
def store_outputs(
    equations: Any,
    solutions: Array,
    output_indices: Array,
    common_origin: Array,
    coefs: Array,
    offsets: Array,
    y_deviations: Array,
) -> tuple[float, float]: ...
