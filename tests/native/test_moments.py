"""The compiled Hessian sums and linear outputs, on every instruction set, against NumPy."""

import numpy as np
import pytest

from lssvm_fast._native import loops
from lssvm_fast._native.affine import Affine

pytestmark = pytest.mark.usefixtures("isa")

LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
}


def check_sums(X, Y, weights, groups, count):
    size, half = X.shape[1] + Y.shape[1], len(X) // 2
    sums = loops.RowSums(count, size)
    for rows in (slice(0, half), slice(half, None))[half == 0 :]:
        chosen = [None if values is None else values[rows] for values in (weights, groups)]
        sums.add(X[rows], Y[rows], *chosen)
    Z = np.column_stack([X, Y]).astype(float)
    for g in range(count):
        w = np.ones(len(X)) if weights is None else weights
        w = w if groups is None else w * (groups == g)
        differences = (Z - sums.origins[g])[w > 0]
        w = w[w > 0]
        assert np.abs(differences).max(initial=0) < 20
        close = {"rtol": 0, "atol": 1e-12 * len(X)}
        np.testing.assert_allclose(sums.totals[g], w.sum(), **close)
        np.testing.assert_allclose(sums.sums[g], w @ differences, **close)
        actual = np.tril(sums.products[g, :size, :size])
        np.testing.assert_allclose(actual, np.tril(differences.T * w @ differences), **close)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_row_sums(dtype, layout):
    shapes = [(1, 1, 1), (5, 3, 0), (195, 7, 1), (700, 16, 1), (333, 23, 2), (301, 64, 9)]
    for n, d, outputs in [*shapes, (9001, 17, 1), (150, 131, 1)]:
        rng = np.random.default_rng([n, d])
        X = LAYOUTS[layout]((rng.normal(size=(n, d)) + 1e4).astype(dtype))
        Y = LAYOUTS[layout](rng.normal(size=(n, outputs)))
        weights, groups = rng.uniform(0, 2, n) * (rng.random(n) < 0.9), rng.integers(0, 3, n)
        check_sums(X, Y, None, None, 1)
        check_sums(X, Y.astype(dtype), weights, None, 1)
        check_sums(X, Y, None, groups, 3)
        check_sums(X, Y, weights, groups, 4)


@pytest.mark.parametrize("group", [-1, 2])
def test_row_sums_refuse_unknown_groups(group):
    with pytest.raises(ValueError, match="out of range"):
        loops.RowSums(2, 2).add(np.ones((3, 1)), np.ones((3, 1)), None, np.array([0, group, 1]))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("output_count", [1, 2, 8, 29])
def test_linear_outputs(dtype, layout, output_count):
    random = np.random.default_rng(output_count)
    for n, d in [(1, 1), (1, 9), (2, 8), (47, 3), (49, 16), (301, 21), (2051, 2)]:
        coef, offset = random.normal(size=(output_count, d)), random.normal(size=output_count)
        for origin in (np.zeros(d), 1e4 + random.normal(size=d)):
            X = LAYOUTS[layout]((origin + random.normal(size=(n, d))).astype(dtype))
            function = Affine(coef, origin, offset)
            np.testing.assert_allclose(function(X), (X - origin) @ coef.T + offset, atol=1e-13)
            X[-1, d // 2] = np.inf
            assert np.isfinite(function(X)).all(axis=1).tolist() == [True] * (n - 1) + [False]
