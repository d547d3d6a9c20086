"""Which rows are held out together."""

import numpy as np
import pytest
from scipy import signal, sparse

from lssvm_fast.sampling.groups import find_row_groups
from lssvm_fast.sampling.serial import find_serial_blocks


def assert_same_partition(labels, expected):
    np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("jitter", "target_noise"), [(0, 0), (0, 0.3), (0.01, 0), (0.01, 0.3)])
def test_duplicates_and_replicates_form_groups(jitter, target_noise, container):
    rng = np.random.default_rng(0)
    samples = rng.permutation(np.repeat(np.arange(100), rng.integers(1, 5, 100)))
    X = rng.normal(size=(100, 5))[samples] + jitter * rng.normal(size=(len(samples), 5))
    X[samples == 0, 0] = 9999
    y = rng.normal(size=100)[samples] + target_noise * rng.normal(size=len(samples))
    groups = find_row_groups(container(X), y)
    assert_same_partition(groups.labels, samples)
    assert (groups.observation_counts == 1).all()


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("kind", ["binary", "one_hot"])
def test_rows_that_coincide_by_chance_stay_apart(kind, has_classes):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(400, 6)).astype(float)
    if kind == "one_hot":
        X = np.hstack([np.eye(size)[rng.integers(size, size=400)] for size in (20, 3, 3)])
    y = rng.integers(2, size=400) if has_classes else rng.normal(size=400)
    np.testing.assert_array_equal(find_row_groups(X, y).labels, np.arange(400))


def test_integer_weights_on_a_sparsely_occupied_grid_are_copies():
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(1000, 6)).astype(float)
    groups = find_row_groups(X, rng.integers(2, size=1000), rng.integers(500, 3000, 1000) * 1.0)
    assert np.mean(groups.observation_counts == 1) > 0.9


def test_user_groups_keep_copies_together_and_skip_rows_without_weight():
    X = np.random.default_rng(0).normal(size=(6, 3))
    X[4] = X[1]
    weights = np.array([0, 1, 1, 1, 1, 1.0])
    groups = find_row_groups(X, X[:, 0], weights, np.array(list("aaabbb")))
    assert groups.labels.tolist() == [-1, 1, 1, 3, 1, 3]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_time_series_gets_contiguous_blocks(container):
    X = signal.lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(600, 6)), axis=0)
    blocks = find_serial_blocks(container(X), X[:, 0] + X[:, 1])
    np.testing.assert_array_equal(blocks, np.arange(600) // 60)


@pytest.mark.parametrize("key", ["none", "column", "target", "class"])
@pytest.mark.parametrize("column_count", [1, 2, 10])
def test_sorted_independent_rows_get_no_blocks(key, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1)) + 0.2 * rng.normal(size=(1000, column_count))
    y = X.sum(axis=1)
    y = (y.argsort().argsort() // 10) if key == "class" else y
    order = np.argsort({"none": rng.random(1000), "column": X[:, 0]}.get(key, y), kind="stable")
    assert find_serial_blocks(X[order], y[order]) is None
