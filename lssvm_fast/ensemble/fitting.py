"""An Auto fit: features, cross-fitted components, their stack, and the corrections after it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..encoding.parser import TableParser
from ..metric.basis import MAX_SAMPLE_ROWS, SegmentBasis
from ..metric.features import FeatureMap
from ..metric.learner import MetricRecipe, SegmentTable
from ..parallel.memory import MemoryBudget
from ..parallel.threads import parallel_for
from .clustered_kernel import require_model_bytes
from .cross_fitting import ComponentRecipe, HeldOutComponent, cross_fit_components
from .effects import fit_value_effects
from .matches import ExactMatches
from .member import FeatureRows
from .model import AutoModel, Component, Ensemble, finish_outputs
from .rows import TrainingRows
from .smooth import learn_smooth_members, tune_smooth_member
from .stacking import ClassStack, NumericStack
from .target_power import TargetPower

# Axis-aligned like trees, with an additive term; and smooth, along learned directions.
MANHATTAN = MetricRecipe("laplacian", has_additive_term=True)
EUCLIDEAN = MetricRecipe("matern32", mixing_deviation=0.2)

# A class label carries less information than a number, and so supports less mixing.
CLASS_MIXING_DEVIATION = 0.1

# Members with narrower priors, this fraction as wide, overfit noisy targets less.
NARROW_PRIOR_SCALE = 0.6

# A Gaussian likelihood reads the repeats of class labels as an absence of noise.
MIN_CLASS_RIDGE = 0.05

# Beyond this, the precision that classes share says little, and the solver's memory is large.
MAX_SOFTMAX_CLASSES = 16

# Up to this many numeric outputs, each has its own ensemble.
MAX_SEPARATE_OUTPUTS = 6

# Smooth members are fitted if they cost little (few rows), or are likely to win: on many features
# that are nearly collinear, or if the other members leave this fraction of the variance or less.
MAX_CHEAP_SMOOTH_ROWS = 450
MAX_SMOOTH_ROWS = 20_000
MAX_PRECISE_ERROR = 0.005
MIN_SPECTRUM_FEATURES = 20
MIN_SPECTRUM_CORRELATION = 0.97

# A gamma for each feature needs this many rows for each feature.
MIN_ROWS_PER_GAMMA = 5

# The most elements of held-out outputs that a stack is fitted on, for each component.
MAX_STACK_ELEMENTS = 2**17


class AutoFit(NamedTuple):
    """The model, and predictions held out from all learning; NaN in rows that no fold tests."""

    model: AutoModel
    held_out: Array


def list_output_blocks(targets: Array) -> list[slice]:
    """Return the columns of the targets that each ensemble fits."""
    if targets.ndim == 1 or targets.shape[1] > MAX_SEPARATE_OUTPUTS:
        return [slice(None)]
    return [slice(index, index + 1) for index in range(targets.shape[1])]


def encode_targets(targets: Array) -> Array:
    """Return numeric targets as they are, and class codes as a 0/1 column for each logit."""
    if targets.ndim == 2:
        return targets
    classes = np.arange(targets.max() + 1)
    return (targets[:, None] == classes[int(len(classes) == 2) :]).astype(np.float64)


def choose_recipes(rows: TrainingRows, block: slice) -> list[ComponentRecipe]:
    """List the components on segments for some outputs, the slowest first."""
    if rows.targets.ndim == 1:
        is_softmax = bool(rows.targets.max() < MAX_SOFTMAX_CLASSES)
        mixed = EUCLIDEAN._replace(mixing_deviation=CLASS_MIXING_DEVIATION, is_softmax=is_softmax)
        narrow = MANHATTAN._replace(min_ridge=MIN_CLASS_RIDGE, prior_scale=NARROW_PRIOR_SCALE)
        return [
            ComponentRecipe(narrow),
            ComponentRecipe(mixed if is_softmax else mixed._replace(min_ridge=MIN_CLASS_RIDGE)),
        ]
    power = TargetPower.fit(rows.targets[:, block], rows.weights)
    plain = MetricRecipe("laplacian", prior_scale=NARROW_PRIOR_SCALE)
    return [
        ComponentRecipe(MANHATTAN, power),
        ComponentRecipe(plain if power is None else MANHATTAN),
        ComponentRecipe(EUCLIDEAN, power),
    ]


def count_members(rows: TrainingRows) -> int:
    """Count the calls of `report_member` in a fit."""
    blocks = list_output_blocks(rows.targets)
    return len(rows.folds) * sum(len(choose_recipes(rows, block)) for block in blocks)


def fit_auto_model(
    rows: TrainingRows,
    parser: TableParser,
    budget: MemoryBudget,
    seed: int,
    report_member: Callable[[], object],
) -> AutoFit:
    """Fit every ensemble, calling `report_member` from any thread as each member is done."""
    feature_map = FeatureMap.fit(rows.table)
    row_count = len(rows.weights)
    targets = encode_targets(rows.targets)
    # The features in three forms, and the outputs and coefficients of a dozen members.
    stored_bytes = row_count * (28 * feature_map.feature_count + 400 * targets.shape[1] + 300)
    require_model_bytes(budget, stored_bytes, row_count, feature_map.feature_count)
    layout = feature_map.create_layout(parser)
    values = feature_map.compute_values(rows.table)
    basis = SegmentBasis.fit(values, layout, len(feature_map.number_indices))
    features = FeatureRows(rows.table, values, basis)
    sample = features.positions[: MAX_SAMPLE_ROWS // 10]
    additive_means = basis.compute_additive_features(sample, np.float64).mean(axis=0)
    table = SegmentTable(basis, layout.variables, features.positions, additive_means)
    budget = budget.subtract_bytes(stored_bytes)

    ensembles, parts = [], []
    for block in list_output_blocks(rows.targets):
        fitter = _EnsembleFitter(rows, features, targets[:, block])
        recipes = choose_recipes(rows, block)
        components = cross_fit_components(
            recipes, table, fitter.targets, rows, budget, seed, report_member
        )
        if fitter.needs_smooth_members(components, len(feature_map.number_indices)):
            # These members are optional, so the tuner's refusal of these rows is no error.
            with suppress(ValueError, MemoryError):
                fitter.add_smooth_components(components, budget)
        ensemble, held_out = fitter.combine_components(components)
        ensembles.append(ensemble)
        parts.append(held_out)
    return AutoFit(AutoModel(feature_map, basis, features.positions, ensembles), np.hstack(parts))


@dataclass(frozen=True)
class _EnsembleFitter:
    """The steps of one ensemble that follow the cross-fitting."""

    rows: TrainingRows
    features: FeatureRows
    targets: Array

    def needs_smooth_members(self, components: list[HeldOutComponent], number_count: int) -> bool:
        row_count = len(self.targets)
        if self.rows.targets.ndim == 1 or not number_count or row_count > MAX_SMOOTH_ROWS:
            return False
        if not np.ptp(self.targets, axis=0).all():
            return False
        errors = (self._convert_outputs(components) - self.targets) / self.targets.std(axis=0)
        is_precise = np.nanmean(errors**2, axis=(1, 2)).min() <= MAX_PRECISE_ERROR
        if row_count <= MAX_CHEAP_SMOOTH_ROWS or is_precise:
            return True
        return number_count >= MIN_SPECTRUM_FEATURES and _are_collinear(
            self.features.positions[:, :number_count]
        )

    def add_smooth_components(
        self, components: list[HeldOutComponent], budget: MemoryBudget
    ) -> None:
        rows, values, targets = self.rows, self.features.values, self.targets
        member, outputs, C = tune_smooth_member(values, targets, rows, budget)
        components.append(HeldOutComponent(Component([member]), outputs))
        if values.shape[1] <= len(values) / MIN_ROWS_PER_GAMMA:
            start = member.model.kernel
            members, outputs = learn_smooth_members(start, C, values, targets, rows, budget)
            components.append(HeldOutComponent(Component(list(members)), outputs))

    def _convert_outputs(self, components: list[HeldOutComponent]) -> Array:
        count = self.targets.shape[1]
        return np.concatenate(
            [each.convert_outputs(outputs, count) for each, outputs in components]
        )

    def combine_components(self, components: list[HeldOutComponent]) -> tuple[Ensemble, Array]:
        """Fit the stack and the corrections; return the ensemble and its held-out predictions."""
        rows = self.rows
        is_classification = rows.targets.ndim == 1
        inputs = self._convert_outputs(components)
        tested = np.flatnonzero(~np.isnan(inputs[:, :, 0]).any(axis=0))
        labels, weights = rows.labels.copy(), rows.weights.copy()
        largest_train = max(len(fold.train) for fold in rows.folds)
        for index, (train, test) in enumerate(rows.folds):
            # Errors after training on few of the rows say little about the final model.
            weights[test] = rows.weights[test] * min(1, 2 * len(train) / largest_train) ** 2
            if rows.strategy == "cv":  # a splitter's test rows may depend on one another
                labels[test] = len(labels) + index
        inputs, targets = inputs[:, tested], self.targets[tested]
        labels, weights = labels[tested], weights[tested]
        stack, outputs = _cross_fit_stack(
            ClassStack if is_classification else NumericStack,
            inputs,
            targets,
            weights,
            labels,
        )
        effects, outputs = fit_value_effects(
            rows.table.take_rows(tested),
            outputs,
            targets,
            weights,
            labels,
            is_classification,
        )
        predictions = np.full(self.targets.shape, np.nan)
        predictions[tested] = finish_outputs(stack, outputs)
        matches = None
        if rows.strategy in ("k_fold", "duplicates"):
            matches = ExactMatches.fit(
                self.features.positions,
                predictions,
                self.targets,
                rows.weights,
                rows.copy_counts,
                is_classification,
            )
        return Ensemble([each for each, _ in components], stack, effects, matches), predictions


def _are_collinear(columns: Array) -> bool:
    """Tell whether a typical column nearly equals two others, as in a spectrum."""
    sample = columns[:500, :1000] - columns[:500, :1000].mean(axis=0)
    sample /= np.linalg.norm(sample, axis=0) + 1e-20
    correlations = np.sort(np.abs(sample.T @ sample), axis=1)
    return bool(np.median(correlations[:, -3]) >= MIN_SPECTRUM_CORRELATION)


def _cross_fit_stack(
    stack_class: type[NumericStack | ClassStack],
    inputs: Array,
    targets: Array,
    weights: Array,
    labels: Array,
) -> tuple[NumericStack | ClassStack, Array]:
    """Return the stack on all rows, and each row's outputs under a stack that has not seen it."""
    groups = np.unique(labels, return_inverse=True)[1]
    part_count = min(3, int(groups.max()) + 1) if groups.any() else 0
    max_rows = max(2000, MAX_STACK_ELEMENTS // targets.shape[1])
    stacks = {}

    def fit_stack(part: int) -> None:
        rows = np.flatnonzero(groups % max(part_count, 1) != part)[:max_rows]
        stacks[part] = stack_class.fit(inputs[:, rows], targets[rows], weights[rows])

    parallel_for(fit_stack, range(-1, part_count), 1000 * targets.size)
    outputs = stacks[-1].combine_inputs(inputs)
    for part in range(part_count):
        rows = np.flatnonzero(groups % part_count == part)
        outputs[rows] = stacks[part].combine_inputs(inputs[:, rows])
    return stacks[-1], outputs
