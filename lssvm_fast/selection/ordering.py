"""The default method: screens the features, and orders them by usefulness."""

import numpy as np

from .._typing import Array
from .collinear import select_collinear
from .forward_selection import select_forward
from .ranking import Ranking
from .sample import Sample
from .screening import SIGNIFICANCE_LEVEL, Screening, argsort_descending


def remove_repeats(indices: Array) -> Array:
    """Keep the first occurrence of each index."""
    return indices[np.sort(np.unique(indices, return_index=True)[1])]


def _find_prefix_length(is_member: Array) -> int:
    """Return the length of the shortest prefix that contains every True."""
    return int(np.max(np.flatnonzero(is_member), initial=-1)) + 1


def rank_by_screening(
    sample: Sample, prior_evidence: Array, penalties: Array, column_count: int
) -> Ranking:
    """Rank the sample's features; the other arguments are those of `Screening`.

    The order is: the linear order of collinear features, if that model is the better one; forward
    selection; the other discoveries; features correlated with a discovery; the remainder.
    """
    screening = Screening(sample, prior_evidence, penalties, column_count)
    evidence = screening.evidence
    by_evidence = argsort_descending(evidence)
    discoveries = screening.list_discoveries()
    leading, kernel_error = select_forward(sample, discoveries, screening.groups)
    linear_order, collinear = select_collinear(sample, leading, kernel_error)
    inherited = screening.compute_inherited_evidence(discoveries)
    is_related = inherited > 0
    is_related[collinear] = True

    related = by_evidence[is_related[by_evidence]]
    relevant = remove_repeats(np.concatenate([linear_order, leading, discoveries, related]))
    order = remove_repeats(np.concatenate([relevant, by_evidence]))
    is_certain = np.maximum(evidence, inherited) > screening.certainty_threshold

    # Ranks have a variance of about 1, and less where they have ties.
    active = np.flatnonzero(screening.gamma * sample.scales)
    gamma = np.zeros(len(order))
    rank_variances = sample.ranks[:, active].var(axis=0)
    gamma[active] = screening.gamma[active] * rank_variances / sample.scales[active] ** 2
    return Ranking(
        order=order,
        scores=evidence / np.log(10),
        gamma=gamma,
        certain_count=_find_prefix_length(is_certain[order]),
        relevant_count=len(relevant),
        iteration_count=screening.iteration_count,
        is_significant=len(collinear) + len(screening.list_discoveries(SIGNIFICANCE_LEVEL)) > 0,
        collinear_count=len(relevant) if len(collinear) else 0,
    )
