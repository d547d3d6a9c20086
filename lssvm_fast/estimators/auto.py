"""Validation, progress and per-row queries, shared by the Auto estimators."""

import threading
from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags

from .._typing import Array
from ..encoding.parser import ParsedTable
from ..encoding.readers import open_table
from ..encoding.tables import fit_raw_table
from ..ensemble.fitting import count_members, fit_auto_model
from ..ensemble.importances import compute_importances
from ..ensemble.model import AutoModel
from ..ensemble.rows import DEFAULT_FOLD_COUNT, TrainingRows, prepare_rows
from ..inputs.dense_conversion import to_dense
from ..inputs.frames import is_dask
from ..inputs.parameters import check_count, check_number
from ..inputs.tables import as_table
from ..parallel.block_sizes import BUFFER_ELEMENTS, split_into_blocks
from ..parallel.memory import MemoryBudget
from ..parallel.threads import limit_threads, track_progress
from ..uncertainty.neighbors import ReferenceSet, sample_reference_indices
from ..uncertainty.novelty import NoveltyDetector
from .columns import check_columns, record_columns, require_fitted
from .holdout_parameters import check_groups, draw_seed
from .pickling import VersionedPickleMixin
from .table_encoder import TableEncoder, wrap_encoding
from .validation import check_thread_count
lazy from ..distributed.chunks import get_header, map_rows

# Takes the estimator and a block of parsed rows, and returns one result for each row.
type Query = Callable[[Any, ParsedTable], Array]


class AutoLSSVM(CallbackSupportMixin, VersionedPickleMixin, BaseEstimator):
    """Subclasses convert y, and interpret the model's predictions."""

    cv: Any
    categorical_features: Any
    max_memory: float | None
    n_threads: int | None
    random_state: Any
    verbose: bool
    encoder_: TableEncoder
    _model: AutoModel
    _novelty: NoveltyDetector

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        return tags

    def _create_budget(self) -> MemoryBudget:
        limit = self.max_memory
        return MemoryBudget(None if limit is None else check_number(limit, "max_memory"))

    def _parse_training_table(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> ParsedTable:
        """Set `encoder_` and the attributes that describe the columns."""
        if any(map(is_dask, (X, y, sample_weight, groups))):
            raise TypeError(
                f"{type(self).__name__} needs its training rows in memory, but got a Dask "
                "collection. Call .compute() on it, or on a sample of its rows."
            )
        table = (
            to_dense(as_table(X, finite=False), self._create_budget()) if sparse.issparse(X) else X
        )
        encoding, parsed = fit_raw_table(table, sample_weight, self.categorical_features)
        record_columns(self, X, len(encoding.parser.column_kinds))
        self.encoder_ = wrap_encoding(encoding, self).set_params(
            categorical_features=self.categorical_features
        )
        return parsed

    def _check_cv(self, X: Any, y: Array, groups: Array | None) -> int | Iterable[Any]:
        if self.cv is None:
            return DEFAULT_FOLD_COUNT
        if isinstance(self.cv, Integral):
            return check_count(self.cv, "cv", 2)
        return check_cv(self.cv).split(X, y, groups)

    def _fit_model(
        self,
        X: Any,
        y: Array,
        table: ParsedTable,
        targets: Array,
        weights: Array | None,
        groups: Any,
    ) -> None:
        """Fit the parsed `table` to `targets`; X and y are what a splitter and callbacks get."""
        groups = check_groups(groups, len(y))
        seed = draw_seed(self.random_state)
        cv = self._check_cv(X, y, groups)
        rows = prepare_rows(table, targets, weights, groups, cv, seed)
        parser = self.encoder_.encoding_.parser
        member_count = count_members(rows)
        context = self._init_callback_context(max_subtasks=member_count)
        context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        lock = threading.Lock()
        with track_progress("Members", member_count + 1) as advance:

            def report_member() -> None:
                with lock:
                    task = context.subcontext(task_name="member")
                    task.call_on_fit_task_begin(estimator=self).call_on_fit_task_end(estimator=self)
                    advance(1)

            self._model, held_out = fit_auto_model(
                rows, parser, self._create_budget(), seed, report_member
            )
            self.feature_importances_ = compute_importances(self._model, parser, rows.table)
            advance(1)
        self.cv_strategy_ = rows.strategy
        tested = np.flatnonzero(~np.isnan(held_out[:, 0]))
        sample = tested[sample_reference_indices(len(tested), self._model.embedding_size)]
        self._novelty = NoveltyDetector(
            ReferenceSet.create(
                self._model.embed_rows(rows.table.take_rows(sample)),
                rows.weights[sample],
                rows.labels[sample],
            )
        )
        self._store_held_out(rows, held_out, sample)
        context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})

    def _store_held_out(self, rows: TrainingRows, held_out: Array, reference_rows: Array) -> None:
        """Set `best_score_`, `oof_predictions_` and whatever else held-out predictions decide."""
        raise NotImplementedError

    def _map_rows(self, X: Any, query: Query, template: Array) -> Any:
        """Stack `query` over the rows of X; lazily, for Dask. `template` is one result row."""
        require_fitted(self)
        if is_dask(X):
            header = get_header(X)
            check_columns(self, header, header.shape[1])
            # A copy, so that a later fit does not change a graph that has not run yet.
            task = partial(_query_table, copy(self), query, template, False)
            return map_rows(task, X, template, check_thread_count(self))
        return _query_table(self, query, template, True, X)

    def predict_novelty(self, X: Any) -> Array:
        """Test whether each row is like the training rows, in the learned metric.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n, d)
            The rows, with the columns of `fit`.

        Returns
        -------
        ndarray of shape (n,)
            Conformal p-values: about 5% of rows like the training rows fall below 0.05. The
            smallest is 1 / (m + 1), for the m held-out rows that the model keeps (at most 4,096).
        """
        return self._map_rows(X, AutoLSSVM._compute_novelty, np.empty(1))

    def _compute_novelty(self, table: ParsedTable) -> Array:
        return self._novelty.compute_pvalues(self._model.embed_rows(table))


def expand_held_out(rows: TrainingRows, held_out: Array) -> Array:
    """Return the held-out values of the user's rows; NaN for those without weight."""
    return np.where(rows.row_indices[:, None] >= 0, held_out[rows.row_indices], np.nan)


def _query_table(
    estimator: AutoLSSVM, query: Query, template: Array, checks_columns: bool, X: Any
) -> Array:
    parser = estimator.encoder_.encoding_.parser
    source: Any = (
        as_table(X, finite=False) if sparse.issparse(X) else open_table(X, needs_dtypes=False)
    )
    if checks_columns:
        check_columns(estimator, X, source.shape[1])
    table = None if sparse.issparse(source) else parser.parse_table(source)
    row_count = source.shape[0]
    results = np.empty((row_count, *template.shape[1:]), template.dtype)
    row_elements = max(source.shape[1], estimator._model.embedding_size) + 4 * template.size
    with limit_threads(check_thread_count(estimator)):
        for rows in split_into_blocks(row_count, row_elements, 1, BUFFER_ELEMENTS):
            if table is None:
                block = parser.parse_table(open_table(source[rows].toarray(), needs_dtypes=False))
            else:
                block = table.take_rows(rows)
            results[rows] = query(estimator, block).reshape(-1, *template.shape[1:])
    return results
