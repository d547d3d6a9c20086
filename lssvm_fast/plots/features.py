"""A value for each original column, as named bars or as a line along a spectrum."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._typing import Array
from ..estimators.table_encoder import TableEncoder
from ..inputs.column_statistics import compute_column_statistics
from ..inputs.parameters import check_count
from ..inputs.tables import require_same_order
from ..kernels.families import get_kernel_family
from .common import LITERAL_TEXT, get_fitted_attribute, resolve_axes

BAR_INCHES = 0.2
MAX_BAR_COUNT = 25
MAX_NAME_LENGTH = 32


def plot_feature_scores(
    selector: Any,
    *,
    names: Sequence[Any] | None = None,
    top: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw feature scores as named bars, the best-ranked at the top and dropped features in gray.

    The bars are ordered by ``ranking_`` if there is one, which may differ from the order of scores.

    Parameters
    ----------
    selector : estimator
        A fitted selector with ``scores_``, or any estimator with ``feature_importances_``.
    names : sequence of shape (d,), optional
        By default the column names seen in `fit`, or x0, x1, ...
    top : int, optional
        The number of bars; by default as many as have room for a name, up to 25. A new figure
        grows to hold them.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    scores, quantity, is_kept = _get_scores(selector)
    order = np.argsort(getattr(selector, "ranking_", -scores), kind="stable")
    colors = np.where(is_kept, "C0", "0.7")
    ax = _draw_bars(scores, order, _get_names(selector, names), colors, quantity, top, ax)
    ax.set_ylabel("Ordered by rank")
    return ax


def plot_spectrum_scores(
    selector: Any, *, wavelengths: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the scores of ordered channels as a line, and mark those that a selector keeps.

    Parameters
    ----------
    selector : estimator
        A fitted selector with ``scores_``, or any estimator with ``feature_importances_``.
    wavelengths : array-like of shape (d,), optional
        The position of each channel. By default the column names, if they are numbers, or else
        the column indices.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    scores, quantity, is_kept = _get_scores(selector)
    label = "Wavelength"
    if wavelengths is not None:
        positions = np.asarray(wavelengths, float)
    else:
        try:
            positions = np.array(_get_names(selector, None), float)
        except ValueError:
            positions, label = np.arange(len(scores)), "Channel"
    if positions.shape != scores.shape:
        raise ValueError(f"wavelengths has the shape {positions.shape}, not {scores.shape}.")
    ax, order = resolve_axes(ax), positions.argsort(kind="stable")
    ax.plot(positions[order], scores[order])
    if not is_kept.all():
        ax.plot(positions[is_kept], scores[is_kept], "o", color="C3", markersize=4, label="Kept")
        ax.legend()
    ax.set(xlabel=label, ylabel=quantity)
    return ax


def plot_feature_widths(
    estimator: Any,
    X: Any,
    *,
    names: Sequence[Any] | None = None,
    top: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the gamma of each column of a selector or model as named bars, the largest at the top.

    ``gamma_`` is in each column's own units, so a bar shows it times the column's variance (its
    deviation, for the Laplacian kernel). The encoded features of one column are summed.

    Parameters
    ----------
    estimator : PolarizationSelector or an LS-SVM
        Fitted; a model's bars differ most if it was fitted with ``learn_widths=True``.
    X : array-like or data frame of shape (n, d)
        The rows that it was fitted on.
    names : sequence of shape (d,), optional
        By default the column names seen in `fit`, or x0, x1, ...
    top : int, optional
        The number of bars; by default as many as have room for a name, up to 25.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
    """
    gamma = get_fitted_attribute(estimator, ("gamma_",), "Pass a selector or an LS-SVM.")
    kernel = getattr(estimator, "kernel", "rbf")
    if not (family := get_kernel_family(kernel)).has_gamma:
        raise ValueError(f"kernel={kernel!r} has no gamma.")
    column_count = estimator.n_features_in_
    if np.shape(X)[1:] != (column_count,):
        raise ValueError(f"X has the shape {np.shape(X)}, but the fit had {column_count} features.")
    require_same_order(X, _get_names(estimator, None))
    own_encoder = getattr(estimator, "encoder_", None)
    declared = getattr(estimator, "categorical_features", "from_dtype")
    encoder = own_encoder or TableEncoder(declared).fit(X)
    columns = encoder.output_columns_
    variances = compute_column_statistics(encoder.transform(X)).variance
    if own_encoder is None:  # gamma is for each original column: its value, or all of its levels
        is_first = np.diff(columns, prepend=-1) != 0
        gamma = gamma[columns] * (is_first | (encoder.column_kinds_[columns] == "category"))
    values = np.bincount(columns, gamma * variances ** (family.distance_power / 2), column_count)
    order, colors = np.argsort(-values, kind="stable"), np.full(column_count, "C0")
    quantity = "gamma × " + ("deviation" if family.distance_power == 1 else "variance")
    return _draw_bars(values, order, _get_names(estimator, names), colors, quantity, top, ax)


def _get_scores(estimator: Any) -> tuple[Array, str, Array]:
    """Return the score of each column, the name of that quantity, and which columns are kept."""
    scores = get_fitted_attribute(
        estimator, ("scores_", "feature_importances_"), "Pass a selector or an Auto estimator."
    )
    quantity = "Score" if hasattr(estimator, "scores_") else "Importance"
    is_selector = hasattr(estimator, "get_support")
    return scores, quantity, estimator.get_support() if is_selector else np.ones(len(scores), bool)


def _get_names(estimator: Any, names: Any) -> list[str]:
    column_count = estimator.n_features_in_
    if names is None:
        names = getattr(estimator, "feature_names_in_", getattr(estimator, "_column_labels", None))
    if names is None:
        return [f"x{column}" for column in range(column_count)]
    if len(names) != column_count:
        raise ValueError(f"names has {len(names)} entries for {column_count} features.")
    return list(map(str, names))


def _truncate_name(name: str) -> str:
    """Drop the middle, since the names in one table tend to differ at one end."""
    name, half = " ".join(name.split()), MAX_NAME_LENGTH // 2
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[:half]}…{name[1 - half :]}"


def _draw_bars(
    values: Array,
    order: Array,
    names: list[str],
    colors: Array,
    quantity: str,
    top: int | None,
    ax: Axes | None,
) -> Axes:
    if top is None:
        inches = np.inf if ax is None else ax.bbox.height / ax.figure.dpi
        top = int(np.clip(inches / (0.8 * BAR_INCHES), 1, MAX_BAR_COUNT))
    shown = order[: check_count(top, "top")]
    ax = resolve_axes(ax, 0.9 + BAR_INCHES * len(shown))
    truncated = list(map(_truncate_name, names))
    counts = Counter(truncated)
    labels = [truncated[i] + ("" if counts[truncated[i]] == 1 else f" [{i}]") for i in shown]
    positions = np.arange(len(shown))
    ax.barh(positions, values[shown], color=colors[shown])
    ax.set_yticks(positions, labels, **LITERAL_TEXT)
    ax.locator_params("x", nbins=4)  # long names leave little room
    ax.set_ylim(len(shown) - 0.4, -0.6)
    suffix = f" (top {len(shown)} of {len(order)} features)" if len(shown) < len(order) else ""
    ax.set_xlabel(quantity + suffix)
    return ax
