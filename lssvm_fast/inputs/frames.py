"""Recognition of data frames and lazy collections."""

import sys
from typing import Any

from narwhals.dependencies import (
    get_pyarrow,
    is_dask_dataframe,
    is_pandas_like_dataframe,
    is_polars_dataframe,
    is_polars_lazyframe,
)


def is_dask(value: Any) -> bool:
    """Tell whether `value` is a Dask collection; an xarray object is one only if it is chunked."""
    if not hasattr(value, "__dask_graph__"):
        return False
    dask = sys.modules.get("dask")
    return dask is not None and bool(dask.is_dask_collection(value))


def is_arrow_frame(X: Any) -> bool:
    """Tell whether X is an Arrow table or record batch, without importing pyarrow."""
    pyarrow = get_pyarrow()
    return pyarrow is not None and isinstance(X, pyarrow.Table | pyarrow.RecordBatch)


def get_column_labels(X: Any) -> list[Any] | None:
    """Return the column labels of a frame, or None for any other table."""
    if is_pandas_like_dataframe(X) or is_dask_dataframe(X):
        return list(X.columns.tolist())
    if is_polars_dataframe(X):
        return X.columns
    return list(X.column_names) if is_arrow_frame(X) else None


def require_in_memory(X: Any, name: str) -> None:
    """Raise TypeError if X is a lazy collection."""
    if is_dask(X):
        raise TypeError(
            f"{name} is a Dask collection, which this call would have to gather whole. "
            f"Pass {name}.compute(), or a sample."
        )
    if is_polars_lazyframe(X):
        raise TypeError(f"{name} is a lazy frame; pass {name}.collect().")


def describe_column(X: Any, index: int) -> str:
    """Name a column of X in an error message."""
    labels = get_column_labels(X)
    return f"column {index if labels is None else labels[index]!r}"


def suggest_separator(separator: str) -> str:
    """Return the remedy for a file that was read with a separator other than `separator`."""
    return f"Read the file with its separator, as in pandas.read_csv(path, sep={separator!r})."


def reject_unsplit_header(labels: list[str]) -> None:
    """Raise ValueError if the only label is a whole header line.

    With decimal commas, such a file can load as one numeric column, of fractional digits.
    """
    for separator in ";\t" if len(labels) == 1 else "":
        if labels[0].count(separator) >= 2:
            raise ValueError(
                f"X has the single column {labels[0]!r}, whose name looks like a whole line of a "
                f"file. {suggest_separator(separator)}"
            )
