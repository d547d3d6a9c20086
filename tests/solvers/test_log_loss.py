"""The logistic loss, against its optimality conditions and independent minimizers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier

from lssvm_fast import LSSVMClassifier, reference
from lssvm_fast.inputs.class_coding import ClassCoding

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def create_model(C=10.0, **parameters):
    return LSSVMClassifier(C, loss="log_loss", **parameters)


def create_data(row_count=120, class_count=2, column_count=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    logits = 2 * X[:, :3] @ rng.normal(size=(3, class_count))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    labels[:class_count] = np.arange(class_count)
    return X, labels, rng.uniform(0.2, 2, row_count)


def minimize_independently(features, labels, costs):
    """Return the logits at the optimum, from SciPy's trust-region method."""
    design = np.column_stack([features, np.ones(len(labels))])
    penalty = np.append(np.ones(features.shape[1]), 0)

    def compute_objective(w):
        logits = design @ w
        value = penalty @ w**2 / 2 + costs @ (np.logaddexp(0, logits) - labels * logits)
        return value, penalty * w + (costs * (expit(logits) - labels)) @ design

    def compute_hessian(w):
        curvature = costs * expit(design @ w) * expit(-design @ w)
        return np.diag(penalty) + design.T * curvature @ design

    start = np.zeros(len(penalty))
    w = minimize(compute_objective, start, jac=True, hess=compute_hessian, method="trust-ncg").x
    for _ in range(8):  # the objective's rounding stops SciPy before the gradient's does
        w -= np.linalg.solve(compute_hessian(w), compute_objective(w)[1])
    return design @ w


def factor_kernel(K):
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    is_kept = eigenvalues > 1e-12
    return eigenvectors[:, is_kept] * np.sqrt(eigenvalues[is_kept])


