"""The leave-one-out error of an LS-SVM along a ranking, and the column count that it selects."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Array
from ..parallel.threads import parallel_for
from .collinear import fit_ridge
from .column_blocks import standardize_clipped
from .outputs import get_class_codes
from .proxy_model import compute_loo_residuals, compute_losses, is_positive_mean
from .ranking import Ranking
from .sample import Sample

MAX_ROWS = 1024
MODEL_RANK = 256
SMOOTH_GAMMA_SUM = 0.4
LOCAL_GAMMA_SUM = 1.6
MODEL_CS = (1.0, 10.0)

COLUMN_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 256, 1024)

# Certainly relevant columns are dropped only if the score gains this many standard errors.
MIN_DROP_STANDARD_ERRORS = 3.0


class Curve(NamedTuple):
    """For each column count: each row's squared error, and its term of the accuracy or R²."""

    counts: Array
    losses: Array
    row_scores: Array
    baseline_losses: Array  # of predicting the mean
    fractions: Array  # the row weights, with a sum of 1

    def compute_errors(self) -> Array:
        """Return the mean squared errors, as fractions of the target's variance."""
        return self.losses @ self.fractions

    def compute_scores(self) -> Array:
        """Return the accuracies, or R²."""
        return self.row_scores @ self.fractions

    def has_predictive_power(self) -> bool:
        """Return whether all columns together, which have no selection bias, beat the mean."""
        gains = self.baseline_losses - self.losses[-1]
        return is_positive_mean(gains, self.fractions)


def list_column_counts(ranking: Ranking, column_count: int) -> Array:
    """Return the counts at which to evaluate the curve."""
    counts = [*COLUMN_COUNTS, ranking.certain_count, ranking.relevant_count, column_count]
    return np.unique(np.clip(counts, 1, column_count))


def _list_gamma_sums(count: int, ranking: Ranking) -> list[float | None]:
    """Return the kernels to try on `count` columns; None is ridge regression."""
    gamma_sums: list[float | None] = [SMOOTH_GAMMA_SUM]
    if count <= max(2 * ranking.relevant_count, 4):  # among mostly noise, a local kernel loses
        gamma_sums.append(LOCAL_GAMMA_SUM)
    if ranking.collinear_count:
        gamma_sums.append(None)
    return gamma_sums


def compute_curve(
    sample: Sample, order: Array, column_ranks: Array, counts: Array, ranking: Ranking
) -> Curve:
    """Fit the first columns for each count, with the best of a few values of gamma and C.

    `order` lists the sample's features from best to worst, and `column_ranks` holds the rank of
    the column of each of those, from 0. `ranking` is that of the columns.
    """
    sample = sample.subsample(MAX_ROWS)
    weights = sample.weights
    outputs = sample.encode_target_values()
    by_column = np.argsort(column_ranks, kind="stable")
    column_ranks = column_ranks[by_column]
    Z = standardize_clipped(sample.read_values(order[by_column]), weights, np.float32)
    # Together, a column's other features get as much variance as its best one.
    is_secondary = np.diff(column_ranks, prepend=-1) == 0
    Z[:, is_secondary] /= np.sqrt(np.bincount(column_ranks)[column_ranks[is_secondary]] - 1)
    feature_counts = np.searchsorted(column_ranks, counts)
    variances = counts + np.cumsum(np.bincount(column_ranks) > 1)[counts - 1]

    gamma_sums = [_list_gamma_sums(count, ranking) for count in counts]
    best_residuals: dict[tuple[int, float | None], Array] = {}

    def fit_model(task: tuple[int, float | None]) -> None:
        index, gamma_sum = task
        features = Z[:, : feature_counts[index]]
        if gamma_sum is None:
            best_residuals[task] = fit_ridge(features, outputs, weights).residuals
            return
        gamma_sum *= feature_counts[index] / variances[index]
        fits = compute_loo_residuals(features, outputs, weights, gamma_sum, MODEL_CS, MODEL_RANK)
        best_residuals[task] = fits[np.argmin(compute_losses(fits) @ weights)]

    tasks = [
        (index, gamma) for index in reversed(range(len(counts))) for gamma in gamma_sums[index]
    ]
    work = len(tasks) * len(sample) * min(len(sample), MODEL_RANK) ** 2
    parallel_for(fit_model, tasks, work, "Leave-one-out curve")

    losses = np.empty((len(counts), len(sample)))
    row_scores = np.empty_like(losses)
    class_codes = get_class_codes(sample.target)
    for index in range(len(counts)):
        fits = [best_residuals[index, gamma_sum] for gamma_sum in gamma_sums[index]]
        residuals = min(fits, key=lambda fit: compute_losses(fit) @ weights)
        losses[index] = compute_losses(residuals)
        row_scores[index] = (
            1 - losses[index]
            if class_codes is None
            else _mark_correct_rows(outputs - residuals, outputs, class_codes)
        )
    return Curve(counts, losses, row_scores, compute_losses(outputs), weights / weights.sum())


def _mark_correct_rows(predictions: Array, outputs: Array, class_codes: Array) -> Array:
    """Return whether the class point nearest to each prediction is that of the row's class."""
    classes, first_rows = np.unique(class_codes, return_index=True)
    points = outputs[first_rows]
    similarities = predictions @ points.T - compute_losses(points) / 2
    return classes[similarities.argmax(axis=1)] == class_codes


def _estimate_selection_bias(curve: Curve, relevant_count: int) -> Array:
    """Return by how much the log error at each count is too low, as the ranking used the target.

    The j-th best of m unrelated columns appears to lower it by 2 (z_j² - 1) / n, where z_j is the
    two-sided normal quantile of j / m.
    """
    unrelated_count = curve.counts[-1] - relevant_count
    squares = special.ndtri((np.arange(unrelated_count) + 0.5) / (2 * unrelated_count)) ** 2
    excesses = squares - squares.sum() / max(1, unrelated_count)
    biases = 2 * np.cumsum([0, *excesses]) * (curve.fractions @ curve.fractions)
    return biases[np.maximum(curve.counts - relevant_count, 0)]


def choose_count(curve: Curve, ranking: Ranking, row_count: int) -> int:
    """Keep `ranking.relevant_count` columns, unless the curve shows another count to be better.

    `row_count` is the size of the sample that the curve's rows were drawn from.
    """
    counts = curve.counts
    fractions = curve.fractions
    log_errors = np.log(curve.compute_errors() + 1e-12)
    log_errors += _estimate_selection_bias(curve, ranking.relevant_count)
    best = np.argmin(np.where(counts >= ranking.relevant_count, log_errors, np.inf))

    # Unneeded columns do less harm with more rows, and the curve used only some of the rows.
    standard_errors = MIN_DROP_STANDARD_ERRORS * np.sqrt(max(1, row_count / len(fractions)))
    # The selection bias of a collinear order is unknown, so the curve cannot justify a cut there.
    is_candidate = (counts < ranking.relevant_count) & (counts >= ranking.collinear_count)
    for index in np.flatnonzero(is_candidate)[::-1]:
        loss_gains = curve.losses[best] - curve.losses[index]
        score_gains = curve.row_scores[index] - curve.row_scores[best]
        if is_positive_mean(loss_gains, fractions, 1) and (
            counts[index] >= ranking.certain_count
            or is_positive_mean(score_gains, fractions, standard_errors)
        ):
            best = index
    return int(counts[best])
