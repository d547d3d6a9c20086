"""Intervals and novelty p-values against distributions whose quantiles are known."""

import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from memory_usage import measure_peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import lssvm_fast
from lssvm_fast import LSSVMClassifierCV, LSSVMRegressor, LSSVMRegressorCV
from lssvm_fast.uncertainty.conformal import ConformalScores
from lssvm_fast.uncertainty.intervals import IntervalModel
from lssvm_fast.uncertainty.neighbors import ReferenceSet
from lssvm_fast.uncertainty.novelty import LeverageModel, NoveltyDetector


def compute_coverage(bounds, targets):
    return np.mean((bounds[..., 0] <= targets) & (targets <= bounds[..., 1]))


def compute_bounds(X, residuals, queries, coverage=0.9, groups=None):
    """Bound targets whose prediction is 0."""
    predictions = np.zeros((len(X), 1))
    reference = ReferenceSet.create(X, groups=groups)
    model = IntervalModel(reference, predictions, residuals[:, None], np.array([-np.inf]))
    return model.compute_bounds(queries, np.zeros((len(queries), 1)), coverage)[:, 0]


def make_prices(row_count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, 3))
    return X, np.exp(10 + X @ [0.6, 0.3, 0] + 0.25 * random.normal(size=row_count))


def test_conformal_quantiles_and_pvalues_are_order_statistics():
    scores = ConformalScores.from_scores(np.arange(19.0, 0, -1)[:, None], np.ones(19))
    assert [scores.compute_quantiles(level)[0] for level in (0.9, 0.95, 0.96)] == [18, 19, np.inf]
    assert_allclose(scores.compute_pvalues(np.array([0, 19, 19.5])), [1, 2 / 20, 1 / 20])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_neighbors_are_the_nearest_rows_of_other_groups(convert):
    X = sparse.random_array((90, 200), density=0.05, rng=0).toarray()
    groups = np.arange(90) // 3
    distances = cdist(X, X, "sqeuclidean")
    distances[groups[:, None] == groups] = np.inf
    reference = ReferenceSet.create(convert(X), groups=groups)
    found = reference.map_neighbors(lambda _, neighbors: neighbors.squared_distances, 5)
    assert_allclose(found, np.sort(distances)[:, :5])


def test_widths_follow_the_noise_and_its_skew():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (2000, 2))
    noise = stats.gamma(2, loc=-2)
    residuals = np.exp(X[:, 0]) * noise.rvs(2000, random_state=random)
    queries = np.array([[-0.7, 0], [0, 0.3], [0.7, -0.3]])
    expected = np.exp(queries[:, :1]) * noise.ppf([0.05, 0.95])
    assert_allclose(compute_bounds(X, residuals, queries), expected, rtol=0.2)


@pytest.mark.parametrize("row_count", [20, 60, 200])
def test_coverage_holds_on_average_with_few_rows(row_count):
    random = np.random.default_rng(row_count)
    coverages = []
    for _ in range(30):
        X = random.normal(size=(row_count + 200, 10))
        residuals = np.exp(0.5 * X[:, 0]) * random.normal(size=len(X))
        bounds = compute_bounds(X[200:], residuals[200:], X[:200])
        coverages.append(compute_coverage(bounds, residuals[:200]))
    assert 0.875 < np.mean(coverages) < 0.93


def test_one_gross_residual_barely_changes_the_intervals():
    random = np.random.default_rng(0)
    X, residuals = random.normal(size=(500, 2)), random.normal(size=500)
    corrupted = np.append(1e9, residuals[1:])
    expected = compute_bounds(X, residuals, X[1:50])
    assert_allclose(compute_bounds(X, corrupted, X[1:50]), expected, rtol=0.25)


def test_prices_are_covered_at_every_level_and_never_negative():
    X, y = make_prices(4200)
    model = LSSVMRegressorCV().fit(X[:1200], y[:1200])
    predictions, bounds = model.predict(X[1200:]), model.predict_interval(X[1200:])
    for fifth in np.array_split(predictions.argsort(), 5):
        assert 0.83 < compute_coverage(bounds[fifth], y[1200:][fifth]) < 0.96
    assert bounds.min() >= 0
    assert compute_coverage(bounds, np.maximum(predictions, 0)) == 1
    wider = model.predict_interval(X[1200:], coverage=0.99)
    assert (wider[:, 0] <= bounds[:, 0]).all()
    assert (wider[:, 1] > bounds[:, 1]).all()


