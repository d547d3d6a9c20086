"""The compiled kernel loops, on every instruction set and type, against direct differences."""

import numpy as np
import pytest

from lssvm_fast import reference
from lssvm_fast._native import loops
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.kernels.operators import DenseKernelOperator
from lssvm_fast.kernels.regions import take_rows
from lssvm_fast.parallel.threads import limit_threads

pytestmark = pytest.mark.usefixtures("isa")

TOLERANCE = {np.float64: 1e-12, np.float32: 2e-5}
STATIONARY = ["rbf", "laplacian", "matern12", "matern32", "matern52"]
FAR = ["far_rbf", "far_laplacian", "far_matern12"]
SHAPES = [(1, 1), (7, 3), (47, 16), (97, 9), (250, 33), (301, 50), (53, 300)]


@pytest.fixture(params=[np.float64, np.float32])
def dtype(request):
    return request.param


def compute_exact_kernel(kernel, X, Z):
    X, Z = X.astype(float), Z.astype(float)
    if kernel.name in ("linear", "poly"):
        dots = X * kernel.gamma @ Z.T
        return dots if kernel.name == "linear" else (dots + kernel.coef0) ** kernel.degree
    power = kernel.family.distance_power
    return kernel.apply_radial(np.abs(X[:, None] - Z) ** power @ kernel.gamma)


