"""The number and names of the input columns."""

from typing import Any

import numpy as np

from ...estimators.classifier import LSSVMClassifier
from ...estimators.classifier_cv import LSSVMClassifierCV
from ...estimators.regressor import LSSVMRegressor
from ...estimators.regressor_cv import LSSVMRegressorCV
from ...estimators.selector import PolarizationSelector
from ..record import Fields, Part, Record


def _write_columns(estimator: Any) -> Fields:
    names = getattr(estimator, "feature_names_in_", None)
    return {
        "n_features": estimator.n_features_in_,
        "feature_names": None if names is None else names.tolist(),
        "column_labels": estimator._column_labels,
    }


def _read_columns(record: Record, estimator: Any) -> None:
    d = estimator.n_features_in_ = record.take_integer("n_features", minimum=1)
    if record.has_field("feature_names"):
        estimator.feature_names_in_ = np.array(record.take_strings("feature_names", d), object)
    estimator._column_labels = record.take_optional(record.take_strings, "column_labels", d)


COLUMNS = Part(_write_columns, _read_columns, order=10)

PARTS = [
    COLUMNS.bind_to(
        LSSVMClassifier, LSSVMRegressor, LSSVMClassifierCV, LSSVMRegressorCV, PolarizationSelector
    )
]
