"""Memory limits and progress bars in exact kernel fits."""

import numpy as np
import pytest
from memory_usage import measure_peak_bytes

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, reference


def make_data(n, d=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, np.sin(X[:, 0]) + 0.2 * rng.normal(size=n)


@pytest.mark.parametrize(
    ("solver", "budget", "d"),
    [("auto", 5e6, 5), ("auto", 8e6, 40), ("cg", 4e6, 5), ("cholesky", 13e6, 5)],
)
def test_a_fit_is_exact_within_a_budget_far_below_its_matrix(solver, budget, d):
    X, y = make_data(2000, d)
    model = LSSVMRegressor(10, solver=solver, max_memory=budget, n_threads=2)
    assert measure_peak_bytes(lambda: model.fit(X, y)) <= budget
    np.testing.assert_allclose(model.predict(X), reference.fit(X, y, C=10)(X), atol=1e-6)


@pytest.mark.parametrize(("d", "outputs", "budget"), [(2000, 1, 11e6), (5, 1000, 6e6)])
def test_wide_rows_and_many_outputs_count_against_the_budget(d, outputs, budget):
    X, y = make_data(600, d)
    with pytest.raises(MemoryError):
        LSSVMRegressor(max_memory=budget).fit(X, np.tile(y[:, None], outputs))


def test_pairs_share_the_budget():
    X, y = make_data(4000)
    labels = np.digitize(y, [-0.5, 0, 0.5])
    model = LSSVMClassifier(max_memory=8e6, n_threads=2)
    assert measure_peak_bytes(lambda: model.fit(X, labels)) <= 8e6
    expected = LSSVMClassifier().fit(X, labels).dual_coef_
    np.testing.assert_allclose(model.dual_coef_, expected, atol=1e-5)


@pytest.mark.parametrize("solver", ["cholesky", "newton"])
def test_a_job_that_cannot_fit_is_refused_with_the_estimate_and_the_remedy(solver):
    with pytest.raises(MemoryError, match=r"250,000 rows .* needs about [\d,.]+ GB.*n_landmarks"):
        LSSVMRegressor(solver=solver, max_memory=2e10).fit(*make_data(250_000, 1))


def test_auto_refuses_a_budget_that_holds_no_preconditioner():
    with pytest.raises(MemoryError, match="n_landmarks"):
        LSSVMRegressor(max_memory=2e6).fit(*make_data(20_000))


def test_prediction_takes_memory_for_its_output_only():
    model = LSSVMRegressor(n_threads=2).fit(*make_data(500))
    Z = make_data(300_000)[0]
    assert measure_peak_bytes(lambda: model.predict(Z)) < 8 * len(Z) + 3e6


@pytest.mark.parametrize(
    ("solver", "label"), [("cg", "Conjugate gradients"), ("cholesky", "Cholesky factor")]
)
def test_only_verbose_fits_show_progress(solver, label, capsys):
    LSSVMRegressor(solver=solver).fit(*make_data(900))
    assert capsys.readouterr() == ("", "")
    LSSVMRegressor(solver=solver, verbose=True).fit(*make_data(900))
    assert label in capsys.readouterr().err
