"""Pickle, joblib and copy store the versioned fields, and keep everything else as it is."""

import copy
import pickle
import pickletools

import joblib
import numpy as np
import pandas as pd
import pytest
from estimator_state import describe_state
from saved_models import CODES, MODELS, VALUES, X, compute_outputs, create_query, get_fitted
from sklearn import config_context
from sklearn.exceptions import NotFittedError

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, LSSVMRegressorCV
from lssvm_fast.persistence.pickles import STATE_KEY
from lssvm_fast.persistence.registry import get_schemas


class Label(frozenset):
    pass


class ShiftedRegressor(LSSVMRegressor):
    def __init__(self, shift=0.0):
        super().__init__(C=5.0)
        self.shift = shift

    def fit(self, X, y):
        self.shift_ = self.shift
        return super().fit(X, y + self.shift)


class RegressorWithCallback(LSSVMRegressor):
    def __getstate__(self):
        state = super().__getstate__()
        del state["callback"]
        return state


class RegressorWithOwnSetstate(LSSVMRegressor):
    def __setstate__(self, state):
        vars(self).update(state)


class ConstantRegressor(LSSVMRegressor):
    def fit(self, X, y):
        self.mean_ = y.mean()
        return self


def score_model(model, X, y):
    return model.score(X, y)


def round_trip(estimator):
    return pickle.loads(pickle.dumps(estimator))


def list_pickled_modules(estimator):
    """List the modules of this package that a pickle refers to."""
    arguments = [argument for _, argument, _ in pickletools.genops(pickle.dumps(estimator))]
    return {text for text in arguments if isinstance(text, str) and text.startswith("lssvm_fast.")}


@pytest.mark.parametrize("name", MODELS)
def test_every_copy_has_the_same_state_and_outputs(name, tmp_path):
    original = get_fitted(name)
    query = create_query(original)
    expected = compute_outputs(original, query)
    joblib.dump(original, path := tmp_path / "model.joblib")
    copies = [round_trip(original), copy.copy(original), copy.deepcopy(original)]
    for duplicate in *copies, joblib.load(path), joblib.load(path, mmap_mode="r"):
        assert describe_state(duplicate) == describe_state(original)
        assert compute_outputs(duplicate, query) == expected


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_names_no_private_class_or_attribute(name):
    estimator = get_fitted(name)
    compute_outputs(estimator, create_query(estimator))  # fills the caches
    public_modules = {schema.estimator_class.__module__ for schema in get_schemas().values()}
    assert list_pickled_modules(estimator) <= public_modules
    other_names = estimator.__getstate__().keys() - estimator.get_params().keys()
    assert other_names <= {STATE_KEY, "_sklearn_output_config", "_sklearn_version"}


@pytest.mark.parametrize("name", get_schemas())
def test_an_unfitted_estimator_stays_unfitted(name):
    original = get_schemas()[name].estimator_class()
    assert describe_state(round_trip(original)) == describe_state(original)
    with pytest.raises(NotFittedError):
        compute_outputs(round_trip(original), X)


def test_memory_mapped_arrays_are_not_copied(tmp_path):
    joblib.dump(get_fitted("regressor"), path := tmp_path / "model.joblib")
    assert isinstance(joblib.load(path, mmap_mode="r").support_vectors_, np.memmap)


def test_deepcopy_shares_no_arrays_and_copy_shares_them():
    original = get_fitted("regressor")
    assert not np.shares_memory(copy.deepcopy(original).support_vectors_, original.support_vectors_)
    assert copy.copy(original).support_vectors_ is original.support_vectors_


def test_functions_and_arbitrary_labels_are_kept():
    regressor = LSSVMRegressorCV([1], gammas=[0.3], scoring=score_model).fit(X, VALUES)
    assert round_trip(regressor).scoring is score_model
    labels = pd.Series([Label(range(code)) for code in CODES])
    classifier = round_trip(LSSVMClassifier(C=1e4, gamma=9.0).fit(X, labels))
    assert [(type(label), label) for label in classifier.predict(X)] == [
        (Label, label) for label in labels
    ]


def test_user_attributes_and_metadata_requests_are_kept():
    with config_context(enable_metadata_routing=True):
        original = LSSVMRegressor().set_fit_request(sample_weight="w").fit(X, VALUES)
    original.trained_by_, original.owner = "me", original
    loaded = round_trip(original)
    assert (loaded.trained_by_, loaded.owner) == ("me", loaded)
    assert loaded.get_metadata_routing().fit.requests == {"sample_weight": "w"}


def test_a_subclass_uses_the_versioned_fields():
    original = ShiftedRegressor(2.0).fit(X, VALUES)
    assert describe_state(vars(round_trip(original))) == describe_state(vars(original))
    assert not list_pickled_modules(original)


@pytest.mark.parametrize("subclass", [RegressorWithCallback, RegressorWithOwnSetstate])
def test_a_subclass_can_override_the_pickle_protocol(subclass):
    original = subclass().fit(X, VALUES)
    original.callback = print
    assert compute_outputs(round_trip(original), X) == compute_outputs(original, X)


def test_state_that_fit_would_not_leave_is_kept_as_it_is():
    assert round_trip(ConstantRegressor().fit(X, VALUES)).mean_ == VALUES.mean()
    edited = LSSVMRegressor().fit(X, VALUES)
    edited.n_iter_ = "unknown"
    assert describe_state(round_trip(edited)) == describe_state(edited)


def test_a_newer_format_is_refused():
    state = get_fitted("regressor").__getstate__()
    with pytest.raises(ValueError, match=r"LSSVMRegressor: it is in format 3.*upgrade"):
        LSSVMRegressor().__setstate__(state | {STATE_KEY: (3, {})})
