"""The results of a hyperparameter search."""

from typing import Any

import numpy as np

from ...estimators.classifier_cv import LSSVMClassifierCV
from ...estimators.regressor_cv import LSSVMRegressorCV
from ..record import Fields, Part, Record


def _write_search(estimator: Any) -> Fields:
    return {
        "search.output_Cs" if np.ndim(estimator.C_) else "search.C": estimator.C_,
        "search.results": estimator.cv_results_,
        "search.best_index": estimator.best_index_,
        "search.best_score": estimator.best_score_,
        "search.scoring": estimator.scoring_,
        "search.strategy": estimator.cv_strategy_,
    }


def _read_search(record: Record, estimator: Any) -> None:
    if record.has_field("search.output_Cs"):
        shape = (len(estimator._model.intercept),)
        estimator.C_ = record.take_floats("search.output_Cs", shape, minimum=0)
    else:
        estimator.C_ = record.take_number("search.C", minimum=0)
    results = estimator.cv_results_ = record.take_table("search.results")
    estimator.best_index_ = record.take_integer(
        "search.best_index", maximum=len(results["param_C"]) - 1
    )
    estimator.best_score_ = record.take_value("search.best_score", float)
    estimator.scoring_ = record.take_value("search.scoring", str)
    if record.version == 1:  # which did not record whether groups were given
        estimator.cv_strategy_ = "unknown"
    else:
        estimator.cv_strategy_ = record.take_value("search.strategy", str)


SEARCH = Part(_write_search, _read_search, order=50)

PARTS = [SEARCH.bind_to(LSSVMClassifierCV, LSSVMRegressorCV)]
