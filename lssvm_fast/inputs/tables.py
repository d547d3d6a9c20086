"""Numeric feature tables: arrays, lists, data frames and sparse matrices."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from scipy import sparse
from sklearn.utils import check_array

from .._typing import Array, Table
from ..parallel.block_sizes import STREAM_ELEMENTS, split_into_blocks
from .frames import describe_column, get_column_labels, is_arrow_frame, require_in_memory

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))

_NOT_A_QUANTITY = "dates and durations have no single numeric value"

ENCODER_REMEDY = (
    "This call needs a complete numeric table: fit lssvm_fast.TableEncoder on the training rows "
    "or a sample of them, and pass the result of its transform."
)


def convert_numeric_table(X: Any, name: str = "X") -> Table | None:
    """Return X as float32 or float64, dense or CSR, or None if it has a non-numeric dtype.

    The result is a view of X where possible, and can hold NaN and infinity.
    """
    elements: Any
    if type(X) is np.ndarray:
        if X.ndim == 2 and X.dtype in _FLOATS and X.size and X.flags.aligned:
            return X
        elements = X
    elif is_pandas_dataframe(X):
        elements = _convert_pandas_frame(X)
    elif is_polars_dataframe(X):
        is_numeric = all(dtype.is_numeric() or dtype.to_python() is bool for dtype in set(X.dtypes))
        elements = X.to_numpy() if is_numeric else None
    elif is_arrow_frame(X):
        is_numeric = all(
            str(dtype).startswith(("int", "uint", "float", "double", "bool"))
            for dtype in X.schema.types
        )
        elements = X if is_numeric else None
    else:
        require_in_memory(X, name)
        elements = X
    if elements is None:
        return None
    if sparse.issparse(elements):
        return _convert_to_csr(elements, name)
    array = np.asarray(elements)
    if array.dtype.names or isinstance(X, dict):
        raise TypeError(f"{name} is a dict or a structured array; pass pandas.DataFrame({name}).")
    if array.dtype.kind in "OUSMmT":
        if array.ndim != 2:  # scikit-learn's message explains how to reshape
            check_array(array, dtype=None, ensure_all_finite=False, input_name=name)
        return None
    return _convert_to_floats(array, X, name)


def as_table(X: Any, name: str = "X", finite: bool = True) -> Table:
    """Return X as float32 or float64, dense or CSR, without a copy where possible.

    A caller that reads every element anyway can pass `finite=False`, and call `require_finite`
    if its result is not finite.
    """
    table = convert_numeric_table(X, name)
    if table is None:
        table = _convert_to_floats(_convert_objects(X, name), X, name)
    if finite:
        require_finite(table, X, name)
    return table


def is_finite(table: Table) -> bool:
    """Tell whether a table is free of NaN and infinity."""
    return _find_non_finite(table) is None


def require_finite(table: Table, original: Any = None, name: str = "X") -> None:
    """Raise ValueError for the first missing or infinite element, named as in `original`."""
    if (found := _find_non_finite(table)) is None:
        return
    value, row, column = found
    if not np.isnan(value):
        problem, remedy = "infinity", "Replace it with a finite number, or drop the row."
    elif name != "X":
        problem, remedy = "NaN (a missing value)", "Drop those rows."
    elif sparse.issparse(table):
        problem, remedy = "NaN (a missing value)", "Pass a dense table, or impute it first."
    else:
        problem, remedy = "NaN (a missing value)", ENCODER_REMEDY
    location = _describe_element(original, row, column, name)
    raise ValueError(f"{name} contains {problem} in {location}. {remedy}")


def require_same_order(X: Any, expected: Any) -> None:
    """Raise ValueError if X is a frame with the `expected` column labels in another order."""
    if expected is None or (labels := get_column_labels(X)) is None:
        return
    found, expected = list(map(str, labels)), list(map(str, expected))
    if found != expected and sorted(found) == sorted(expected):
        raise ValueError(f"The columns of X must be in the same order as {expected}, not {found}.")


def _describe_element(X: Any, row: int, column: int, name: str) -> str:
    if name == "y" and isinstance(X, np.ndarray) and X.shape[1:] == (1,):
        return f"row {row}"
    return f"{describe_column(X, column)}, row {row}"


def _find_non_finite(table: Table) -> tuple[float, int, int] | None:
    """Return the value, row and column of the first element that is not finite."""
    if type(table) is np.ndarray:
        if table.size < 2**14 and np.count_nonzero(np.isfinite(table)) == table.size:
            return None
    elif sparse.issparse(table):
        if np.isfinite(table.data).all():
            return None
        stored = table.tocoo()
        index = np.argmin(np.isfinite(stored.data))
        return stored.data[index], int(stored.row[index]), int(stored.col[index])
    min_rows = 1 if table.flags.c_contiguous else 64  # column-major blocks need long runs
    for rows in split_into_blocks(len(table), table.shape[1], min_rows, STREAM_ELEMENTS):
        if not (is_finite_element := np.isfinite(table[rows])).all():
            row, column = (np.argwhere(~is_finite_element)[0] + (rows.start, 0)).tolist()
            return table[row, column], row, column
    return None


def _convert_to_csr(X: Any, name: str) -> Table:
    table = sparse.csr_array(
        check_array(X, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False, input_name=name)
    )
    try:
        table.check_format()  # SciPy builds a matrix from any indices, and our loops trust them
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}.") from None
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    return table


def _convert_pandas_frame(X: Any) -> Any:
    dtypes = set(X.dtypes.tolist())
    if not all(dtype.kind in "fiubc" for dtype in dtypes):
        return None
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return X.sparse.to_coo()
    is_uniform = len(dtypes) <= 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes)
    if is_uniform or any(dtype.kind == "c" for dtype in dtypes):
        return X.to_numpy()
    return X.astype(np.float64)  # otherwise each element would become a Python object


def _convert_to_floats(array: Array, X: Any, name: str) -> Array:
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "fiub":
        array = check_array(array, dtype=_FLOATS, ensure_all_finite=False, input_name=name)
    if array.dtype not in _FLOATS or not array.flags.aligned:
        array = array.astype(np.float32 if array.dtype.str[1:] == "f4" else np.float64)
    return np.where(X.mask, np.nan, array) if isinstance(X, np.ma.MaskedArray) else array


def _convert_objects(X: Any, name: str) -> Array:
    """Convert a table of text, objects or categories, all of which must be numbers."""
    if is_pandas_dataframe(X):
        elements = X.astype(object).to_numpy()  # to_numpy alone casts a missing category to int
    elif is_polars_dataframe(X):
        elements = np.array(X.rows(), object)  # to_numpy would count each column's time unit
    else:
        elements = np.asarray(X)
    table = np.empty(elements.shape, order="F")
    for column, values in enumerate(elements.T):
        try:
            if values.dtype.kind in "Mm":
                raise ValueError(_NOT_A_QUANTITY)
            table[:, column] = values
        except OverflowError, TypeError, ValueError:
            table[:, column] = [
                _convert_element(value, row, column, X, name) for row, value in enumerate(values)
            ]
    return table


def _convert_element(value: Any, row: int, column: int, X: Any, name: str) -> float:
    value = value.item() if isinstance(value, np.str_) else value
    if value is None or str(value) in ("<NA>", "NaT"):
        return np.nan
    try:
        if isinstance(value, np.datetime64 | np.timedelta64):
            raise ValueError(_NOT_A_QUANTITY)
        return float(value)
    except (OverflowError, TypeError, ValueError) as error:
        # scikit-learn's convention: containers are a TypeError, all else a ValueError.
        error_class = TypeError if isinstance(value, dict | list | set | tuple) else ValueError
        remedy = (
            ENCODER_REMEDY
            if name == "X"
            else "Convert it to a number (with a decimal point and no unit), or drop the row."
        )
        raise error_class(
            f"{name} has {value!r} in {_describe_element(X, row, column, name)}, which is not a "
            f"number ({error}). {remedy}"
        ) from None
