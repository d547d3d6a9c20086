"""Axes, fitted attributes and text options, shared by the plots."""

from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

# Users' names are neither mathtext nor TeX.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def get_fitted_attribute(estimator: Any, names: tuple[str, ...], remedy: str) -> Any:
    """Return the first of the attributes `names` that the fitted estimator has."""
    if isinstance(estimator, Pipeline):
        raise TypeError("Pass one step of the pipeline, such as pipeline[0] or pipeline[-1].")
    check_is_fitted(estimator)
    for name in names:
        if (value := getattr(estimator, name, None)) is not None:
            return value
    raise ValueError(f"This {type(estimator).__name__} has no {' or '.join(names)}. {remedy}")


def resolve_axes(ax: Axes | None, height: float = 3.6) -> Axes:
    """Return `ax`, or the axes of a new figure that is `height` inches tall."""
    return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1] if ax is None else ax
