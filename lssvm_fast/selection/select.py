"""From a table of features to a ranking of its columns, and the number of columns to keep."""

from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..inputs.column_statistics import compute_column_statistics
from .classic import rank_by_gradient_ascent
from .curve import choose_count, compute_curve, list_column_counts
from .features import FeatureTable
from .ordering import rank_by_screening, remove_repeats
from .outputs import MAX_OUTPUTS, encode_outputs, get_class_codes
from .ranking import Ranking
from .sample import MAX_ELEMENTS, MAX_ROWS, Sample, compute_max_rows, draw_rows, draw_sample
from .screening import argsort_descending
from .task_inference import find_possible_class_codes, has_unordered_target
from .univariate_tests import run_trend_tests, whiten_residuals

METHODS = ("alignment", "classic")

# Of a wider table, only this many features with the strongest trends are tested further.
MAX_FEATURES = 8192

# If no test is significant, at most this many columns with weak evidence are kept.
MAX_INSIGNIFICANT_COUNT = 5


class SelectionOptions(NamedTuple):
    """The selector's validated parameters."""

    method: str
    kept_count: int | None  # None chooses the count
    max_iter: int
    seed: int
    is_task_inferred: bool  # whether a numeric target may turn out to hold class codes


class Selection(NamedTuple):
    """A ranking of every column of the table, and the number of them to keep."""

    ranking: Ranking
    kept_count: int
    task: str
    curve: dict[str, Any] | None


def select_columns(
    table: FeatureTable, target: Array, weights: Array, options: SelectionOptions
) -> Selection:
    """Rank the columns, constant ones last, and choose the count unless it is given."""
    varying = np.flatnonzero(compute_column_statistics(table.values, weights).varies)
    if not len(varying):
        raise ValueError(
            f"Every column of X is constant, empty or an identifier (n_features = "
            f"{table.column_count}), so there is nothing to rank."
        )
    sample, trend_evidence = _sample_features(table, target, weights, varying, options.seed)
    class_codes = find_possible_class_codes(target) if options.is_task_inferred else None
    if class_codes is not None and has_unordered_target(sample):
        target = class_codes
        sample, trend_evidence = _sample_features(table, target, weights, varying, options.seed)
    task = "regression" if get_class_codes(target) is None else "classification"

    if options.method == "classic":
        feature_ranking = rank_by_gradient_ascent(sample, options.max_iter)
        untested_scores = np.zeros(len(trend_evidence))
    else:
        penalties = table.compute_penalties()[sample.features]
        candidate_count = int(np.count_nonzero(np.bincount(table.source_columns[varying])))
        feature_ranking = rank_by_screening(
            sample, trend_evidence[sample.features] - penalties, penalties, candidate_count
        )
        untested_scores = trend_evidence / np.log(10)
    by_trend = varying[argsort_descending(trend_evidence[varying])]
    ranking = _rank_columns(table, sample.features, feature_ranking, by_trend, untested_scores)
    if options.kept_count is not None and ranking.is_significant:
        return Selection(ranking, options.kept_count, task, None)

    source_columns = table.source_columns[sample.features[feature_ranking.order]]
    column_ranks = np.argsort(ranking.order)[source_columns]
    counts = list_column_counts(ranking, int(column_ranks.max()) + 1)
    if options.kept_count is not None:
        counts = counts[-1:]
    curve = compute_curve(sample, feature_ranking.order, column_ranks, counts, ranking)
    if curve.has_predictive_power():
        ranking = ranking._replace(is_significant=True)
    if options.kept_count is not None:
        return Selection(ranking, options.kept_count, task, None)

    count = int(np.clip(ranking.relevant_count, 1, MAX_INSIGNIFICANT_COUNT))
    if ranking.is_significant:
        count = choose_count(curve, ranking, len(sample))
    summary = {
        "n_features": counts,
        "score": curve.compute_scores(),
        "error": curve.compute_errors(),
        "scoring": "r2" if task == "regression" else "accuracy",
    }
    return Selection(ranking, count, task, summary)


def _sample_features(
    table: FeatureTable, target: Array, weights: Array, varying: Array, seed: int
) -> tuple[Sample, Array]:
    """Return a sample of at most `MAX_FEATURES` features, and every feature's trend evidence.

    The sample of a wide table has few rows and misses rare values, so all rows of such a table
    get the inexpensive trend test. Otherwise the evidence is 0.
    """
    evidence = np.zeros(len(table.source_columns))
    if len(varying) > MAX_FEATURES or compute_max_rows(len(varying)) < min(MAX_ROWS, len(weights)):
        output_count = target.shape[1] if target.ndim == 2 else min(target.max() + 1, MAX_OUTPUTS)
        rows, row_weights = draw_rows(
            table.values, target, weights, MAX_ELEMENTS // output_count, seed
        )
        R = whiten_residuals(encode_outputs(target[rows], row_weights), row_weights)
        evidence = run_trend_tests(table.values, rows, row_weights, R)
    features = np.sort(varying[argsort_descending(evidence[varying])[:MAX_FEATURES]])
    return draw_sample(table, target, weights, features, seed), evidence


def _rank_columns(
    table: FeatureTable, features: Array, ranking: Ranking, by_trend: Array, scores: Array
) -> Ranking:
    """Convert a ranking of `features` to one of all columns, each ranked by its best feature.

    `by_trend` orders all varying features, and `scores` applies to those that were not ranked.
    """
    sources = table.source_columns
    ranked_sources = sources[features[ranking.order]]
    order = np.concatenate([ranked_sources, sources[by_trend], np.arange(table.column_count)])
    scores = scores.copy()
    scores[features] = ranking.scores
    column_scores = np.zeros(table.column_count)
    np.maximum.at(column_scores, sources, scores)
    is_primary = table.mark_primary_features()[features]
    gamma = np.zeros(table.column_count)
    gamma[sources[features[is_primary]]] = ranking.gamma[is_primary]

    def count_columns(feature_count: int) -> int:
        return len(np.unique(ranked_sources[:feature_count]))

    return ranking._replace(
        order=remove_repeats(order),
        scores=column_scores,
        gamma=gamma,
        certain_count=count_columns(ranking.certain_count),
        relevant_count=count_columns(ranking.relevant_count),
        collinear_count=count_columns(ranking.collinear_count),
    )
