"""The transformer from a raw table to a complete numeric matrix."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from .._typing import Array, Table
from ..encoding.encoder import Encoding, create_passthrough_encoding
from ..encoding.parser import ParsedTable
from ..encoding.tables import encode_query, fit_passthrough, fit_raw_table, open_query
from ..inputs.column_statistics import compute_column_statistics
from ..inputs.dense_conversion import to_dense
from ..inputs.frames import is_dask
from ..inputs.tables import convert_numeric_table, require_finite
from ..inputs.targets import as_weights
from .columns import check_columns, record_columns, require_fitted
from .pickling import VersionedPickleMixin
lazy from ..distributed.chunks import get_header, map_rows


class TableEncoder(OneToOneFeatureMixin, TransformerMixin, VersionedPickleMixin, BaseEstimator):
    """Turn a table of numbers, categories, dates and missing values into a numeric matrix.

    Every estimator of this package fits one itself, and holds it as ``encoder_``. A complete
    numeric table passes through unchanged. Missing numbers are imputed and get an indicator,
    categories become indicators, and dates become seconds and calendar cycles. Empty columns and
    text identifiers are ignored. The target is not used.

    Parameters
    ----------
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The columns to treat as categories even if they hold numbers: those with a categorical
        dtype, none, or those given by a boolean mask, by indices or by names. Columns of words
        are always categories.

    Attributes
    ----------
    column_kinds_ : ndarray of shape (n_features_in_,)
        How each column is read: "number", "category", "datetime", "time", "duration" or "ignored".
    output_columns_ : ndarray of shape (outputs,)
        The index of the original column behind each output.
    n_features_in_ : int
        The number of original columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X was a frame with string labels.

    Examples
    --------
    >>> encoder = TableEncoder().fit([[1.0, "red"], [None, "green"], [3.0, "blue"]])
    >>> encoder.get_feature_names_out().tolist()
    ['x0', 'x0_missing', 'x1_blue', 'x1_green', 'x1_red']
    """

    encoding_: Encoding

    def __init__(self, categorical_features: Any = "from_dtype") -> None:
        self.categorical_features = categorical_features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the kind of each column, its levels and its fill value.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n, d)
            The rows. A sparse matrix must be complete and numeric.
        y : None
            Ignored.
        sample_weight : array-like of shape (n,), optional
            A whole-number weight acts like that many copies of the row.

        Returns
        -------
        self
        """
        self._fit_table(X, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Table:
        """Fit and transform, reading X only once.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n, d)
            The rows. A sparse matrix must be complete and numeric.
        y : None
            Ignored.
        sample_weight : array-like of shape (n,), optional
            A whole-number weight acts like that many copies of the row.

        Returns
        -------
        ndarray or sparse matrix of shape (n, outputs)
            The encoded rows.
        """
        table = self._fit_table(X, sample_weight)
        return self.encoding_.expand_table(table) if isinstance(table, ParsedTable) else table

    def _fit_table(self, X: Any, sample_weight: Any) -> Table | ParsedTable:
        selection = self.categorical_features
        is_default = selection is None or (isinstance(selection, str) and selection == "from_dtype")
        table = convert_numeric_table(X) if is_default or sparse.issparse(X) else None
        encoding = None
        if sparse.issparse(table):
            if not is_default:
                raise TypeError(f"categorical_features={selection!r} needs a dense X, not sparse.")
            require_finite(table, X)
            statistics = compute_column_statistics(table, as_weights(sample_weight, X.shape[0]))
            encoding = create_passthrough_encoding(statistics.mean)
        elif table is not None:
            encoding = fit_passthrough(table, sample_weight)
        if encoding is None:
            encoding, table = fit_raw_table(X, sample_weight, selection, table)
        record_columns(self, X, len(encoding.parser.column_kinds))
        self.encoding_ = encoding
        return table

    def transform(self, X: Any) -> Table:
        """Encode rows.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or Dask collection of shape (n, d)
            Rows with the columns of `fit`. Their dtypes and frame library may differ.

        Returns
        -------
        ndarray or sparse matrix of shape (n, outputs)
            A finite matrix. It shares the memory of X if there is nothing to encode. For a Dask
            collection, a Dask array.
        """
        require_fitted(self)
        if is_dask(X):
            header = get_header(X)
            check_columns(self, header, header.shape[1])
            sample = np.empty((1, self.encoding_.output_count))
            return map_rows(partial(_encode_chunk, self.encoding_), X, sample, None)
        query = open_query(self.encoding_, X)
        check_columns(self, X, query.shape[1])
        return encode_query(self.encoding_, X, query)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the outputs.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the original columns; by default those seen in `fit`, or "x0", "x1", ...

        Returns
        -------
        ndarray of shape (outputs,)
            Distinct names such as "age", "age_missing", "city_Oslo" and "date_week_sin".
        """
        column_names = super().get_feature_names_out(input_features).tolist()
        return np.array(self.encoding_.list_output_names(column_names), object)

    @property
    def column_kinds_(self) -> Array:
        """How each original column is read."""
        return np.array(self.encoding_.parser.column_kinds)

    @property
    def output_columns_(self) -> Array:
        """The index of the original column behind each output."""
        return self.encoding_.output_columns


def _encode_chunk(encoding: Encoding, X: Any) -> Array:
    return to_dense(encode_query(encoding, X, open_query(encoding, X))).astype(float, copy=False)


def wrap_encoding(encoding: Encoding, estimator: Any) -> TableEncoder:
    """Return a fitted `TableEncoder` with `encoding` and the columns that `estimator` recorded."""
    encoder = TableEncoder(getattr(estimator, "categorical_features", "from_dtype"))
    encoder.encoding_ = encoding
    encoder.n_features_in_ = estimator.n_features_in_
    encoder._column_labels = estimator._column_labels
    if hasattr(estimator, "feature_names_in_"):
        encoder.feature_names_in_ = estimator.feature_names_in_
    return encoder
