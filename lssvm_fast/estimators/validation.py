"""What every estimator does with X on the way into `fit` and `predict`.

A fitted estimator's `encoder_` maps the user's columns to the model's features. It is None if X
was sparse or a precomputed kernel, and in a format-1 model: those take complete numeric tables.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array, Table
from ..encoding.encoder import Encoding, create_passthrough_encoding
from ..encoding.readers import create_reader
from ..encoding.tables import (
    evaluate_query,
    fit_passthrough,
    fit_raw_table,
    open_query,
)
from ..inputs.frames import describe_column, get_column_labels
from ..inputs.parameters import check_optional_count
from ..inputs.tables import (
    ENCODER_REMEDY,
    as_table,
    convert_numeric_table,
    is_finite,
    require_finite,
)
from ..kernels.families import is_precomputed_kernel
from ..linalg.moments import Moments
from ..parallel.memory import MemoryBudget
from ..parallel.threads import limit_threads
from .columns import check_columns, record_columns, require_fitted
from .table_encoder import wrap_encoding
lazy from ..distributed.chunks import get_header, map_rows

# From this many elements, a separate pass over X would slow a linear fit.
MIN_DEFERRED_ELEMENTS = 2**12


def check_thread_count(estimator: Any) -> int | None:
    """Check `n_threads`; None and -1 follow BLAS."""
    n_threads = estimator.n_threads
    return None if n_threads == -1 else check_optional_count(n_threads, "n_threads")


def rollback_on_error(estimator: Any) -> AbstractContextManager[None]:
    """Apply the estimator's thread limit, and restore its attributes if the block raises."""
    restore = partial(setattr, estimator, "__dict__", dict(vars(estimator)))
    return limit_threads(check_thread_count(estimator), bool(estimator.verbose), on_error=restore)


def get_encoding(estimator: Any) -> Encoding | None:
    """Return the encoding of a fitted estimator, if it has one."""
    encoder = getattr(estimator, "encoder_", None)
    return None if encoder is None else encoder.encoding_


def count_model_features(estimator: Any) -> int:
    """Count the columns that the model sees, after encoding."""
    encoding = get_encoding(estimator)
    return estimator.n_features_in_ if encoding is None else encoding.output_count


def encode_training_table(estimator: Any, X: Any, sample_weight: Any) -> Table:
    """Record the columns of `fit`'s X, set `encoder_`, and return the finite numeric table."""
    return _encode_table(estimator, X, sample_weight, convert_numeric_table(X))


def _encode_table(estimator: Any, X: Any, sample_weight: Any, table: Table | None) -> Table:
    encoding = None
    if is_precomputed_kernel(getattr(estimator, "kernel", None)):
        table = as_table(X)
    elif table is not None and type(table) is not np.ndarray:
        require_finite(table, X)
    elif table is None or (encoding := fit_passthrough(table, sample_weight)) is None:
        encoding, parsed = fit_raw_table(X, sample_weight, table=table)
        row_count, output_count = len(parsed.numbers), encoding.output_count
        MemoryBudget().require_bytes(
            8 * row_count * output_count,
            f"Encoding X as a {row_count:,} x {output_count:,} matrix",
            "Use fewer rows, or fewer categorical columns with many levels.",
        )
        table = encoding.expand_table(parsed)
    column_count = table.shape[1] if encoding is None else len(encoding.parser.column_kinds)
    record_columns(estimator, X, column_count)
    estimator.encoder_ = None if encoding is None else wrap_encoding(encoding, estimator)
    return table


def train_on_table(
    estimator: Any,
    X: Any,
    sample_weight: Any,
    train: Callable[[Table], Moments | None],
    detects_nan: bool,
) -> None:
    """Call `train` on the result of `encode_training_table`.

    With `detects_nan`, `train` raises ValueError unless its table is finite, and returns the
    moments of the table's columns if it has them. A complete table then needs no other pass.
    """
    table = convert_numeric_table(X)
    if detects_nan and table is not None and table.size >= MIN_DEFERRED_ELEMENTS:
        record_columns(estimator, X, table.shape[1])
        estimator.encoder_ = None
        try:
            moments = train(table)
        except ValueError:
            if is_finite(table):
                raise
        else:
            if moments is not None and not sparse.issparse(table):
                _set_passthrough_encoder(estimator, _get_column_means(estimator, moments))
            elif not sparse.issparse(table):
                _encode_table(estimator, X, sample_weight, table)
            return
    train(_encode_table(estimator, X, sample_weight, table))


