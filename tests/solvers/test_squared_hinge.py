"""loss="squared_hinge", against independent solutions and the optimality conditions."""

import numpy as np
import pytest
from scipy import linalg, optimize, sparse
from scipy.spatial.distance import cdist
from sklearn.svm import LinearSVC

import lssvm_fast
from lssvm_fast import LSSVMClassifier, LSSVMClassifierCV, kernel_matrix
from lssvm_fast.inputs.class_coding import ClassCoding
from lssvm_fast.inputs.problem import Problem
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.solvers.hinge import fitting, working_set
from lssvm_fast.solvers.options import AccuracyError, SolverOptions
from lssvm_fast.solvers.training import fit_model

GAMMA = 0.2


def draw_classes(row_count, class_count=2, column_count=5, spread=1.5, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(row_count) % class_count)
    means = spread * rng.normal(size=(class_count, column_count)) * np.sqrt(2 / column_count)
    return means[y] + rng.normal(size=(row_count, column_count)), y


def create_classifier(C=10.0, gamma=GAMMA, **parameters):
    return LSSVMClassifier(C, loss="squared_hinge", gamma=gamma, **parameters)


def solve_by_nnls(K, labels, weights):
    """Return α and b from SciPy's nonnegative least squares on the dual, and a root search on b."""
    factor = linalg.cholesky(np.outer(labels, labels) * K + np.diag(1 / weights))

    def compute_alpha(intercept):
        right_side = linalg.solve_triangular(factor, 1 - labels * intercept, trans="T")
        return labels * optimize.nnls(factor, right_side)[0]

    intercept = optimize.brentq(lambda value: compute_alpha(value).sum(), -50, 50, xtol=1e-13)
    return compute_alpha(intercept), intercept


def assert_optimal(model, K, y, weights=1.0):
    """Check α = C w y max(0, 1 - y f) and Σα = 0 for each output, on all of its rows."""
    alpha = np.zeros((len(y), len(model.intercept_)))
    alpha[model.support_] = model.dual_coef_.T
    outputs = K @ alpha + model.intercept_
    labels = model.code_matrix_[y]
    slack = labels * np.maximum(0, 1 - labels * outputs)
    ridge = 1 / (model.C * np.broadcast_to(weights, len(y)))
    assert np.abs(alpha * ridge[:, None] - slack).max() <= 1e-6 * np.abs(outputs).max()
    assert np.abs(alpha.sum(axis=0)).max() <= 1e-10 * np.abs(alpha).sum()
    assert model.dual_coef_.any(axis=0).all()


def compute_rbf(X, gamma=GAMMA):
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


