from .._typing import Array
from .loops import PackedRows, Region

# The rows of `by_point` are the weights, offsets and keys of lssvm_pairs.
def polarize_region(
    task: Region,
    by_point: Array,
    same_label: float,
    kernel_factor: float,
    shift: float,
    totals: Array,
    rows: Array,
    gradient: Array | None = None,
    centered: PackedRows | None = None,
    raw: PackedRows | None = None,
    cached: Array | None = None,
) -> None: ...
def compute_cache_size(rows: slice, cols: slice) -> int: ...
def has_far_points(points: PackedRows) -> bool: ...

# Returns Σ_j T_ij ∂k(x_i, z_j)/∂x_i, of shape (rows, outputs, packed columns). `targets` is either
# the matrix T, or a row of coefficients T_j for each output.
def compute_region_gradient(task: Region, targets: Array, is_matrix: bool) -> Array: ...
