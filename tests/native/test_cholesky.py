"""The compiled Cholesky tile, on every instruction set and type, against NumPy."""

import numpy as np
import pytest

from lssvm_fast._native import loops

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 2e-5)])
@pytest.mark.parametrize(("size", "below"), [(1, 1), (7, 50), (24, 5), (49, 17), (131, 97)])
def test_factor_rows(dtype, tolerance, size, below):
    points = np.random.default_rng(size).normal(size=(size + below, 300))
    A = points @ points.T / 300
    L = np.linalg.cholesky(A)
    tiles = A.astype(dtype)
    diagonal_tile, rest = tiles[:size, :size], tiles[size:, :size]
    assert loops.factor_rows(diagonal_tile, diagonal_tile)
    assert loops.factor_rows(rest, diagonal_tile)
    A[:, :size] = L[:, :size] + np.triu(A[:, :size], 1)
    np.testing.assert_allclose(tiles, A, rtol=0, atol=tolerance)


@pytest.mark.parametrize("pivot", [0, -1, np.nan])
@pytest.mark.parametrize("row", [0, 29, 58])
def test_factor_rows_reports_a_bad_pivot(pivot, row):
    A = np.eye(59)
    A[row, row] = pivot
    assert not loops.factor_rows(A, A)
