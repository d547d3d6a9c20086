"""Label conversion and prediction, shared by the classifiers."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from .._typing import Array, Table
from ..inputs.class_coding import ClassCoding
from ..inputs.class_counts import apply_class_weights
from ..inputs.classes import compute_class_factors, require_classes
from ..inputs.problem import Problem
from ..inputs.targets import as_labels, as_weights
from ..prediction.evaluation import Decision
from .base import BaseLSSVM
from .columns import require_fitted
from .dask_scoring import DaskScoringMixin


class BaseClassifier(DaskScoringMixin, ClassifierMixin, BaseLSSVM):
    """Turns labels into a `Problem`, and outputs back into labels."""

    multiclass: Any
    class_weight: Any

    def _create_problem(self, table: Table, y: Any, sample_weight: Any) -> Problem:
        return self._create_problem_and_factors(table, y, sample_weight)[0]

    def _create_problem_and_factors(
        self, table: Table, y: Any, sample_weight: Any
    ) -> tuple[Problem, Array | None]:
        n = table.shape[0]
        classes, codes = as_labels(y, n)
        weights = as_weights(sample_weight, n)
        is_plain = weights is None and self.class_weight is None
        totals = np.ones(len(classes)) if is_plain else np.bincount(codes, weights)
        factors, present = self._set_classes(classes, totals, n)
        problem = apply_class_weights(
            Problem(table, codes, weights, self._coding), factors, present
        )
        return problem, None if factors is None else factors[present]

    def _compute_class_factors(self, classes: Array, totals: Array) -> Array | None:
        return (
            None
            if self.class_weight is None
            else compute_class_factors(self.class_weight, classes, totals)
        )

    def _set_classes(
        self, classes: Array, totals: Array, n_rows: int
    ) -> tuple[Array | None, Array]:
        """Keep the classes that have any weight; return all factors, and the classes' mask."""
        factors = self._compute_class_factors(classes, totals)
        present = (totals if factors is None else totals * factors) > 0
        require_classes(int(np.count_nonzero(present)), n_rows)
        self._coding = ClassCoding.resolve(self.multiclass, present)
        self.classes_ = classes[present]
        return factors, present

    def _get_fitted_coding(self) -> ClassCoding:
        require_fitted(self)
        return self._coding

    @property
    def code_matrix_(self) -> Array:
        """Each class's target in each binary classifier."""
        return self._coding.matrix

    def decision_function(self, X: Any) -> Array:
        """Score each class; the best score is the prediction.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or Dask collection of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.

        Returns
        -------
        ndarray of shape (n,) or (n, classes)
            For two classes, one value that is positive for ``classes_[1]``. Under "ovo", a
            class's wins, plus less than a third of a win for its margins.
        """
        return self._apply_model(X, self._get_fitted_coding().compute_scores)

    def predict(self, X: Any) -> Array:
        """Predict a label for each row.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or Dask collection of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.

        Returns
        -------
        ndarray of shape (n,)
            Members of ``classes_``.
        """
        return self._apply_model(X, Decision(self._get_fitted_coding(), self.classes_))
