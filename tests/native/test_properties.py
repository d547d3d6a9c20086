"""Seeded property tests of the compiled loops over shapes, strides, types, scales and weights."""

from contextlib import contextmanager

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lssvm_fast import kernel_matrix, kernel_polarization, reference
from lssvm_fast._native import loops

property_settings = settings(max_examples=80, derandomize=True, deadline=None, database=None)

LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: X[::-1].copy()[::-1],
    lambda X: X[:, ::-1].copy()[:, ::-1],
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X: np.hstack([X, X])[:, : X.shape[1]],
]
isa_settings = st.tuples(st.sampled_from(loops.SUPPORTED_ISAS), st.booleans())


@contextmanager
def use_isa_setting(isa_setting):
    before = loops.get_active_isa()
    loops.use_isa(*isa_setting)
    try:
        yield
    finally:
        loops.use_isa(before)


@st.composite
def draw_tables(draw, min_rows=1):
    """Draw a table with columns in different units, its deviations, and a generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n, d = rng.integers(min_rows, 130), rng.integers(1, draw(st.sampled_from([4, 20, 160])))
    units = 10.0 ** (draw(st.integers(0, 8)) * rng.uniform(-1, 1, d))
    X = (rng.normal(size=(n, d)) + draw(st.sampled_from([0, 30, 1e4]))) * units
    dtype = draw(st.sampled_from([np.float64, np.float32]))
    return draw(st.sampled_from(LAYOUTS))(X.astype(dtype)), units, rng


@property_settings
@given(
    draw_tables(),
    isa_settings,
    st.sampled_from(["rbf", "laplacian"]),
    st.floats(-3, 3),
    st.booleans(),
)
def test_kernel_entries(table, isa_setting, kernel, log_gamma, is_square):
    X, units, rng = table
    power = 2 if kernel == "rbf" else 1
    gamma = 10**log_gamma / units**power / len(units) * (rng.random(len(units)) < 0.9)
    Y = X if is_square else X[rng.integers(len(X)) :]
    with use_isa_setting(isa_setting):
        K = kernel_matrix(X, Y, kernel=kernel, gamma=gamma)
    expected = np.exp(-(np.abs(X.astype(float)[:, None] - Y) ** power) @ gamma)
    assert K.dtype == X.dtype
    assert 0 <= K.min() <= K.max() <= 1
    np.testing.assert_allclose(K, expected, rtol=0, atol=1e-12 if X.dtype == float else 1e-5)


@property_settings
@given(draw_tables(), isa_settings, st.integers(0, 9), st.floats(-2, 2))
def test_polynomial_entries(table, isa_setting, degree, coef0):
    X, _, _ = table
    exact = X.astype(float)
    gamma = 1 / np.square(exact).max(axis=0) / X.shape[1]
    with use_isa_setting(isa_setting):
        K = kernel_matrix(X, kernel="poly", gamma=gamma, degree=degree, coef0=coef0)
    atol = 100 * np.finfo(X.dtype).eps * (1 + abs(coef0)) ** degree
    np.testing.assert_allclose(K, (exact * gamma @ exact.T + coef0) ** degree, rtol=0, atol=atol)


@property_settings
@given(
    draw_tables(min_rows=12),
    isa_settings,
    st.sampled_from(["raw", "centered", "alignment"]),
    st.sampled_from([2, 5, None]),
    st.sampled_from([None, 1e-9, 1, 1e9]),
)
def test_polarization(table, isa_setting, criterion, classes, weight):
    X, units, rng = table
    n, d = X.shape
    y = np.arange(n) % classes if classes else rng.normal(size=n) * 1e6
    weights = weight and weight * rng.uniform(0, 2, n) * (np.arange(n) != 3)
    gamma = rng.uniform(0, 2, d) / units**2 / d
    options = {"criterion": criterion, "sample_weight": weights}
    with use_isa_setting(isa_setting):
        value, gradient = kernel_polarization(X, y, gamma, **options)
    expected, slope = reference.kernel_polarization(X.astype(float), y, gamma, **options)
    atol = (1e-9 if X.dtype == float else 1e-4) * (abs(expected) + np.abs(slope / units**2).max())
    np.testing.assert_allclose(value, expected, rtol=0, atol=atol)
    np.testing.assert_allclose(gradient / units**2, slope / units**2, rtol=0, atol=atol)


@property_settings
@given(draw_tables(), isa_settings, st.integers(1, 6), st.sampled_from([None, 1e-9, 1e9]))
def test_row_sums(table, isa_setting, count, weight):
    X, units, rng = table
    n, d = X.shape
    weights, groups = weight and weight * rng.uniform(0, 2, n), rng.integers(0, count, n)
    sums = loops.RowSums(count, d)
    with use_isa_setting(isa_setting):
        sums.add(X[:, 1:], X[:, :1], weights, groups)
    X, units = np.roll(X, -1, axis=1), np.roll(units, -1)
    for g in range(count):
        w = (groups == g) * (1.0 if weights is None else weights)
        differences = (X - sums.origins[g]) / units
        actual = sums.products[g, :d, :d] / np.outer(units, units)
        close = {"rtol": 0, "atol": 1e-13 * w.sum()}
        np.testing.assert_allclose(
            np.tril(actual), np.tril(differences.T * w @ differences), **close
        )
        np.testing.assert_allclose(sums.sums[g] / units, w @ differences, **close)
