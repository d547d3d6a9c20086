"""Huber's loss, against its optimality conditions and a general-purpose minimizer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

from lssvm_fast import LSSVMRegressor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def create_huber_model(C=10.0, **parameters):
    return LSSVMRegressor(C, loss="huber", **parameters)


def compute_signal(X):
    return np.sin(X[:, 0]) + 0.5 * X[:, 1]


def create_data(n=200, outlier=20.0, seed=0):
    """Noise of deviation 0.1; the first twentieth of the rows are outliers."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    y = compute_signal(X) + 0.1 * rng.normal(size=n)
    y[: n // 20] += outlier
    return X, y


@pytest.mark.parametrize("solver", ["auto", "cholesky", "newton", "cg"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
def test_the_model_and_scale_solve_their_equations(kernel, solver):
    X, y = create_data()
    y[10:20] += 1  # beyond the threshold, but not gross
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    model = create_huber_model(3.0, kernel=kernel, solver=solver).fit(X, y, weights)
    weights[:10] = 0
    errors, delta = y - model.predict(X), 1.345 * model.scale_
    influences = 3.0 * weights * np.clip(errors, -delta, delta)
    assert abs(influences.sum()) < 1e-4 * np.abs(influences).sum()
    if kernel == "linear":
        assert_allclose(model.coef_, influences @ X, atol=2e-3)
    else:
        assert_allclose(model.dual_coef_, influences[model.support_], atol=1e-4)
    fractions = np.minimum(1, (errors / (1.041 * model.scale_)) ** 2)
    assert np.average(fractions, weights=weights) == pytest.approx(0.5, abs=1e-5)
    assert model.n_iter_ <= 10


def test_it_agrees_with_a_general_minimizer():
    X, y = create_data(60, outlier=1.5)
    model = create_huber_model(gamma=0.5).fit(X, y)
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.5))
    design = np.column_stack([vectors * np.sqrt(values.clip(0)), np.ones(len(y))])

    def compute_objective(w):
        errors = y - design @ w
        influences = np.clip(errors, -1.345 * model.scale_, 1.345 * model.scale_)
        value = w[:-1] @ w[:-1] / 2 + 10 * influences @ (errors - influences / 2)
        return value, np.append(w[:-1], 0) - 10 * influences @ design

    best = minimize(compute_objective, np.zeros(len(y) + 1), jac=True, method="BFGS", tol=1e-9).x
    assert_allclose(model.predict(X), design @ best, atol=1e-5)


@pytest.mark.parametrize("outlier", [1e3, 1e12, 1e300])
def test_outliers_of_any_size_have_the_same_small_effect(outlier):
    X, y = create_data(outlier=outlier)
    model = create_huber_model().fit(X, y)
    assert_allclose(
        model.predict(X), create_huber_model().fit(*create_data()).predict(X), atol=1e-5
    )
    clean = LSSVMRegressor(10.0).fit(*create_data(outlier=0))
    assert np.std(model.predict(X) - compute_signal(X)) < 1.3 * np.std(
        clean.predict(X) - compute_signal(X)
    )


@pytest.mark.parametrize("C", [1.0, 300.0])
def test_gross_outliers_count_as_absent(C):
    X, y = create_data()
    expected = create_huber_model(C, gamma=0.5).fit(X[10:], y[10:])
    actual = create_huber_model(C, gamma=0.5).fit(X, y)
    assert_allclose(actual.predict(X), expected.predict(X), atol=1e-4)
    assert actual.scale_ == pytest.approx(expected.scale_, rel=1e-4)


def test_the_scale_is_the_deviation_of_normal_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 2))
    model = create_huber_model(kernel="linear").fit(X, X @ [5, -2] + 0.3 * rng.normal(size=70_000))
    assert model.scale_ == pytest.approx(0.3, rel=0.01)


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e9), (1e6, 0), (1e-30, 0), (-1, 1000)])
def test_it_shifts_and_scales_with_y(factor, shift):
    X, y = create_data()
    plain, moved = create_huber_model().fit(X, y), create_huber_model().fit(X, factor * y + shift)
    assert_allclose((moved.predict(X) - shift) / factor, plain.predict(X), atol=1e-5)
    assert moved.scale_ / abs(factor) == pytest.approx(plain.scale_, rel=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_integer_weights_act_as_duplicates(kernel):
    X, y = create_data()
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    weighted = create_huber_model(kernel=kernel).fit(X, np.where(counts, y, 1e30), counts)
    copied = create_huber_model(kernel=kernel).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(X), copied.predict(X), atol=1e-5)
    assert weighted.scale_ == pytest.approx(copied.scale_, rel=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_each_output_has_its_own_outliers_and_scale(kernel):
    X, y = create_data()
    targets = np.column_stack([y, 1e4 * np.roll(y - compute_signal(X), 70), np.full(len(y), 7.0)])
    X += [1e6, 0]
    together = create_huber_model(kernel=kernel).fit(X, targets)
    for output, target in enumerate(targets.T):
        alone = create_huber_model(kernel=kernel).fit(X, target)
        assert_allclose(together.predict(X)[:, output], alone.predict(X), atol=1e-6)
        assert together.scale_[output] == pytest.approx(alone.scale_)


def test_sparse_and_precomputed_input_give_the_same_model():
    X, y = create_data()
    K = rbf_kernel(X, gamma=0.5)
    expected = create_huber_model(gamma=0.5).fit(X, y).predict(X)
    assert_allclose(
        create_huber_model(kernel="precomputed").fit(K, y).predict(K), expected, atol=1e-5
    )
    linear = create_huber_model(kernel="linear")
    expected = linear.fit(X, y).predict(X)
    assert_allclose(linear.fit(sparse.csr_array(X), y).predict(X), expected, atol=1e-5)


@pytest.mark.parametrize("random_state", [None, 3, np.random.RandomState(0)])
def test_landmarks_stay_fixed_over_refits_and_outputs(random_state):
    X, y = create_data(600, outlier=1.5)
    targets = np.column_stack([y, -y])
    model = create_huber_model(gamma=0.5, n_landmarks=30, random_state=random_state).fit(X, targets)
    delta, landmarks = 1.345 * model.scale_, model.support_vectors_
    influences = 10 * np.clip(targets - model.predict(X), -delta, delta)
    assert len(landmarks) == 30
    assert_allclose(
        rbf_kernel(landmarks, gamma=0.5) @ model.dual_coef_.T,
        rbf_kernel(landmarks, X, gamma=0.5) @ influences,
        atol=2e-3,
    )


def test_an_exact_fit_is_found_among_outliers():
    X, _ = create_data()
    y = X @ [2, -1] + 3
    y[:20] = 1e9
    model = create_huber_model(1e4, kernel="linear").fit(X, y)
    assert_allclose([*model.coef_, model.intercept_], [2, -1, 3], atol=1e-5)
    assert model.scale_ < 1e-5


@pytest.mark.parametrize("n_outliers", [0, 1, 20, 40])
def test_a_constant_is_found_among_outliers(n_outliers):
    X, _ = create_data()
    model = create_huber_model().fit(X, np.where(np.arange(len(X)) < n_outliers, 1e9, 4.0))
    assert (model.predict(X) == 4).all()
    assert model.scale_ == 0


def test_a_target_that_is_mostly_zero_is_still_learned():
    X, _ = create_data()
    rain = np.maximum(X[:, 0] - 1, 0)
    assert create_huber_model().fit(X, np.append(1e9, rain[1:])).score(X, rain) > 0.95


@pytest.mark.parametrize("threshold", [0.5, 1.35, 2.0])
def test_rare_nonzero_targets_keep_their_signal(threshold):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1600, 3))
    y = np.maximum(X[:, 0] + 0.1 * rng.normal(size=1600) - threshold, 0)
    assert create_huber_model().fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.6


