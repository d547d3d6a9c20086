"""Column access to frames, arrays and lists, through each library's own conversions."""

from functools import cached_property
from itertools import chain
from typing import Any, override

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from sklearn.utils import check_array
lazy import pandas as pd
lazy import polars as pl
lazy import pyarrow as pa  # type: ignore[import-untyped]

from .._typing import Array
from ..inputs.frames import describe_column, get_column_labels, is_arrow_frame, require_in_memory
from .values import DistinctValues, factorize_list

# Up to this many rows, one conversion of the whole frame is faster than one for each column.
MAX_ROWS_AS_OBJECTS = 32
# Up to this many rows, a Python dict factorizes a column faster than calls to polars.
MAX_POLARS_ROWS_AS_LIST = 1000

# An array has a numeric, datetime64 or timedelta64 dtype.
type RawColumn = Array | DistinctValues


class TableReader:
    """A table of any library. `is_numeric` marks the columns that `read_numbers` can read."""

    is_numeric: Array

    def __init__(self, X: Any) -> None:
        self.source = X
        self.shape = X.shape
        self.row_count, self.column_count = self.shape
        self._columns: dict[int, RawColumn] = {}

    @cached_property
    def labels(self) -> list[Any] | None:
        """The column labels of a frame."""
        return get_column_labels(self.source)

    def describe_column(self, index: int) -> str:
        """Name a column in an error message."""
        return describe_column(self.source, index)

    def find_categorical_dtypes(self) -> Array:
        """Mark the columns whose dtype is categorical."""
        return np.zeros(self.column_count, bool)

    def read_numbers(self, indices: Array) -> Array:
        """Return numeric columns as a float64 matrix with NaN for null; it may be a view."""
        raise NotImplementedError

    def read_column(self, index: int) -> RawColumn:
        """Return one column, converting it only once."""
        if index not in self._columns:
            self._columns[index] = self._convert_column(index)
        return self._columns[index]

    def _convert_column(self, index: int) -> RawColumn:
        raise NotImplementedError


class ArrayReader(TableReader):
    """A two-dimensional array of any dtype, converted from the user's table `source`."""

    def __init__(self, array: Array, source: Any = None) -> None:
        super().__init__(array)
        self.source = source
        self.array = array
        self.is_numeric = np.full(self.column_count, array.dtype.kind in "fiub")

    @override
    def read_numbers(self, indices: Array) -> Array:
        selected = self.array if len(indices) == self.column_count else self.array[:, indices]
        return selected.astype(np.float64, copy=False)

    @override
    def _convert_column(self, index: int) -> RawColumn:
        column = self.array[:, index]
        if column.dtype.kind in "fiubMm":
            return column
        return factorize_list(column.tolist())


class PandasReader(TableReader):
    """A pandas frame. Its labels may be of any type, so columns are taken by index."""

    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.dtypes = X.dtypes.tolist()
        self.is_numeric = np.array([dtype.kind in "fiub" for dtype in self.dtypes])

    @override
    def find_categorical_dtypes(self) -> Array:
        is_categorical = np.zeros(self.column_count, bool)
        for index in np.flatnonzero(~self.is_numeric):
            is_categorical[index] = self.dtypes[index].name.startswith(("category", "dictionary"))
        return is_categorical

    @override
    def read_numbers(self, indices: Array) -> Array:
        frame = self.source
        if len(indices) < self.column_count:
            frame = frame.take(indices, axis=1)
        return np.asarray(frame.to_numpy(np.float64))

    @override
    def _convert_column(self, index: int) -> RawColumn:
        array, dtype = self.source.iloc[:, index].array, self.dtypes[index]
        if dtype.kind in "Mm":
            if isinstance(dtype, pd.ArrowDtype):
                return np.asarray(pa.array(array))
            return np.asarray(array, f"{dtype.kind}8[us]")  # UTC, if it has a time zone
        if dtype.name == "category":
            return DistinctValues.from_codes(array.categories.tolist(), array.codes)
        if dtype.type is not str:  # may hold numbers or unhashable values
            return factorize_list(np.asarray(array, object).tolist())
        codes, values = array.factorize()
        return DistinctValues.from_codes(np.asarray(values, object).tolist(), codes)


