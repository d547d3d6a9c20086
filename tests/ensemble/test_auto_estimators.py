"""The Auto estimators, as users call them, against known generating functions."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.callback import FitCallback
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import TimeSeriesSplit

from lssvm_fast import AutoLSSVMClassifier, AutoLSSVMRegressor, load, save
from lssvm_fast.ensemble import clustered_kernel

TRAIN, TEST = slice(500), slice(500, None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_frame(rng, row_count=2000):
    """Return a raw table, and a signal that depends on its first three columns."""
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, row_count),
            "plan": rng.choice(["basic", "plus", "premium"], row_count),
            "age": np.where(rng.random(row_count) < 0.1, np.nan, rng.integers(18, 80, row_count)),
            "noise": rng.normal(size=row_count),
            "region": rng.choice(list("abcdef"), row_count),
            "id": [f"customer-{index}" for index in range(row_count)],
            "row": np.arange(row_count),
        }
    )
    slopes = np.where(frame.plan == "premium", 2, 0.5)
    return frame, slopes * (np.log(frame.income.to_numpy()) - 10) + 2.0 * (
        frame.age > 60
    ).to_numpy()


def compute_coverage(model, X, y):
    lower, upper = model.predict_interval(X, coverage=0.9).T
    return np.mean((lower <= y) & (y <= upper))


def test_regressor_on_a_raw_table(rng):
    frame, signal = create_frame(rng)
    y = signal + 0.3 * rng.normal(size=len(signal))
    model = AutoLSSVMRegressor().fit(frame[TRAIN], y[TRAIN])
    score = model.score(frame[TEST], y[TEST])
    assert score > r2_score(y[TEST], signal[TEST]) - 0.025
    assert model.best_score_ == pytest.approx(r2_score(y[TRAIN], model.oof_predictions_))
    assert model.best_score_ == pytest.approx(score, abs=0.03)
    assert 0.86 < compute_coverage(model, frame[TEST], y[TEST]) < 0.95
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[:3].min() > 5 * model.feature_importances_[3:].max()
    assert np.mean(model.predict_novelty(frame[TEST].assign(row=250)) < 0.05) < 0.08
    assert (model.predict_novelty(frame[:20].assign(income=1e9)) < 0.05).all()
    from_polars = model.predict(pl.from_pandas(frame[:5]))
    assert from_polars == pytest.approx(model.predict(frame)[:5], abs=1e-9)


def test_probabilities_are_close_to_the_true_ones(rng):
    frame, signal = create_frame(rng)
    truth = expit(2 * signal - 1)
    y = np.where(rng.random(len(truth)) < truth, "yes", "no")
    model = AutoLSSVMClassifier().fit(frame[TRAIN], y[TRAIN])
    probabilities = model.predict_proba(frame[TEST])
    assert log_loss(y[TEST], probabilities) < log_loss(y[TEST], truth[TEST]) + 0.05
    assert (model.classes_[probabilities.argmax(axis=1)] == model.predict(frame[TEST])).all()


def test_random_labels_score_at_chance(rng):
    X, y = rng.normal(size=(300, 30)), rng.integers(0, 2, 300)
    assert log_loss(y, AutoLSSVMClassifier().fit(X, y).oof_predictions_) > 0.67
    assert AutoLSSVMRegressor().fit(X, rng.normal(size=300)).best_score_ < 0.03


@pytest.mark.parametrize("class_count", [4, 25])
def test_several_classes(class_count, rng):
    y = np.arange(1000) % class_count
    X = 3 * rng.normal(size=(class_count, 8))[y] + rng.normal(size=(1000, 8))
    probabilities = AutoLSSVMClassifier().fit(X[:300], y[:300]).predict_proba(X[300:])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert log_loss(y[300:], probabilities) < 0.2


def test_balanced_class_weights_move_the_boundary(rng):
    y = rng.random(600) < 0.1
    X = rng.normal(size=(600, 2)) + np.outer(2 * y - 1, [1, 0])
    balanced = AutoLSSVMClassifier(class_weight="balanced").fit(X, y)
    assert balanced.predict_proba([[0, 0]])[0, 1] == pytest.approx(0.5, abs=0.2)


def test_row_order_thread_count_and_weights_do_not_change_the_model(rng):
    X = rng.normal(size=(120, 3))
    y = X[:, 0] * X[:, 1] > 0.3 * rng.normal(size=120)
    weights = rng.integers(0, 4, 120)
    expected = AutoLSSVMClassifier(n_threads=1).fit(X, y, weights).predict_proba(X)
    rows = rng.permutation(np.repeat(np.arange(120), weights))
    repeated = AutoLSSVMClassifier(n_threads=3).fit(X[rows], y[rows])
    assert repeated.predict_proba(X) == pytest.approx(expected, abs=1e-9)


def test_replicates_do_not_inflate_the_score(rng):
    X = rng.normal(size=(2000, 4))
    y = X[:, 0] + X[:, 1] + rng.normal(size=2000)
    noisy = np.repeat(y[:160], 3) + 0.1 * rng.normal(size=480)
    model = AutoLSSVMRegressor().fit(np.repeat(X[:160], 3, axis=0), noisy)
    assert model.cv_strategy_ == "duplicates"
    assert model.score(X[160:], y[160:]) > 0.58
    assert model.best_score_ < 0.75
    assert compute_coverage(model, X[160:], y[160:]) > 0.83


def test_groups_are_held_out_whole(rng):
    groups = np.arange(480) // 12
    X = rng.normal(size=(40, 4))[groups] + 0.3 * rng.normal(size=(480, 4))
    model = AutoLSSVMRegressor().fit(X, rng.normal(size=40)[groups], groups=groups)
    assert model.cv_strategy_ == "groups"
    assert model.best_score_ < 0.2


def test_ordered_rows_are_held_out_in_blocks(rng):
    walks = rng.normal(size=(600, 5)).cumsum(axis=0)
    model = AutoLSSVMRegressor().fit(walks[:, :4], walks[:, 4])
    assert model.cv_strategy_ == "blocks"
    assert model.best_score_ < 0.85  # leaving out single rows would give 0.97


def test_a_splitter_decides_the_tested_rows(rng):
    X = rng.normal(size=(120, 2))
    model = AutoLSSVMRegressor(cv=TimeSeriesSplit(2)).fit(X, X[:, 0] + 0.1 * rng.normal(size=120))
    assert np.array_equal(np.isnan(model.oof_predictions_), np.arange(120) < 40)
    assert model.best_score_ > 0.9


def test_a_splitter_keeps_its_test_rows_from_value_effects(rng):
    days = np.arange(300) // 10
    X = np.column_stack([days, rng.normal(size=300)])
    y = rng.normal(size=30)[days] + 0.2 * rng.normal(size=300)
    assert AutoLSSVMRegressor(cv=TimeSeriesSplit(3)).fit(X, y).best_score_ < 0.2


def test_one_dominant_group_or_weight_does_little_harm(rng):
    X = rng.normal(size=(1000, 3))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=1000)
    groups = np.maximum(np.arange(120) - 115, 0)
    classifier = AutoLSSVMClassifier().fit(X[:120], y[:120] > 0, groups=groups)
    assert log_loss(y[120:] > 0, classifier.predict_proba(X[120:])) < 0.3
    weights = np.append(1e6, np.ones(119))
    assert AutoLSSVMRegressor().fit(X[:120], y[:120], weights).score(X[120:], y[120:]) > 0.95


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_change_the_model(unit, rng):
    X = rng.normal(size=(60, 3))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=60)
    expected = AutoLSSVMRegressor().fit(X, y)
    model = AutoLSSVMRegressor().fit(X * [5000, 1, 0.001], y * unit)
    assert model.predict(X * [5000, 1, 0.001]) / unit == pytest.approx(
        expected.predict(X), abs=0.01
    )
    assert model.best_score_ == pytest.approx(expected.best_score_, abs=1e-3)
    assert model.feature_importances_ == pytest.approx(expected.feature_importances_, abs=0.01)


def test_distant_values_and_unseen_levels_keep_their_meaning(rng):
    x = rng.choice([0, 50, 100], 240) + 0.0
    x[x == 50] += rng.normal(size=np.count_nonzero(x == 50))
    frame = pd.DataFrame({"x": x, "kind": rng.choice(["u", "v"], 240)})
    y = x / 50 + 3 * (frame.kind == "u") + 0.05 * rng.normal(size=240)
    query = pd.DataFrame({"x": [0, 100, 50], "kind": ["v", "v", "new"]})
    assert AutoLSSVMRegressor().fit(frame, y).predict(query) == pytest.approx([0, 2, 2.5], abs=0.3)


def test_equal_rows_with_different_labels_give_their_frequencies():
    counts = [400, 100, 100, 400]
    X, y = np.repeat([0, 0, 1, 1], counts)[:, None], np.repeat([0, 1, 0, 1], counts)
    probabilities = AutoLSSVMClassifier().fit(X, y).predict_proba([[0], [1]])
    assert probabilities[:, 1] == pytest.approx([0.2, 0.8], abs=0.04)


def test_recurring_records_are_recognized(rng):
    X, y = rng.normal(size=(200, 3)), rng.integers(0, 2, 200)
    rows = np.repeat(np.arange(200), rng.integers(1, 5, 200))
    model = AutoLSSVMClassifier().fit(X[rows], y[rows])
    assert model.score(X, y) == 1
    assert model.best_score_ < 0.62
    assert model.predict_proba(rng.normal(size=(200, 3)))[:, 1].std() < 0.12


def test_hundreds_of_levels_are_used(rng):
    codes, x = rng.integers(0, 200, 3000), rng.normal(size=3000)
    y = np.sin(2 * x) + rng.normal(size=200)[codes] + 0.3 * rng.normal(size=3000)
    frame = pd.DataFrame({"x": x, "postcode": codes})
    model = AutoLSSVMRegressor(categorical_features=["postcode"]).fit(frame[:1500], y[:1500])
    assert model.score(frame[1500:], y[1500:]) > 0.88  # without the postcode, 0.3
    assert model.feature_importances_[1] > 0.4


def test_a_smooth_function_is_fitted_precisely(rng):
    X = rng.uniform(0, 1, (600, 3))
    y = np.sin(4 * X[:, 0]) * np.exp(X[:, 1])
    errors = AutoLSSVMRegressor().fit(X[:100], y[:100]).predict(X[100:]) - y[100:]
    assert errors.std() < 1e-3 * y.std()


@pytest.mark.parametrize("output_count", [2, 9])
def test_several_outputs_in_different_units(output_count, rng):
    X = rng.normal(size=(400, 3))
    Y = np.tanh(X @ rng.normal(size=(3, output_count)) / 2) + 0.05 * rng.normal(size=(400, 1))
    Y *= 10.0 ** np.arange(output_count)
    model = AutoLSSVMRegressor().fit(X[:100], Y[:100])
    assert r2_score(Y[100:], model.predict(X[100:]), multioutput="raw_values").min() > 0.85
    assert model.predict_interval(X[:4]).shape == (4, output_count, 2)


@pytest.mark.parametrize("estimator_class", [AutoLSSVMRegressor, AutoLSSVMClassifier])
def test_clusters_are_about_as_good_as_one_block(estimator_class, rng, monkeypatch, tmp_path):
    X = rng.normal(size=(2000, 3))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.2 * rng.normal(size=2000)
    y = y if estimator_class is AutoLSSVMRegressor else y > 0
    expected = estimator_class().fit(X[:600], y[:600]).score(X[600:], y[600:])
    monkeypatch.setattr(clustered_kernel, "MAX_EXACT_ROWS", 200)
    monkeypatch.setattr(clustered_kernel, "CLUSTER_SIZE", 150)
    model = estimator_class().fit(X[:600], y[:600])
    assert len(model._model.ensembles[0].components[0].members[0].cluster_ends) == 4
    assert model.score(X[600:], y[600:]) > expected - 0.02
    save(model, tmp_path / "model.npz")
    assert np.array_equal(load(tmp_path / "model.npz").predict(X), model.predict(X))


def test_max_memory_holds_or_is_refused(rng):
    X = rng.normal(size=(4000, 4))
    y = X[:, 0] + rng.normal(size=4000)
    tracemalloc.start()
    try:
        AutoLSSVMRegressor(max_memory=2e7).fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 2e7
    finally:
        tracemalloc.stop()
    with pytest.raises(MemoryError, match="4,000 rows"):
        AutoLSSVMRegressor(max_memory=1e6).fit(X, y)


def test_progress_reaches_the_bar_and_callbacks(rng, capsys):
    class Recorder(FitCallback):
        def __init__(self):
            self.task_names = []

        def setup(self, estimator, context):
            pass

        teardown = setup

        def on_fit_task_begin(self, estimator, context):
            pass

        def on_fit_task_end(self, estimator, context):
            self.task_names.append(context.task_name)

    X, recorder = rng.normal(size=(40, 2)), Recorder()
    AutoLSSVMClassifier(verbose=True).set_callbacks(recorder).fit(X, X[:, 0] > 0)
    assert recorder.task_names == ["member"] * 6 + ["fit"]
    assert "7/7" in capsys.readouterr().err
