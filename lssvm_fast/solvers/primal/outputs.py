"""Splits a linear or landmark fit by output, and combines the outputs of such models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._typing import Array
from ...inputs.problem import Problem, group_indices
from ...linalg.moments import Moments
from ...parallel.threads import split_range
from ...prediction.kernel_model import Model
from ...prediction.linear_model import LinearModel
from ..options import FitResult

# Moments include the products of the outputs with each other, so many are fitted in batches.
MIN_OUTPUT_BATCH = 128


def sum_objectives(histories: Sequence[Any]) -> Array:
    """Add up objectives by iteration; one that ended early stays at its last value."""
    if len(histories) == 1:
        return np.array(histories[0])
    total = np.zeros(max(map(len, histories)))
    for history in histories:
        total[: len(history)] += history
        total[len(history) :] += history[-1]
    return total


def mix_outputs(model: Model, mixture: Array, shift: float) -> Model:
    """Make one output from a weighted sum of the model's outputs, plus a constant."""
    row = mixture[None]
    if isinstance(model, LinearModel):
        return replace(model, coef=row @ model.coef, offset=row @ model.offset + shift)
    return replace(model, coef=model.coef @ row.T, intercept=row @ model.intercept + shift)


def join_fits(fits: list[FitResult], output_indices: list[Array]) -> FitResult:
    """Combine fits on the same features, each of which holds the outputs with these indices."""
    order = np.argsort(np.concatenate(output_indices))
    models: list[Any] = [fit.model for fit in fits]
    model: Model
    if isinstance(models[0], LinearModel):
        model = LinearModel.concatenate_outputs(models)
        model = replace(
            model, coef=np.asfortranarray(model.coef[order]), offset=model.offset[order]
        )
    else:
        coef = np.hstack([part.coef for part in models]).take(order, axis=1)
        intercept = np.hstack([part.intercept for part in models])[order]
        model = replace(models[0], coef=coef, intercept=intercept)
    histories = [fit.objective for fit in fits if fit.objective is not None]
    objective = sum_objectives(histories) if histories else None
    return FitResult(model, fits[0].solver, max(fit.n_iter for fit in fits), objective)


def fit_output_batches(
    fit: Callable[[Problem, float | Array], FitResult],
    problem: Problem,
    C: float | Array,
    feature_count: int,
) -> FitResult:
    """Call `fit` on batches of regression outputs, so that the cost is linear in their number."""
    batch_size = max(MIN_OUTPUT_BATCH, 2 * feature_count)
    if problem.coding is not None or problem.output_count <= batch_size:
        return fit(problem, C)
    batches = split_range(problem.output_count, batch_size)
    fits = [
        fit(
            replace(problem, targets=problem.targets[:, batch]),
            C[batch] if isinstance(C, np.ndarray) else C,
        )._replace(moments=None)
        for batch in batches
    ]
    return join_fits(fits, [np.arange(problem.output_count)])


def solve_for_each_c(
    solve: Callable[[Moments, float], FitResult], moments: Moments, C: float | Array
) -> FitResult:
    """Call `solve` once for each distinct C, on the moments of the features and its outputs."""
    if not isinstance(C, np.ndarray):
        return solve(moments, C)
    feature_count = moments.origin.shape[1] - len(C)
    groups = group_indices(C)
    fits = []
    for outputs in groups:
        columns = np.append(np.arange(feature_count), feature_count + outputs)
        selected = Moments(
            moments.weight,
            moments.origin[:, columns],
            moments.offset[:, columns],
            moments.scatter[0][np.ix_(columns, columns)][None],
        )
        fits.append(solve(selected, float(C[outputs[0]]))._replace(moments=None))
    return join_fits(fits, groups)._replace(moments=moments)
