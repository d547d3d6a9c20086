"""Inputs that break naive kernel code, through kernel_matrix and kernel_polarization."""

import platform

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from threadpoolctl import threadpool_limits

from lssvm_fast import kernel_matrix, kernel_polarization, reference
from lssvm_fast._native import loops
from lssvm_fast.parallel.threads import limit_threads, parallel_for

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 13))
y = RNG.integers(0, 2, 150)
ROWS = np.arange(150)


def shift_rows(by):
    return np.column_stack([X[:, 0] + by, X[:, 1:]])


FAR_TABLES = {
    "timestamps": shift_rows(1.7e9),
    "1e13 and 100 more": shift_rows(1e13 + 100 * (ROWS % 2)),
    "two clusters": X + 1e8 * (ROWS[:, None] > 80),
    "one sentinel": shift_rows(1e12 * (ROWS == 77)),
    "a few sentinels": np.where((ROWS[:, None] % 70 == 7) & (np.arange(13) == 0), 1e12, X),
}


def call_both_functions(table, target=y, gamma=0.1):
    polarization = np.hstack(kernel_polarization(table, target, gamma, criterion="alignment"))
    return np.append(kernel_matrix(table, gamma=gamma), polarization)


@pytest.mark.parametrize("name", FAR_TABLES)
@pytest.mark.parametrize("first_gamma", [0.1, 5e-23])
def test_outliers_are_exact(isa, name, first_gamma):
    table, gamma = FAR_TABLES[name], np.append(first_gamma, np.full(12, 0.1))
    squares = (table[:, None] - table) ** 2
    K = np.exp(-squares @ gamma)
    np.testing.assert_allclose(kernel_matrix(table, gamma=gamma), K, rtol=0, atol=1e-12)
    between = kernel_matrix(table[::7], table, gamma=gamma)
    np.testing.assert_allclose(between, K[::7], rtol=0, atol=1e-12)
    W = np.where(y[:, None] == y, K, -K)
    value, gradient = kernel_polarization(table, y, gamma)
    np.testing.assert_allclose(value, W.sum(), rtol=1e-9)
    np.testing.assert_allclose(gradient, -np.tensordot(W, squares), rtol=1e-9)


@pytest.mark.parametrize("triples", [False, True])
@pytest.mark.parametrize("d", [3, 30, 600])
def test_clusters_at_every_distance_are_exact(isa, triples, d):
    loops.use_isa(isa, triples)
    rng = np.random.default_rng(d)
    for distance in np.geomspace(3, 20, 9):
        for direction in (np.ones(d), np.resize([1, -1, 0], d)):
            table = 0.1 * rng.normal(size=(31, d)) / np.sqrt(d)
            table[16:] += distance * direction / np.linalg.norm(direction)
            K = np.exp(-np.square(table[:, None] - table).sum(axis=2))
            np.testing.assert_allclose(kernel_matrix(table, gamma=1), K, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float64, 1020), (np.float32, 124)])
def test_the_exponential_is_good_to_a_few_ulp(isa, dtype, lowest):
    t = np.append(np.linspace(0, 2, 5000), np.linspace(0, lowest, 5000)).astype(dtype)
    # With this gamma, the Laplacian kernel is 2^-|t| with no rounding before the exponential.
    K = kernel_matrix(t[:, None], np.zeros((1, 1), dtype), kernel="laplacian", gamma=np.log(2))
    assert K[0, 0] == 1
    np.testing.assert_allclose(K[:, 0], np.exp2(-t.astype(float)), rtol=5 * np.finfo(dtype).eps)


@pytest.mark.parametrize("d", [1, 13, 70])
def test_close_float32_points_give_a_valid_kernel(isa, d):
    for n in (47, 48, 49, 95, 97, 239, 241, 383, 385, 479, 481, 513):
        table = np.random.default_rng(n).uniform(500, 501, (n, d)).astype(np.float32)
        table[-1] = table[0]
        K = kernel_matrix(table, gamma=1)
        assert (K == K.T).all()
        assert (K.diagonal() == 1).all()
        assert 0 <= K.min() <= K.max() <= 1


