from .._typing import Array

# `indptr` may be a slice of the matrix's own, which chooses a run of rows.

# Returns X V + shift. Alone among these loops, it checks the indices itself.
def multiply(indptr: Array, indices: Array, data: Array, V: Array, shift: Array) -> Array: ...

# out += [X, 1]ᵀ diag(weights) (X V + shift).
def add_normal_product(
    indptr: Array, indices: Array, data: Array, weights: Array, V: Array, shift: Array, out: Array
) -> None: ...

# Row j of `out` gains the weighted sum of column j, and of its squares.
def add_column_sums(
    indptr: Array, indices: Array, data: Array, weights: Array, out: Array
) -> None: ...

# Adds Σ w z and the lower triangle of Σ w zzᵀ for z = [X[rows], Y]; indices must be sorted.
def add_moments(
    indptr: Array,
    indices: Array,
    data: Array,
    rows: Array,
    weights: Array,
    Y: Array,
    sums: Array,
    products: Array,
) -> None: ...

# Adds rows range(start, stop) of the lower triangle of XXᵀ, given X and Xᵀ with sorted indices.
def add_row_products(
    indptr: Array,
    indices: Array,
    data: Array,
    column_indptr: Array,
    column_indices: Array,
    column_data: Array,
    start: int,
    stop: int,
    out: Array,
) -> None: ...