class PolarsReader(TableReader):
    """A polars frame. Its own dtypes are read several times faster than a narwhals schema."""

    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.dtype_classes: list[Any] = list(map(type, X.dtypes))
        numeric = {dtype for dtype in set(self.dtype_classes) if dtype.is_numeric()} | {pl.Boolean}
        self.is_numeric = np.array([dtype in numeric for dtype in self.dtype_classes])

    @override
    def find_categorical_dtypes(self) -> Array:
        categorical = {pl.Categorical, pl.Enum}
        return np.array([dtype in categorical for dtype in self.dtype_classes])

    @override
    def read_numbers(self, indices: Array) -> Array:
        frame = self.source
        if len(indices) < self.column_count:
            frame = frame[:, indices.tolist()]
        if {self.dtype_classes[index] for index in indices.tolist()} != {pl.Float64}:
            frame = frame.cast(pl.Float64)
        return np.asarray(frame.to_numpy())

    @override
    def _convert_column(self, index: int) -> RawColumn:
        column, dtype = self.source.to_series(index), self.dtype_classes[index]
        if dtype in {pl.Datetime, pl.Date, pl.Duration}:
            return np.asarray(column.to_numpy())
        is_text = dtype in {pl.String, pl.Categorical, pl.Enum}
        if not is_text or self.row_count <= MAX_POLARS_ROWS_AS_LIST:
            return factorize_list(column.to_list())
        if dtype is pl.String:  # a private mapping leaves polars' global one unchanged
            column = column.cast(pl.Categorical(pl.Categories.random()))
        physical = column.to_physical().to_numpy() + np.intp(1)
        if column.has_nulls():
            physical = np.nan_to_num(physical).astype(np.intp)
        # Physical codes can have gaps, as columns share one mapping.
        example_rows = np.full(physical.max() + 1, -1)
        example_rows[physical] = np.arange(self.row_count)
        is_used = example_rows >= 0
        rows = example_rows[is_used]
        is_short = len(rows) < 100  # gather builds a query, which costs as much as 100 lookups
        values = [column[row] for row in rows.tolist()] if is_short else column[rows].to_list()
        return DistinctValues(values, (is_used.cumsum() - 1).take(physical))


class ArrowReader(TableReader):
    """An Arrow table."""

    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
        self.is_numeric = np.array(
            [dtype.is_numeric() or dtype.is_boolean() for dtype in self.dtypes]
        )

    @override
    def find_categorical_dtypes(self) -> Array:
        return np.array([isinstance(dtype, nw.Categorical) for dtype in self.dtypes])

    @override
    def read_numbers(self, indices: Array) -> Array:
        numbers = np.empty((self.row_count, len(indices)), order="F")
        for output, index in zip(numbers.T, indices.tolist(), strict=True):
            output[:] = self.source.column(index).cast("float64", safe=False).to_numpy()
        return numbers

    @override
    def _convert_column(self, index: int) -> RawColumn:
        column, dtype = self.source.column(index), self.dtypes[index]
        if isinstance(dtype, nw.Datetime | nw.Date | nw.Duration):
            return np.asarray(column.to_numpy())
        if not isinstance(dtype, nw.String | nw.Categorical):
            return factorize_list(column.to_pylist())
        encoded = column.dictionary_encode().combine_chunks()
        codes = encoded.indices.cast("int32").fill_null(-1).to_numpy()
        return DistinctValues.from_codes(encoded.dictionary.to_pylist(), codes)


def create_reader(X: Any) -> TableReader:
    """Return the reader for X's library."""
    if is_pandas_dataframe(X):
        return PandasReader(X)
    if is_polars_dataframe(X):
        return PolarsReader(X)
    if is_arrow_frame(X):
        return ArrowReader(pa.table(X))
    require_in_memory(X, "X")
    return ArrayReader(_convert_to_array(X))


def open_table(X: Any, needs_dtypes: bool = True) -> TableReader:
    """Return a reader for a non-empty X. Without `needs_dtypes`, a few rows are read as objects."""
    if isinstance(X, TableReader):
        return X
    is_frame = is_pandas_dataframe(X) or is_polars_dataframe(X)
    if is_frame and not needs_dtypes and 0 < X.shape[0] <= MAX_ROWS_AS_OBJECTS and X.shape[1]:
        if is_pandas_dataframe(X):
            elements = X.to_numpy(object)
        else:
            elements = np.fromiter(chain.from_iterable(X.rows()), object).reshape(X.shape)
        return ArrayReader(elements, X)
    reader = create_reader(X)
    if 0 in reader.shape:
        check_array(np.empty(reader.shape))  # raises scikit-learn's standard error
    return reader


def _convert_to_array(X: Any) -> Array:
    array = np.asarray(X)
    if array.dtype.kind in "US" and isinstance(X, list | tuple):
        array = np.array(X, object)  # NumPy would turn NaN and numbers into text
    if array.ndim != 2 or array.size == 0 or array.dtype.kind in "cV":
        check_array(array, dtype=None, ensure_all_finite=False, input_name="X")  # raises
    if np.ma.is_masked(X):
        if array.dtype.kind == "f":
            return np.where(X.mask, np.nan, array)
        if array.dtype.kind in "Mm":
            return np.where(X.mask, np.array("NaT", array.dtype), array)
        return np.where(X.mask, np.array(None), array)
    return array
