"""The public kernel polarization."""

from contextlib import nullcontext
from typing import Any

from numpy.typing import ArrayLike

from .._typing import Array
from ..inputs.dense_conversion import to_dense
from ..inputs.parameters import check_choice
from ..inputs.tables import as_table
from ..inputs.targets import as_weights
from ..kernels.function import Kernel
from ..kernels.polarization import (
    CRITERIA,
    PAIR_COST,
    Polarization,
    as_target,
)
from ..parallel.threads import SERIAL_WORK, limit_threads
from ..selection.task_inference import infer_task


def kernel_polarization(
    X: Any,
    y: ArrayLike,
    gamma: str | ArrayLike,
    *,
    criterion: str = "raw",
    sample_weight: ArrayLike | None = None,
    task: str = "auto",
) -> tuple[float, Array]:
    """Measure how well a Gaussian kernel matches the target, and the gradient in `gamma`.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows. float32 input is processed in float32.
    y : array-like of shape (n,) or (n, outputs)
        Class labels, for which the target of a pair is +1 within a class and -1 across; or
        numbers, for which it is their product.
    gamma : {"robust", "per_feature", "scale"}, float or array-like of shape (d,)
        The weight of each column in exp(-Σ gamma (x - z)²), or the rule that computes it from X.
    criterion : {"raw", "centered", "alignment"}, default="raw"
        The sum of target times kernel over all pairs; that sum with the target centered; or
        the cosine between the centered target and the centered kernel.
    sample_weight : array-like of shape (n,), optional
        A whole-number weight acts like that many copies of the row.
    task : {"auto", "classification", "regression"}, default="auto"
        How to read y. "auto" reads fractions, and whole numbers that are spread like counts
        or prices, as a regression target.

    Returns
    -------
    value : float
        The criterion.
    gradient : ndarray of shape (d,)
        Its derivative in each gamma, in float64.

    Examples
    --------
    >>> value, gradient = kernel_polarization([[0, 0], [1, 0]], ["a", "b"], 1.0)
    >>> round(value, 3), bool(gradient[0] > gradient[1])
    (1.264, True)
    """
    check_choice(criterion, "criterion", CRITERIA)
    rows = to_dense(as_table(X))
    n = len(rows)
    target, weights = as_target(y, n, infer_task(y, n, task)), as_weights(sample_weight, n)
    with (
        limit_threads() if n * n * (PAIR_COST + rows.shape[1]) > SERIAL_WORK / 2 else nullcontext()
    ):
        kernel = Kernel.resolve("rbf", gamma, 1, 0.0, rows, weights)
        return Polarization(rows, target, criterion, weights)(kernel.gamma)
