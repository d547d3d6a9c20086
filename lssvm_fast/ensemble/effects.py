"""Effects of single values that the kernels miss: many-level categories and repeated numbers.

For one column, with the gradient g and curvature h of each held-out row's loss, a value's effect is
one Newton step under a Gaussian prior, Σ g / (Σ h + penalty) over its rows. A column is used only
if effects computed without a row's own group predict that row.
"""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..encoding.parser import ParsedTable
from ..metric.softmax import compute_probabilities
from .stacking import compute_log_losses

PENALTIES = (0.25, 1.0, 4.0, 16.0, 64.0)
SCREENING_PENALTY = 4.0
MIN_Z_SCORE = 3.0

# A column is skipped unless this fraction of a sample of its values repeats an earlier one.
MIN_REPEATED_FRACTION = 0.05
SAMPLE_SIZE = 4000


class ValueEffects(NamedTuple):
    """What each of the sorted `values` of one variable adds to the outputs."""

    variable: int  # an index into the categorical features, followed by the numeric ones
    values: Array
    effects: Array  # (values, outputs)

    def look_up_effects(self, table: ParsedTable) -> Array:
        """Return (rows, outputs); other values have no effect."""
        column = _get_variable(table, self.variable)
        indices = np.minimum(self.values.searchsorted(column), len(self.values) - 1)
        return self.effects[indices] * (self.values[indices] == column)[:, None]


def _get_variable(table: ParsedTable, variable: int) -> Array:
    code_count = table.codes.shape[1]
    if variable >= code_count:
        return table.numbers[:, variable - code_count]
    return np.where(table.codes[:, variable] < 0, np.nan, table.codes[:, variable])


def _sum_rows(indices: Array, values: Array) -> Array:
    """Sum the rows of `values` that share an index."""
    width = values.shape[1]
    flat_indices = indices[:, None] * width + np.arange(width)
    return np.bincount(flat_indices.ravel(), values.ravel()).reshape(-1, width)


def fit_value_effects(
    table: ParsedTable,
    outputs: Array,
    targets: Array,
    weights: Array,
    labels: Array,
    is_classification: bool,
) -> tuple[list[ValueEffects], Array]:
    """Return the effects, and held-out `outputs` (logits, for classes) with held-out effects."""
    found: list[ValueEffects] = []
    outputs = outputs.copy()
    output_count = outputs.shape[1]
    has_groups = len(np.unique(labels)) < len(labels)
    deviations = np.ones(output_count) if is_classification else (targets - outputs).std(axis=0)
    precisions = 1 / np.where(deviations > 0, deviations, 1)

    def compute_derivatives() -> Array:
        """Return [g, h], each of shape (rows, outputs)."""
        means = compute_probabilities(outputs, 1) if is_classification else outputs
        curvatures = means * (1 - means) if is_classification else np.ones(means.shape)
        return np.hstack([targets - means, curvatures]) * weights[:, None]

    def compute_loss(rows: Array, effects: Array) -> float:
        if is_classification:
            return float(compute_log_losses(outputs[rows] + effects, targets[rows]) @ weights[rows])
        errors = (targets[rows] - outputs[rows] - effects) * precisions
        return float(np.sum(weights[rows] @ errors**2))

    derivatives = compute_derivatives()
    for variable in range(table.codes.shape[1] + table.numbers.shape[1]):
        column = _get_variable(table, variable)
        sample = np.sort(column[:SAMPLE_SIZE])
        if np.mean(sample[1:] == sample[:-1]) < MIN_REPEATED_FRACTION * len(sample) / len(column):
            continue
        rows = np.flatnonzero(~np.isnan(column))
        values, indices = np.unique(column[rows], return_inverse=True)
        if len(values) < 3:
            continue
        excluded = derivatives[rows]
        totals = _sum_rows(indices, excluded)
        pairs = np.arange(len(rows))  # of a group and a value
        if has_groups:
            pairs = np.unique(labels[rows] * len(values) + indices, return_inverse=True)[1]
            excluded = _sum_rows(pairs, excluded)[pairs]
        gradients, curvatures = np.hsplit(totals[indices] - excluded, 2)
        agreements = gradients / (curvatures + SCREENING_PENALTY) * precisions**2
        agreements = np.einsum("ij,ij->i", agreements, derivatives[rows, :output_count])
        terms = np.bincount(pairs, agreements)
        # Each pair of rows is counted from both sides, which doubles the variance.
        if not terms.sum() > MIN_Z_SCORE * np.sqrt(2 * terms @ terms):
            continue
        losses = [compute_loss(rows, gradients / (curvatures + each)) for each in PENALTIES]
        if min(losses) < compute_loss(rows, np.zeros(output_count)):
            penalty = PENALTIES[int(np.argmin(losses))]
            outputs[rows] += gradients / (curvatures + penalty)
            effects = totals[:, :output_count] / (totals[:, output_count:] + penalty)
            found.append(ValueEffects(variable, values.astype(np.float64), effects))
            derivatives = compute_derivatives()
    return found, outputs
