"""Both stages on a user's table, with a bypass for complete numeric tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from .._typing import Array, Table
from ..inputs.dense_conversion import to_dense
from ..inputs.tables import as_table, convert_numeric_table, is_finite, require_finite
from ..inputs.targets import as_weights
from ..linalg.centering import NotFiniteError
from ..parallel.block_sizes import BUFFER_ELEMENTS, split_into_blocks
from .encoder import Encoding, create_passthrough_encoding, fit_encoding
from .imputation import compute_means
from .parser import ParsedTable, fit_parser
from .readers import MAX_ROWS_AS_OBJECTS, ArrayReader, TableReader, open_table


def fit_passthrough(table: Array, sample_weight: Any) -> Encoding | None:
    """Return the encoding of a dense numeric table, or None unless all of it is finite."""
    means = compute_means(table, as_weights(sample_weight, len(table)))
    is_complete = np.count_nonzero(np.isfinite(means)) == len(means)
    return create_passthrough_encoding(means) if is_complete else None


def fit_raw_table(
    X: Any, sample_weight: Any, categorical_features: Any = "from_dtype", table: Array | None = None
) -> tuple[Encoding, ParsedTable]:
    """Learn both stages from a dense table; also return its stage 1.

    `table` is the result of `convert_numeric_table`, if the caller has it.
    """
    reader = open_table(X) if table is None else ArrayReader(table, X)
    weights = as_weights(sample_weight, reader.row_count)
    parser, parsed = fit_parser(reader, weights, categorical_features)
    return fit_encoding(parser, parsed, weights), parsed


def open_query(encoding: Encoding | None, X: Any) -> Table | TableReader:
    """Return X as a numeric table if it may need no encoding, and otherwise as a reader."""
    if encoding is None:
        return as_table(X, finite=False)
    if type(X) is not np.ndarray and encoding.is_passthrough and _is_short_pandas_frame(X):
        # Listing the dtypes would take longer than the conversion.
        table = X.to_numpy()
        if table.dtype == np.float64:
            return table
    parser = encoding.parser
    if not (parser.levels or parser.cycles) and (table := convert_numeric_table(X)) is not None:
        return table if encoding.is_passthrough else ArrayReader(to_dense(table), X)
    return open_table(to_dense(X), needs_dtypes=False)


def _is_short_pandas_frame(X: Any) -> bool:
    return is_pandas_dataframe(X) and 0 < len(X) <= MAX_ROWS_AS_OBJECTS


def evaluate_query(
    encoding: Encoding | None,
    evaluate: Callable[[Table], Array],
    X: Any,
    query: Table | TableReader | None = None,
    detects_nan: bool = False,
) -> Array:
    """Stack `evaluate` over blocks of the encoded rows of X, whose `open_query` is `query`.

    With `detects_nan`, `evaluate` raises NotFiniteError for NaN or infinity, which saves a pass.
    """
    query = open_query(encoding, X) if query is None else query
    if not isinstance(query, TableReader):
        can_impute = encoding is not None and isinstance(query, np.ndarray)
        if detects_nan or is_finite(query):
            try:
                return evaluate(query)
            except NotFiniteError:
                if is_finite(query):
                    raise
        if not can_impute:
            require_finite(query, X)
    assert encoding is not None
    reader = query if isinstance(query, TableReader) else ArrayReader(query, X)
    parsed = encoding.parser.parse_table(reader)
    row_count = len(parsed.numbers)
    blocks = split_into_blocks(row_count, encoding.output_count, 256, BUFFER_ELEMENTS)
    if len(blocks) == 1:
        return evaluate(encoding.expand_table(parsed))
    result = None
    for rows in blocks:
        part = evaluate(encoding.expand_table(parsed.take_rows(rows)))
        if result is None:
            result = np.empty((row_count, *part.shape[1:]), part.dtype)
        result[rows] = part
    assert result is not None
    return result


def encode_query(encoding: Encoding | None, X: Any, query: Table | TableReader) -> Table:
    """Return all the encoded rows of X, whose `open_query` is `query`."""
    if not isinstance(query, TableReader):
        if encoding is None or not isinstance(query, np.ndarray):
            require_finite(query, X)
            return query
        if is_finite(query):
            return query
        query = ArrayReader(query, X)
    assert encoding is not None
    return encoding.expand_table(encoding.parser.parse_table(query))