def validate_chunk(estimator: Any, X: Any, has_started: bool) -> Table:
    """Check the X of `partial_fit`. One chunk cannot fix the encoding of all the others."""
    encoding = get_encoding(estimator) if has_started else None
    if encoding is not None and not encoding.is_passthrough:
        raise ValueError(
            f"partial_fit cannot continue from a fit on a table that was encoded. {ENCODER_REMEDY}"
        )
    table = convert_numeric_table(X)
    if table is None:
        reject_categorical_dtypes(X)
        table = as_table(X, finite=False)
    if has_started:
        check_columns(estimator, X, table.shape[1])
    else:
        record_columns(estimator, X, table.shape[1])
        estimator.encoder_ = None
    require_finite(table, X)
    return table


def record_dask_columns(estimator: Any, X: Any) -> None:
    """Record the columns of the Dask collection given to `fit`, which is not encoded."""
    header = get_header(X)
    reject_categorical_dtypes(header)
    record_columns(estimator, header, header.shape[1])
    estimator.encoder_ = None


def reject_categorical_dtypes(X: Any) -> None:
    """Raise ValueError if a frame has categories, which must not be read as numbers."""
    if (
        get_column_labels(X)
        and (is_categorical := create_reader(X).find_categorical_dtypes()).any()
    ):
        column = describe_column(X, int(is_categorical.argmax()))
        raise ValueError(f"X has categories in {column}. {ENCODER_REMEDY}")


def update_stream_encoder(estimator: Any, moments: Moments) -> None:
    """After training on chunks, let predictions impute the mean of the rows or the landmarks."""
    centers = getattr(estimator._model, "centers", None)
    if centers is None:
        _set_passthrough_encoder(estimator, _get_column_means(estimator, moments))
    elif not sparse.issparse(centers):
        _set_passthrough_encoder(estimator, centers.mean(axis=0, dtype=np.float64))


def _get_column_means(estimator: Any, moments: Moments) -> Array:
    means = moments.weight.dot(moments.origin + moments.offset)[: estimator.n_features_in_]
    return means / sum(moments.weight.tolist())


def _set_passthrough_encoder(estimator: Any, means: Array) -> None:
    estimator.encoder_ = wrap_encoding(create_passthrough_encoding(means), estimator)


def expand_gamma(estimator: Any, gamma: Any) -> Any:
    """Turn a `gamma` for each original column into one for each encoded feature."""
    encoding = get_encoding(estimator)
    if encoding is None or encoding.is_passthrough:
        return gamma
    if np.shape(gamma) != (estimator.n_features_in_,):
        return gamma
    expanded = np.asarray(gamma)[encoding.output_columns]
    if len(expanded) == len(gamma) and not np.array_equal(expanded, gamma):
        ignored = [i for i, kind in enumerate(encoding.parser.column_kinds) if kind == "ignored"]
        raise ValueError(
            f"gamma has {len(gamma)} values, which could be for the columns of X or for its "
            f"encoded features. Drop the ignored columns, at indices {ignored}, from X."
        )
    return expanded


def evaluate_table(
    estimator: Any,
    X: Any,
    evaluate: Callable[[Table], Array],
    detects_nan: bool = False,
    is_unchecked_csr: bool = False,
) -> Array:
    """Check the X of a fitted estimator's method, and stack `evaluate` over its encoded rows.

    With `detects_nan`, `evaluate` raises NotFiniteError unless its table is finite. With
    `is_unchecked_csr`, X is a CSR matrix whose indices `evaluate` checks too.
    """
    require_fitted(estimator)
    encoding = get_encoding(estimator)
    is_ready = is_unchecked_csr and (encoding is None or encoding.is_passthrough)
    query = X if is_ready else open_query(encoding, X)
    check_columns(estimator, X, query.shape[1])
    return evaluate_query(encoding, evaluate, X, query, detects_nan)


def evaluate_dask_table(
    estimator: Any, X: Any, evaluate: Callable[[Table], Array], sample: Array
) -> Any:
    """Do what `evaluate_table` does, lazily; `sample` has the dtype and shape of one result row."""
    header = get_header(X)
    check_columns(estimator, header, header.shape[1])
    task = partial(evaluate_query, get_encoding(estimator), evaluate)
    return map_rows(task, X, sample, check_thread_count(estimator))
