"""Each original column's fraction of the variation in the model's outputs.

For random pairs of training rows, one row takes the other's value in one column. The change of the
outputs is linearized, which gives all columns from one gradient, and then squared and averaged.
"""

import numpy as np

from .._typing import Array
from ..encoding.parser import ParsedTable, TableParser
from ..metric.features import FeatureLayout
from ..parallel.threads import parallel_for
from .member import FeatureRows
from .model import AutoModel, Component, Ensemble

PAIR_COUNT = 256

# Many outputs are measured through this many random mixtures of them.
MAX_MIXTURE_COUNT = 3


def compute_importances(model: AutoModel, parser: TableParser, table: ParsedTable) -> Array:
    """Return non-negative importances that sum to 1, or zeros. The rows are in random order."""
    row_count = len(table.numbers)
    first = np.arange(PAIR_COUNT) % row_count
    second = np.random.default_rng(0).integers(row_count, size=PAIR_COUNT)
    rows, others = (model.create_rows(table.take_rows(indices)) for indices in (first, second))
    layout = model.feature_map.create_layout(parser)
    column_count = len(parser.column_kinds)
    variable_columns = np.append(parser.code_columns, parser.number_columns)
    importances = np.zeros(column_count)
    for ensemble in model.ensembles:
        fractions = _measure_components(ensemble, rows, others, layout, column_count)
        effects = [each.look_up_effects(table).var(axis=0).sum() for each in ensemble.effects]
        if effects:
            inputs = [
                each.compute_inputs(rows, ensemble.output_count) for each in ensemble.components
            ]
            fractions *= ensemble.stack.combine_inputs(np.concatenate(inputs)).var(axis=0).sum()
            variables = [each.variable for each in ensemble.effects]
            np.add.at(fractions, variable_columns[variables], effects)
        importances += _normalize_sum(fractions)
    return _normalize_sum(importances)


def _normalize_sum(values: Array) -> Array:
    return values / (values.sum() or 1)


def _measure_components(
    ensemble: Ensemble,
    rows: FeatureRows,
    others: FeatureRows,
    layout: FeatureLayout,
    column_count: int,
) -> Array:
    """Return the columns' fractions, as a weighted mean over the components."""
    count = ensemble.output_count
    mixtures = np.eye(count)
    if count > MAX_MIXTURE_COUNT:
        mixtures = np.random.default_rng(0).standard_normal((MAX_MIXTURE_COUNT, count))
    fractions = np.zeros((len(ensemble.components), column_count))

    def measure_component(index: int) -> None:
        component: Component = ensemble.components[index]
        output_count = component.members[0].output_count
        for mixture in mixtures:
            tiled = np.tile(mixture, output_count // count)[:, None]
            changes = sum(each.estimate_changes(rows, others, tiled) for each in component.members)
            by_column = np.zeros((column_count, PAIR_COUNT))
            np.add.at(by_column, layout.columns, np.transpose(changes))
            fractions[index] += np.sum(by_column**2, axis=1)
        fractions[index] = _normalize_sum(fractions[index])

    parallel_for(measure_component, range(len(fractions)))
    return np.array(ensemble.list_component_weights()) @ fractions
