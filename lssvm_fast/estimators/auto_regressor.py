"""A regressor for raw tables that learns its own metric."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.callback import with_callbacks
from sklearn.metrics import r2_score

from .._typing import Array
from ..encoding.parser import ParsedTable
from ..ensemble.rows import TrainingRows
from ..inputs.targets import as_values, as_weights
from ..uncertainty.intervals import IntervalModel, compute_lower_limits
from .auto import AutoLSSVM, expand_held_out
from .columns import require_fitted
from .dask_scoring import DaskScoringMixin
from .uncertainty_mixins import check_coverage
from .validation import rollback_on_error


class AutoLSSVMRegressor(DaskScoringMixin, MultiOutputMixin, RegressorMixin, AutoLSSVM):
    """An ensemble of LS-SVMs with learned metrics, for raw tables and with nothing to tune.

    Each member learns which columns and which ranges of values matter, without one fold of the
    rows. Those rows then weight the members and calibrate the intervals.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test), optional
        The folds: each member learns its metric from one training part, and is scored on the test
        part. By default there are 3. For a number, duplicates and `groups` stay together, and rows
        that depend on their neighbors in the table are held out in contiguous blocks.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        Columns to read as categories although they hold numbers: names, indices or a mask. Text
        and categorical columns are always read by their content.
    max_memory : float, optional
        The bytes that a fit may use beyond its input; by default, 70% of what is free. A tight
        limit makes the clusters of rows smaller, which costs some accuracy.
    n_threads : int, optional
        By default as many as BLAS uses, so the limits of joblib and threadpoolctl hold.
    random_state : int or RandomState, optional
        Seeds the folds and batches. Every fit is repeatable without it.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    best_score_ : float
        The R² of `oof_predictions_`.
    oof_predictions_ : ndarray of shape (n,) or (n, outputs)
        Each training row's prediction, from members that did not see it; NaN if untested.
    feature_importances_ : ndarray of shape (d,)
        Each original column's fraction of the variation in the model's outputs; they sum to 1.
    cv_strategy_ : {"k_fold", "duplicates", "groups", "blocks", "cv"}
        How rows were held out.
    encoder_ : TableEncoder
        How each column is read.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (d,)
        Their names, if X was a frame with string labels.

    Examples
    --------
    >>> X = [[area, town] for area in range(30, 130, 5) for town in ("Ely", "Bath")]
    >>> y = [area * (3 if town == "Bath" else 2) for area, town in X]
    >>> AutoLSSVMRegressor().fit(X, y).predict([[72, "Bath"]]).round().tolist()
    [216.0]
    """

    def __init__(
        self,
        *,
        cv: Any = None,
        categorical_features: Any = "from_dtype",
        max_memory: float | None = None,
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.cv = cv
        self.categorical_features = categorical_features
        self.max_memory = max_memory
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn the metrics, and train on all rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n, d)
            The rows, which may hold numbers, categories, dates and missing values.
        y : array-like of shape (n,) or (n, outputs)
            The targets.
        sample_weight : array-like of shape (n,), optional
            A whole-number weight acts like that many copies of the row.
        groups : array-like of shape (n,), optional
            Passed to the splitter. If `cv` is None or a number, each group is held out whole.

        Returns
        -------
        self
        """
        with rollback_on_error(self):
            table = self._parse_training_table(X, y, sample_weight, groups)
            row_count = len(table.numbers)
            weights = as_weights(sample_weight, row_count)
            values = as_values(y, row_count)
            self._output_shape = values.shape[1:]
            targets = values.reshape(row_count, -1)
            # Powers of two are exact, and keep squares from overflow and underflow.
            used = targets if weights is None else targets[weights > 0]
            self._target_units = np.ldexp(0.5, np.frexp(np.abs(used).max(axis=0))[1])
            self._fit_model(X, values, table, targets / self._target_units, weights, groups)
        return self

    def _store_held_out(self, rows: TrainingRows, held_out: Array, reference_rows: Array) -> None:
        expanded = expand_held_out(rows, held_out) * self._target_units
        self.oof_predictions_ = expanded.reshape(-1, *self._output_shape)
        tested = ~np.isnan(held_out[:, 0])
        self.best_score_ = np.nan
        if np.count_nonzero(tested) > 1:
            self.best_score_ = float(
                r2_score(rows.targets[tested], held_out[tested], sample_weight=rows.weights[tested])
            )
        self._intervals = IntervalModel(
            self._novelty.reference,
            held_out[reference_rows],
            rows.targets[reference_rows],
            compute_lower_limits(rows.targets),
        )

    def predict(self, X: Any) -> Array:
        """Predict the target of each row.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n, d)
            The rows, with the columns of `fit`.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            In float64, shaped like the y of `fit`.
        """
        require_fitted(self)
        template = np.empty((1, *self._output_shape))
        return self._map_rows(X, AutoLSSVMRegressor._compute_predictions, template)

    def _compute_predictions(self, table: ParsedTable) -> Array:
        return self._model.compute_predictions(table) * self._target_units

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bound each row's target, by conformal prediction from the held-out residuals.

        Intervals are wider where similar rows have large residuals or are far away, and asymmetric
        where the residuals are skewed. No bound is negative unless a training target was.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n, d)
            The rows, with the columns of `fit`.
        coverage : float, default=0.9
            The fraction of targets to contain, on average over rows like the training rows.

        Returns
        -------
        ndarray of shape (n, 2) or (n, outputs, 2)
            The lower and upper bounds. The interval is unbounded if fewer than
            coverage / (1 - coverage) rows were held out; at most 4,096 count.
        """
        require_fitted(self)
        query = partial(AutoLSSVMRegressor._compute_bounds, coverage=check_coverage(coverage))
        return self._map_rows(X, query, np.empty((1, *self._output_shape, 2)))

    def _compute_bounds(self, table: ParsedTable, coverage: float) -> Array:
        predictions = self._model.compute_predictions(table)
        bounds = self._intervals.compute_bounds(
            self._model.embed_rows(table), predictions, coverage
        )
        return bounds * self._target_units[:, None]
