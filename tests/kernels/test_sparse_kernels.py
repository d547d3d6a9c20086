"""Wide sparse rows stay sparse under non-linear kernels, and give the dense model."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from lssvm_fast import LSSVMClassifier, LSSVMRegressor, kernel_matrix, reference


def draw_sparse_rows(n, d=900, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d)) * (random.random((n, d)) < 0.02)
    X[0] = 0
    return X, X[:, :200].sum(axis=1)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
@pytest.mark.parametrize(("n", "solver"), [(80, "auto"), (700, "cholesky"), (1700, "cg")])
def test_regression_matches_the_dense_solve(kernel, n, solver):
    (X, y), Z = draw_sparse_rows(n), draw_sparse_rows(30, seed=1)[0]
    model = LSSVMRegressor(3, kernel=kernel, gamma=0.02, solver=solver).fit(sparse.csr_array(X), y)
    if kernel == "laplacian":  # SciPy's distances are slow on so many columns
        expected = LSSVMRegressor(3, kernel=kernel, gamma=0.02).fit(X, y).predict(Z)
    else:
        expected = reference.fit(X, y, C=3, kernel=kernel, gamma=0.02)(Z)
    assert sparse.issparse(model.support_vectors_)
    for rows in (Z, sparse.coo_matrix(Z)):
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-6 * abs(expected).max())


def test_classes_weights_default_gamma_and_pickle():
    (X, y), Z = draw_sparse_rows(300), sparse.csr_array(draw_sparse_rows(30, seed=1)[0])
    X, labels, weights = X.astype(np.float32), np.digitize(y, [-1, 0, 1]), np.arange(300) % 3
    model = LSSVMClassifier().fit(sparse.csc_array(X), labels, weights)
    expected = LSSVMClassifier().fit(X, labels, weights).decision_function(Z)
    np.testing.assert_allclose(model.decision_function(Z), expected, atol=1e-9)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Z), model.predict(Z))


def test_a_million_columns_are_never_made_dense():
    X, y = draw_sparse_rows(200)
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array((narrow.data, narrow.indices * 1000, narrow.indptr), (200, 10**6))
    model = LSSVMRegressor(gamma=0.05, max_memory=1e7).fit(wide, y)
    np.testing.assert_allclose(model.predict(wide), reference.fit(X, y, gamma=0.05)(X), atol=1e-9)


def test_a_timestamp_column_stays_exact():
    X, y = draw_sparse_rows(100)
    X[:, 0] = np.arange(100) % 7
    expected = reference.fit(X, y, gamma=0.05)(X)
    X[:, 0] += 1.7e9
    model = LSSVMRegressor(gamma=0.05).fit(sparse.csr_array(X), y)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
def test_kernel_matrix(kernel):
    X, Z = draw_sparse_rows(150)[0], draw_sparse_rows(40, seed=1)[0]
    for rows, cols in ((X, None), (Z, X)):
        given = sparse.csr_array(rows), None if cols is None else sparse.csr_array(cols)
        expected = reference.kernel_matrix(rows, cols, kernel=kernel, gamma=0.05)
        actual = kernel_matrix(*given, kernel=kernel, gamma=0.05)
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_empty_and_huge_rows(kernel):
    X = draw_sparse_rows(30)[0]
    X[[7, -1]] = 0
    K = kernel_matrix(sparse.csr_array(X.astype(np.float32)), kernel=kernel, gamma=0.05)
    assert K.dtype == np.float32
    np.testing.assert_array_equal(K, K.T)
    np.testing.assert_allclose(K, reference.kernel_matrix(X, kernel=kernel, gamma=0.05), atol=1e-6)
    empty, huge = sparse.csr_array((3, 900)), sparse.csr_array(X[1:4] * 1e200)
    np.testing.assert_array_equal(kernel_matrix(empty, kernel=kernel, gamma=0.05), 1)
    far = kernel_matrix(huge, sparse.csr_array(X), kernel=kernel, gamma=0.05)
    np.testing.assert_array_equal(far, 0)
