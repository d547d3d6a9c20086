"""The classes or outputs of an estimator, its fitted function and its `partial_fit` state."""

from typing import Any

import numpy as np

from ...estimators.classifier import LSSVMClassifier
from ...estimators.classifier_cv import LSSVMClassifierCV
from ...estimators.regressor import LSSVMRegressor
from ...estimators.regressor_cv import LSSVMRegressorCV
from ...estimators.validation import count_model_features
from ..record import Fields, Part, Record
from .model_fields import (
    read_coding,
    read_model,
    read_moments,
    write_coding,
    write_model,
    write_moments,
)


def _write_classes(classifier: Any) -> Fields:
    return {"classes": classifier.classes_} | write_coding(classifier._coding)


def _read_classes(record: Record, classifier: Any) -> None:
    classifier.classes_ = record.take_labels("classes", minimum=2)
    classifier._coding = read_coding(record, len(classifier.classes_))


def _write_outputs(regressor: Any) -> Fields:
    return {"flat_output": regressor._is_flat}


def _read_outputs(record: Record, regressor: Any) -> None:
    regressor._is_flat = record.take_value("flat_output", bool)


def _write_fit(estimator: Any) -> Fields:
    return write_model(estimator._model) | {
        "gamma": estimator.gamma_,
        "solver": estimator.solver_,
        "n_iter": estimator.n_iter_,
        "objective": estimator.objective_,
    }


def _read_fit(record: Record, estimator: Any) -> None:
    d = count_model_features(estimator)
    coding = getattr(estimator, "_coding", None)
    output_count = coding.output_count if coding else 1 if estimator._is_flat else None
    estimator._model = read_model(record, d, output_count, coding)
    estimator.gamma_ = record.take_floats("gamma", (d,), minimum=0)
    estimator.solver_ = record.take_value("solver", str)
    estimator.n_iter_ = record.take_integer("n_iter")
    estimator.objective_ = record.take_optional(record.take_scores, "objective", (None,))


def _write_stream(estimator: Any) -> Fields:
    return {} if estimator._moments is None else write_moments(estimator._moments)


def _read_stream(record: Record, estimator: Any) -> None:
    model = estimator._model
    coding = getattr(estimator, "_coding", None)
    is_stream = record.has_field("moments.weight")
    estimator._moments = read_moments(record, model, coding) if is_stream else None


def _write_scale(regressor: Any) -> Fields:
    return {"scale": None if regressor.scale_ is None else np.atleast_1d(regressor.scale_)}


def _read_scale(record: Record, regressor: Any) -> None:
    scale = record.take_optional(record.take_floats, "scale", regressor._model.intercept.shape, 0)
    regressor.scale_ = None if scale is None else regressor._shape_outputs(scale)


CLASSES = Part(_write_classes, _read_classes, order=20)
OUTPUTS = Part(_write_outputs, _read_outputs, order=20)
FIT = Part(_write_fit, _read_fit, order=30)
STREAM = Part(_write_stream, _read_stream, order=40)
SCALE = Part(_write_scale, _read_scale, order=40)

PARTS = [
    CLASSES.bind_to(LSSVMClassifier, LSSVMClassifierCV),
    OUTPUTS.bind_to(LSSVMRegressor, LSSVMRegressorCV),
    FIT.bind_to(LSSVMClassifier, LSSVMRegressor, LSSVMClassifierCV, LSSVMRegressorCV),
    STREAM.bind_to(LSSVMClassifier, LSSVMRegressor),
    SCALE.bind_to(LSSVMRegressor),
]
