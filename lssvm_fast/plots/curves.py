"""Scores against the number of features or C, and the objective against Newton's iterations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter

from .common import LITERAL_TEXT, get_fitted_attribute, resolve_axes


def plot_feature_curve(curve: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the score against the number of features.

    Parameters
    ----------
    curve : dict or PolarizationSelector
        The result of `feature_curve`, drawn with a band of one deviation over its splits; or a
        selector fitted with ``n_features_to_select="auto"``, drawn with the count that it chose.
    label : str, optional
        Names the curve in a legend, to compare several on one `ax`.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    chosen = None
    prefix = ""
    if not isinstance(curve, Mapping):
        remedy = "Pass the result of feature_curve, or a selector with n_features_to_select='auto'."
        selector = curve
        curve = get_fitted_attribute(selector, ("curve_",), remedy)
        chosen = selector.n_features_
        prefix = "Leave-one-out "
    counts, scores = curve["n_features"], curve["score"]
    ax = resolve_axes(ax)
    (line,) = ax.plot(counts, scores, marker="." if len(counts) <= 60 else "", label=label)
    if len(splits := curve.get("split_scores", ())) > 1:
        deviations = np.std(splits, axis=0, ddof=1)
        band = scores - deviations, scores + deviations
        ax.fill_between(counts, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    if chosen is not None:
        ax.axvline(chosen, color=line.get_color(), linestyle=":")
    if counts[-1] > 60 * counts[0]:  # or the first few features, which matter most, would overlap
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set_xlabel("Number of features" + ("" if chosen is None else f" ({chosen} kept)"))
    ax.set_ylabel(_format_scoring(prefix + curve["scoring"]), **LITERAL_TEXT)
    if label is not None:
        for text in ax.legend().texts:
            text.set(**LITERAL_TEXT)
    return ax


def plot_cv_results(search: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score of each candidate against C, a line for each gamma, and star the choice.

    Parameters
    ----------
    search : LSSVMClassifierCV or LSSVMRegressorCV
        Fitted. The lines are labeled with ``cv_results_["param_gamma"]``: the multiplier of the
        base gamma, or the gamma itself if `gammas` was given.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    results = get_fitted_attribute(
        search, ("cv_results_",), "Pass an LSSVMClassifierCV or LSSVMRegressorCV."
    )
    Cs, gammas, scores = (results[key] for key in ("param_C", "param_gamma", "mean_test_score"))
    ax = resolve_axes(ax)
    best = search.best_index_
    distinct_gammas = np.unique(gammas)
    colors = colormaps["viridis"](np.linspace(0, 0.9, len(distinct_gammas)))
    lines = []
    for gamma, color in zip(distinct_gammas, colors, strict=True):
        tried = np.flatnonzero(gammas == gamma)
        tried = tried[Cs[tried].argsort(kind="stable")]
        lines += ax.plot(Cs[tried], scores[tried], "o-", color=color, label=f"{gamma:.3g}")
    ax.plot(Cs[best], scores[best], "*", color="C3", markersize=18, fillstyle="none")
    choice = f"{Cs[best]:.3g} chosen"
    if len(lines) > 1:
        title = "gamma multiplier" if search.gammas is None else "gamma"
        labeled = lines[:: (len(lines) + 7) // 8]  # the colors between them are in order
        ax.legend(handles=labeled, title=title, loc="upper left", bbox_to_anchor=(1, 1))
        choice += f", with {title} {gammas[best]:.3g}"
    ax.set(xscale="log", xlabel=f"C ({choice})")
    ax.set_ylabel(_format_scoring(search.scoring_), **LITERAL_TEXT)
    return ax


def plot_objective(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw Newton's objective at the start and after each iteration.

    Parameters
    ----------
    model : LSSVMClassifier or LSSVMRegressor
        Fitted with ``solver="newton"``.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    objective = get_fitted_attribute(
        model, ("objective_",), "Fit an LS-SVM by solver='newton', with squared loss."
    )
    ax = resolve_axes(ax)
    ax.plot(objective, marker="o")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set(xlabel="Newton iteration", ylabel="Objective")
    return ax


def _format_scoring(scoring: str) -> str:
    text = scoring.replace("_", " ").replace("r2", "R²")
    return text[:1].upper() + text[1:]