@pytest.mark.parametrize("seed", range(8))
def test_integer_weights_act_as_duplicates_on_a_majority_target(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 2))
    y = np.where(seed * X[:, 0] + 3 * rng.normal(size=30) > 3, 2.0, 0)
    counts = rng.integers(0, 5, 30)
    rows = rng.permutation(np.arange(30).repeat(counts))
    expected = create_huber_model(gamma=0.5).fit(X, y, counts).predict(X)
    actual = create_huber_model(gamma=0.5).fit(X[rows], y[rows]).predict(X)
    assert_allclose(actual, expected, atol=1e-5)


def test_a_flag_that_marks_the_nonzero_targets_is_learned():
    flags = (np.arange(100) % 20 == 0)[:, None]
    y = flags[:, 0] * np.linspace(4, 6, 100)
    assert create_huber_model().fit(flags, y).score(flags, y) > 0.9


@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_few_rows_are_fitted(n):
    X, y = np.arange(n)[:, None], np.array([1.0, 4.0, 2.0])[:n]
    assert_allclose(create_huber_model(1e4).fit(X, y).predict(X), y, atol=1e-2)


def test_step_limit_gives_a_warning():
    with pytest.warns(ConvergenceWarning, match="limit of 2 refits") as caught:
        model = create_huber_model(solver="cholesky", max_iter=2).fit(*create_data())
    assert model.n_iter_ == 2
    assert caught[0].filename == __file__


def test_an_unknown_loss_is_refused():
    with pytest.raises(ValueError, match="loss must be one of 'squared', 'huber'"):
        LSSVMRegressor(loss="l1").fit(*create_data())


@pytest.mark.parametrize("C", [1e4, 1e6])
def test_it_converges_where_the_model_nearly_interpolates(C):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 5))
    y = compute_signal(X) + 0.1 * rng.standard_t(2, 150)
    model = create_huber_model(C).fit(X, y)
    delta = 1.345 * model.scale_
    errors = y - model.predict(X)
    influences = np.clip(errors, -delta, delta) * (np.abs(errors) < 2.5 * y.std())
    assert_allclose(model.dual_coef_ / C, influences, atol=1e-5)
