import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from lssvm_fast import PolarizationSelector, kernel_polarization
from lssvm_fast.selection import sample, select
from lssvm_fast.selection.task_inference import infer_task


def draw_normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def mark_largest(values, fraction):
    return values > np.quantile(values, 1 - fraction)


def get_top_columns(selector, count):
    return set(np.flatnonzero(selector.ranking_ <= count))


def create_graded_data(n=200, d=8):
    """Three columns of decreasing strength, and noise."""
    X = draw_normal(n, d + 1)
    return X[:, :d].copy(), 3 * X[:, 5] + 2 * X[:, 2] + X[:, 6] + 0.3 * X[:, d]


# Rows, columns, how many matter, and the target as a function of the last columns.
SIGNALS = {
    "xor": (300, 100, 2, lambda x: x[0] * x[1] > 0),
    "xor in a wide table": (200, 2000, 2, lambda x: x[0] * x[1] > 0),
    "parity": (500, 40, 3, lambda x: x[0] * x[1] * x[2] > 0),
    # No single column, pair or triple is related to the target: only kernel alignment finds it.
    "4-parity": (1000, 20, 4, lambda x: x[:4].prod(axis=0) > 0),
    "product": (500, 40, 3, lambda x: x[0] * x[1] * x[2]),
    "shell": (400, 40, 3, lambda x: mark_largest(np.sum(x[:3] ** 2, axis=0), 0.5)),
    "radius": (400, 40, 3, lambda x: np.sum(x[:3] ** 2, axis=0)),
    "minority": (600, 20, 3, lambda x: mark_largest(np.sum(x[:3] ** 2, axis=0), 0.1)),
    "1% minority": (1500, 20, 2, lambda x: mark_largest(x[0] + x[1], 0.01)),
    "masked interaction": (500, 40, 3, lambda x: 5 * x[0] + x[1] * x[2]),
    "masked interaction, classes": (500, 40, 3, lambda x: 2 * x[0] + x[1] * x[2] > 0),
    "ripple": (500, 30, 2, lambda x: np.sin(3 * x[0]) + np.cos(4 * x[1])),
    "four classes": (300, 30, 3, lambda x: 2 * (x[0] > 0) + (x[1] * x[2] > 0)),
    "two outputs": (300, 30, 3, lambda x: np.column_stack([1e6 * x[0], x[1] * x[2]])),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_the_true_columns_come_first_and_are_kept(name):
    n, d, count, signal = SIGNALS[name]
    X = draw_normal(n, d)
    selector = PolarizationSelector().fit(X, signal(X.T[::-1]))
    assert get_top_columns(selector, count) == set(range(d - count, d))
    assert count <= selector.n_features_ <= count + 2


def test_a_near_duplicate_comes_after_new_information_and_before_noise():
    X, y = create_graded_data(400, 20)
    X[:, 0] = X[:, 5] + 0.3 * X[:, 0]
    order = PolarizationSelector(1).fit(X, y).ranking_.argsort()
    assert order[:4].tolist() == [5, 2, 6, 0]


def test_the_fitted_attributes_agree():
    X, y = create_graded_data()
    selector = PolarizationSelector().fit(X, y)
    order, curve = selector.ranking_.argsort(), selector.curve_
    assert sorted(selector.ranking_) == list(range(1, 9))
    assert order[:3].tolist() == np.argsort(-selector.scores_)[:3].tolist() == [5, 2, 6]
    assert selector.scores_.min() >= 0
    assert_array_equal(selector.transform(X), X[:, [2, 5, 6]])
    assert curve["scoring"] == "r2"
    assert curve["n_features"][curve["score"].argmax()] == 3
    assert curve["score"][0] == pytest.approx(9 / 14, abs=0.1)
    assert not hasattr(selector.set_params(n_features_to_select=2).fit(X, y), "curve_")


@pytest.mark.filterwarnings("ignore:The classic method stopped")
@pytest.mark.parametrize("method", ["alignment", "classic"])
def test_gamma_is_in_the_units_of_the_table(method):
    X, y = create_graded_data()
    X *= np.logspace(-3, 3, 8)
    gamma = PolarizationSelector(1, method=method).fit(X, y > 0).gamma_
    learned, uniform = (
        kernel_polarization(X, y > 0, gamma, criterion="alignment")[0]
        for gamma in (gamma, "per_feature")
    )
    assert learned > 1.2 * uniform


def test_random_labels_give_low_scores_and_a_curve_near_chance():
    with pytest.warns(UserWarning, match="No column of X predicts y"):
        selector = PolarizationSelector().fit(draw_normal(400, 30), np.arange(400) % 2)
    assert selector.scores_.max() < 4
    assert selector.curve_["score"].max() < 0.6


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", ["auto", 7])
def test_an_unrelated_target_keeps_almost_nothing_and_warns(count, seed):
    with pytest.warns(UserWarning, match="No column of X predicts y"):
        selector = PolarizationSelector(count).fit(draw_normal(100, 400, seed), np.arange(100) % 2)
    assert selector.n_features_ <= 5 if count == "auto" else selector.n_features_ == count


def test_a_duplicate_column_has_the_same_score_but_a_worse_rank():
    X, y = create_graded_data(400)
    X[:, 0] = -X[:, 5]
    selector = PolarizationSelector().fit(X, y)
    assert selector.scores_[0] == pytest.approx(selector.scores_[5], rel=1e-3)
    assert selector.scores_[0] > selector.scores_[2] > selector.scores_[6]
    assert sorted(selector.ranking_[[0, 5]]) == [1, 4]


@pytest.mark.filterwarnings("error")
def test_auto_keeps_many_weak_columns():
    X = draw_normal(300, 41)
    assert PolarizationSelector().fit(X[:, :40], X.sum(axis=1) > 0).n_features_ >= 32


@pytest.mark.parametrize("method", ["alignment", "classic"])
def test_units_offsets_and_row_order_change_nothing(method):
    X, y = create_graded_data()
    expected = PolarizationSelector(method=method).fit(X, y)
    shuffle = np.random.default_rng(0).permutation(len(X))
    other = X * [5000, 1, 0.001, 1, 1, 60, 1, 1] + [0, 0, 0, 0, 0, 1.7e9, 0, 1e6]
    actual = PolarizationSelector(method=method).fit(other[shuffle], 1e6 * y[shuffle] + 1000)
    assert_array_equal(actual.ranking_, expected.ranking_)
    assert actual.n_features_ == expected.n_features_


@pytest.mark.parametrize("max_rows", [150, 1000])
def test_row_order_changes_nothing_with_near_duplicates_or_sampling(max_rows, monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", max_rows)
    X, y = create_graded_data(300)
    X[:60] = X[60:120] + 0.001 * X[:60]
    y[:60] = y[60:120] + 0.1 * draw_normal(60, 1)[:, 0]
    expected = PolarizationSelector().fit(X, y)
    for seed in range(2):
        order = np.random.default_rng(seed).permutation(len(X))
        actual = PolarizationSelector().fit(X[order], y[order])
        assert_array_equal(actual.ranking_, expected.ranking_)
        assert_allclose(actual.scores_, expected.scores_)


def test_replicates_with_noisy_targets_give_noise_columns_no_evidence():
    X, y = create_graded_data(100, 20)
    selector = PolarizationSelector().fit(
        X.repeat(5, 0), y.repeat(5) + draw_normal(500, 1, 1)[:, 0]
    )
    assert np.delete(selector.scores_, [2, 5, 6]).max() < 3.5


@pytest.mark.parametrize("sentinel_count", [1, 60])
def test_a_sentinel_value_hides_neither_its_column_nor_its_gamma(sentinel_count):
    X, y = create_graded_data(400)
    expected = PolarizationSelector().fit(X, y)
    X[:sentinel_count, 5] = 9999
    actual = PolarizationSelector().fit(X, y)
    assert_array_equal(actual.get_support(), expected.get_support())
    assert actual.gamma_[5] > 0.1 * expected.gamma_[5]


def test_a_column_that_is_constant_up_to_rounding_ranks_last():
    X, y = create_graded_data()
    X[:, 0] = 0.3 + 4 * np.spacing(0.3) * np.sign(y)
    assert PolarizationSelector().fit(X, y).ranking_[0] == 8


def test_an_outlier_in_a_column_or_the_target_changes_nothing():
    X, y = create_graded_data()
    X[7, 5], y[9] = 1e12, -1e9
    selector = PolarizationSelector().fit(X, y)
    assert selector.get_support(indices=True).tolist() == [2, 5, 6]


@pytest.mark.parametrize("method", ["alignment", "classic"])
def test_integer_weights_are_repeated_rows(method):
    X, y = create_graded_data(120)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    X[weights == 0, 0] = 1e9
    weighted = PolarizationSelector(method=method).fit(X, y > 0, weights)
    repeated = PolarizationSelector(method=method).fit(X.repeat(weights, 0), y.repeat(weights) > 0)
    assert_array_equal(weighted.ranking_, repeated.ranking_)
    assert_allclose(weighted.scores_, repeated.scores_)
    assert_allclose(weighted.curve_["error"], repeated.curve_["error"])


def test_weights_decide_between_two_signals():
    X = draw_normal(400, 6)
    is_early = np.arange(400) < 200
    y = np.where(is_early, X[:, 1], X[:, 4])
    for rows, column in (is_early, 1), (~is_early, 4):
        assert get_top_columns(PolarizationSelector(1).fit(X, y, np.where(rows, 1, 0.05)), 1) == {
            column
        }


def test_duplicate_rows_add_no_evidence():
    X, y = create_graded_data()
    once = PolarizationSelector().fit(X, y)
    twice = PolarizationSelector().fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert_allclose(twice.scores_, once.scores_)
    assert_allclose(twice.curve_["score"], once.curve_["score"])


def test_rows_that_coincide_by_chance_are_evidence():
    X = draw_normal(600, 5) > 0
    y = X[:, 1] ^ X[:, 3] ^ (X[:, 4] & (draw_normal(600, 1, seed=1)[:, 0] > 0.5))
    selector = PolarizationSelector().fit(X[:, :4], y)
    assert selector.get_support(indices=True).tolist() == [1, 3]


@pytest.mark.parametrize("method", ["alignment", "classic"])
@pytest.mark.parametrize("count", [1, 4, 8])
def test_constant_columns_come_last_and_the_count_is_exact(method, count):
    X, y = create_graded_data()
    X[:, 0], X[:, 3], X[:, 1] = 0.1, 1e9, X[:, 5]
    selector = PolarizationSelector(count, method=method).fit(X, y > 0)
    assert selector.transform(X).shape[1] == count
    assert selector.ranking_[[0, 3]].tolist() == [7, 8]
    assert not selector.gamma_[[0, 3]].any()


def test_integer_prices_are_a_regression_target():
    X, y = create_graded_data()
    selector = PolarizationSelector().fit(X, np.round(1000 * y).astype(int))
    assert selector.task_ == "regression"
    assert get_top_columns(selector, 3) == {2, 5, 6}


def test_ages_are_a_regression_target():
    X = draw_normal(600, 4)
    ages = np.minimum(np.round(50 + 9 * X[:, 2]), 70).astype(int)  # the oldest are "70 or over"
    assert PolarizationSelector(1).fit(X, ages).task_ == "regression"


@pytest.mark.parametrize("class_count", [12, 60])
def test_long_tailed_codes_are_classes_if_their_order_has_no_meaning(class_count):
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, class_count + 1)
    y = rng.choice(class_count, 500, p=frequencies / frequencies.sum())
    noise = draw_normal(500, 6, seed=1)
    assert infer_task(y, 500) == "regression"  # from y alone
    unordered = noise + draw_normal(class_count, 6)[y]
    assert PolarizationSelector(1).fit(unordered, y).task_ == "classification"
    assert PolarizationSelector(1, task="regression").fit(unordered, y).task_ == "regression"
    ordered = noise + np.column_stack([y, np.log1p(y), y > 5, y == 0, (y - 4) ** 2 / 20, -y])
    assert PolarizationSelector(1).fit(ordered, y).task_ == "regression"


def test_many_classes_and_a_class_of_one_row():
    X = draw_normal(900, 6)
    labels = np.char.add("c", (X[:, 4].argsort().argsort() // 10).astype(str))
    labels[0] = "z"
    assert get_top_columns(PolarizationSelector().fit(X, labels), 1) == {4}


@pytest.mark.parametrize("method", ["alignment", "classic"])
@pytest.mark.filterwarnings("ignore:No column of X")
@pytest.mark.parametrize("y", [[0, 1], [0.5, 1.5]])
def test_two_rows_are_enough(method, y):
    selector = PolarizationSelector(method=method).fit([[3, 0], [3, 1]], y)
    assert selector.get_support().tolist() == [False, True]


def test_a_rare_class_survives_sampling(monkeypatch):
    monkeypatch.setattr(sample, "MAX_ROWS", 500)
    X = draw_normal(40_000, 10)
    y = mark_largest(X[:, 3] * X[:, 8], 0.002)
    runs = [PolarizationSelector(2, random_state=seed).fit(X, y) for seed in (None, None, 5)]
    assert all(get_top_columns(run, 2) == {3, 8} for run in runs)
    assert_array_equal(runs[0].scores_, runs[1].scores_)
    assert (runs[0].scores_ != runs[2].scores_).any()


@pytest.mark.parametrize("shape", [(700, 60), (2100, 20)])
def test_the_thread_count_does_not_change_the_ranking(shape):
    X, y = create_graded_data(*shape)
    expected = PolarizationSelector(n_threads=1).fit(X, y)
    actual = PolarizationSelector(n_threads=5).fit(X, y)
    assert_array_equal(actual.ranking_, expected.ranking_)
    assert_allclose(actual.scores_, expected.scores_, rtol=1e-9)
    assert actual.n_features_ == expected.n_features_


def test_sparse_input_gives_the_dense_result_and_stays_sparse():
    X, _ = create_graded_data()
    X[X < 0.5] = 0
    y = X[:, 1] - X[:, 4]
    dense, actual = (PolarizationSelector().fit(table, y) for table in (X, sparse.csc_array(X)))
    assert_array_equal(actual.ranking_, dense.ranking_)
    assert_array_equal(actual.transform(sparse.csr_array(X)).toarray(), X[:, [1, 4]])


def test_rare_words_are_found_in_a_table_too_large_to_sample_well(monkeypatch):
    monkeypatch.setattr(select, "MAX_FEATURES", 200)
    monkeypatch.setattr(sample, "MAX_ELEMENTS", 200 * 600)
    rng = np.random.default_rng(0)
    indices = rng.integers(20_000, size=200_000), rng.integers(3000, size=200_000)
    X = sparse.csr_array((np.ones(200_000), indices))
    selector = PolarizationSelector().fit(X, X[:, 2990:].sum(axis=1) > 0)
    assert selector.get_support(indices=True).tolist() == list(range(2990, 3000))
    assert sorted(selector.ranking_) == list(range(1, 3001))


def test_sample_weight_is_routed_through_a_pipeline():
    X = draw_normal(200, 4)
    is_early = np.arange(200) < 80
    y = np.where(is_early, X[:, 1], X[:, 3])
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(PolarizationSelector(1).set_fit_request(sample_weight=True))
        assert_array_equal(pipeline.fit_transform(X, y, sample_weight=is_early), X[:, [1]])


def test_column_names_are_checked_before_values():
    X, y = create_graded_data()
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    selector = PolarizationSelector(2).fit(frame, y)
    with pytest.raises(ValueError, match="Feature names unseen at fit time"):
        selector.transform(frame.rename(columns={"a": "z"}).assign(b=np.inf))


def test_frames_keep_their_names():
    X, y = create_graded_data()
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    selector = PolarizationSelector().set_output(transform="pandas")
    pd.testing.assert_frame_equal(selector.fit_transform(frame, y), frame[["c", "f", "g"]])
    with pytest.raises(ValueError, match="order"):
        selector.transform(frame.iloc[:, ::-1])


def test_the_classic_method_follows_the_paper():
    X, y = load_wine(return_X_y=True)
    scaled = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    squared_differences, signs = (scaled[:, None] - scaled) ** 2, np.where(y[:, None] == y, 1, -1)
    gamma = np.ones(13)
    for _ in range(60):
        gradient = -np.einsum(
            "ij,ijm->m", signs * np.exp(-squared_differences @ gamma), squared_differences
        ) / len(X)
        gamma = np.maximum(gamma + 0.05 * gradient, 0)
    with pytest.warns(ConvergenceWarning, match="max_iter=60"):
        selector = PolarizationSelector(3, method="classic", max_iter=60).fit(X, y)
    assert (selector.n_iter_, selector.converged_) == (60, False)
    assert_allclose(selector.scores_, gamma, atol=1e-9)
    assert_allclose(selector.gamma_ * np.ptp(X, axis=0) ** 2, gamma, atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_the_classic_method_breaks_ties_by_when_gamma_reached_zero():
    X, y = load_iris(return_X_y=True)
    X, y = np.column_stack([X, draw_normal(150, 3)])[50:], y[50:]
    selector = PolarizationSelector(1, method="classic").fit(X, y)
    assert selector.converged_
    assert np.sum(selector.scores_ == 0) >= 3
    mirrored = PolarizationSelector(1, method="classic").fit(X[:, ::-1], y)
    assert_array_equal(mirrored.ranking_[::-1], selector.ranking_)


def test_the_classic_method_warns_when_it_stops_at_the_first_step():
    X, y = create_graded_data(50, 1000)
    with pytest.warns(ConvergenceWarning, match="first step"):
        PolarizationSelector(1, method="classic").fit(X, y)


@pytest.mark.parametrize(
    ("parameters", "change", "message"),
    [
        ({"n_features_to_select": 9}, {}, "only 8 feature"),
        ({"n_features_to_select": 0}, {}, "n_features_to_select"),
        ({"n_features_to_select": 0.5}, {}, "n_features_to_select"),
        ({"n_features_to_select": "all"}, {}, "n_features_to_select"),
        ({"method": "best"}, {}, "method"),
        ({"task": "ranking"}, {}, "task"),
        ({"max_iter": 0}, {}, "max_iter"),
        ({}, {"y": np.zeros(200, int)}, "one class"),
        ({}, {"y": np.full(200, 0.5)}, "y is constant"),
        ({}, {"y": np.arange(200).astype(str)}, "distinct labels"),
        ({}, {"X": np.ones((200, 8))}, "Every column"),
        ({}, {"sample_weight": np.zeros(200)}, "zero for every row"),
    ],
)
def test_bad_input_is_named(parameters, change, message):
    X, y = create_graded_data()
    with pytest.raises(ValueError, match=message):
        PolarizationSelector(**parameters).fit(**{"X": X, "y": y, **change})