@pytest.fixture
def refit_calls(monkeypatch):
    """List the binary problems that are handed to the general Newton driver."""
    calls = []
    solve = fitting.solve_by_refitting

    def record_call(*arguments):
        calls.append(arguments)
        return solve(*arguments)

    monkeypatch.setattr(fitting, "solve_by_refitting", record_call)
    return calls


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "matern12", "matern32", "matern52"])
@pytest.mark.parametrize("C", [0.01, 10.0, 1e4])
def test_matches_nonnegative_least_squares(kernel, C):
    X, y = draw_classes(200, seed=1)
    weights = np.random.default_rng(0).uniform(0.2, 3, 150)
    K = kernel_matrix(X, X[:150], kernel=kernel, gamma=GAMMA)
    alpha, intercept = solve_by_nnls(K[:150], 2.0 * y[:150] - 1, C * weights)
    expected = K @ alpha + intercept
    model = create_classifier(C, kernel=kernel).fit(X[:150], y[:150], weights)
    assert np.abs(model.decision_function(X) - expected).max() <= 1e-6 * np.abs(expected).max()
    assert model.support_.tolist() == np.flatnonzero(alpha).tolist()
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_are_optimal(seed):
    rng = np.random.default_rng(seed)
    class_count = rng.integers(2, 5)
    row_count = int(class_count * 10 ** rng.uniform(0, 2.2))
    X, y = draw_classes(row_count, class_count, rng.integers(1, 9), rng.uniform(0, 3), seed)
    if seed % 3 == 0:
        X = X.round()  # duplicate rows, some with different labels
    weights = 10 ** rng.uniform(-2, 1, row_count) if seed % 2 else np.ones(row_count)
    gamma = 10 ** rng.uniform(-2, 1)
    model = create_classifier(
        10 ** rng.uniform(-3, 5), gamma, multiclass=["ovo", "ovr"][seed // 20]
    )
    assert_optimal(model.fit(X, y, weights), compute_rbf(X, gamma), y, weights)


@pytest.mark.parametrize("C", [10.0, 1e4])
def test_factor_updates_on_several_threads(C, isa):
    X, y = draw_classes(1600, column_count=8, spread=0.8)
    model = create_classifier(C, n_threads=3).fit(X, y)
    assert 500 < len(model.support_) < 1500
    assert_optimal(model, compute_rbf(X), y)


def test_the_safeguard_ends_cycles_of_the_working_set(monkeypatch):
    create_solver = working_set.HingeSolver
    solvers = []

    def record_solver(*arguments):
        solvers.append(create_solver(*arguments))
        return solvers[-1]

    monkeypatch.setattr(working_set, "HingeSolver", record_solver)
    for seed in range(6):
        X, y = draw_classes(300, column_count=1, spread=2.5, seed=seed)
        assert_optimal(create_classifier(1e6, 1.0).fit(X, y), compute_rbf(X, 1.0), y)
    assert any(solver.boundary_step_count for solver in solvers)


def test_a_full_row_cache_hands_over_to_the_iterative_solver(refit_calls):
    X, y = draw_classes(1500, 4, spread=1.0)
    K = compute_rbf(X)
    model = create_classifier(kernel="precomputed", max_memory=2e7).fit(K, y)
    assert refit_calls
    assert_optimal(model, K, y)


def test_code_matrix_class_weights_and_zero_weights():
    X, y = draw_classes(300, 3)
    weights = (np.arange(300) % 4).astype(float)
    code_matrix = [[1, 0, -1], [-1, 1, -1], [-1, -1, 1]]
    model = create_classifier(multiclass=code_matrix, class_weight={0: 3, 1: 1, 2: 1})
    outputs = model.fit(X, y, weights).decision_function(X)
    repeated = np.arange(300).repeat((weights * np.where(y == 0, 3, 1)).astype(int))
    expected = create_classifier(multiclass=code_matrix).fit(X[repeated], y[repeated])
    assert_optimal(expected, compute_rbf(X[repeated]), y[repeated])
    np.testing.assert_allclose(outputs, expected.decision_function(X), atol=1e-4)
    assert weights[model.support_].all()


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_sparse_precomputed_and_wide_inputs_read_each_kernel_row_once(multiclass, monkeypatch):
    X = sparse.random_array((240, 600), density=0.02, format="csr", rng=0)
    y = np.arange(240) % 4
    X = sparse.hstack([X, sparse.csr_array(3 * np.eye(4)[y])], format="csr")
    K = compute_rbf(X.toarray(), 0.02)
    read_rows = working_set._read_rows
    rows_read = []

    def record_rows(operator, rows):
        rows_read.extend(rows)
        return read_rows(operator, rows)

    monkeypatch.setattr(working_set, "_read_rows", record_rows)
    predictions = []
    for kernel, table in (("rbf", X), ("rbf", X.toarray()), ("precomputed", K)):
        rows_read.clear()
        model = create_classifier(100.0, 0.02, kernel=kernel, multiclass=multiclass, n_threads=2)
        assert_optimal(model.fit(table, y), K, y)
        assert len(model.support_) <= len(rows_read) == len(set(rows_read))
        assert len(model.support_) < len(y)
        predictions.append(model.decision_function(table))
    np.testing.assert_allclose(predictions[1:], predictions[:1] * 2, atol=1e-5)


@pytest.mark.parametrize("to_table", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(400, 6), (60, 150)])
def test_linear_kernel_matches_linear_svc(to_table, shape):
    X, y = draw_classes(shape[0], column_count=shape[1])
    model = create_classifier(2.0, kernel="linear").fit(to_table(X), y)
    # LinearSVC's loss lacks our factor ½, and a large intercept_scaling removes its penalty on b.
    peer = LinearSVC(C=1.0, dual=False, tol=1e-12, intercept_scaling=100).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-4)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=1e-4)
    exact = create_classifier(2.0, kernel="precomputed").fit(X @ X.T, y)
    expected = exact.decision_function(X @ X.T)
    assert np.abs(model.decision_function(X) - expected).max() <= 1e-6 * np.abs(expected).max()


