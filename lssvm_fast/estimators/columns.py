"""Records the number and names of the columns in `fit`, and checks them afterwards."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from ..inputs.frames import get_column_labels, reject_unsplit_header
from ..inputs.tables import require_same_order


def record_columns(estimator: Any, X: Any, column_count: int) -> None:
    """Set `n_features_in_` and, for a frame, remember its column labels."""
    estimator.n_features_in_ = column_count
    estimator._column_labels = None
    labels = None if type(X) is np.ndarray else get_column_labels(X)
    if labels is None:
        vars(estimator).pop("feature_names_in_", None)
    elif set(map(type, labels)) == {str} and len(set(labels)) == len(labels):
        reject_unsplit_header(labels)
        estimator.feature_names_in_ = np.array(labels, object)
    else:
        validate_data(estimator, X, skip_check_array=True)
        if not hasattr(estimator, "feature_names_in_"):
            # scikit-learn checks the order of string labels only.
            estimator._column_labels = list(map(str, labels))


def check_columns(estimator: Any, X: Any, column_count: int) -> None:
    """Raise ValueError unless X has the columns that were recorded."""
    if column_count != estimator.n_features_in_ or not _has_recorded_names(estimator, X):
        validate_data(estimator, X, skip_check_array=True, reset=False)
        require_same_order(X, getattr(estimator, "feature_names_in_", estimator._column_labels))


def _has_recorded_names(estimator: Any, X: Any) -> bool:
    """Accept the usual cases quickly: scikit-learn's check takes longer than predicting a row."""
    if not hasattr(estimator, "feature_names_in_"):
        return type(X) is np.ndarray
    return get_column_labels(X) == estimator.feature_names_in_.tolist()


def require_fitted(estimator: Any) -> None:
    """Call `check_is_fitted`, but skip its search of the attributes for a fitted estimator."""
    if not hasattr(estimator, "n_features_in_"):
        check_is_fitted(estimator)
