"""Which moments a problem needs: those of each class, or those of all rows with their targets."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._typing import Array, Table
from ...inputs.problem import Problem
from ...linalg.moments import Moments, count_moments_bytes
from ...parallel.block_sizes import BUFFER_ELEMENTS, split_into_blocks
from ...parallel.memory import MemoryBudget
from ...parallel.threads import get_thread_count

# The element limit of the classes' scatter matrices, where one matrix for all would suffice.
MAX_CLASS_ELEMENTS = 2**24

# Takes X, Y, weights, groups and the number of groups.
type MomentFunction = Callable[[Table, Array, Array | None, Array | None, int], Moments]


class MomentLayout(NamedTuple):
    """The features in one group for each class, or the features and the targets in one group."""

    feature_count: int
    group_count: int
    target_count: int  # the columns of the moments that hold targets
    output_count: int

    @classmethod
    def choose_cheapest(
        cls, feature_count: int, template: Problem, row_count: float = math.inf
    ) -> MomentLayout:
        """Separate the classes, unless every output uses all of them and that would cost more."""
        coding = template.coding
        output_count = template.output_count
        if coding is not None and output_count < 2 * feature_count:
            uses_all_classes = coding.scheme == "ovr" or (
                coding.custom is not None and coding.custom.all()
            )
            pooling_cost = row_count * output_count * (feature_count + output_count) / 200
            max_elements = max(2**16, min(MAX_CLASS_ELEMENTS, pooling_cost))
            if uses_all_classes and coding.n_classes * feature_count**2 > max_elements:
                return cls(feature_count, 1, output_count, output_count)
        return cls.separate_classes(feature_count, template)

    @classmethod
    def separate_classes(cls, feature_count: int, template: Problem) -> MomentLayout:
        """Give any classes a group each, so that they can be weighted later."""
        output_count = template.output_count
        if template.coding:
            return cls(feature_count, template.coding.n_classes, 0, output_count)
        return cls(feature_count, 1, output_count, output_count)

    def compute_moments(self, function: MomentFunction, problem: Problem) -> Moments:
        """Reduce a problem's rows."""
        row_count = len(problem.targets)
        if not self.target_count:
            codes = problem.targets.astype(np.int64, copy=False)
            no_targets = np.empty((row_count, 0))
            return function(problem.X, no_targets, problem.weights, codes, self.group_count)
        if problem.coding is None:
            return function(problem.X, problem.targets, problem.weights, None, 1)
        code_words = problem.coding.matrix.astype(np.float32)
        blocks = split_into_blocks(row_count, self.target_count, 1, 2 * BUFFER_ELEMENTS)
        parts = (
            function(part.X, code_words[part.targets], part.weights, None, 1)
            for part in (map(problem.take, blocks) if len(blocks) > 1 else [problem])
        )
        return sum(parts, next(parts))

    def require_memory(self, budget: MemoryBudget, remedy: str, other_bytes: float = 0) -> None:
        """Raise MemoryError unless the moments, their factors and the model fit."""
        feature_count = self.feature_count
        factor_count = get_thread_count() if self.group_count > 2 else 1
        needed = (
            count_moments_bytes(self.group_count, feature_count + self.target_count)
            + 14 * feature_count**2 * factor_count
            + 32 * feature_count * self.output_count
            + other_bytes
        )
        if budget.can_allocate(needed):
            return
        if self.output_count > self.group_count > 2:
            remedy += " With many classes, multiclass='ovr' needs less."
        budget.require_bytes(needed, f"Newton's method on {feature_count:,} features", remedy)