@pytest.mark.parametrize("seed", range(8))
def test_large_c_gives_the_same_model_by_every_method(seed):
    X, y = draw_classes(60, column_count=8, spread=2.5, seed=seed)
    weights = 10 ** np.random.default_rng(seed).uniform(-3, 1, 60)
    K = X @ X.T
    expected = create_classifier(1e6, kernel="precomputed").fit(K, y, weights).decision_function(K)
    outputs = create_classifier(1e6, kernel="linear").fit(X, y, weights).decision_function(X)
    assert np.abs(outputs - expected).max() <= 1e-6 * np.abs(expected).max()


@pytest.mark.parametrize("C", [1e-6, 1.0, 1e4])
def test_identical_rows_give_the_weighted_mean_label(C):
    y = np.arange(40) % 2
    for weights, expected in ((np.ones(40), 0.0), (1.0 + 2 * y, 0.5)):
        model = create_classifier(C).fit(np.ones((40, 3)), y, weights)
        np.testing.assert_allclose(model.decision_function(np.ones((1, 3))), expected, atol=1e-7)


def test_tiny_gamma_with_huge_c_approaches_the_linear_model():
    X, y = draw_classes(200)
    expected = create_classifier(2.0, kernel="linear").fit(X, y).decision_function(X)
    model = create_classifier(1e12, 1e-12).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


def test_cross_validation_refits_with_the_squared_hinge():
    X, y = draw_classes(200, spread=2.5)
    tuned = LSSVMClassifierCV(loss="squared_hinge").fit(X, y)
    expected = create_classifier(tuned.C_, tuned.gamma_).fit(X, y)
    assert len(tuned.support_) < len(y)
    np.testing.assert_allclose(tuned.decision_function(X), expected.decision_function(X), atol=1e-5)


def test_landmarks_on_every_row_give_the_exact_model():
    X, y = draw_classes(120)
    expected = create_classifier().fit(X, y).decision_function(X)
    model = create_classifier(n_landmarks=120).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


@pytest.mark.parametrize("cause", ["solver", "size", "memory"])
def test_large_working_sets_use_the_iterative_solver(cause, refit_calls, monkeypatch):
    X, y = draw_classes(1500, spread=0.7)
    parameters = {"solver": {"solver": "cg"}, "size": {}, "memory": {"max_memory": 1e7}}[cause]
    if cause == "size":
        monkeypatch.setattr(working_set, "MAX_FACTORED_SIZE", 500)
    model = create_classifier(**parameters).fit(X, y)
    assert len(refit_calls) == 1
    assert len(model.support_) < len(y)
    assert_optimal(model, compute_rbf(X), y)


@pytest.mark.parametrize("scheme", ["ovo", "ovr"])
def test_an_initial_guess_saves_iterations_and_changes_nothing(scheme):
    X, y = draw_classes(900, 3)
    problem = Problem(X, y, None, ClassCoding(scheme, 3))
    kernel = Kernel("rbf", np.full(5, GAMMA))
    options = SolverOptions(loss="squared_hinge")
    cold = fit_model(problem, kernel, 10.0, options)
    warm = fit_model(problem, kernel, 10.0, options, fit_model(problem, kernel, 7.0, options))
    assert warm.n_iter < cold.n_iter
    assert fit_model(problem, kernel, 10.0, options, cold).n_iter == 1
    expected = cold.model.compute_outputs(X)
    np.testing.assert_allclose(warm.model.compute_outputs(X), expected, atol=1e-5)


def test_a_saved_model_predicts_the_same(tmp_path):
    X, y = draw_classes(200, 4)
    model = create_classifier().fit(X, y)
    lssvm_fast.save(model, tmp_path / "model.npz")
    loaded = lssvm_fast.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))


def test_failures_name_their_cause():
    X, y = draw_classes(400)
    with pytest.raises(AccuracyError, match="max_iter=2"):
        create_classifier(max_iter=2).fit(X, y)
    with pytest.raises(AccuracyError, match="after 2 Newton steps"):
        create_classifier(kernel="linear", max_iter=2).fit(X, y)
    with pytest.raises(AccuracyError, match="indefinite"):
        create_classifier(kernel="precomputed").fit(-compute_rbf(X), y)
    with pytest.raises(AccuracyError, match="Lower C"):
        create_classifier(1e15).fit(np.vstack([X, X]), np.append(y, 1 - y))
    with pytest.raises(MemoryError, match="max_memory"):
        create_classifier(max_memory=5e4).fit(X, y)


def test_ctrl_c_stops_a_fit(interrupt_at_task):
    X, y = draw_classes(3000, spread=0.5)
    model = create_classifier(n_threads=2)
    started = interrupt_at_task(5)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(started) < 10
    assert not hasattr(model, "classes_")
