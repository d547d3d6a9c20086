"""Target conversion, prediction, posterior deviations and gradients, shared by the regressors."""

from operator import itemgetter
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from .._typing import Array, Table
from ..inputs.problem import Problem
from ..inputs.targets import as_values, as_weights
from ..linalg.moments import Moments
from ..prediction.evaluation import apply_model
from ..prediction.gradients import compute_model_gradient
from ..prediction.kernel_model import KernelModel, Model
from ..uncertainty.posterior import Posterior
from .base import BaseLSSVM
from .dask_scoring import DaskScoringMixin
from .query_rows import map_query_rows
from .validation import get_encoding, require_fitted


def compute_predictions(model: Model, table: Table) -> Array:
    """Return the model's outputs on encoded rows, as (rows, outputs)."""
    return apply_model(model, table, itemgetter(np.s_[:]))


class BaseRegressor(DaskScoringMixin, MultiOutputMixin, RegressorMixin, BaseLSSVM):
    """Converts targets to a `Problem`, and outputs back to the shape of the targets."""

    _posterior: Posterior | None = None  # None in a model from format 1

    def _create_problem(self, table: Table, y: Any, sample_weight: Any) -> Problem:
        row_count = table.shape[0]
        values = as_values(y, row_count)
        self._is_flat = values.ndim == 1
        return Problem(table, values.reshape(row_count, -1), as_weights(sample_weight, row_count))

    def _shape_outputs(self, values: Array) -> Any:
        return values[0] if self._is_flat else values

    @property
    def _output_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction."""
        return () if self._is_flat else (len(self._model.intercept),)

    def _store_posterior(
        self, problem: Problem | None, C: float | Array, moments: Moments | None
    ) -> None:
        is_exact = self.n_landmarks is None and isinstance(self._model, KernelModel)
        self._posterior = Posterior.create(
            self._model, C, problem, moments, is_exact, self.loss == "huber", self.max_memory
        )

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the target of each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.
        return_std : bool, default=False
            Also return the posterior standard deviation of the function, without the noise, when
            the model is read as a Gaussian process. It is exact up to 8,192 training rows, or 512
            linear features or landmarks, and approximate beyond. The first call computes a
            factor, which later calls reuse.

        Returns
        -------
        predictions : ndarray of shape (n,) or (n, outputs)
            In float64, shaped like the y of `fit`.
        deviations : ndarray of the same shape
            Only if `return_std` is true.
        """
        require_fitted(self)
        if not return_std:
            return self._apply_model(X, itemgetter(np.s_[:, 0] if self._is_flat else np.s_[:]))
        if self._posterior is None:
            raise ValueError(
                "return_std=True needs the training weights, which a model stored in format 1 "
                "does not contain. Fit the estimator again."
            )
        if isinstance(self._model, KernelModel) and self._model.kernel.family.is_precomputed:
            raise ValueError(
                "return_std=True needs k(x, x), which X does not contain with kernel='precomputed'."
            )
        pairs = map_query_rows(self, X, BaseRegressor._compute_posterior, (2, *self._output_shape))
        return pairs[:, 0], pairs[:, 1]

    def _compute_posterior(self, table: Table) -> Array:
        assert self._posterior is not None
        predictions = compute_predictions(self._model, table)
        return np.stack([predictions, self._posterior.compute_deviations(table)], axis=1)

    def predict_gradient(self, X: Any) -> Array:
        """Differentiate the prediction with respect to each column of X, at each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.

        Returns
        -------
        ndarray of shape (n, d) or (n, outputs, d)
            In units of the target per unit of the column; per second for dates and times. A
            categorical column has no derivative, and gets NaN.
        """
        require_fitted(self)
        row_shape = (*self._output_shape, self.n_features_in_)
        return map_query_rows(self, X, BaseRegressor._compute_gradient, row_shape)

    def _compute_gradient(self, table: Table) -> Array:
        gradient = compute_model_gradient(self._model, table)
        encoding = get_encoding(self)
        if encoding is None or encoding.is_passthrough:
            return gradient
        return encoding.convert_gradient(table, gradient)
