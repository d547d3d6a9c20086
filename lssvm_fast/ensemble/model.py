"""The fitted model of an Auto estimator."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array
from ..encoding.parser import ParsedTable
from ..metric.basis import SegmentBasis
from ..metric.features import FeatureMap
from ..metric.softmax import compute_probabilities
from ..parallel.block_sizes import split_into_tasks
from ..parallel.threads import parallel_for
from .effects import ValueEffects
from .matches import ExactMatches
from .member import FeatureRows, Member
from .smooth import SmoothMember
from .stacking import MIN_LOG_PROBABILITY, ClassStack, NumericStack
from .target_power import TargetPower

# What a component's outputs are: numbers, squared-loss scores of classes, or logits.
LINKS = ("identity", "scores", "logits")

# Squared-loss scores of 0 and 1 become about this many logits apart.
SCORE_SCALE = 6.0


@dataclass(frozen=True, eq=False)
class Component:
    """Members of one kind, usually one for each fold, whose outputs are averaged."""

    members: list[Member | SmoothMember]
    link: str = "identity"
    power: TargetPower | None = None

    def convert_outputs(self, outputs: Array, output_count: int) -> Array:
        """Return this component's inputs to the stack, as (inputs, rows, outputs)."""
        inputs = outputs.reshape(len(outputs), -1, output_count).transpose(1, 0, 2)
        if self.power is not None:
            return self.power.invert_outputs(inputs)
        if self.link == "scores":
            return SCORE_SCALE * inputs
        if self.link == "logits" and output_count > 1:  # each class against the rest
            probabilities = compute_probabilities(inputs, 2)
            floor = np.exp(2 * MIN_LOG_PROBABILITY)
            return np.log((probabilities + floor) / (1 - probabilities + 1e-12)) / 1.5
        return inputs

    def compute_inputs(self, rows: FeatureRows, output_count: int) -> Array:
        """Evaluate the members, and convert their mean."""
        total = np.sum([member.compute_outputs(rows) for member in self.members], axis=0)
        return self.convert_outputs(total / len(self.members), output_count)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Components and the stages after them, for some numeric outputs or for all classes."""

    components: list[Component]
    stack: NumericStack | ClassStack
    effects: list[ValueEffects]
    matches: ExactMatches | None

    @property
    def output_count(self) -> int:
        """The numeric outputs, or the logits."""
        return self.stack.output_count

    def compute_predictions(self, rows: FeatureRows) -> Array:
        """Return numeric predictions, or the probability behind each logit."""
        inputs = [each.compute_inputs(rows, self.output_count) for each in self.components]
        outputs = self.stack.combine_inputs(np.concatenate(inputs))
        for effects in self.effects:
            outputs += effects.look_up_effects(rows.table)
        predictions = finish_outputs(self.stack, outputs)
        if self.matches is not None:
            self.matches.adjust_predictions(rows.positions, predictions)
        return predictions

    def list_component_weights(self) -> list[float]:
        """Return each component's total weight in the stack."""
        counts = [each.members[0].output_count // self.output_count for each in self.components]
        weights = self.stack.component_weights / self.stack.component_weights.sum()
        return np.bincount(np.repeat(np.arange(len(counts)), counts), weights).tolist()


def finish_outputs(stack: NumericStack | ClassStack, outputs: Array) -> Array:
    """Turn logits into probabilities, and keep numeric outputs within their limits."""
    if isinstance(stack, ClassStack):
        return compute_probabilities(outputs, 1)
    return outputs.clip(*stack.limits)


@dataclass(frozen=True, eq=False)
class AutoModel:
    """The features, the training rows that members share, and ensembles side by side."""

    feature_map: FeatureMap
    basis: SegmentBasis
    training_positions: Array
    ensembles: list[Ensemble]

    def create_rows(self, table: ParsedTable) -> FeatureRows:
        """Compute the features of parsed rows."""
        return FeatureRows(table, self.feature_map.compute_values(table), self.basis)

    @cached_property
    def _row_cost(self) -> float:
        components = [each for ensemble in self.ensembles for each in ensemble.components]
        return sum(member.row_cost for each in components for member in each.members)

    def compute_predictions(self, table: ParsedTable) -> Array:
        """Return (rows, outputs) numeric predictions, or the probability behind each logit."""
        row_count = len(table.numbers)
        predictions = np.empty((row_count, sum(each.output_count for each in self.ensembles)))

        def predict_block(block: slice) -> None:
            rows = self.create_rows(table.take_rows(block))
            predictions[block] = np.hstack([e.compute_predictions(rows) for e in self.ensembles])

        # A task rebuilds the centers of every cluster that it visits, so it needs rows for each.
        min_length = 48 * max(1, len(self.training_positions) // 500 - 9)
        blocks = split_into_tasks(row_count, self._row_cost, min_length)
        parallel_for(predict_block, blocks, row_count * self._row_cost)
        return predictions

    @cached_property
    def _embedding_members(self) -> list[Member | SmoothMember]:
        """For each ensemble, a member of the heaviest component that has a Euclidean metric."""
        members = []
        for ensemble in self.ensembles:
            firsts = [component.members[0] for component in ensemble.components]
            is_euclidean = [
                not isinstance(member, Member) or member.kernel.family.distance_power == 2
                for member in firsts
            ]
            scores = np.add(ensemble.list_component_weights(), is_euclidean)
            members.append(firsts[int(scores.argmax())])
        return members

    @property
    def embedding_size(self) -> int:
        """The columns of `embed_rows`."""
        return self.feature_map.feature_count * len(self.ensembles)

    def embed_rows(self, table: ParsedTable) -> Array:
        """Return coordinates in the model's metric, for finding similar training rows."""
        rows = self.create_rows(table)
        parts = [member.embed_rows(rows) for member in self._embedding_members]
        return np.hstack(parts) / np.sqrt(len(parts))
