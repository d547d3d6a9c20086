"""Probability calibration, prediction intervals, novelty and the posterior variance."""

from typing import Any

import numpy as np

from ...estimators.classifier_cv import LSSVMClassifierCV
from ...estimators.regressor import LSSVMRegressor
from ...estimators.regressor_cv import LSSVMRegressorCV
from ...uncertainty.calibration import SEGMENT_COUNT, Calibration
from ...uncertainty.conformal import ConformalScores
from ...uncertainty.novelty import NoveltyDetector
from ..record import Fields, Part, Record, add_prefix, require_field
from .uncertainty_fields import (
    read_intervals,
    read_posterior,
    read_reference,
    write_intervals,
    write_posterior,
    write_reference,
)


def _write_calibration(classifier: Any) -> Fields:
    calibration = classifier._calibration
    return {"calibration.slopes": calibration.slopes, "calibration.offsets": calibration.offsets}


def _read_calibration(record: Record, classifier: Any) -> None:
    classifier._calibration = Calibration(
        record.take_floats("calibration.slopes", (SEGMENT_COUNT,), minimum=0),
        record.take_floats("calibration.offsets", classifier.classes_.shape),
    )


def _write_posterior(regressor: Any) -> Fields:
    posterior = regressor._posterior
    return {} if posterior is None else add_prefix("posterior", write_posterior(posterior))


def _read_posterior(record: Record, regressor: Any) -> None:
    if record.has_field("posterior.C"):
        regressor._posterior = read_posterior(record.select_prefix("posterior"), regressor._model)


def _write_held_out(estimator: Any) -> Fields:
    if estimator._novelty is None:
        return {}
    return add_prefix("reference", write_reference(estimator._novelty.reference)) | {
        "reference.scales": estimator._embedding_scales,
        "oof_predictions": estimator.oof_predictions_,
    }


def _read_held_out(record: Record, estimator: Any) -> None:
    if not record.has_field("reference.scales"):
        return
    scales = record.take_floats("reference.scales", estimator.gamma_.shape, minimum=0)
    column_count = max(1, int(np.count_nonzero(scales)))
    reference = read_reference(record.select_prefix("reference"), column_count)
    estimator._embedding_scales = scales
    estimator._novelty = NoveltyDetector(reference)
    is_classifier = hasattr(estimator, "classes_")
    row_shape = estimator.classes_.shape if is_classifier else estimator._output_shape
    estimator.oof_predictions_ = record.take_scores("oof_predictions", (None, *row_shape))


def _write_intervals(regressor: Any) -> Fields:
    intervals = regressor._intervals
    if isinstance(intervals, ConformalScores):
        return {"errors.sizes": intervals.scores, "errors.coverages": intervals.coverages}
    fields = write_intervals(intervals) | {"noise_variances": regressor._noise_variances}
    return add_prefix("intervals", fields)


def _read_intervals(record: Record, regressor: Any) -> None:
    output_count = len(regressor._model.intercept)
    if regressor._novelty is None:  # a model fitted in format 1 has intervals of constant width
        sizes = record.take_floats("errors.sizes", (None, output_count), minimum=0)
        require_field(sizes.size, "errors.sizes", "is empty")
        coverages = record.take_floats("errors.coverages", sizes.shape, minimum=0)
        regressor._intervals = ConformalScores(sizes, coverages)
        return
    view = record.select_prefix("intervals")
    regressor._intervals = read_intervals(view, regressor._novelty.reference, output_count)
    regressor._noise_variances = None
    if regressor._intervals.variances is not None:
        require_field(regressor._posterior, "intervals.variances", "needs the field posterior.C")
        regressor._noise_variances = view.take_floats("noise_variances", (output_count,), minimum=0)


CALIBRATION = Part(_write_calibration, _read_calibration, order=60)
POSTERIOR = Part(_write_posterior, _read_posterior, order=60)
HELD_OUT = Part(_write_held_out, _read_held_out, order=61)
INTERVALS = Part(_write_intervals, _read_intervals, order=62)

PARTS = [
    CALIBRATION.bind_to(LSSVMClassifierCV),
    POSTERIOR.bind_to(LSSVMRegressor, LSSVMRegressorCV),
    HELD_OUT.bind_to(LSSVMClassifierCV, LSSVMRegressorCV),
    INTERVALS.bind_to(LSSVMRegressorCV),
]
