"""A classifier for raw tables that learns its own metric."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.callback import with_callbacks

from .._typing import Array
from ..encoding.parser import ParsedTable
from ..ensemble.rows import TrainingRows
from ..inputs.classes import compute_class_factors, require_classes
from ..inputs.targets import as_labels, as_weights
from .auto import AutoLSSVM, expand_held_out
from .columns import require_fitted
from .dask_scoring import DaskScoringMixin
from .validation import rollback_on_error


class AutoLSSVMClassifier(DaskScoringMixin, ClassifierMixin, AutoLSSVM):
    """An ensemble of LS-SVMs with learned metrics, for raw tables and with nothing to tune.

    Each member learns which columns and which ranges of values matter, without one fold of the
    rows. Those rows then weight the members and calibrate the probabilities.

    Parameters
    ----------
    cv : int, splitter or iterable of (train, test), optional
        The folds: each member learns its metric from one training part, and is scored on the test
        part. By default there are 3. For a number, duplicates and `groups` stay together, and rows
        that depend on their neighbors in the table are held out in contiguous blocks.
    class_weight : "balanced" or dict, optional
        Multiplies each class's probability, which moves the decisions as weighting its rows would.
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
    classes_ : ndarray of shape (classes,)
        The labels that have any weight, sorted.
    best_score_ : float
        The accuracy of `oof_predictions_`.
    oof_predictions_ : ndarray of shape (n, classes)
        Each training row's probabilities, from members that did not see it; NaN if untested.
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
    >>> X = [[size, color] for size in range(20) for color in ("red", "blue")]
    >>> y = ["keep" if size > 9 and color == "red" else "drop" for size, color in X]
    >>> AutoLSSVMClassifier().fit(X, y).predict([[15, "red"], [15, "blue"]]).tolist()
    ['keep', 'drop']
    """

    def __init__(
        self,
        *,
        cv: Any = None,
        class_weight: str | dict[Any, float] | None = None,
        categorical_features: Any = "from_dtype",
        max_memory: float | None = None,
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.cv = cv
        self.class_weight = class_weight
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
        y : array-like of shape (n,)
            The labels.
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
            classes, codes = as_labels(y, row_count)
            totals = np.bincount(codes, weights)
            factors = np.ones(len(classes))
            if self.class_weight is not None:
                factors = compute_class_factors(self.class_weight, classes, totals)
            is_present = totals * factors > 0
            require_classes(int(np.count_nonzero(is_present)), row_count)
            self.classes_ = classes[is_present]
            self._class_factors = factors[is_present] / factors[is_present].max()
            if not is_present.all():
                weights = is_present[codes] * (1.0 if weights is None else weights)
            targets = np.maximum(is_present.cumsum() - 1, 0)[codes]
            self._fit_model(X, classes[codes], table, targets, weights, groups)
        return self

    def _convert_probabilities(self, probabilities: Array) -> Array:
        """Give two classes a column each, and apply the class weights by Bayes' rule."""
        if probabilities.shape[1] == 1:
            probabilities = np.hstack([1 - probabilities, probabilities])
        weighted = probabilities * self._class_factors
        return weighted / weighted.sum(axis=1, keepdims=True)

    def _store_held_out(self, rows: TrainingRows, held_out: Array, reference_rows: Array) -> None:
        probabilities = self._convert_probabilities(held_out)
        self.oof_predictions_ = expand_held_out(rows, probabilities)
        tested_weights = rows.weights * self._class_factors[rows.targets]
        tested_weights *= ~np.isnan(held_out[:, 0])
        is_correct = probabilities.argmax(axis=1) == rows.targets
        self.best_score_ = float(np.average(is_correct, weights=tested_weights))

    def predict_proba(self, X: Any) -> Array:
        """Estimate each class's probability, as calibrated on held-out rows.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n, d)
            The rows, with the columns of `fit`.

        Returns
        -------
        ndarray of shape (n, classes)
            With `class_weight`, the probabilities are those of a population in which the classes
            are weighted so.
        """
        require_fitted(self)
        template = np.empty((1, len(self.classes_)))
        return self._map_rows(X, AutoLSSVMClassifier._compute_probabilities, template)

    def _compute_probabilities(self, table: ParsedTable) -> Array:
        return self._convert_probabilities(self._model.compute_predictions(table))

    def predict(self, X: Any) -> Array:
        """Predict the most probable label of each row.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n, d)
            The rows, with the columns of `fit`.

        Returns
        -------
        ndarray of shape (n,)
            Members of ``classes_``.
        """
        require_fitted(self)
        return self._map_rows(X, AutoLSSVMClassifier._compute_labels, self.classes_[:1])

    def _compute_labels(self, table: ParsedTable) -> Array:
        return self.classes_.take(self._compute_probabilities(table).argmax(axis=1))