@pytest.mark.parametrize(("dtype", "exponent"), [(np.float64, 720), (np.float32, 95)])
def test_subnormal_entries_become_zero(isa, dtype, exponent):
    table = np.sqrt(np.linspace(0.9, 1.1, 999) * exponent).astype(dtype)[:, None]
    K = kernel_matrix(table, np.zeros((1, 1), dtype), gamma=1)
    tiny = np.finfo(dtype).tiny
    np.testing.assert_allclose(K, np.exp(-np.square(table, dtype=float)), rtol=1e-4, atol=2 * tiny)
    if platform.machine().lower() in ("x86_64", "amd64"):  # where subnormals are slow
        assert ((K == 0) | (tiny <= K)).all()


def test_the_floating_point_mode_is_untouched():
    halves = []

    def compute(_):
        call_both_functions(X)
        halves.append((np.array([np.finfo(float).tiny]) / 2).view(np.int64)[0])

    with limit_threads(2):
        parallel_for(compute, range(6))
    assert halves == [2**51] * 6


def test_huge_elements_do_not_overflow(isa):
    for dtype, huge in [(np.float64, 1e200), (np.float32, 1e30)]:
        table = X.astype(dtype)
        table[100:102] = table[100] * huge
        K = kernel_matrix(table, gamma=0.1)
        np.testing.assert_array_equal(K[100], np.isin(ROWS, [100, 101]))
        np.testing.assert_allclose(K[:100, :100], kernel_matrix(X[:100], gamma=0.1), atol=1e-5)
        assert np.isfinite(np.hstack(kernel_polarization(table, y, 0.1))).all()


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_default_gammas_ignore_units(kernel):
    units = np.resize([5000, 0.001, 1], 13)
    expected = reference.kernel_matrix(X, kernel=kernel)
    np.testing.assert_allclose(kernel_matrix(X * units, kernel=kernel), expected, atol=1e-11)


def test_constant_columns_are_ignored():
    np.testing.assert_array_equal(kernel_matrix(np.full((5, 2), 0.1)), 1)
    _, gradient = kernel_polarization(np.column_stack([X, np.full(150, 0.1)]), y, "per_feature")
    assert gradient[-1] == 0


def test_odd_arrays_give_the_same_result(tmp_path):
    clean = np.round(3 * X)
    np.save(tmp_path / "table.npy", clean)
    unaligned = np.frombuffer(b"\0" + clean.tobytes(), offset=1).reshape(clean.shape)
    expected = call_both_functions(clean, gamma=0.01)
    for table in [
        np.load(tmp_path / "table.npy", mmap_mode="r"),
        unaligned,
        np.asfortranarray(clean),
        np.repeat(clean[::-1], 2, axis=1)[::-1, ::2],
        clean.astype(">f8"),
        clean.astype(np.int8),
        clean.tolist(),
        pd.DataFrame(clean),
        sparse.csc_array(clean),
    ]:
        np.testing.assert_array_equal(call_both_functions(table, gamma=0.01), expected)
    np.testing.assert_array_equal(clean, np.round(3 * X))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize(
    ("n", "m"), [(1, 1), (1, 900), (900, 1), (30, 5000), (5000, 30), (500, 401)]
)
def test_rectangles_match_scikit_learn(kernel, n, m):
    rng = np.random.default_rng(n)
    rows, cols = rng.normal(size=(n, 30)).astype(np.float32), rng.normal(size=(m, 30))
    expected = pairwise_kernels(rows.astype(float), cols, kernel, filter_params=True, gamma=0.03)
    for function in (kernel_matrix, reference.kernel_matrix):
        actual = function(rows, cols, kernel=kernel, gamma=0.03)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
