from .._typing import Array

# System s has rows[starts[s]:starts[s + 1]] of K, which ascend, and that range of the targets.
# One system of all rows overwrites K. Returns:
# - α and K α + b, shaped like the targets, and b for each system and target;
# - each system's largest residual, relative to the largest distance of K α from its mean, or
#   infinity if the factorization failed;
# - the maximum and the sum of max(K_jj) / ridge_i over the rows i.
def solve_subsets(
    K: Array, ridge: Array, rows: Array, starts: Array, targets: Array
) -> tuple[Array, Array, Array, Array, float, float]: ...