@pytest.mark.parametrize("options", [{}, {"cv": 3}, {"n_landmarks": 60}])
def test_intervals_are_wide_beyond_the_training_range(options):
    random = np.random.default_rng(0)
    X = np.append(random.uniform(0, 20, 300), np.linspace(24, 40, 100))[:, None]
    y = np.sin(2 * X[:, 0]) + 0.05 * random.normal(size=400)
    model = LSSVMRegressorCV(**options).fit(X[:300], y[:300])
    assert compute_coverage(model.predict_interval(X[300:]), y[300:]) > 0.8
    assert np.median(np.diff(model.predict_interval(X[:300]))) < 0.25


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
def test_each_output_is_covered_and_survives_saving(tmp_path, kernel):
    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 3))
    y = X[:, :2] * [1, 1e4] + random.normal(size=(1300, 2)) * [0.1, 1e4]
    X = np.exp(-0.2 * cdist(X, X[:300], "sqeuclidean")) if kernel == "precomputed" else X
    model = LSSVMRegressorCV(kernel=kernel).fit(X[:300], y[:300])
    bounds, pvalues = model.predict_interval(X[300:]), model.predict_novelty(X[300:])
    for output in range(2):
        assert 0.85 < compute_coverage(bounds[:, output], y[300:, output]) < 0.95
    assert np.mean(pvalues < 0.05) < 0.08
    lssvm_fast.save(model, tmp_path / "model.npz")
    for restored in (lssvm_fast.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert_allclose(restored.predict_interval(X[300:320]), bounds[:20], rtol=1e-6)
        assert_array_equal(restored.predict_novelty(X[300:320]), pvalues[:20])
        assert_array_equal(restored.oof_predictions_, model.oof_predictions_)


def test_units_and_containers_do_not_change_the_intervals():
    X, y = make_prices(260)
    options = {"Cs": [10], "gammas": ["per_feature"]}
    model = LSSVMRegressorCV(**options).fit(X[:200], y[:200])
    expected = model.predict_interval(X[200:])
    assert_allclose(model.predict_interval(sparse.csr_array(X[200:])), expected)
    assert_allclose(model.predict_interval(da.from_array(X[200:], (25, 3))).compute(), expected)
    frame = pd.DataFrame(X * [1e6, 1, 1e-3] + [1.7e9, 0, 0], columns=["time", "b", "c"])
    rescaled = LSSVMRegressorCV(**options).fit(frame[:200], 1e-9 * y[:200])
    assert_allclose(1e9 * rescaled.predict_interval(frame[200:]), expected, rtol=1e-3)


def test_coverage_holds_where_rows_repeat_with_different_targets():
    random = np.random.default_rng(0)
    X = random.integers(0, 3, (4000, 2)).astype(float)
    y = X[:, 0] + (1 + X[:, 1]) * random.normal(size=4000)
    bounds = LSSVMRegressorCV().fit(X[:1000], y[:1000]).predict_interval(X[1000:])
    for level in range(3):
        is_level = X[1000:, 1] == level
        assert 0.85 < compute_coverage(bounds[is_level], y[1000:][is_level]) < 0.95


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_new_rows_with_rare_columns_are_not_novel(kernel):
    X = sparse.random_array((500, 3000), density=0.01, rng=0, format="csr")
    model = LSSVMRegressorCV(kernel=kernel).fit(X[:300], X[:300].sum(axis=1))
    assert np.mean(model.predict_novelty(X[300:]) < 0.05) < 0.08


def test_a_constant_target_and_a_sentinel_give_finite_results():
    X, _ = make_prices(50)
    model = LSSVMRegressorCV().fit(X, np.full(50, 3.0))
    assert_allclose(model.predict_interval(X[:2]), 3)
    assert np.isfinite(model.predict_interval([[1e30, 0, 0]])).all()
    assert model.predict_novelty([[1e30, 0, 0]]) == pytest.approx(1 / 51)


def test_many_queries_take_memory_for_the_output_only():
    X, y = make_prices(100_000)
    model = LSSVMRegressorCV([10], gammas=[0.2], n_threads=2).fit(X[:300], y[:300])
    output_bytes = 16 * len(X)
    assert measure_peak_bytes(model.predict_interval, X) < output_bytes + 7e6
    # One thread makes the peak repeatable. Beyond the output, a row adds less than one float64.
    model.set_params(n_threads=1)
    small, large = (measure_peak_bytes(model.predict_interval, X[:n]) for n in (20_000, 100_000))
    assert (large - small) / 80_000 < 16 + 4


def test_a_format_1_model_keeps_its_constant_width_and_names_what_it_lacks():
    model = lssvm_fast.load(Path(__file__).parents[1] / "fixtures/format-1/regressor_cv.npz")
    X, _ = make_prices(5)
    assert np.ptp(np.diff(pickle.loads(pickle.dumps(model)).predict_interval(X))) < 1e-12
    with pytest.raises(ValueError, match="format 1"):
        model.predict_novelty(X)
    with pytest.raises(ValueError, match="format 1"):
        model.predict(X, return_std=True)


def test_pvalues_of_ordinary_rows_are_uniform_despite_replicates():
    random = np.random.default_rng(0)
    X = random.normal(size=(1400, 4))
    replicates = X[:400].repeat(3, axis=0) + 1e-3 * random.normal(size=(1200, 4))
    reference = ReferenceSet.create(replicates, groups=np.arange(1200) // 3)
    pvalues = NoveltyDetector(reference).compute_pvalues(X[400:])
    assert stats.kstest(pvalues, "uniform").statistic < 0.08


def test_rows_off_the_manifold_are_novel_in_dense_and_sparse_form():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2)) @ random.normal(size=(2, 200))
    queries = np.vstack([X[200:], X[200:] + 0.3 * random.normal(size=(100, 200))])
    pvalues = NoveltyDetector(ReferenceSet.create(X[:200])).compute_pvalues(queries)
    assert np.mean(pvalues[:100] < 0.05) < 0.1
    assert (pvalues[100:] < 0.05).all()
    detector = NoveltyDetector(ReferenceSet.create(sparse.csr_array(X[:200])))
    assert_allclose(detector.compute_pvalues(queries), pvalues)