@pytest.mark.parametrize("timestamp", [0, 1.7e9])
def test_very_sparse_tables_match_dense_ones(kernel, timestamp):
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(60, 3000)) * (rng.random((60, 3000)) < 0.003)
    dense[:30, 0] += timestamp + rng.normal(size=30)
    table, options = sparse.csr_array(dense), {"kernel": kernel, "gamma": rng.random(3000) / 9}
    K, expected = kernel_matrix(table, **options), kernel_matrix(dense, **options)
    assert (K == K.T).all()
    np.testing.assert_allclose(K, expected, rtol=1e-12, atol=1e-12)
    between = kernel_matrix(table[:7], table, **options)
    np.testing.assert_allclose(between, expected[:7], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("d", [5, 70, 300])
def test_results_do_not_depend_on_the_threads(d):
    table, target = np.random.default_rng(d).normal(size=(1100, d)), np.arange(1100) % 3
    table[1000:, 0] += 1e8
    with threadpool_limits(1):
        expected = call_both_functions(table, target, 1 / d)
    last_row = np.exp(-np.square(table - table[-1]).mean(axis=1))
    np.testing.assert_allclose(expected[1099 * 1100 : 1100**2], last_row, rtol=0, atol=1e-12)
    for threads in (2, 5):
        with limit_threads(threads):
            np.testing.assert_allclose(
                call_both_functions(table, target, 1 / d), expected, rtol=1e-9, atol=1e-14
            )


@pytest.mark.parametrize("criterion", ["raw", "centered", "alignment"])
@pytest.mark.parametrize("target", [y, ROWS % 3, X[:, 0]])
def test_whole_weights_repeat_rows(criterion, target):
    counts = ROWS // 7 % 4
    actual = kernel_polarization(
        X, target, "per_feature", criterion=criterion, sample_weight=counts
    )
    repeated = X.repeat(counts, axis=0), target.repeat(counts)
    expected = kernel_polarization(*repeated, "per_feature", criterion=criterion)
    np.testing.assert_allclose(np.hstack(actual), np.hstack(expected), rtol=1e-9)


def test_labels_of_any_type_give_the_same_result():
    for labels in [np.array(["no", "yes"])[y], y == 1, pd.Categorical(y), pd.array(y, "Int64")]:
        np.testing.assert_array_equal(call_both_functions(X, labels), call_both_functions(X))


def test_alignment_ignores_the_units_of_a_numeric_target():
    np.testing.assert_allclose(
        call_both_functions(X, 1e6 * X[:, 0] + 1e9), call_both_functions(X, X[:, 0]), rtol=1e-9
    )


@pytest.mark.parametrize("rows", [1, 150])
def test_one_class_aligns_with_nothing(rows):
    value, gradient = kernel_polarization(X[:rows], ["a"] * rows, 0.1, criterion="alignment")
    assert value == 0
    assert not gradient.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernel_matrix(shift_rows(np.where(ROWS == 9, np.nan, 0))), "NaN.*column 0"),
        (lambda: kernel_matrix(X, shift_rows(np.inf)), "Y contains infinity"),
        (lambda: kernel_matrix(pd.DataFrame({"age": [1, "?"]})), "age"),
        (lambda: kernel_matrix(X, X[:, :3]), "13 features.*3"),
        (lambda: kernel_matrix(pd.DataFrame(X), pd.DataFrame(X).iloc[:, ::-1]), "same order"),
        (lambda: kernel_matrix(X, kernel="precomputed"), "kernel must be"),
        (lambda: kernel_matrix(X, gamma=-1), "gamma"),
        (lambda: kernel_matrix(X, gamma=[1, 2]), "13 features"),
        (lambda: kernel_matrix(X, kernel="poly", degree=1.5), "degree"),
        (lambda: kernel_matrix(1e200 * X, kernel="linear"), "overflows"),
        (lambda: kernel_matrix(X[:3], X, kernel="poly", degree=2000), "overflows"),
        (lambda: kernel_polarization(shift_rows(np.nan), y, 1), "NaN"),
        (lambda: kernel_polarization(X, y[1:], 1), "149"),
        (lambda: kernel_polarization(X, y, np.nan), "gamma"),
        (lambda: kernel_polarization(X, y, 1, criterion="centred"), "criterion"),
        (lambda: kernel_polarization(X, y, 1, task="ranking"), "task"),
        (lambda: kernel_polarization(X, y, 1, sample_weight=0 * y), "weight"),
        (lambda: kernel_polarization(X, y, 1, sample_weight=y - 0.5), "weight"),
        (lambda: kernel_polarization(X, y, 1, sample_weight=y * np.nan), "weight"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_matrix_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="2,000,000 x 2,000,000"):
        kernel_matrix(np.zeros((2_000_000, 1)))
