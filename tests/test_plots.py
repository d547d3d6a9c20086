"""What the plots show, read back from their axes."""

import subprocess
import sys
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from lssvm_fast import (
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMForecaster,
    LSSVMRegressor,
    LSSVMRegressorCV,
    PolarizationSelector,
    feature_curve,
    plots,
)

matplotlib.use("agg")
X, y = load_wine(return_X_y=True, as_frame=True)


@pytest.fixture
def ax():
    return Figure((6, 3), layout="constrained").subplots()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def get_bar_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def get_bar_lengths(ax):
    return [bar.get_width() for bar in ax.patches]


def assert_readable(ax):
    figure = ax.figure
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert all(upper.y0 >= lower.y1 for upper, lower in pairwise(boxes))
    assert min(box.x0 for box in boxes) >= 0
    assert ax.bbox.width > figure.bbox.width / 3


def test_scores_are_named_bars_in_rank_order(ax):
    selector = PolarizationSelector(4).fit(X, y)
    assert plots.plot_feature_scores(selector, ax=ax) is ax
    order = selector.ranking_.argsort()
    assert get_bar_names(ax) == list(X.columns[order])
    assert_allclose(get_bar_lengths(ax), selector.scores_[order])
    assert ax.yaxis_inverted()
    assert ax.get_ylabel() == "Ordered by rank"
    colors = [bar.get_facecolor() for bar in ax.patches]
    assert [color == colors[0] for color in colors] == [True] * 4 + [False] * 9
    assert not pyplot.get_fignums()


def test_gammas_are_drawn_free_of_units(ax):
    relative = np.arange(13.0)
    model = LSSVMClassifier(gamma=relative / X.var(ddof=0).to_numpy()).fit(X, y)
    assert plots.plot_feature_widths(model, X, ax=ax) is ax
    assert get_bar_names(ax) == list(X.columns[::-1])
    assert_allclose(get_bar_lengths(ax), relative[::-1])
    laplacian = LSSVMClassifier(kernel="laplacian", gamma="per_feature").fit(X, y)
    assert_allclose(get_bar_lengths(plots.plot_feature_widths(laplacian, X)), 1 / 13)
    with pytest.raises(ValueError, match="same order"):
        plots.plot_feature_widths(model, X.iloc[:, ::-1])


@pytest.mark.parametrize(("own_axes", "top"), [(True, None), (False, None), (False, 60)])
def test_500_long_names_stay_readable_and_distinct(ax, own_axes, top):
    names = [f"The answer to\nquestion {i} of the annual household survey" for i in range(500)]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(len(y), 500)), columns=names)
    selector = SelectKBest().fit(table, y)
    ax = plots.plot_feature_scores(selector, top=top, ax=ax if own_axes else None)
    assert_readable(ax)
    shown = get_bar_names(ax)
    assert len(set(shown)) == len(shown) >= (top or 10)
    assert shown[0].endswith(f"[{selector.scores_.argmax()}]")
    assert f"top {len(shown)} of 500" in ax.get_xlabel()


def test_dollar_signs_stay_text(ax):
    names = [rf"$\frac_{i}^ $" for i in range(13)]  # as mathtext, this fails to parse
    plots.plot_feature_scores(SelectKBest().fit(X, y), names=names, ax=ax)
    assert_readable(ax)
    assert sorted(get_bar_names(ax)) == sorted(names)
    curve = {"n_features": [1, 2], "score": [0.5, 0.6], "scoring": "$^$"}
    ax = plots.plot_feature_curve(curve, label=names[0])
    ax.figure.draw_without_rendering()
    assert (ax.get_legend().texts[0].get_text(), ax.get_ylabel()) == (names[0], "$^$")


def test_a_curve_is_drawn_with_its_deviation(ax):
    curve = feature_curve(LSSVMClassifier(), X, y, order=[6, 9, 12], scoring="balanced_accuracy")
    assert plots.plot_feature_curve(curve, ax=ax) is ax
    assert_array_equal(ax.lines[0].get_data(), [[1, 2, 3], curve["score"]])
    highest = curve["score"] + curve["split_scores"].std(axis=0, ddof=1)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(highest.max())
    assert ax.get_ylabel() == "Balanced accuracy"


