"""`score` for Dask collections, whose chunk lengths scikit-learn's metrics cannot read."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from .._typing import Array
from ..inputs.frames import is_dask
from ..inputs.targets import as_target_array, as_weights
from .validation import check_thread_count
lazy from ..distributed.chunks import Chunks


def _predict_chunk(
    predict: Callable[[Any], Array], X: Any, y: Any, sample_weight: Any
) -> list[tuple[Array, Array, Array]]:
    predictions = predict(X)
    row_count = len(predictions)
    weights = as_weights(sample_weight, row_count, allow_all_zero=True)
    weights = np.ones(row_count) if weights is None else weights
    return [(as_target_array(y, row_count), predictions, weights)]


class DaskScoringMixin:
    """List this before `ClassifierMixin` or `RegressorMixin` among a class's bases."""

    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : data frame, array-like, sparse matrix or Dask collection of shape (n, d)
            The rows. For a Dask collection, the predictions and y are gathered, but X is not.
        y : array-like of shape (n,) or (n, outputs)
            The true labels or targets.
        sample_weight : array-like of shape (n,), optional
            The weight of each row in the score.

        Returns
        -------
        float
        """
        if is_dask(X):
            chunks = Chunks(X, y, sample_weight, check_thread_count(self))
            results = chunks.sum_results(partial(_predict_chunk, self.predict))
            y, predictions, sample_weight = map(np.concatenate, zip(*results, strict=True))
        else:
            predictions = self.predict(X)
        metric = accuracy_score if is_classifier(self) else r2_score
        return float(metric(y, predictions, sample_weight=sample_weight))
