"""Near-duplicates and outliers, against the same table without them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from lssvm_fast import LSSVMClassifierCV, LSSVMRegressorCV, PolarizationSelector


def make_table(n=200, d=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=n)


def add_jittered_copies(X, y, size, copies=2):
    X, y = np.tile(X, (copies, 1)), np.tile(y, copies)
    return X + size * np.random.default_rng(1).normal(size=X.shape), y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("size", "copies", "d"), [(1e-7, 2, 2), (1e-3, 10, 6), (0.02, 2, 6), (0.02, 3, 40)]
)
def test_near_duplicates_are_left_out_together(size, copies, d, container):
    (X, y), (new, truth) = make_table(d=d), make_table(1000, d, seed=5)
    clean, (rows, targets) = LSSVMRegressorCV().fit(X, y), add_jittered_copies(X, y, size, copies)
    model = LSSVMRegressorCV().fit(container(rows), targets)
    assert model.best_score_ == pytest.approx(clean.best_score_, abs=0.02)
    assert model.score(new, truth) == pytest.approx(clean.score(new, truth), abs=0.02)
    deviation = np.std(model.oof_predictions_ - targets)
    assert deviation == pytest.approx(np.std(clean.oof_predictions_ - y), rel=0.05)


def test_a_float32_export_of_the_same_rows_is_a_duplicate():
    X, y = make_table()
    both = np.vstack([X, X.astype(np.float32)]), np.append(y, y.astype(np.float32))
    expected = LSSVMRegressorCV().fit(X, y).predict(X)
    assert_allclose(LSSVMRegressorCV().fit(*both).predict(X), expected, atol=1e-4)


@pytest.mark.parametrize(
    "serial", [np.random.default_rng(0).permutation(400), 1.7e9 + np.arange(400) / 3]
)
def test_duplicates_under_new_numbers_are_left_out_together(serial):
    X, y = make_table(d=12)
    once = LSSVMClassifierCV().fit(np.column_stack([X, serial[:200]]), y > 0)
    twice = LSSVMClassifierCV().fit(
        np.column_stack([np.tile(X, (2, 1)), serial]), np.tile(y > 0, 2)
    )
    assert twice.best_score_ == pytest.approx(once.best_score_, abs=0.03)


def test_a_time_column_that_matters_is_not_taken_for_a_serial_number():
    time = np.arange(200.0)
    X, y = np.column_stack([time, time % 2]), time // 50 % 2
    assert LSSVMClassifierCV(scoring="accuracy").fit(X, y).best_score_ > 0.95


def test_small_tight_classes_are_not_duplicates():
    centers, _ = make_table(10)
    X, y = add_jittered_copies(centers, np.arange(10), 0.01, 5)
    assert LSSVMClassifierCV(scoring="accuracy").fit(X, y).best_score_ == 1


def test_near_duplicates_give_noise_columns_no_evidence():
    X, y = make_table(300, 30)
    numbered = np.column_stack([np.tile(X, (2, 1)), np.arange(600)])
    for rows in add_jittered_copies(X, y, 1e-4)[0], numbered:
        selector = PolarizationSelector().fit(rows, np.tile(y, 2))
        assert selector.get_support()[:2].all()
        assert selector.n_features_ <= 4


def test_the_order_of_the_columns_does_not_change_the_ranking():
    X, y = make_table(700, 20)
    order = np.random.default_rng(0).permutation(20)
    plain, moved = (PolarizationSelector().fit(rows, y > 0) for rows in (X, X[:, order]))
    assert_array_equal(moved.get_support(), plain.get_support()[order])
    assert_allclose(moved.scores_, plain.scores_[order], rtol=0.01, atol=0.01)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize(("code", "count"), [(1e12, 1), (-999, 6)])
def test_a_code_for_missing_does_not_erase_its_column(code, count, kernel, container):
    (X, y), (new, truth) = make_table(), make_table(1000, seed=5)
    expected = LSSVMRegressorCV(kernel=kernel).fit(X, y).score(new, truth)
    X[:count, 0] = code
    model = LSSVMRegressorCV(kernel=kernel).fit(container(X), y)
    assert model.score(new, truth) == pytest.approx(expected, abs=0.03)


def test_outliers_that_matter_keep_their_gamma():
    X, noise = make_table(300, 2)
    X[:10, 0] = np.linspace(100, 1000, 10)
    assert LSSVMRegressorCV().fit(X, X[:, 0] + noise).best_score_ > 0.95
