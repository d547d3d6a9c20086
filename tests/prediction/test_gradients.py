"""A model's gradient in the query rows matches finite differences of its outputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, kernel_matrix, reference
from lssvm_fast.kernels.families import KERNEL_FAMILIES
from lssvm_fast.prediction.evaluation import apply_model
from lssvm_fast.prediction.gradients import compute_model_gradient

COMPUTED = [name for name, family in KERNEL_FAMILIES.items() if not family.is_precomputed]


def assert_matches_finite_differences(model, X, storage=np.asarray):
    direction = np.random.default_rng(1).normal(size=X.shape)
    above, below = (apply_model(model, X + step * direction, np.asarray) for step in (1e-7, -1e-7))
    expected = (above - below) / 2e-7
    actual = np.einsum("ikm,im->ik", compute_model_gradient(model, storage(X)), direction)
    assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", COMPUTED)
@pytest.mark.parametrize("n_landmarks", [None, 30])
def test_dense_centers(name, n_landmarks):
    X = np.random.default_rng(0).normal(size=(400, 5)) * [1, 3, 0, 0.5, 1] + [0, 50, 1, 0, 0]
    Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1], X[:, 3] * X[:, 4]])
    estimator = LSSVMRegressor(kernel=name, n_landmarks=n_landmarks).fit(X[:290], Y[:290])
    assert_matches_finite_differences(estimator._model, X[290:])


@pytest.mark.parametrize("name", [name for name in COMPUTED if name != "linear"])
def test_sparse_centers(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 400)) * (rng.random((120, 400)) < 0.02)
    estimator = LSSVMRegressor(kernel=name, gamma=0.05).fit(sparse.csr_array(X[:100]), X[:100, :2])
    assert sparse.issparse(estimator.support_vectors_)
    assert_matches_finite_differences(estimator._model, X[100:], sparse.csr_array)


def test_one_against_one_and_precomputed():
    X = np.random.default_rng(0).normal(size=(90, 3))
    labels = np.arange(80) % 4
    assert_matches_finite_differences(LSSVMClassifier().fit(X[:80], labels)._model, X[80:])
    K = kernel_matrix(X, X[:80])
    estimator = LSSVMClassifier(kernel="precomputed").fit(K[:80], labels)
    assert_matches_finite_differences(estimator._model, K[80:])


def test_distant_clusters_lose_no_digits():
    X = np.random.default_rng(0).normal(size=(200, 3)).round(2)
    X[100:] += 2.0**40
    model = LSSVMRegressor(gamma=0.5).fit(X, np.arange(200) % 3)._model
    shifted = X[100:] - 2.0**40
    expected = reference.compute_kernel_gradient(shifted, shifted, model.coef[100:].T, gamma=0.5)
    assert_allclose(compute_model_gradient(model, X[100:])[:, 0], expected, atol=1e-11)
