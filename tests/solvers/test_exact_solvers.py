"""Every exact solver gives the model of a dense float64 solve, or says why it cannot."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, reference
from lssvm_fast.solvers.dual import dispatch, factored

SOLVERS = ["auto", "cholesky", "newton", "cg"]


def create_data(n, d=4, outputs=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 200, d))
    y = np.sin(X @ rng.normal(size=(d, outputs)))[:n] + 0.3 * rng.normal(size=(n, outputs))
    return X[:n], y, X[n:]


def assert_within_tolerance(actual, expected):
    assert actual.shape == expected.shape
    assert (np.abs(actual - expected).max(axis=0) <= 1e-6 * np.abs(expected).max(axis=0)).all()


def assert_matches_dense(X, y, Z, weights=None, options=None, **model):
    fitted = LSSVMRegressor(**model, **(options or {})).fit(X, y, weights)
    assert_within_tolerance(
        fitted.predict(Z), reference.fit(X, y, sample_weight=weights, **model)(Z)
    )
    return fitted


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize("n", [90, 831])
def test_kernels_and_solvers(solver, kernel, n):
    fitted = assert_matches_dense(*create_data(n), options={"solver": solver}, kernel=kernel, C=10)
    assert solver in ("auto", fitted.solver_)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("C", [1e-9, 1e-3, 1e3, 1e6])
@pytest.mark.parametrize("gamma", [1e-3, 0.3, 30])
def test_any_regularization_and_gamma(solver, C, gamma):
    assert_matches_dense(*create_data(660), options={"solver": solver}, C=C, gamma=gamma)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    n=st.integers(2, 900),
    d=st.sampled_from([1, 3, 17, 130]),
    outputs=st.sampled_from([1, 2, 9, 20]),
    log_c=st.floats(-3, 3),
    weight_decades=st.sampled_from([0, 2, 30]),
    dtype=st.sampled_from([np.float32, np.float64]),
    step=st.sampled_from([1, -1]),
    solver=st.sampled_from(SOLVERS),
)
@example(
    n=11, d=1, outputs=1, log_c=0, weight_decades=30, dtype=np.float32, step=1, solver="newton"
)
def test_shapes_scales_and_weights(n, d, outputs, log_c, weight_decades, dtype, step, solver):
    X, y, Z = create_data(n, d, outputs, seed=n)
    rng = np.random.default_rng(n)
    scales = 10 ** rng.uniform(-3, 3, d)
    X = (X * scales).astype(dtype)[::step, ::step]
    y = y * 10 ** rng.uniform(-30, 30, outputs)
    weights = 10 ** -rng.uniform(0, weight_decades, n)
    gamma = 1 / (d * scales[::step] ** 2)
    Z = (Z * scales)[:, ::step]
    assert_matches_dense(X, y, Z, weights, {"solver": solver}, C=10**log_c, gamma=gamma)


def test_auto_iterates_on_a_smooth_kernel_and_factors_a_hard_one():
    X, y, Z = create_data(2500, d=6)
    assert assert_matches_dense(X, y, Z, C=1, gamma=0.03).solver_ == "cg"
    assert assert_matches_dense(X, y, Z, C=1000, gamma=0.5).solver_ == "cholesky"


def test_a_small_gamma_with_large_c_needs_no_factor():
    assert assert_matches_dense(*create_data(2500), C=3e5, gamma=0.01).solver_ == "cg"


def test_auto_falls_back_when_the_iteration_stalls():
    fitted = assert_matches_dense(*create_data(2500), options={"max_iter": 1}, gamma=0.3)
    assert fitted.solver_ == "cholesky"


def test_float64_takes_over_from_a_float32_factor_that_stalls(monkeypatch):
    monkeypatch.setitem(factored.MAX_ITERATIONS, "float32", 1)
    errors = {}

    def record_error(system, iterate, dtype):
        preconditioner = factored.solve_by_factor(system, iterate, dtype)
        errors[dtype] = iterate.error
        return preconditioner

    monkeypatch.setattr(dispatch, "solve_by_factor", record_error)
    monkeypatch.setattr(dispatch, "_list_factor_dtypes", lambda system, _: system.dtypes)
    assert_matches_dense(*create_data(700), options={"solver": "cholesky"}, C=1e5, gamma=0.25)
    assert errors[np.float32] > 1 >= errors[np.float64]


def test_cg_that_runs_out_of_iterations_is_an_error():
    X, y, _ = create_data(600)
    with pytest.raises(ValueError, match="max_iter=1"):
        LSSVMRegressor(100, solver="cg", max_iter=1, max_memory=8e5).fit(X, y)


def test_fits_repeat_exactly_and_threads_change_only_rounding():
    X, y, Z = create_data(2500)
    first, again, alone = (LSSVMRegressor(n_threads=t).fit(X, y).predict(Z) for t in (3, 3, 1))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_allclose(first, alone, atol=2e-7)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n", [60, 700])
def test_duplicates_with_huge_c_meet_the_tolerance_or_name_the_cause(solver, n):
    X, y, Z = create_data(n // 2, d=8)
    model = LSSVMRegressor(1e12, gamma=0.5, solver=solver)
    if solver != "cg":  # which has no factor to fall back on
        model.fit(np.vstack([X, X]), np.vstack([y, y]))
        assert_within_tolerance(model.predict(Z), reference.fit(X, y, C=2e12, gamma=0.5)(Z))
    with pytest.raises(ValueError, match=r"C is (too )?large"):
        model.fit(np.vstack([X, X]), np.vstack([y, y + 1]))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n", [50, 700])
def test_an_indefinite_kernel_is_named(solver, n):
    X, y, _ = create_data(n)
    with pytest.raises(ValueError, match="indefinite"):
        LSSVMRegressor(100, kernel="precomputed", solver=solver).fit(np.tanh(X @ X.T - 1), y)


def test_a_precomputed_kernel_must_be_square_and_symmetric():
    X, y, Z = create_data(200)
    model = LSSVMRegressor(kernel="precomputed")
    with pytest.raises(ValueError, match="square"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="symmetric"):
        model.fit(reference.kernel_matrix(X, Z), y)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("order", "CF")
def test_a_precomputed_kernel_gives_the_same_model(solver, order):
    X, y, Z = create_data(900)
    labels, weights = np.digitize(y[:, 0], [-0.4, 0.4]), np.arange(900) % 3
    K, rows = np.asarray(reference.kernel_matrix(X), order=order), reference.kernel_matrix(Z, X)
    gamma = LSSVMRegressor().fit(X, y).gamma_
    model = LSSVMRegressor(kernel="precomputed", solver=solver).fit(K, y)
    assert_within_tolerance(model.predict(rows), reference.fit(X, y)(Z))
    model = LSSVMClassifier(kernel="precomputed", solver=solver).fit(K, labels, weights)
    expected = LSSVMClassifier(gamma=gamma).fit(X, labels, weights).decision_function(Z)
    assert_within_tolerance(model.decision_function(rows), expected)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n", [1, 30, 700])
def test_constant_targets_and_constant_rows(solver, n):
    X, y, Z = create_data(n)
    model = LSSVMRegressor(solver=solver)
    np.testing.assert_array_equal(model.fit(X, np.full(n, 0.1)).predict(Z), 0.1)
    np.testing.assert_allclose(model.fit(X * 0, y).predict(Z), y.mean(), atol=1e-9)
    actual = model.fit(X, np.column_stack([y, np.zeros(n)])).predict(Z)
    assert_within_tolerance(actual, reference.fit(X, np.column_stack([y, np.zeros(n)]))(Z))


@pytest.mark.parametrize("n", [100, 1500])
def test_predictions_shift_and_scale_with_y(n):
    X, y, Z = create_data(n)
    expected = reference.fit(X, y)(Z)
    assert_within_tolerance(LSSVMRegressor().fit(X, y + 1e8).predict(Z) - 1e8, expected)
    assert_within_tolerance(LSSVMRegressor().fit(X, y * 1e200).predict(Z) / 1e200, expected)


@pytest.mark.parametrize("solver", SOLVERS)
def test_timestamps_distant_clusters_and_a_sentinel(solver):
    X, y, _ = create_data(700)
    X[:, 0] += 1.7e9
    X[::2, 1] += 1e8
    X[5, 2] = 1e12
    K = np.exp(-0.25 * ((X[:, None] - X) ** 2).sum(axis=2))
    A = np.block([[K + np.eye(700) / 10, np.ones((700, 1))], [np.ones(700), 0]])
    solution = np.linalg.solve(A, np.vstack([y, [0]]))
    actual = LSSVMRegressor(10, gamma=0.25, solver=solver).fit(X, y).predict(X)
    assert_within_tolerance(actual, K @ solution[:-1] + solution[-1])


def test_newton_reports_the_primal_objective():
    X, y, _ = create_data(150)
    y, weights = y[:, 0] + 3, np.linspace(0.5, 2, 150)
    model = LSSVMRegressor(5, gamma=0.3, solver="newton").fit(X, y, weights)
    norm = model.dual_coef_ @ reference.kernel_matrix(X, gamma=0.3) @ model.dual_coef_
    minimum = norm / 10 + weights @ (y - model.predict(X)) ** 2 / 2
    assert len(model.objective_) == model.n_iter_ + 1
    np.testing.assert_allclose(model.objective_[[0, 1, -1]], [weights @ y**2 / 2, minimum, minimum])


@pytest.mark.parametrize("seed", range(40))
def test_cg_keeps_the_coefficients_summing_to_zero_on_three_rows(seed):
    X, y, Z = create_data(3, seed=seed)
    weights = np.random.default_rng(seed).lognormal(0, 3, 3)
    model = assert_matches_dense(X, y, Z, weights, {"solver": "cg"}, C=0.1, kernel="laplacian")
    assert model.n_iter_ <= 10
