"""The solver interface: warm starts, repeated solves, linearizations and a C for each output."""

from dataclasses import replace

import numpy as np
import pytest
from memory_usage import measure_peak_bytes
from numpy.testing import assert_allclose
from scipy import sparse

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, reference
from lssvm_fast.inputs.class_coding import ClassCoding
from lssvm_fast.inputs.problem import Problem
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.solvers.dual import dispatch
from lssvm_fast.solvers.options import LandmarkOptions, SolverOptions
from lssvm_fast.solvers.training import fit_model

KERNEL = Kernel("rbf", np.full(4, 0.3))
MATERN_KERNELS = ["matern12", "matern32", "matern52"]


def create_data(row_count, output_count=1):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 4))
    noise = 0.3 * rng.standard_t(3, size=(row_count, output_count))
    return X, np.sin(X @ rng.normal(size=(4, output_count))) + noise


def create_problem(loss, row_count):
    X, Y = create_data(row_count)
    weights = np.linspace(0, 2, row_count)
    if loss == "log_loss":
        return Problem(X, (Y[:, 0] > 0).astype(int), weights, ClassCoding("ovo", 2))
    return Problem(X, Y, weights)


def assert_within_tolerance(actual, expected, tolerance=1e-6):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("method", ["cholesky", "cg"])
def test_solve_again_reuses_the_factor(method, monkeypatch):
    X, Y = create_data(700, 3)
    options = SolverOptions(method=method, keep_state=True)
    fit = fit_model(Problem(X, Y[:, :1]), KERNEL, 10.0, options)
    monkeypatch.setattr(dispatch, "solve_by_factor", None)
    monkeypatch.setattr(dispatch, "plan_iteration", None)
    actual = fit.solve_again(Y[:, 1:]).model.compute_outputs(X)
    assert_within_tolerance(actual, reference.fit(X, Y[:, 1:], C=10, gamma=0.3)(X))


def test_solve_again_keeps_the_landmarks():
    X, Y = create_data(100, 2)
    options = SolverOptions(landmarks=LandmarkOptions(10, 0), keep_state=True)
    actual = fit_model(Problem(X, Y[:, :1]), KERNEL, 10.0, options).solve_again(Y)
    assert_allclose(actual.model.coef, fit_model(Problem(X, Y), KERNEL, 10.0, options).model.coef)


@pytest.mark.parametrize("loss", ["squared", "huber", "log_loss"])
def test_warm_start_saves_iterations_and_keeps_the_model(loss):
    problem = create_problem(loss, 700 if loss == "log_loss" else 300)
    options = SolverOptions(method="cg", loss=loss, keep_state=True)
    cold = fit_model(problem, KERNEL, 3.0, options)
    expected = cold.model.compute_outputs(problem.X)
    warm = fit_model(problem, KERNEL, 3.001, options, cold)
    assert warm.n_iter < cold.n_iter
    poor_guess = fit_model(problem, Kernel("rbf", np.full(4, 0.01)), 100.0, options)
    for initial in (warm, poor_guess):
        actual = fit_model(problem, KERNEL, 3.0, options, initial).model.compute_outputs(problem.X)
        assert_within_tolerance(actual, expected, 2e-6)


@pytest.mark.parametrize("loss", ["huber", "log_loss"])
@pytest.mark.parametrize("kernel", [KERNEL, Kernel("linear", np.ones(4))])
def test_linearization_reproduces_the_optimum(kernel, loss):
    problem = create_problem(loss, 100)
    options = SolverOptions(loss=loss, keep_state=True)
    fit = fit_model(problem, kernel, 3.0, options)
    rows, outputs, curvature, response = fit.linearizations[0]
    weighted = Problem(problem.X[rows], response[:, None], problem.weights[rows] * curvature)
    refit = fit_model(weighted, kernel, 3.0, replace(options, loss="squared"))
    assert_within_tolerance(fit.model.compute_outputs(weighted.X)[:, 0], outputs)
    assert_within_tolerance(refit.model.compute_outputs(weighted.X)[:, 0], outputs)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"solver": "newton"},
        {"n_landmarks": 10},
        {"loss": "huber"},
        {"kernel": "linear"},
        {"kernel": "linear", "solver": "cg"},
        {"kernel": "linear", "solver": "cholesky"},
        {"kernel": "linear", "loss": "huber"},
    ],
)
def test_each_output_has_its_own_c(parameters):
    X, Y = create_data(60, 4)
    values = [100, 0.01, 100, 1]
    actual = LSSVMRegressor(values, **parameters).fit(X, Y).predict(X)
    for output, C in enumerate(values):
        expected = LSSVMRegressor(C, **parameters).fit(X, Y[:, output]).predict(X)
        assert_within_tolerance(actual[:, output], expected, 2e-6)