def test_a_long_curve_gets_a_log_axis(ax):
    curve = {"n_features": np.arange(1, 501), "score": np.zeros(500), "scoring": "r2"}
    assert plots.plot_feature_curve(curve, ax=ax).get_xscale() == "log"


def test_a_selector_s_curve_marks_its_choice(ax):
    selector = PolarizationSelector("auto").fit(X, y)
    curve, choice = plots.plot_feature_curve(selector, ax=ax).lines
    assert_array_equal(curve.get_data(), [selector.curve_["n_features"], selector.curve_["score"]])
    assert choice.get_xdata()[0] == selector.get_support().sum()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_search_shows_every_candidate_and_the_choice(ax, kernel):
    search = LSSVMClassifierCV(kernel=kernel).fit(X, y)
    assert plots.plot_cv_results(search, ax=ax) is ax
    *lines, star = (line.get_xydata() for line in ax.lines)
    results = search.cv_results_
    assert len(lines) == len(set(results["param_gamma"]))
    assert_array_equal(np.vstack(lines).T, [results["param_C"], results["mean_test_score"]])
    assert_allclose(star, [[search.C_, search.best_score_]])


@pytest.mark.parametrize(("gammas", "title"), [(None, "gamma multiplier"), ([1e-4, 1e-3], "gamma")])
def test_a_search_tells_a_multiplier_from_a_gamma(ax, gammas, title):
    search = LSSVMClassifierCV(gammas=gammas).fit(X, y)
    plots.plot_cv_results(search, ax=ax)
    assert ax.get_legend().get_title().get_text() == title
    assert f"{title} {search.cv_results_['param_gamma'][search.best_index_]:.3g}" in ax.get_xlabel()


def test_a_pipeline_shows_the_intervals_of_its_last_step(ax):
    features, targets = X.drop(columns="alcohol"), X["alcohol"]
    scaler, model = StandardScaler(), LSSVMRegressorCV()
    pipeline = make_pipeline(scaler, make_pipeline(model)).fit(features, targets)
    intervals, points = plots.plot_predictions(pipeline, features, targets, ax=ax).collections
    expected = model.predict_interval(scaler.transform(features))
    assert_allclose(np.array(intervals.get_segments())[:, :, 1], expected)
    assert_allclose(points.get_offsets()[:, 1], pipeline.predict(features))


def test_the_objective_starts_at_iteration_zero(ax):
    model = LSSVMClassifier(kernel="linear", solver="newton").fit(X, y == 0)
    assert plots.plot_objective(model, ax=ax) is ax
    assert_array_equal(ax.lines[0].get_data(), [np.arange(model.n_iter_ + 1), model.objective_])
    assert ax.lines[0].get_ydata()[0] == pytest.approx(len(y) / 2)


def test_importances_are_drawn_in_descending_order(ax):
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    plots.plot_feature_scores(tree, top=3, ax=ax)
    assert get_bar_names(ax) == list(X.columns[np.argsort(-tree.feature_importances_)[:3]])
    assert ax.get_xlabel().startswith("Importance")


def test_an_encoded_table_has_one_bar_for_each_original_column():
    frame = pd.DataFrame({"kind": np.array(["a", "b", "c"])[y], "alcohol": X["alcohol"]})
    model = LSSVMClassifier(gamma=1.0).fit(frame, y)
    ax = plots.plot_feature_widths(model, frame)
    indicator_variances = pd.get_dummies(frame["kind"]).var(ddof=0).sum()
    expected = {"kind": indicator_variances, "alcohol": frame["alcohol"].var(ddof=0)}
    assert dict(zip(get_bar_names(ax), get_bar_lengths(ax), strict=True)) == pytest.approx(expected)
    assert ax.get_xlabel() == "gamma × variance"
    ax = plots.plot_feature_widths(PolarizationSelector(1).fit(frame, y), frame)
    assert sorted(get_bar_names(ax)) == ["alcohol", "kind"]


