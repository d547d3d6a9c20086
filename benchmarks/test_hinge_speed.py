"""Times the working-set solver of the squared hinge beside the same Newton method in NumPy.

pytest --benchmark-only -k squared_hinge
"""

import numpy as np
import pytest
from scipy import linalg

from lssvm_fast import LSSVMClassifier, reference

C = 10.0


def fit_with_numpy(X, y, gamma):
    """Refit the LS-SVM on the rows inside the margin until they repeat; return the outputs."""
    K = reference.kernel_matrix(X, gamma=gamma)
    active = np.arange(len(y))
    while True:
        system = K[np.ix_(active, active)] + np.eye(len(active)) / C
        factor = linalg.cho_factor(system, overwrite_a=True, check_finite=False)
        solved_labels = linalg.cho_solve(factor, y[active], check_finite=False)
        solved_ones = linalg.cho_solve(factor, np.ones(len(active)), check_finite=False)
        intercept = solved_labels.sum() / solved_ones.sum()
        outputs = (solved_labels - intercept * solved_ones) @ K[active] + intercept
        previous, active = active, np.flatnonzero(y * outputs < 1)
        if np.array_equal(active, previous):
            return outputs


@pytest.mark.parametrize("library", ["lssvm_fast", "NumPy"])
@pytest.mark.parametrize("row_count", [500, 2000])
@pytest.mark.benchmark(min_rounds=3, max_time=0.7)
def test_squared_hinge_fit(benchmark, row_count, library):
    rng = np.random.default_rng(0)
    y = rng.choice([-1.0, 1.0], row_count)
    X = rng.normal(size=(row_count, 20)) + 0.45 * y[:, None]
    gamma = 1 / X.shape[1]
    benchmark.group = f"squared hinge fit, {row_count} × 20"
    model = LSSVMClassifier(C, gamma=gamma, loss="squared_hinge").fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), fit_with_numpy(X, y, gamma), atol=1e-5)
    if library == "NumPy":
        benchmark(fit_with_numpy, X, y, gamma)
    else:
        benchmark(model.fit, X, y)
