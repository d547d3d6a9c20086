"""The methods that a self-tuning estimator derives from its held-out results.

`_fit_uncertainty` runs after the final fit. Intervals and novelty only store arrays then, and
calibrate at their first use.
"""

from functools import partial
from typing import Any

import numpy as np

from .._typing import Array, Table
from ..inputs.parameters import check_number
from ..inputs.problem import Problem
from ..tuning.held_out import HeldOut
from ..uncertainty.calibration import Calibration
from ..uncertainty.conformal import ConformalScores
from ..uncertainty.embedding import compute_embedding_scales, embed_rows
from ..uncertainty.intervals import IntervalModel, compute_lower_limits
from ..uncertainty.neighbors import ReferenceSet, sample_reference_indices
from ..uncertainty.novelty import NoveltyDetector
from .base import BaseLSSVM
from .base_classifier import BaseClassifier
from .base_regressor import BaseRegressor, compute_predictions
from .query_rows import map_query_rows
from .validation import require_fitted


def check_coverage(coverage: Any) -> float:
    """Return `coverage` if it is strictly between 0 and 1."""
    if not (value := check_number(coverage, "coverage")) < 1:
        raise ValueError(f"coverage must be between 0 and 1, not {coverage!r}.")
    return value


def scatter_held_out(values: Array, indices: Array, row_count: int) -> Array:
    """Return `values` at the training rows `indices`, and NaN in the other rows."""
    scattered = np.full((row_count, *values.shape[1:]), np.nan)
    scattered[indices] = values
    return scattered


class NoveltyMixin(BaseLSSVM):
    """Keeps a sample of the held-out rows in the model's metric, and ranks new rows against it."""

    _novelty: NoveltyDetector | None = None  # None in a model from format 1
    _embedding_scales: Array

    def _store_reference(
        self, problem: Problem, held_out: HeldOut, is_weighted: bool = True
    ) -> tuple[ReferenceSet, Array]:
        """Return the reference set, and the indices of its rows in `held_out`."""
        X = problem.X
        sample = sample_reference_indices(len(held_out.indices), X.size / X.shape[0])
        rows = X[held_out.indices[sample]]
        self._embedding_scales = compute_embedding_scales(self._model, rows)
        reference = ReferenceSet.create(
            embed_rows(rows, self._embedding_scales),
            held_out.weights[sample] if is_weighted else None,
            None if held_out.groups is None else held_out.groups[sample],
        )
        self._novelty = NoveltyDetector(reference)
        return reference, sample

    def predict_novelty(self, X: Any) -> Array:
        """Test whether each row is like the training rows, in the model's own metric.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.

        Returns
        -------
        ndarray of shape (n,)
            Conformal p-values: about 5% of rows like the training rows fall below 0.05. The
            smallest is 1 / (m + 1), for the m held-out rows that the model keeps (at most 4,096),
            so a threshold of 0.01 needs at least 100 training rows.
        """
        require_fitted(self)
        if self._novelty is None:
            raise ValueError(
                "predict_novelty needs the held-out rows, which a model stored in format 1 does "
                "not contain. Fit the estimator again."
            )
        return map_query_rows(self, X, NoveltyMixin._compute_novelty, ())

    def _compute_novelty(self, table: Table) -> Array:
        assert self._novelty is not None
        return self._novelty.compute_pvalues(embed_rows(table, self._embedding_scales))


class ClassifierUncertaintyMixin(NoveltyMixin, BaseClassifier):
    """Calibrated probabilities. `oof_predictions_` holds those of the held-out rows."""

    def _fit_uncertainty(self, problem: Problem, held_out: HeldOut) -> None:
        """Calibrate on `held_out`, whose outputs are margins of shape (rows, classes)."""
        self._calibration = Calibration.fit(
            held_out.outputs, held_out.targets, held_out.weights, held_out.n_observations
        )
        self.oof_predictions_ = scatter_held_out(
            self._calibration.convert_margins(held_out.outputs),
            held_out.indices,
            len(problem.targets),
        )
        # Class weights express costs, not how often such rows occur.
        self._store_reference(problem, held_out, is_weighted=self.class_weight is None)

    def predict_proba(self, X: Any) -> Array:
        """Estimate each class's probability, as calibrated on held-out rows.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.

        Returns
        -------
        ndarray of shape (n, classes)
            Its argmax is `predict`. With `class_weight`, the probabilities are those of a
            population in which the classes are weighted so.
        """
        coding = self._get_fitted_coding()
        return self._apply_model(X, partial(self._calibration.compute_probabilities, coding))


class RegressorUncertaintyMixin(NoveltyMixin, BaseRegressor):
    """Prediction intervals. `oof_predictions_` holds the predictions of the held-out rows."""

    _intervals: IntervalModel | ConformalScores  # the latter in a model from format 1
    _noise_variances: Array | None = None  # in units of the kernel; None if variances are unused

    def _fit_uncertainty(self, problem: Problem, held_out: HeldOut) -> None:
        """Keep what the intervals need from `held_out`; `_store_posterior` has run."""
        oof = scatter_held_out(held_out.outputs, held_out.indices, len(problem.targets))
        self.oof_predictions_ = oof[:, 0] if self._is_flat else oof
        reference, sample = self._store_reference(problem, held_out)
        variances = self._noise_variances = None
        # Held-out variances are comparable only with exact ones.
        if held_out.variances is not None and self._posterior and self._posterior.is_exact:
            self._noise_variances = 1 / (self._posterior.penalties * held_out.weights.mean())
            variances = np.maximum(held_out.variances[sample], 0) + self._noise_variances
        self._intervals = IntervalModel(
            reference,
            held_out.outputs[sample],
            held_out.targets[sample],
            compute_lower_limits(problem.targets[problem.get_weighted_rows()]),
            variances,
            float(min(held_out.n_observations, len(sample))),
        )

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Bound each row's target, by conformal prediction from the held-out residuals.

        Intervals are wider where the residuals of similar rows or the posterior variance are
        large, and asymmetric where the residuals are skewed. If no training target was negative,
        the bounds are clipped at 0, though `predict` is not.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.
        coverage : float, default=0.9
            The fraction of targets to contain, on average over rows like the training rows.

        Returns
        -------
        ndarray of shape (n, 2) or (n, outputs, 2)
            The lower and upper bounds. The interval is unbounded if fewer than
            coverage / (1 - coverage) rows were held out; at most 4,096 count.
        """
        require_fitted(self)
        compute = partial(
            RegressorUncertaintyMixin._compute_bounds, coverage=check_coverage(coverage)
        )
        return map_query_rows(self, X, compute, (*self._output_shape, 2))

    def _compute_bounds(self, table: Table, coverage: float) -> Array:
        predictions = compute_predictions(self._model, table)
        if isinstance(self._intervals, ConformalScores):
            half_widths = self._intervals.compute_quantiles(coverage)
            return predictions[:, :, None] + half_widths[:, None] * [-1, 1]
        variances = None
        if self._posterior and self._noise_variances is not None:
            variances = self._posterior.compute_variances(table) + self._noise_variances
        embedding = embed_rows(table, self._embedding_scales)
        return self._intervals.compute_bounds(embedding, predictions, coverage, variances)