def test_a_spectrum_is_a_line_over_its_numeric_column_names(ax):
    wavelengths = np.arange(1000, 870, -10)
    selector = SelectKBest(k=3).fit(X.set_axis(wavelengths.astype(str), axis=1), y)
    line, kept = plots.plot_spectrum_scores(selector, ax=ax).lines
    assert_array_equal(line.get_data(), [wavelengths[::-1], selector.scores_[::-1]])
    assert_array_equal(kept.get_xdata(), wavelengths[selector.get_support()])
    assert plots.plot_spectrum_scores(SelectKBest().fit(X, y)).get_xlabel() == "Channel"


def test_predictions_show_their_intervals_and_misses(ax):
    features, targets = X.drop(columns="alcohol"), X["alcohol"]
    model = LSSVMRegressorCV().fit(features[::2], targets[::2])
    queries, observed = features[1::2], targets[1::2]
    intervals, points = plots.plot_predictions(model, queries, observed, ax=ax).collections
    bounds = model.predict_interval(queries)
    assert_allclose(np.array(intervals.get_segments())[:, :, 1], bounds)
    assert_allclose(points.get_offsets().T, [observed, model.predict(queries)])
    is_red = (points.get_facecolors() == matplotlib.colors.to_rgba("C3")).all(axis=1)
    assert_array_equal(is_red, (observed < bounds[:, 0]) | (observed > bounds[:, 1]))
    plain = LSSVMRegressor().fit(features, targets)
    assert len(plots.plot_predictions(plain, queries, observed).collections) == 1


@pytest.mark.parametrize(
    "index",
    [
        None,
        pd.RangeIndex(0, 120, 2),
        pd.date_range("2026-03-01", periods=60, freq="B", tz="Europe/Oslo"),
        pd.period_range("2020-01", periods=60, freq="M"),
        pd.timedelta_range(0, periods=60, freq="5s"),
    ],
)
def test_a_forecast_continues_its_history(ax, index):
    values = np.sin(np.arange(60.0))
    series = values if index is None else pd.Series(values, index, name="$^$")
    forecaster = LSSVMForecaster(LSSVMRegressor(), lags=3).fit(series)
    history, forecast = plots.plot_forecast(forecaster, 5, history=series, ax=ax).lines
    ax.figure.draw_without_rendering()
    assert_array_equal(history.get_ydata(), values[-15:])
    assert_array_equal(forecast.get_ydata(), forecaster.predict(5))
    assert (np.diff(np.vstack([history.get_xydata(), forecast.get_xydata()])[:, 0]) > 0).all()
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == np.asarray(forecaster.predict_interval(5)).max()


def test_a_wrong_argument_is_named_and_opens_no_figure():
    dual, selector = LSSVMClassifier(solver="cholesky").fit(X, y), SelectKBest().fit(X, y)
    for error, message, call_plot in [
        (ValueError, "solver='newton'", lambda: plots.plot_objective(dual)),
        (ValueError, "LSSVMClassifierCV", lambda: plots.plot_cv_results(dual)),
        (ValueError, "'auto'", lambda: plots.plot_feature_curve(selector)),
        (ValueError, "13 features", lambda: plots.plot_feature_scores(selector, names=["a"])),
        (ValueError, "top must be", lambda: plots.plot_feature_scores(selector, top=0)),
        (ValueError, "the fit had 13", lambda: plots.plot_feature_widths(dual, X.iloc[:, :2])),
        (NotFittedError, "not fitted", lambda: plots.plot_feature_scores(SelectKBest())),
        (TypeError, "one step", lambda: plots.plot_feature_scores(make_pipeline(selector))),
    ]:
        with pytest.raises(error, match=message):
            call_plot()
    assert not pyplot.get_fignums()


def test_matplotlib_is_needed_only_for_plots():
    script = """
import sys, lssvm_fast
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
lssvm_fast.plots
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith("pip install matplotlib.")
