from .._typing import Array

# A validated CSR or CSC matrix with sorted indices: (starts, indices, scaled values, row norms).
type _Compressed = tuple[Array, Array, Array, Array]
type _Formula = tuple[str, str, str, float, int]

# Writes the kernel between the queries from `first_row` on and the centers from `first_center` on.
def fill_sparse_block(
    queries: _Compressed,
    first_row: int,
    centers: _Compressed,
    center_columns: _Compressed,
    first_center: int,
    formula: _Formula,
    out: Array,
) -> None: ...

# Writes Σ_j weights_ij ∂s(x_i, z_j)/∂x_i, for dense queries that are scaled like the centers.
def fill_sparse_gradient(
    queries: Array, centers: _Compressed, weights: Array, formula: _Formula, out: Array
) -> None: ...
