"""Several classes give the binary classifiers that would be fitted one at a time."""

import numpy as np
import pytest

from lssvm_fast import LSSVMClassifier, reference
from lssvm_fast.solvers import exact

CODE = np.array([[1, 1, 0, -1], [-1, 1, 1, 0], [0, -1, -1, 1], [0, -1, 1, 1]])


def create_blobs(class_sizes, d=5):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    X = rng.normal(size=(len(y), d)) + rng.normal(size=(len(class_sizes), d))[y]
    return X, y, 1.5 * rng.normal(size=(300, d))


def dense_outputs(X, y, Z, code, weights):
    columns = []
    for targets in code[y].T:
        rows = (targets != 0) & (weights > 0)
        fitted = reference.fit(X[rows], targets[rows], C=3, gamma=0.2, sample_weight=weights[rows])
        columns.append(fitted(Z))
    return np.column_stack(columns)


def rebuilt_outputs(model, Z):
    K = reference.kernel_matrix(Z, model.support_vectors_, gamma=model.gamma_)
    return K @ model.dual_coef_.T + model.intercept_


@pytest.mark.parametrize("solver", ["auto", "cholesky", "newton", "cg"])
@pytest.mark.parametrize(
    "class_sizes", [[30, 1, 50], [900, 20, 300, 5], [450, 470, 430, 400], [45] * 12], ids=str
)
def test_one_against_one(solver, class_sizes):
    X, y, Z = create_blobs(class_sizes)
    weights = np.random.default_rng(1).uniform(0.2, 2, len(y))
    model = LSSVMClassifier(3, gamma=0.2, solver=solver).fit(X, y, weights)
    code = model.code_matrix_
    outputs = dense_outputs(X, y, Z, code, weights)
    np.testing.assert_allclose(rebuilt_outputs(model, Z), outputs, atol=1e-6)
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])

    wins = (np.sign(outputs)[:, None, :] == code).sum(axis=2)
    margins = outputs @ code.T
    scores = model.decision_function(Z)
    np.testing.assert_allclose(scores, wins + margins / (3 * (np.abs(margins) + 1)), atol=1e-6)
    np.testing.assert_array_equal(model.predict(Z), scores.argmax(axis=1))
    np.testing.assert_allclose(model.decision_function(Z[:1]), scores[:1], atol=1e-12)


def test_the_pairs_of_a_dominant_class_are_solved_together(monkeypatch):
    X, y, Z = create_blobs([60, 1, 2000, 200], d=3)
    weights = np.random.default_rng(1).uniform(0.2, 2, len(y))
    monkeypatch.setattr(exact, "solve_one", None)
    model = LSSVMClassifier(3, gamma=0.2).fit(X, y, weights)
    outputs = dense_outputs(X, y, Z, model.code_matrix_, weights)
    np.testing.assert_allclose(rebuilt_outputs(model, Z), outputs, atol=1e-6)


@pytest.mark.parametrize("class_sizes", [[20, 30, 25, 10], [300, 200, 250, 100]], ids=str)
@pytest.mark.parametrize("multiclass", ["ovr", CODE], ids=["ovr", "matrix"])
def test_one_against_the_rest_and_code_matrices(multiclass, class_sizes):
    X, y, Z = create_blobs(class_sizes)
    weights = np.arange(len(y)) % 3.0
    model = LSSVMClassifier(3, gamma=0.2, multiclass=multiclass).fit(X, y, weights)
    code = CODE if multiclass is CODE else 2 * np.eye(4) - 1
    outputs = dense_outputs(X, y, Z, code, weights)
    np.testing.assert_allclose(rebuilt_outputs(model, Z), outputs, atol=1e-6)
    losses = ((1 - outputs[:, None, :] * code) ** 2).sum(axis=2)
    np.testing.assert_array_equal(model.predict(Z), losses.argmin(axis=1))


def test_two_classes_score_the_second_one():
    X, y, Z = create_blobs([40, 60])
    model = LSSVMClassifier().fit(X, np.array(["no", "yes"])[y])
    expected = reference.fit(X, 2.0 * y - 1)(Z)
    np.testing.assert_allclose(model.decision_function(Z), expected, atol=1e-9)
    np.testing.assert_array_equal(model.predict(Z) == "yes", expected > 0)


def test_balanced_class_weights_equalize_the_classes():
    X, y, Z = create_blobs([297, 3])
    model = LSSVMClassifier(gamma=0.2, class_weight="balanced").fit(X, y)
    weights = 150 / np.bincount(y)[y]
    expected = reference.fit(X, 2.0 * y - 1, gamma=0.2, sample_weight=weights)(Z)
    np.testing.assert_allclose(model.decision_function(Z), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("multiclass", "message"),
    [
        ("all", "multiclass must be"),
        (CODE[:3], "one row for each of the 4 classes"),
        (2 * CODE, "-1, 0 and"),
        (np.abs(CODE), "needs a -1 and"),
        (CODE[[0, 1, 2, 2]], "must differ"),
    ],
)
def test_an_invalid_code_matrix_is_named(multiclass, message):
    X, y, _ = create_blobs([5] * 4)
    with pytest.raises(ValueError, match=message):
        LSSVMClassifier(multiclass=multiclass).fit(X, y)
