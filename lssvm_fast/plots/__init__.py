"""Plots of feature scores, searches, predictions and forecasts.

Each function draws on `ax`, or on a new pyplot figure, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "lssvm_fast.plots needs matplotlib, which the [plot] extra brings: pip install matplotlib."
    ) from error

from .curves import plot_cv_results, plot_feature_curve, plot_objective
from .features import plot_feature_scores, plot_feature_widths, plot_spectrum_scores
from .predictions import plot_forecast, plot_predictions

__all__ = [
    "plot_cv_results",
    "plot_feature_curve",
    "plot_feature_scores",
    "plot_feature_widths",
    "plot_forecast",
    "plot_objective",
    "plot_predictions",
    "plot_spectrum_scores",
]