@pytest.mark.parametrize("channel_count", [100, 700])
def test_faulty_spectra_are_novel(channel_count):
    random = np.random.default_rng(0)
    bands = np.exp(-(((np.linspace(0, 7, channel_count) - np.arange(8)[:, None]) / 1.2) ** 2))
    X = random.normal(size=(400, 8)) @ bands + 1e-4 * random.normal(size=(400, channel_count))
    detector, ordinary = NoveltyDetector(ReferenceSet.create(X[:200])), X[200:]
    assert np.mean(detector.compute_pvalues(ordinary) < 0.05) <= 0.07
    spiked = ordinary + 0.2 * np.eye(channel_count)[50]
    assert (detector.compute_pvalues(spiked) < 0.01).all()
    shifted = np.column_stack([ordinary[:, 3:], ordinary[:, [-1, -1, -1]]])
    assert np.mean(detector.compute_pvalues(shifted) < 0.01) > 0.9


@pytest.mark.parametrize(("row_count", "column_count"), [(20, 3), (25, 30), (40, 40)])
def test_few_reference_rows_keep_the_false_positive_rate(row_count, column_count):
    samples = np.random.default_rng(0).standard_t(5, (100, row_count + 100, column_count))
    pvalues = [
        NoveltyDetector(ReferenceSet.create(X[:row_count])).compute_pvalues(X[row_count:])
        for X in samples
    ]
    assert 0.02 < np.mean(np.array(pvalues) < 0.05) < 0.06


@pytest.mark.parametrize("column_count", [4, 50])
def test_held_out_leverages_are_those_of_refits(column_count):
    random = np.random.default_rng(0)
    X, groups = random.normal(size=(30, column_count)), random.integers(12, size=30)
    reference = ReferenceSet.create(X, groups=groups)
    expected = []
    for row, group in zip(X, groups, strict=True):
        others = X[groups != group]
        scatter = len(others) * np.cov(others.T, ddof=0)
        scatter += 1e-6 * reference.radius**2 * np.eye(column_count)
        difference = row - others.mean(axis=0)
        expected.append(1 / len(others) + difference @ np.linalg.solve(scatter, difference))
    leverages = LeverageModel.fit(reference).compute_held_out_leverages(reference)
    assert_allclose(leverages, expected, rtol=1e-5)


def test_novelty_ignores_a_column_without_gamma():
    X, y = make_prices(200)
    model = LSSVMClassifierCV(gammas=[[1, 1, 0]]).fit(X, y > np.median(y))
    ordinary, ignored, novel = model.predict_novelty([[0, 0, 0], [0, 0, 50], [0, 50, 0]])
    assert ordinary == ignored > 0.1 > 0.01 > novel


def test_out_of_fold_predictions_are_those_of_refits():
    X, y = make_prices(40)
    weights = np.append(0, np.ones(39))
    model = LSSVMRegressorCV([10], gammas=[0.2]).fit(X, y, weights)
    refit = LSSVMRegressor(10, gamma=0.2).fit(X[2:], y[2:])
    assert np.isnan(model.oof_predictions_[0])
    assert model.oof_predictions_[1] == pytest.approx(refit.predict(X[1:2])[0], rel=1e-4)


def test_out_of_fold_probabilities_find_a_wrong_label():
    codes = np.arange(150) % 3
    X = 4 * np.eye(3)[codes] + np.random.default_rng(0).normal(size=(150, 3)) / 2
    codes[7] = 0
    probabilities = LSSVMClassifierCV().fit(X, codes).oof_predictions_
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[np.arange(150), codes].argmin() == 7
