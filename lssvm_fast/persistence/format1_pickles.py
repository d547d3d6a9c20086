"""Converts the attributes that release 0.1 pickled into the fields of format 1.

Those pickles name private classes in modules that no longer exist. Each such name resolves to
`Placeholder`, which only holds the pickled attributes.
"""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from .record import Fields

REMOVED_CLASSES = {
    "lssvm_fast.coding": "Coding",
    "lssvm_fast.kernels.kernel": "Kernel",
    "lssvm_fast.linear_model": "LinearModel",
    "lssvm_fast.models": "KernelModel",
    "lssvm_fast.moments": "Moments",
    "lssvm_fast.tuning.calibration": "Calibration",
    "lssvm_fast.tuning.intervals": "Errors",
}

# Attribute names, and the fields that hold their values unchanged.
COMMON_FIELDS = {
    "n_features_in_": "n_features",
    "_column_labels": "column_labels",
    "gamma_": "gamma",
    "n_iter_": "n_iter",
}
SELECTOR_FIELDS = {
    "task_": "task",
    "ranking_": "ranking",
    "n_features_": "n_selected",
    "scores_": "scores",
    "curve_": "curve",
}
PREDICTOR_FIELDS = {
    "classes_": "classes",
    "_is_flat": "flat_output",
    "solver_": "solver",
    "objective_": "objective",
}
SEARCH_FIELDS = {
    "C_": "search.C",
    "cv_results_": "search.results",
    "best_index_": "search.best_index",
    "best_score_": "search.best_score",
    "scoring_": "search.scoring",
}

# Attributes that hold a private object, its fields' prefix, and its attributes of the same names.
OBJECT_FIELDS = {
    "_moments": ("moments", ("weight", "origin", "offset", "scatter")),
    "_calibration": ("calibration", ("slopes", "offsets")),
    "_errors": ("errors", ("sizes", "coverages")),
}


class Placeholder(SimpleNamespace):
    """The attributes of an instance of a removed class."""


def register_removed_modules() -> None:
    """Let pickle import the removed classes."""
    for module_name, class_name in REMOVED_CLASSES.items():
        module = sys.modules[module_name] = ModuleType(module_name)
        setattr(module, class_name, Placeholder)


def extract_format1_fields(attributes: dict[str, Any]) -> Fields | None:
    """Remove the fitted state from `attributes` and return its fields; None if there is none."""
    if isinstance(attributes.get("_model"), Placeholder):
        fields = _extract_predictor_fields(attributes)
    elif "converged_" in attributes and "ranking_" in attributes:
        fields = _extract_renamed(attributes, SELECTOR_FIELDS)
        fields["converged"] = bool(attributes.pop("converged_"))
    else:
        return None
    fields |= _extract_renamed(attributes, COMMON_FIELDS)
    if "feature_names_in_" in attributes:
        fields["feature_names"] = list(attributes.pop("feature_names_in_"))
    return {name: value for name, value in fields.items() if value is not None}


def _extract_renamed(attributes: dict[str, Any], field_names: dict[str, str]) -> Fields:
    return {field: attributes.pop(name, None) for name, field in field_names.items()}


def _extract_predictor_fields(attributes: dict[str, Any]) -> Fields:
    fields = _extract_renamed(attributes, PREDICTOR_FIELDS)
    if "_calibration" in attributes or "_errors" in attributes:
        fields |= _extract_renamed(attributes, SEARCH_FIELDS)
    fields |= _convert_model(attributes.pop("_model"))
    if (coding := attributes.pop("_coding", None)) is not None:
        fields |= {"coding.scheme": coding.scheme, "coding.matrix": coding.custom}
    elif (scale := attributes.pop("scale_", None)) is not None:
        fields["scale"] = np.atleast_1d(scale)
    for name, (prefix, member_names) in OBJECT_FIELDS.items():
        if (instance := attributes.pop(name, None)) is not None:
            fields |= _convert_members(instance, prefix, member_names)
    return fields


def _convert_model(model: Placeholder) -> Fields:
    if not hasattr(model, "kernel"):
        return _convert_members(model, "linear", ("coef", "origin", "offset"))
    fields = _convert_members(model.kernel, "kernel", ("name", "gamma", "degree", "coef0"))
    fields |= _convert_members(model, "expansion", ("support", "coef", "intercept", "class_ends"))
    if not sparse.issparse(model.centres):
        return fields | {"expansion.centres": model.centres}
    return fields | {
        "centres.starts": model.centres.indptr,
        "centres.columns": model.centres.indices,
        "centres.cells": model.centres.data,
    }


def _convert_members(instance: Placeholder, prefix: str, names: tuple[str, ...]) -> Fields:
    return {f"{prefix}.{name}": getattr(instance, name) for name in names}
