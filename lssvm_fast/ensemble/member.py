"""One fitted LS-SVM of an ensemble, on a learned metric."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._typing import Array
from ..encoding.parser import ParsedTable
from ..kernels.cross_operators import CrossOperator, Multiplier
from ..kernels.factory import create_cross_operator
from ..kernels.function import Kernel
from ..metric.basis import SegmentBasis, interpolate_rows
from ..metric.parameters import Metric
from ..sampling.clusters import PartitionTree


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """Some rows, in the forms that members read."""

    table: ParsedTable
    values: Array
    basis: SegmentBasis

    @cached_property
    def positions(self) -> Array:
        """The positions of `values` in the basis."""
        return self.basis.locate_values(self.values)

    @cached_property
    def additive_features(self) -> Array:
        """The features of the additive term."""
        return self.basis.compute_additive_features(self.positions, np.float64)


@dataclass(frozen=True, eq=False)
class Member:
    """f(x) = Σ coef k(x, c) + additive term + intercept, over the landmarks and x's cluster."""

    kernel: Kernel
    metric: Metric
    training_positions: Array  # shared by all members
    tree: PartitionTree
    support: Array  # the training rows, cluster by cluster
    cluster_ends: Array
    coef: Array  # (support, outputs)
    landmarks: Array
    landmark_coef: Array  # (clusters, landmarks, outputs)
    additive_coef: Array  # (additive features or 0, outputs)
    intercept: Array

    def rescale_outputs(self, scales: Array, offsets: Array) -> Member:
        """Return the member whose outputs are these, times `scales`, plus `offsets`."""
        return replace(
            self,
            coef=self.coef * scales,
            landmark_coef=self.landmark_coef * scales,
            additive_coef=self.additive_coef * scales,
            intercept=self.intercept * scales + offsets,
        )

    def _create_expansion(self, cluster: int) -> tuple[CrossOperator, Array]:
        run = slice(self.cluster_ends[cluster - 1] if cluster else 0, self.cluster_ends[cluster])
        rows = np.append(self.landmarks, self.support[run])
        centers = self.metric.embed_positions(self.training_positions, rows, np.float64)
        coef = np.concatenate([self.landmark_coef[cluster], self.coef[run]])
        return create_cross_operator(self.kernel, centers), coef

    def _create_multiplier(self, cluster: int) -> Multiplier:
        operator, coef = self._create_expansion(cluster)
        return operator.create_multiplier(coef)

    @cached_property
    def _only_multiplier(self) -> Multiplier:
        # Several clusters are not cached: their centers would take many times the model's memory.
        return self._create_multiplier(0)

    @property
    def output_count(self) -> int:
        """The number of outputs."""
        return len(self.intercept)

    @property
    def row_cost(self) -> float:
        """The multiply-adds in the outputs of one row."""
        center_count = len(self.landmarks) + int(self.cluster_ends[0])
        return center_count * (self.kernel.entry_cost + len(self.intercept))

    def compute_outputs(self, rows: FeatureRows) -> Array:
        """Return (rows, outputs), on this thread."""
        points = self.metric.embed_positions(rows.positions, None, np.float64)
        if len(self.cluster_ends) == 1:
            outputs = self._only_multiplier(points)[:, 0] + self.intercept
        else:
            outputs = np.tile(self.intercept, (len(points), 1))
            for cluster, indices in enumerate(self.tree.route_points(points)):
                if len(indices):
                    outputs[indices] += self._create_multiplier(cluster)(points[indices])[:, 0]
        if len(self.additive_coef):
            outputs += rows.additive_features @ self.additive_coef
        return outputs

    def estimate_changes(self, rows: FeatureRows, others: FeatureRows, mixture: Array) -> Array:
        """Linearize the change of `outputs @ mixture` as each feature moves to `others`."""
        heights, other_heights = (
            interpolate_rows(each.positions, None, self.metric.heights, np.float64)
            for each in (rows, others)
        )
        # A short step leaves the cusps that discrete features put at every training value.
        points = self.metric.mix_coordinates(heights + (other_heights - heights) / 100)
        gradient = np.empty(points.shape)
        for cluster, indices in enumerate(self.tree.route_points(points)):
            if len(indices):
                operator, coef = self._create_expansion(cluster)
                gradient[indices] = operator.compute_gradient(points[indices], coef @ mixture)[:, 0]
        changes = self.metric.mix_coordinates(gradient, transpose=True) * (other_heights - heights)
        if len(self.additive_coef):
            differences = others.additive_features - rows.additive_features
            differences *= (self.additive_coef @ mixture).T
            np.add.at(changes.T, rows.basis.additive_pieces.features, differences.T)
        return changes

    def embed_rows(self, rows: FeatureRows) -> Array:
        """Return coordinates that, unlike the kernel's, keep growing beyond the training range."""
        knots = rows.basis.knots
        excess = rows.values - np.clip(rows.values, knots[:, 0], knots[:, -1])
        spans = self.metric.heights[:, -1]
        # An irrelevant feature, such as a row number, keeps a small span; discount its excess.
        relevance = np.minimum(spans**2 / (np.mean(spans**2) or 1.0), 1)
        excess *= relevance * spans / (knots[:, -1] - knots[:, 0])
        heights = interpolate_rows(rows.positions, None, self.metric.heights, np.float64)
        return self.metric.mix_coordinates(heights + excess)