def test_partial_fit_takes_a_c_for_each_output():
    X, Y = create_data(60, 3)
    model = LSSVMRegressor([1, 0.01, 1], kernel="linear").fit(X[:30], Y[:30])
    actual = model.partial_fit(X[30:], Y[30:]).coef_
    assert_allclose(actual, model.fit(X, Y).coef_)


@pytest.mark.parametrize(
    ("C", "message"), [([1, 2, 3], r"2 outputs.*\(3,\)"), ([1, -2], "each value of C.*-2")]
)
def test_invalid_c_array_is_refused(C, message):
    with pytest.raises(ValueError, match=message):
        LSSVMRegressor(C).fit(*create_data(10, 2))


@pytest.mark.parametrize("parameters", [{}, {"n_landmarks": 10}, {"kernel": "linear"}])
def test_memory_is_linear_in_outputs(parameters):
    X, Y = create_data(50, 3000)
    assert measure_peak_bytes(lambda: LSSVMRegressor(**parameters).fit(X, Y)) < 10 * Y.nbytes


@pytest.mark.parametrize("parameters", [{"n_landmarks": 5}, {"kernel": "linear"}])
def test_huber_stays_within_max_memory_or_is_refused(parameters):
    X, Y = create_data(60_000)
    model = LSSVMRegressor(loss="huber", max_memory=1.7e7, n_threads=1, **parameters)
    assert measure_peak_bytes(lambda: model.fit(X, Y)) < 1.7e7
    with pytest.raises(MemoryError, match="loss='huber'"):
        model.set_params(max_memory=5e6).fit(X, Y)


def test_html_repr_expands_no_coefficients():
    X, _ = create_data(400)
    model = LSSVMClassifier().fit(X, np.arange(400) % 100)
    LSSVMClassifier()._repr_html_()  # loads the templates
    assert measure_peak_bytes(model._repr_html_) < model.dual_coef_.nbytes / 5


@pytest.mark.parametrize("solver", ["auto", "cholesky", "newton", "cg"])
@pytest.mark.parametrize("kernel", MATERN_KERNELS)
def test_matern_kernels_with_every_solver(kernel, solver):
    X, Y = create_data(660)
    X[1] = X[0] + 1e-9
    model = LSSVMRegressor(10, kernel=kernel, gamma=0.3, solver=solver).fit(X, Y)
    expected = reference.fit(X, Y, C=10, kernel=kernel, gamma=0.3)(X[:50] + 0.1)
    assert_within_tolerance(model.predict(X[:50] + 0.1), expected)


@pytest.mark.parametrize("n_landmarks", [None, 60])
@pytest.mark.parametrize("kernel", MATERN_KERNELS)
def test_matern_kernels_with_sparse_rows_and_landmarks(kernel, n_landmarks):
    """With every row as a landmark, the model is the exact one."""
    X = sparse.random_array((60, 3000), density=0.003, format="csr", rng=0)
    _, Y = create_data(60)
    model = LSSVMRegressor(10, kernel=kernel, gamma=0.3, n_landmarks=n_landmarks).fit(X, Y)
    assert sparse.issparse(model.support_vectors_)
    expected = reference.fit(X.toarray(), Y, C=10, kernel=kernel, gamma=0.3)(X.toarray())
    assert_within_tolerance(model.predict(X), expected)
