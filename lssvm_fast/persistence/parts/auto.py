"""The Auto estimators: their model, and what they report about held-out rows."""

import math
from typing import Any

from ...ensemble.rows import STRATEGIES
from ...estimators.auto_classifier import AutoLSSVMClassifier
from ...estimators.auto_regressor import AutoLSSVMRegressor
from ...uncertainty.novelty import NoveltyDetector
from ..record import Fields, Part, Record, add_prefix, require_field
from .auto_fields import read_auto_model, write_auto_model
from .columns import COLUMNS
from .encoder import ENCODER
from .uncertainty_fields import read_intervals, read_reference, write_intervals, write_reference


def _write_model(estimator: Any) -> Fields:
    return {
        **add_prefix("auto", write_auto_model(estimator._model)),
        **add_prefix("reference", write_reference(estimator._novelty.reference)),
        "importances": estimator.feature_importances_,
        "search.best_score": estimator.best_score_,
        "search.strategy": estimator.cv_strategy_,
        "oof_predictions": estimator.oof_predictions_,
    }


def _read_model(record: Record, estimator: Any) -> None:
    require_field(estimator.encoder_, "encoder.fill_values", "is missing")
    estimator.encoder_.categorical_features = estimator.categorical_features
    model = estimator._model = read_auto_model(
        record.select_prefix("auto"),
        estimator.encoder_.encoding_.parser,
        isinstance(estimator, AutoLSSVMClassifier),
    )
    reference = read_reference(record.select_prefix("reference"), model.embedding_size)
    estimator._novelty = NoveltyDetector(reference)
    shape = (estimator.n_features_in_,)
    estimator.feature_importances_ = record.take_floats("importances", shape, minimum=0)
    estimator.best_score_ = record.take_value("search.best_score", float)
    estimator.cv_strategy_ = record.take_choice("search.strategy", STRATEGIES)


def _write_classes(classifier: Any) -> Fields:
    return {"classes": classifier.classes_, "class_factors": classifier._class_factors}


def _read_classes(record: Record, classifier: Any) -> None:
    classifier.classes_ = record.take_labels("classes", minimum=2)
    count = len(classifier.classes_)
    classifier._class_factors = record.take_floats("class_factors", (count,), minimum=0)
    require_field(classifier._class_factors.all(), "class_factors", "is not all positive")
    logit_counts = [ensemble.output_count for ensemble in classifier._model.ensembles]
    require_field(logit_counts == [1 if count == 2 else count], "classes", "does not fit the model")
    classifier.oof_predictions_ = record.take_scores("oof_predictions", (None, count))


def _write_outputs(regressor: Any) -> Fields:
    intervals = add_prefix("intervals", write_intervals(regressor._intervals))
    return {
        "flat_output": not regressor._output_shape,
        "target_units": regressor._target_units,
    } | intervals


def _read_outputs(record: Record, regressor: Any) -> None:
    count = sum(ensemble.output_count for ensemble in regressor._model.ensembles)
    shape = regressor._output_shape = () if record.take_value("flat_output", bool) else (count,)
    require_field(math.prod(shape) == count, "flat_output", "does not fit the model")
    regressor.oof_predictions_ = record.take_scores("oof_predictions", (None, *shape))
    regressor._target_units = record.take_floats("target_units", (count,), minimum=0)
    view = record.select_prefix("intervals")
    regressor._intervals = read_intervals(view, regressor._novelty.reference, count)


PARTS = [
    COLUMNS.bind_to(AutoLSSVMClassifier, AutoLSSVMRegressor),
    ENCODER.bind_to(AutoLSSVMClassifier, AutoLSSVMRegressor),
    Part(_write_model, _read_model, order=30).bind_to(AutoLSSVMClassifier, AutoLSSVMRegressor),
    Part(_write_classes, _read_classes, order=40).bind_to(AutoLSSVMClassifier),
    Part(_write_outputs, _read_outputs, order=40).bind_to(AutoLSSVMRegressor),
]
