"""Applies a scikit-learn scorer to held-out outputs.

A scorer calls an estimator, so it gets a proxy that answers with those outputs.
"""

import warnings
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from .._typing import Array
from ..inputs.class_coding import ClassCoding
from ..inputs.indexing import take_indices
from ..tuning.held_out import HeldOut
from ..uncertainty.calibration import Calibration, compute_margins


def _check_row_count(X: Any, outputs: Array) -> Array:
    row_count = X.shape[0] if hasattr(X, "shape") else len(X)
    if row_count != len(outputs):
        raise ValueError(
            "A callable scoring must pass the estimator the whole X that it is given: "
            f"{len(outputs)} rows, not {row_count}."
        )
    return outputs


class HeldOutRegressor(RegressorMixin, BaseEstimator):
    """Answers with stored predictions."""

    def __init__(self, predictions: Array) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> Array:
        """Return the held-out predictions."""
        return _check_row_count(X, self.predictions)


class HeldOutClassifier(ClassifierMixin, BaseEstimator):
    """Answers with stored outputs, and with probabilities calibrated on them."""

    def __init__(self, classes: Array, coding: ClassCoding, held_out: HeldOut) -> None:
        self.classes = self.classes_ = classes
        self.coding = coding
        self.held_out = held_out

    def decision_function(self, X: Any) -> Array:
        """Return the held-out class scores."""
        return self.coding.compute_scores(_check_row_count(X, self.held_out.outputs))

    def predict(self, X: Any) -> Array:
        """Return the held-out labels."""
        return self.classes[self.coding.decide(_check_row_count(X, self.held_out.outputs))]

    def predict_proba(self, X: Any) -> Array:
        """Return the held-out probabilities."""
        held_out = self.held_out
        margins = compute_margins(self.coding, _check_row_count(X, held_out.outputs))
        calibration = Calibration.fit(
            margins, held_out.targets, held_out.weights, held_out.n_observations
        )
        return calibration.compute_probabilities(self.coding, held_out.outputs)


class UserScorer:
    """The `scoring` parameter, bound to the X, y and `sample_weight` that `fit` was given."""

    def __init__(self, scoring: Any, X: Any, y: Array, weights: Array | None) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be None, a name or a callable, not {scoring!r}.")
        self._scorer = get_scorer(scoring)
        self._X = X
        self._y = y
        self._weights = weights

    def score_rows(self, proxy: BaseEstimator, indices: Array) -> float:
        """Score a proxy that answers for the rows `indices`."""
        X, y = take_indices(self._X, indices), self._y[indices]
        if self._weights is not None:
            try:
                return float(self._scorer(proxy, X, y, sample_weight=self._weights[indices]))
            except TypeError as error:
                if "sample_weight" not in str(error):
                    raise
            warnings.warn(
                f"scoring={self._scorer!r} takes no sample_weight, so the scores are unweighted.",
                stacklevel=2,
            )
            self._weights = None
        return float(self._scorer(proxy, X, y))
