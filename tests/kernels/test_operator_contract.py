"""One contract for the dense, sparse and precomputed operators of every kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from lssvm_fast.kernels.factory import create_cross_operator, create_kernel_operator
from lssvm_fast.kernels.families import KERNEL_FAMILIES
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.kernels.operators import multiply_triangle

COMPUTED = [name for name, family in KERNEL_FAMILIES.items() if not family.is_precomputed]
CASES = [(name, storage) for name in COMPUTED for storage in ("dense", "sparse")]


def compute_kernel(kernel, X, Z):
    if not kernel.family.is_stationary:
        return kernel.apply_radial(X * kernel.gamma @ Z.T)
    metric = "cityblock" if kernel.family.distance == "manhattan" else "sqeuclidean"
    return kernel.apply_radial(cdist(X, Z, metric, w=kernel.gamma))


@pytest.fixture(params=[*CASES, ("rbf", "precomputed")], ids="-".join)
def case(request):
    """Return an operator, a cross operator, queries, and both expected matrices."""
    name, storage = request.param
    rng = np.random.default_rng(0)
    X = rng.normal(size=(130, 300)) * (rng.random((130, 300)) < 0.02)
    rows = rng.permutation(110)[:101]
    gamma = rng.uniform(0.02, 0.1, 300) if KERNEL_FAMILIES[name].has_gamma else np.ones(300)
    kernel = Kernel(name, gamma)
    X[-3:] = X[rows[:3]] * (1 + np.array([[0], [1e-9], [1e-5]]))  # near-duplicate queries
    K = compute_kernel(kernel, X, X[:110])
    table = {"dense": X, "sparse": sparse.csr_array(X), "precomputed": K}[storage]
    if storage == "precomputed":
        kernel = Kernel("precomputed", np.ones(110))
    operator = create_kernel_operator(kernel, table[:110], rows)
    assert sparse.issparse(operator.centers) == (storage == "sparse")
    cross = create_cross_operator(kernel, operator.centers, support=rows)
    return operator, cross, table[110:], K[np.ix_(rows, rows)], K[110:, rows]


def test_kernel_operator(case):
    operator, _, _, K, _ = case
    vectors = np.random.default_rng(1).normal(size=(101, 5))
    subset = np.array([7, 3, 99, 50])
    assert_allclose(operator.to_array(), K, atol=1e-12)
    assert_allclose(operator.diagonal(), K.diagonal(), atol=1e-12)
    assert_allclose(operator.multiply(vectors), K @ vectors, atol=1e-11)
    assert_allclose(multiply_triangle(operator.store_triangle(), vectors), K @ vectors, atol=1e-11)
    assert_allclose(operator.take_subset(subset).to_array(), K[np.ix_(subset, subset)], atol=1e-12)
    assert_allclose(operator.astype(np.float32).to_array(), K, rtol=1e-5, atol=1e-5)
    block = np.empty((4, 53))
    operator.create_row_reader(subset)(slice(48, 101), block)
    assert_allclose(block, K[subset, 48:], atol=1e-12)


def test_cross_operator(case):
    _, cross, queries, _, K = case
    coefficients = np.random.default_rng(1).normal(size=(101, 5))
    assert_allclose(cross.evaluate(queries), K, atol=1e-12)
    assert_allclose(cross.multiply(queries, coefficients), K @ coefficients, atol=1e-11)
    sums = cross.create_multiplier(coefficients, np.array([30, 101]))(queries)
    assert_allclose(sums[:, 0], K[:, :30] @ coefficients[:30], atol=1e-11)
    assert_allclose(sums[:, 1], K[:, 30:] @ coefficients[30:], atol=1e-11)


@pytest.mark.parametrize("name", COMPUTED)
def test_radial_derivative_matches_finite_differences(name):
    kernel, sums = Kernel(name, np.ones(1)), np.array([0.1, 1.0, 4.0])
    expected = (kernel.apply_radial(sums + 1e-6) - kernel.apply_radial(sums - 1e-6)) / 2e-6
    derivatives = kernel.family.radial.differentiate(sums, *kernel.power_parameters)
    assert_allclose(derivatives, expected, rtol=1e-6)


def test_unregistered_name_raises():
    with pytest.raises(ValueError, match="not 'sigmoid'"):
        Kernel("sigmoid", np.ones(2))