def make_problem(name, n, d, dtype):
    """Return a kernel, rows with near-duplicates, and packed points; "far_" adds outliers."""
    rng = np.random.default_rng([n, d])
    X = rng.normal(size=(n, d))
    X[-(n // 4) or n :] = X[: n // 4] + 10 ** rng.uniform(-18, 0, (n // 4, 1))
    if name.startswith("far_"):
        X[n // 2 :: 3] += 1e8 if dtype == np.float64 else 500
    X = X.astype(dtype)
    kernel = Kernel(name.removeprefix("far_"), rng.uniform(0.2, 1.5, d) / d)
    packing = kernel.create_packing(X, dtype)
    return kernel, X, packing, loops.PackedRows(packing, X)


def assert_close(actual, expected, dtype):
    scale = max(1, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE[dtype] * scale)


def iterate_triangle(points, step=144):
    for start in range(0, points.size, step):
        stop = min(start + step, points.size)
        middle = start // 2 // loops.ALIGN * loops.ALIGN
        yield slice(start, stop), slice(0, middle), True
        yield slice(start, stop), slice(middle, stop), True


def create_region(points, rows, cols, mirror):
    return loops.Region(points, rows.start, rows.stop, points, cols.start, cols.stop, mirror)


@pytest.mark.parametrize("triples", [False, True])
@pytest.mark.parametrize("name", [*STATIONARY, *FAR, "poly", "linear"])
def test_fill(name, dtype, isa, triples):
    loops.use_isa(isa, triples)
    for n, d in SHAPES:
        kernel, X, packing, points = make_problem(name, n, d, dtype)
        expected = compute_exact_kernel(kernel, X, X)
        K = np.full((n, n + 3), np.nan, dtype)
        for rows, cols, mirror in iterate_triangle(points):
            create_region(points, rows, cols, mirror).fill(K[rows, cols], K[cols, rows])
        assert np.isnan(K[:, n:]).all()
        assert_close(K[:, :n], expected, dtype)
        np.testing.assert_array_equal(K[:, :n], K[:, :n].T)

        others = loops.PackedRows(packing, X[::-2])
        K = np.full((others.size, n), np.nan, dtype)
        loops.Region(others, 0, others.size, points, 0, n).fill(K)
        assert_close(K, expected[::-2], dtype)


@pytest.mark.parametrize("name", ["rbf", "far_rbf", "laplacian", "matern32", "poly"])
def test_multiply(name, dtype):
    for n, d in SHAPES:
        kernel, X, packing, points = make_problem(name, n, d, dtype)
        K, others = compute_exact_kernel(kernel, X, X), loops.PackedRows(packing, X[::-2])
        for k in (1, 2, 3, 4, 5, 9, 30, 70):
            V = np.random.default_rng(k).normal(size=(n, k))
            padded = loops.arrange_vectors(V, dtype)
            out = np.zeros_like(padded)
            for part in iterate_triangle(points):
                create_region(points, *part).multiply(padded, out)
            assert_close(out[:, :k], K @ V, dtype)

            start = loops.ALIGN * (others.size > loops.ALIGN)
            out = np.ones((others.size - start, padded.shape[1]), dtype)
            loops.Region(others, start, others.size, points, 0, n).multiply(padded, out, start)
            assert_close(out[:, :k], 1 + K[::-2][start:] @ V, dtype)


@pytest.mark.parametrize("k", [1, 2, 5, 25])
def test_multiply_in_segments(k, dtype):
    for n, d in SHAPES:
        kernel, X, _, points = make_problem("rbf", n, d, dtype)
        K, V = compute_exact_kernel(kernel, X, X), np.random.default_rng(k).normal(size=(n, k))
        ends = np.array([0, n // 7, n // 7, n // 2, n - 1, n], np.int64)
        padded = loops.arrange_vectors(V, dtype)
        out = np.zeros((n, len(ends) * padded.shape[1]), dtype)
        middle = loops.ALIGN * (n > loops.ALIGN)
        for start, stop in [(0, middle), (middle, n)]:
            loops.Region(points, 0, n, points, start, stop).multiply(padded, out, 0, ends)
        for s, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
            actual = out.reshape(n, len(ends), -1)[:, s, :k]
            assert_close(actual, K[:, start:stop] @ V[start:stop], dtype)


@pytest.mark.parametrize(("n", "step"), [(1, 1), (50, 7), (203, 96), (1101, 500)])
def test_multiply_stored(n, step, dtype):
    rng = np.random.default_rng(n)
    K = rng.normal(size=(n, n)).astype(dtype)
    K += K.T
    for k in (1, 2, 3, 4, 9, 30):
        V = rng.normal(size=(n, k))
        padded = loops.arrange_vectors(V, dtype)
        out = np.zeros_like(padded)
        for start in range(0, n, step):
            loops.multiply_stored(K[start : start + step, : start + step], padded, out)
        assert_close(out[:, :k], K @ V, dtype)


@pytest.mark.parametrize(("n", "d"), [(5, 70), (530, 70), (1100, 200), (1930, 3)])
def test_stored_matrices(n, d, dtype):
    kernel, X, _, _ = make_problem("rbf", n, d, dtype)
    expected = reference.kernel_matrix(X.astype(float), gamma=kernel.gamma)
    with limit_threads(2):
        operator = DenseKernelOperator(
            kernel, take_rows(np.asfortranarray(X[::-1]), np.arange(n)[::-1]), dtype
        )
        K, triangle = operator.to_array(), operator.store_triangle()
    assert_close(K, expected, dtype)
    for rows, strip in zip(triangle.spans, triangle.strips, strict=True):
        assert_close(strip, expected[rows, : rows.stop], dtype)


def test_fill_with_long_aligned_rows(dtype):
    kernel, X, _, points = make_problem("rbf", 301, 9, dtype)
    K = loops.aligned_zeros((301, 4096), dtype)
    loops.Region(points, 0, 301, points, 0, 301, True).fill(K[:, :301], K[:, :301])
    assert_close(K[:, :301], compute_exact_kernel(kernel, X, X), dtype)
    assert not K[:, 301:].any()


@pytest.mark.parametrize("scale", [3, 10, 1e4])
def test_low_precision_entries_keep_four_digits(scale):
    X = scale * np.random.default_rng(0).normal(size=(100, 4))
    X = np.vstack([X, X + 0.3])
    kernel = Kernel("rbf", np.full(4, 0.25))
    K = DenseKernelOperator(kernel, X).astype(np.float32).to_array()
    # Rounding the rows to float32 moves their differences too.
    np.testing.assert_allclose(
        K, compute_exact_kernel(kernel, X, X), rtol=0, atol=5e-5 + 1e-7 * scale
    )
