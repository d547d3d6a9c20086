"""Checks that the future exogenous inputs are known."""

from typing import Any

import numpy as np

from ..encoding.encoder import Encoding
from ..encoding.parser import CYCLE
from ..encoding.readers import open_table
from ..encoding.values import factorize_column
from ..inputs.dense_conversion import to_dense


def require_known_values(encoding: Encoding, X: Any) -> None:
    """Raise ValueError for a missing value in a column that has no indicator or level for one.

    The backtest never imputed such a column, so the intervals would omit that error.
    """
    parser, reader = encoding.parser, open_table(to_dense(X), needs_dtypes=False)
    is_missing = np.zeros((reader.row_count, reader.column_count), bool)
    is_required = parser.number_kinds != CYCLE
    is_required[encoding.missing_features] = False
    numbers = parser.parse_table(reader).numbers
    is_missing[:, parser.number_columns[is_required]] = np.isnan(numbers[:, is_required])
    for index, levels in parser.levels.items():
        if "" not in levels.names:
            column = factorize_column(reader.read_column(index))
            is_missing[:, index] = np.array([not name for name in column.levels])[column.codes]
    if is_missing.any():
        row, index = np.argwhere(is_missing)[0].tolist()
        raise ValueError(
            f"X has a missing value in {reader.describe_column(index)}, row {row}, but the "
            "forecaster has not learned missing values of that column. Supply a value or an "
            "estimate for each step, or fit without the column."
        )
