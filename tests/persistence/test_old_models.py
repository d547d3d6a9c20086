"""Files and pickles written by earlier releases give their original outputs."""

import json
import pickle
from functools import partial

import numpy as np
import pytest
from estimator_state import describe_state
from saved_models import CODES, FIXTURES, VALUES, X, compute_outputs, create_query, load_query
from sklearn.base import clone

from lssvm_fast import LSSVMClassifier, load, save

FORMAT_1 = FIXTURES / "format-1"
FILES = sorted(FIXTURES.glob("*/*.npz"))
PICKLES = [
    path for path in sorted(FIXTURES.glob("*/*.pickle")) if path.with_suffix(".json").exists()
]

# A pipeline's pickle records scikit-learn's version.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def approximate_floats(value):
    """Allow for another CPU's rounding in nested lists of numbers, labels and None."""
    if isinstance(value, list):
        return [approximate_floats(element) for element in value]
    return pytest.approx(value, rel=1e-9, abs=1e-9) if isinstance(value, float) else value


def open_model(path):
    return load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())


def format_id(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", FILES + PICKLES, ids=format_id)
def test_outputs_are_unchanged_also_after_storing_again(path, tmp_path):
    estimator, stored = open_model(path), json.loads(path.with_suffix(".json").read_text())
    query = load_query(estimator, stored["X"])
    save(estimator, tmp_path / "model.npz")
    for model in estimator, load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(estimator)):
        actual = compute_outputs(model, query, stored["answers"])
        for method, expected in stored["answers"].items():
            assert actual[method] == approximate_floats(expected)


@pytest.mark.parametrize("path", FILES, ids=format_id)
def test_a_pickle_has_the_parameters_and_attributes_of_the_file(path):
    """The two were fitted separately, so they differ by rounding: in float32, for a selector."""
    tolerance = 1e-2 if "selector" in path.stem else 1e-6
    expected = describe_state(load(path), partial(pytest.approx, rel=tolerance, abs=1e-9))
    assert describe_state(open_model(path.with_suffix(".pickle"))) == expected


@pytest.mark.parametrize("suffix", [".npz", ".pickle"])
def test_parameters_keep_their_values_and_new_ones_take_defaults(suffix):
    model = open_model(FORMAT_1 / f"classifier_ovo{suffix}")
    stored = {"gamma": "per_feature", "class_weight": {"low": 2.0}}
    expected = LSSVMClassifier(random_state=model.random_state, **stored).get_params()
    assert model.get_params() == expected


def test_an_unfitted_pickle_can_be_fitted():
    model = open_model(FORMAT_1 / "unfitted.pickle")
    expected = LSSVMClassifier(C=3.0, gamma="per_feature")
    assert vars(model) == vars(expected)
    assert compute_outputs(model.fit(X, CODES), X) == compute_outputs(expected.fit(X, CODES), X)


@pytest.mark.parametrize("suffix", [".npz", ".pickle"])
def test_partial_fit_continues(suffix):
    """Seeing the same rows twice is the same as seeing them once with twice the weight."""
    model = open_model(FORMAT_1 / f"regressor_landmarks{suffix}").partial_fit(X, VALUES)
    landmarks = model.support_vectors_

    def compute_kernel(rows):
        return np.exp(-((rows[:, None] - landmarks) ** 2) @ model.gamma_)

    design = np.column_stack([compute_kernel(X), np.ones(len(X))])
    penalty = np.pad(compute_kernel(landmarks), (0, 1)) / (2 * model.C)
    solution = np.linalg.solve(design.T @ design + penalty, design.T @ VALUES)
    np.testing.assert_allclose(model.predict(X), design @ solution, atol=1e-6)


def test_a_parameter_that_a_file_omitted_is_still_required():
    model = open_model(FORMAT_1 / "regressor_cv_omitted_scoring.pickle")
    with pytest.raises(ValueError, match="set this parameter again"):
        clone(model).fit(X, VALUES)


def test_the_output_container_is_kept():
    selector = open_model(FORMAT_1 / "selector_auto.pickle")
    selected = selector.transform(create_query(selector))
    assert list(selected.columns) == list(selector.get_feature_names_out())
