"""Each output's centered least-squares equations, pooled from the moments of its classes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._native import batched_primal
from ..._typing import Array
from ...inputs.class_coding import ClassCoding
from ...linalg.moments import Moments
from ...parallel.block_sizes import CACHE_ELEMENTS, STREAM_ELEMENTS, split_into_blocks


class Batch(NamedTuple):
    """Systems of one shape; each pools some groups of rows, and serves some outputs."""

    outputs: Array  # (systems, outputs)
    groups: Array  # (systems, members)
    targets: Array | None  # (systems, outputs, members), or None if the moments hold them

    def select_system(self, system: int) -> Batch:
        """Keep one system."""
        kept = slice(system, system + 1)
        targets = None if self.targets is None else self.targets[kept]
        return Batch(self.outputs[kept], self.groups[kept], targets)


PAIR_TARGETS = np.array([[[-1.0, 1.0]]])
TWO_CLASSES = Batch(np.array([[0]]), np.array([[0, 1]]), PAIR_TARGETS)


class Equations(NamedTuple):
    """With Z and y centered: `matrix` is ZᵀWZ, `cross` is yᵀWZ, and Z's mean is origin + offset."""

    matrix: Array  # (systems, d, d)
    cross: Array  # (systems, outputs, d)
    magnitude: Array  # (systems, 1, d): the sums of squares whose rounding is in the matrix
    origin: Array  # (systems, d)
    offset: Array  # (systems, d)
    y_mean: Array  # (systems, outputs)
    y_scatter: Array  # (systems, outputs)
    weight: Array  # (systems,)


def iterate_batches(moments: Moments, d: int, coding: ClassCoding | None) -> Iterator[Batch]:
    """Yield the systems of all outputs, for `d` features."""
    target_count = moments.origin.shape[1] - d
    if coding is None or target_count:
        yield Batch(np.arange(target_count)[None], np.zeros((1, 1), int), None)
    elif coding.scheme == "ovo" and coding.n_classes == 2:
        yield TWO_CLASSES
    elif coding.scheme == "ovo":
        pairs = np.column_stack(coding.pairs)
        for block in split_into_blocks(len(pairs), (d + 2) ** 2, 1, 2 * CACHE_ELEMENTS):
            outputs = np.arange(block.start, block.stop)[:, None]
            yield Batch(outputs, pairs[block], PAIR_TARGETS.repeat(len(outputs), 0))
    else:
        for classes, outputs in coding.group_outputs_by_classes():
            for block in split_into_blocks(len(outputs), len(classes), d, 4 * STREAM_ELEMENTS):
                targets = coding.compute_targets(classes, outputs[block]).T
                yield Batch(outputs[None, block], classes[None], targets[None])


def build_equations(
    moments: Moments, d: int, batch: Batch, penalty: Array | None = None
) -> Equations:
    """Build a batch's equations; `penalty` is added to each matrix."""
    weight = np.ascontiguousarray(moments.weight)
    origin = np.ascontiguousarray(moments.origin)
    offset = np.ascontiguousarray(moments.offset)
    scatter = moments.scatter
    if batch.targets is None:
        squares = scatter.diagonal(0, 1, 2)
        equations = Equations(
            scatter[:, :d, :d] if penalty is None else scatter[:, :d, :d].copy(),
            scatter[:, d:, :d],
            (squares[:, :d] + weight[:, None] * offset[:, :d] ** 2)[:, None],
            origin[:, :d],
            offset[:, :d],
            origin[:, d:] + offset[:, d:],
            squares[:, d:].copy(),
            weight,
        )
    else:
        targets = np.ascontiguousarray(batch.targets)
        equations = Equations(
            *batched_primal.pool_groups(weight, origin, offset, scatter, batch.groups, targets)
        )
    if penalty is not None:
        equations.matrix[:] += penalty
        equations.magnitude[:] += penalty.diagonal()
    return equations
