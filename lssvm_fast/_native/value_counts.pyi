from .._typing import Array

# Column m has the values and weights [starts[m] : starts[m + 1]] of (starts, values, weights).
type _Counts = tuple[Array, Array, Array]

# Each row of `values` is one sorted column. Moves the counts to the front of both arrays'
# memory, and returns `starts`.
def count_sorted_rows(values: Array, weights: Array) -> Array: ...

# Takes a CSC matrix, with the weight of each stored value's row.
def count_sparse_columns(
    column_starts: Array,
    stored_values: Array,
    stored_weights: Array,
    total_weight: float,
    weighted_row_count: int,
) -> _Counts: ...

# Also returns each column's sum of squares that was lost by pooling beyond `max_count` values.
def merge_value_counts(
    left: _Counts, right: _Counts, max_count: int
) -> tuple[Array, Array, Array, Array]: ...
