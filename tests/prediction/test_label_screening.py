"""Labels that are screened in float32 equal those of the float64 outputs."""

import numpy as np
import pytest

from lssvm_fast import LSSVMClassifier
from lssvm_fast.linalg.centering import NotFiniteError
from lssvm_fast.prediction import label_screening
from lssvm_fast.prediction.label_screening import create_screened_evaluator


@pytest.fixture(autouse=True)
def always_screen(monkeypatch):
    monkeypatch.setattr(label_screening, "MIN_ROW_COUNT", 100)
    monkeypatch.setattr(label_screening, "MIN_CENTER_COUNT", 1)
    monkeypatch.setattr(label_screening, "MAX_REPEATED_FRACTION", 2)


def fit_and_find_boundary(kernel, class_count, offset):
    """Return a model, and rows of which half lie within rounding of a decision boundary."""
    rng = np.random.default_rng(class_count)
    y = np.arange(240) % class_count
    X = 2 * np.eye(4)[y] + rng.normal(size=(240, 4))
    X[rng.random(240) < 0.3] += offset
    model = LSSVMClassifier(3, kernel=kernel, gamma=0.3, loss="squared_hinge").fit(X, y)
    queries = X.repeat(2, axis=0) + 0.01 * rng.normal(size=(480, 4))
    start, end = queries, queries[rng.permutation(480)]
    start_labels = model._coding.decide(model._model.compute_outputs(start))
    for _ in range(55):
        middle = (start + end) / 2
        is_same = model._coding.decide(model._model.compute_outputs(middle)) == start_labels
        start = np.where(is_same[:, None], middle, start)
        end = np.where(is_same[:, None], end, middle)
    return model, np.vstack([queries, start + 1e-9 * rng.normal(size=start.shape)])


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern12"])
@pytest.mark.parametrize(("class_count", "offset"), [(2, 0), (4, 0), (2, 6), (3, 1e6)])
def test_labels_are_exact_on_the_decision_boundary(kernel, class_count, offset):
    model, queries = fit_and_find_boundary(kernel, class_count, offset)
    outputs = create_screened_evaluator(model._model, model._coding, queries)(slice(None))
    expected = model._model.compute_outputs(queries)
    np.testing.assert_array_equal(model._coding.decide(outputs), model._coding.decide(expected))
    is_float32 = np.abs(outputs - expected).max(axis=1) > 1e-10
    assert is_float32[:480].mean() > 0.5


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_non_finite_row_raises(value):
    model, queries = fit_and_find_boundary("rbf", 2, 0)
    queries[5, 1] = value
    with pytest.raises(NotFiniteError), np.errstate(invalid="ignore"):
        create_screened_evaluator(model._model, model._coding, queries)(slice(None))
