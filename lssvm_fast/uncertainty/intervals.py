"""Conformal prediction intervals with a width for each row.

    bounds = prediction ∓ sqrt((q · scale∓)² + extrapolation²)

The two scales are fitted to held-out residuals (`scale_model`), from the prediction, the residuals
of neighboring rows, the distance to them, the predictive variance and the coordinates. q is the
conformal quantile of |residual| / scale. Features are clipped to their held-out range, and the
extrapolation term takes over beyond it. It is the larger of the excess predictive deviation, and a
fraction of the targets' own spread that rises with the distance from the reference rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._typing import Array, Table
from .conformal import ConformalScores
from .neighbors import MAX_DENSE_COLUMNS, Neighbors, ReferenceSet
from .scale_model import ScaleModel, fit_scale_model

MIN_NEIGHBORS, MAX_NEIGHBORS = 8, 64

# Local features are logarithms. A mean over the other rows is a perfect predictor of a held-out
# row's own residual, so a feature that barely varies must not be scaled up to unit deviation.
MIN_LOCAL_DEVIATION = 0.3

# The quantiles of the held-out predictions between which the log scale is linear.
KNOT_QUANTILES = (0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1)

# The prior deviation of a spline segment's effect, and that of all coordinates together, relative
# to that of a standardized local feature.
SPLINE_WEIGHT, COORDINATE_WEIGHT = 5.0, 1.0

# Features are clipped at this held-out quantile and its complement.
RANGE_QUANTILE = 0.995

# Extrapolation starts at this held-out quantile of the distance and of the variance.
EDGE_QUANTILE = 0.99

# The unit of residuals that are all 0.
MIN_UNIT = 1e-100

SIDES = np.array([-1, 1])


class _Standardizer(NamedTuple):
    """Clips each column to its held-out range, centers it and scales it."""

    limits: Array
    means: Array
    factors: Array

    @classmethod
    def fit(cls, columns: Array, min_deviation: float = 0) -> _Standardizer:
        limits = np.quantile(columns, [1 - RANGE_QUANTILE, RANGE_QUANTILE], axis=0)
        clipped = np.clip(columns, *limits)
        deviations = np.maximum(clipped.std(axis=0), min_deviation)
        varies = deviations > 1e-9 * np.abs(limits).max(axis=0)
        return cls(limits, clipped.mean(axis=0), varies / np.where(varies, deviations, 1))

    def transform(self, columns: Array) -> Array:
        return np.clip((np.clip(columns, *self.limits) - self.means) * self.factors, -4, 4)


class _OutputCalibration:
    """The scale model and the conformal scores of one output."""

    def __init__(
        self,
        reference: ReferenceSet,
        neighbors: Neighbors,
        predictions: Array,
        targets: Array,
        variances: Array | None,
        lower_limit: float,
        observation_count: float | None,
    ) -> None:
        residuals = targets - np.maximum(predictions, lower_limit)
        sizes = np.minimum(np.abs(residuals), np.quantile(np.abs(residuals), 0.99))
        self._lower_limit = lower_limit
        self._unit = sizes.mean() or np.abs(residuals).max() or MIN_UNIT
        self._sizes = sizes / self._unit
        self._weights = reference.weights
        self._targets = np.maximum(predictions, lower_limit) + np.sign(residuals) * sizes
        self._predictions = predictions
        self._knots = np.unique(np.quantile(predictions, KNOT_QUANTILES))
        self._spline_means = self._compute_splines(predictions).mean(axis=0)
        self._bandwidth = np.ptp(np.quantile(predictions, [0.25, 0.75])) / 3 + self._unit
        self._distance_floor = 0.01 * neighbors.squared_distances[:, -1].mean() + 1e-300

        local = self._compute_local_features(neighbors, predictions, variances)
        self._local = _Standardizer.fit(local, MIN_LOCAL_DEVIATION)
        self._coordinates = _Standardizer.fit(_get_coordinates(neighbors))
        features = self._assemble_features(local, neighbors, predictions)
        skew_count = 1 + local.shape[1] + len(self._spline_means)
        self._scale_model: ScaleModel
        self._scale_model, scores = fit_scale_model(
            features,
            skew_count,
            residuals / self._unit,
            predictions > lower_limit,
            reference.weights,
            reference.groups,
        )

        self._max_squared_distance = np.quantile(neighbors.squared_distances[:, 0], EDGE_QUANTILE)
        self._length_scale = min(1.0, reference.radius) or 1.0
        variances = np.ones(len(targets)) if variances is None else variances
        self._max_variance = np.quantile(variances, EDGE_QUANTILE)
        self._median = np.median(targets)
        spreads = np.abs(targets - self._median)
        self._scores = ConformalScores.from_scores(
            np.column_stack([scores * self._unit, spreads, np.abs(residuals) / np.sqrt(variances)]),
            reference.weights,
            observation_count,
        )

    def compute_bounds(
        self, neighbors: Neighbors, predictions: Array, variances: Array | None, coverage: float
    ) -> Array:
        """Return the lower and upper bound of each row."""
        quantile, spread, deviation_factor = self._scores.compute_quantiles(coverage)
        if np.isinf(quantile):
            return np.full((len(predictions), 2), [self._lower_limit, np.inf])
        local = self._compute_local_features(neighbors, predictions, variances)
        features = self._assemble_features(local, neighbors, predictions)
        extrapolation = self._compute_extrapolation(neighbors, predictions, spread)
        if variances is not None:
            excess = np.sqrt(np.maximum(variances - self._max_variance, 0))
            extrapolation = np.maximum(extrapolation, deviation_factor * excess[:, None])
        scales = self._scale_model.compute_scales(features)
        half_widths = np.hypot(quantile * scales, extrapolation)
        centers = np.maximum(predictions, self._lower_limit)[:, None]
        return np.maximum(centers + half_widths * SIDES, self._lower_limit)

    def _compute_extrapolation(
        self, neighbors: Neighbors, predictions: Array, spread: float
    ) -> Array:
        """Return half widths that, far from the reference rows, contain the usual targets."""
        excess = np.maximum(neighbors.squared_distances[:, :1] - self._max_squared_distance, 0)
        # The deviation of a Gaussian process at that distance from one observation.
        fractions = np.sqrt(-np.expm1(-2 * excess / self._length_scale**2))
        offsets = (self._median - predictions)[:, None] * SIDES
        return fractions * (spread + np.clip(offsets, 0, 3 * spread))

    def _compute_splines(self, predictions: Array) -> Array:
        lengths = np.diff(self._knots)
        ramps = np.clip(predictions[:, None] - self._knots[:-1], 0, lengths)
        # Among equal rows, a held-out prediction varies only with the row's own residual. A
        # segment much shorter than the residuals would reveal it, so such a one counts for less.
        return SPLINE_WEIGHT * ramps / np.maximum(lengths, self._unit / 2)

    def _compute_local_features(
        self, neighbors: Neighbors, predictions: Array, variances: Array | None
    ) -> Array:
        """Describe each row's neighborhood.

        The neighbors' signed residuals are left out: they depend on a held-out row's target, and
        not on a new row's.
        """
        _, indices, distances = neighbors
        # Weights that vanish at the last neighbor make the features continuous in the row.
        weights = distances[:, -1:] * (1 + 1e-6) + 1e-6 * self._distance_floor - distances
        weights *= self._weights[indices] / weights[:, :1]
        differences = (self._predictions[indices] - predictions[:, None]) / self._bandwidth
        similar_weights = weights**2 / (1 + np.minimum(np.abs(differences), 1e6) ** 2) ** 2
        sizes = self._sizes[indices]
        target_offsets = (self._targets[indices] - predictions[:, None]) / self._unit
        totals = weights.sum(axis=1)
        columns = [
            np.log(np.vecdot(sizes, weights) / totals + 0.05),
            np.log(np.vecdot(sizes, similar_weights) / similar_weights.sum(axis=1) + 0.05),
            np.arcsinh(np.vecdot(target_offsets, weights) / totals),
            np.log(distances[:, :8].mean(axis=1) + self._distance_floor),
        ]
        if variances is not None:
            columns.append(np.log(variances))
        return np.column_stack(columns)

    def _assemble_features(self, local: Array, neighbors: Neighbors, predictions: Array) -> Array:
        coordinates = self._coordinates.transform(_get_coordinates(neighbors))
        return np.column_stack([
            np.ones(len(local)),
            self._local.transform(local),
            self._compute_splines(predictions) - self._spline_means,
            coordinates * (COORDINATE_WEIGHT / np.sqrt(max(1, coordinates.shape[1]))),
        ])  # fmt: skip


def _get_coordinates(neighbors: Neighbors) -> Array:
    """Return the embedding, or no columns if it is too wide to fit a coefficient for each."""
    row_count, column_count = neighbors.embedding.shape
    return neighbors.embedding if column_count <= MAX_DENSE_COLUMNS else np.empty((row_count, 0))


@dataclass(frozen=True, eq=False)
class IntervalModel:
    """Held-out results of the reference rows. It calibrates at its first use.

    `predictions`, `targets` and `variances` have the shape (reference rows, outputs). Variances
    are predictive, so they include the noise, in any unit. No bound of an output is below its
    element of `lower_limits`. `observation_count` is the number of rows by default.
    """

    reference: ReferenceSet
    predictions: Array
    targets: Array
    lower_limits: Array
    variances: Array | None = None
    observation_count: float | None = None

    @property
    def _neighbor_count(self) -> int:
        return int(np.clip(len(self.targets) / 8, MIN_NEIGHBORS, MAX_NEIGHBORS))

    @cached_property
    def calibration(self) -> list[_OutputCalibration]:
        """The fitted state of each output."""
        reference = self.reference
        packed = reference.map_neighbors(
            lambda _, found: np.stack(found[1:], axis=1), self._neighbor_count
        )
        neighbors = Neighbors(reference.embedding, packed[:, 0].astype(np.intp), packed[:, 1])
        return [
            _OutputCalibration(
                reference,
                neighbors,
                self.predictions[:, output],
                self.targets[:, output],
                None if self.variances is None else self.variances[:, output],
                lower_limit,
                self.observation_count,
            )
            for output, lower_limit in enumerate(self.lower_limits)
        ]

    def compute_bounds(
        self, embedding: Table, predictions: Array, coverage: float, variances: Array | None = None
    ) -> Array:
        """Return bounds of shape (rows, outputs, 2); pass `variances` if the model has them."""
        calibration = self.calibration

        def bound_block(rows: slice, neighbors: Neighbors) -> Array:
            bounds = [
                fitted.compute_bounds(
                    neighbors,
                    predictions[rows, output],
                    None if variances is None else variances[rows, output],
                    coverage,
                )
                for output, fitted in enumerate(calibration)
            ]
            return np.stack(bounds, axis=1)

        return self.reference.map_neighbors(bound_block, self._neighbor_count, embedding)


def compute_lower_limits(targets: Array) -> Array:
    """Return 0 for each column of the training targets that is never negative, else -∞."""
    return np.where(targets.min(axis=0) >= 0, 0.0, -np.inf)
