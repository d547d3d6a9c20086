"""The priority sampler."""

import numpy as np
import pytest
from scipy import sparse, stats

from lssvm_fast.sampling.priority import (
    compute_row_keys,
    sample_by_priority,
    sample_rows,
    select_candidates,
)


@pytest.mark.parametrize("level_count", [2, 1000])
def test_keys_are_uniform_and_ignore_order_and_storage(level_count):
    rng = np.random.default_rng(0)
    X = rng.integers(level_count, size=(3000, 3)).astype(float)
    keys = compute_row_keys(X, seed=4)
    assert stats.kstest(keys, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(keys, compute_row_keys(X, seed=5))[0, 1]) < 0.08
    shuffled = rng.permutation(X)
    shuffled_keys = compute_row_keys(sparse.csr_array(shuffled), seed=4)
    np.testing.assert_array_equal(shuffled[shuffled_keys.argsort()], X[keys.argsort()])


def test_sample_is_unbiased_and_rare_classes_keep_their_quota():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    codes = np.repeat([0, 1, 2], [1950, 45, 5])
    weights = rng.exponential(size=2000) * (np.arange(2000) > 9)
    totals = []
    for seed in range(200):
        indices, kept_weights, _ = sample_rows(X, 120, codes, weights, seed)
        assert indices.min() > 9
        assert (np.bincount(codes[indices]) >= [100, 10, 5]).all()
        totals.append(np.bincount(codes[indices], kept_weights))
    np.testing.assert_allclose(np.mean(totals, axis=0), np.bincount(codes, weights), rtol=0.05)


def test_candidates_of_chunks_give_the_sample_of_the_whole_table():
    rng = np.random.default_rng(0)
    priorities = 1 / rng.random(3000)
    codes = rng.choice(3, 3000, p=[0.97, 0.02, 0.01])
    chunks = np.array_split(np.arange(3000), 4)
    pooled = np.concatenate([c[select_candidates(priorities[c], 100, codes[c])] for c in chunks])
    expected = sample_by_priority(priorities, 100, None, codes)
    sample = sample_by_priority(priorities[pooled], 100, None, codes[pooled])
    np.testing.assert_array_equal(pooled[sample.indices], expected.indices)
    np.testing.assert_array_equal(sample.weights, expected.weights)