def assert_within_tolerance(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("solver", ["auto", "newton", "cg"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "matern32", "poly", "linear"])
def test_matches_an_independent_minimizer(kernel, solver):
    X, labels, weights = create_data(80)
    model = create_model(kernel=kernel, gamma=0.3, solver=solver).fit(X, labels, weights)
    K = reference.kernel_matrix(X, kernel=kernel, gamma=0.3)
    expected = minimize_independently(factor_kernel(K), labels, 10 * weights)
    assert_within_tolerance(model.decision_function(X), expected)
    assert_allclose(model.predict_proba(X)[:, 1], expit(model.decision_function(X)))
    assert model.n_iter_ <= 10


@pytest.mark.parametrize("solver", ["cholesky", "cg"])
@pytest.mark.parametrize("C", [1e-4, 1, 1e4])
def test_iterative_inner_solves_reach_the_tolerance(C, solver):
    X, labels, weights = create_data(700)
    model = create_model(C, gamma=0.02, solver=solver).fit(X, labels, weights)
    expected = minimize_independently(factor_kernel(rbf_kernel(X, gamma=0.02)), labels, C * weights)
    assert_within_tolerance(model.decision_function(X), expected)


@pytest.mark.parametrize("C", [1e3, 1e8])
def test_separable_classes_converge_at_large_c(C):
    X, _, _ = create_data(60)
    labels = X[:, 0] > 1
    model = create_model(C, kernel="linear").fit(X, labels)
    expected = minimize_independently(X, labels, np.full(60, C))
    assert_within_tolerance(model.decision_function(X), expected)
    assert model.n_iter_ <= 20


def test_isolated_rows_converge_among_overlapping_classes():
    """Their curvature is tiny beside the others', and Newton's method reaches them last."""
    X, labels, _ = create_data(60)
    X[:4] += 20 * np.arange(1, 5)[:, None]
    X, labels = np.vstack([X, X[4:]]), np.append(labels, 1 - labels[4:])
    model = create_model(1e6, gamma=0.5).fit(X, labels)
    features = factor_kernel(rbf_kernel(X, gamma=0.5))
    expected = minimize_independently(features, labels, np.full(len(X), 1e6))
    assert_within_tolerance(model.decision_function(X), expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("column_count", [3, 150])
def test_linear_ovr_matches_logistic_regression(column_count, convert):
    X, labels, weights = create_data(class_count=3, column_count=column_count)
    peer = LogisticRegression(alpha=0.5, solver="newton-cholesky", tol=1e-12)
    expected = OneVsRestClassifier(peer).fit(X, labels).predict_proba(X)
    model = create_model(2, kernel="linear", multiclass="ovr").fit(convert(X), labels)
    assert_allclose(model.predict_proba(convert(X)), expected, atol=1e-5)
    peer.set_params(class_weight={False: 3}).fit(X, labels > 0, weights)
    model.set_params(class_weight={False: 3}).fit(convert(X), labels > 0, weights)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5)


def test_landmarks_match_an_independent_minimizer():
    X, labels, weights = create_data(300)
    model = create_model(gamma=0.3, n_landmarks=15).fit(X, labels, weights)
    cross = rbf_kernel(X, model.support_vectors_, gamma=0.3)
    nystroem = cross @ np.linalg.solve(cross[model.support_], cross.T)
    expected = minimize_independently(factor_kernel(nystroem), labels, 10 * weights)
    assert_within_tolerance(model.decision_function(X), expected)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr", [[1, 0], [-1, 1], [0, -1], [1, 1]]])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_each_output_is_the_binary_fit_of_its_classes(kernel, multiclass):
    X, labels, weights = create_data(class_count=4)
    weights[10:20] = 0
    K = X @ X.T if kernel == "linear" else rbf_kernel(X, gamma=0.3)
    table = K if kernel == "precomputed" else X
    model = create_model(kernel=kernel, gamma=0.3, multiclass=multiclass)
    model.fit(table, labels, weights)
    sums = X @ model.coef_.T if kernel == "linear" else K[:, model.support_] @ model.dual_coef_.T
    features = factor_kernel(K)
    for logits, signs in zip((sums + model.intercept_).T, model.code_matrix_.T, strict=True):
        costs = 10 * weights * np.abs(signs[labels])
        assert_within_tolerance(logits, minimize_independently(features, signs[labels] > 0, costs))
    probabilities = model.predict_proba(table)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(table), np.log(probabilities), atol=1e-12)
    assert_array_equal(model.predict(table), probabilities.argmax(axis=1))
    assert_array_equal(model.predict(table), model.decision_function(table).argmax(axis=1))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(table), probabilities)


def test_many_classes_predict_by_probability_and_not_by_vote():
    X, labels, _ = create_data(150, class_count=24)
    queries = np.random.default_rng(1).normal(size=(3000, 3))
    model = create_model(1, kernel="linear", tol=1e-2).fit(X, labels)
    assert_array_equal(model.predict(queries), model.predict_proba(queries).argmax(axis=1))


def test_consistent_pairwise_logits_give_their_softmax():
    scores = np.random.default_rng(0).normal(size=(20, 5)) * np.logspace(-1, 3, 20)[:, None]
    coding = ClassCoding("ovo", 5)
    first, second = coding.pairs
    actual = coding.compute_log_probabilities(scores[:, second] - scores[:, first])
    assert_allclose(np.exp(actual), softmax(scores, axis=1), atol=1e-12)


def test_uninformative_rows_give_the_class_frequencies():
    for labels in ([0, 1, 0, 1], [0, 1, 1, 1]):
        model = create_model().fit(np.ones((4, 2)), labels)
        assert model.predict_proba([[1, 1]])[0, 1] == pytest.approx(np.mean(labels))


def test_only_log_loss_has_probabilities():
    assert not hasattr(LSSVMClassifier(), "predict_proba")
    assert not hasattr(create_model(kernel="linear"), "partial_fit")
    with pytest.raises(ValueError, match=r"loss must be one of .* not 'huber'"):
        LSSVMClassifier(loss="huber").fit(*create_data())


def test_step_limit_gives_a_warning():
    with pytest.warns(ConvergenceWarning, match="limit of 2 refits"):
        create_model(max_iter=2).fit(*create_data())
