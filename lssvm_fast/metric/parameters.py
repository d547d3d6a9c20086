"""A learned metric, and the parameters that it is learned through.

Feature j of a row is embedded as h_j(x_j), which is piecewise linear, with the slopes

    log slope = scale + relevance[variable] + coarse[run of segments] + fine[segment]

relative to the basis. The embedding may then be mixed, z + z M, and the kernel may get an additive
term: a linear kernel on pieces of each feature. Gaussian priors pull all parameters toward 0.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .._native import piecewise
from .._typing import Array
from .basis import COARSE_SEGMENT_COUNT, SEGMENT_COUNT, SegmentBasis, interpolate_rows

# The typical distance between two rows before learning, and the initial ridge.
INITIAL_SCALE = 0.7
INITIAL_RIDGE = 0.2

# The mixing matrix covers the features of largest variance.
MAX_MIXED_FEATURES = 128

# For each parameter, its prior deviation and its relative learning rate.
PARAMETER_SCALES = {
    "scale": (np.inf, 1.0),
    "relevance": (1.0, 1.0),
    "coarse": (0.7, 0.7),
    "fine": (0.7, 0.7),
    "mixing": (1.0, 0.7),
    "additive_scale": (np.inf, 1.0),
    "additive": (1.4, 1.0),
    "ridge": (np.inf, 1.3),
}

# The relevances are pulled toward their mean, and that plus the scale toward 0 with this deviation.
MEAN_SCALE_DEVIATION = 3.0


@dataclass(frozen=True, eq=False)
class Metric:
    """Maps positions in a `SegmentBasis` to coordinates in which every gamma is 1."""

    heights: Array  # (features, segments + 1)
    mixed_features: Array
    mixing: Array  # (mixed features, mixed features)

    def embed_positions(self, positions: Array, rows: Array | None, dtype: DTypeLike) -> Array:
        """Return the coordinates of `positions[rows]`, or of all rows."""
        return self.mix_coordinates(interpolate_rows(positions, rows, self.heights, dtype))

    def mix_coordinates(self, coordinates: Array, transpose: bool = False) -> Array:
        """Apply the mixing matrix, or its transpose, to each row."""
        if not len(self.mixed_features):
            return coordinates
        mixing = (self.mixing.T if transpose else self.mixing).astype(coordinates.dtype)
        if len(self.mixed_features) == coordinates.shape[1]:
            return coordinates + coordinates @ mixing
        mixed = coordinates.copy()
        mixed[:, self.mixed_features] += coordinates[:, self.mixed_features] @ mixing
        return mixed


class MetricParameters:
    """A flat vector `values` with named views, and the chain rule from a metric to it."""

    def __init__(
        self,
        basis: SegmentBasis,
        variables: Array,
        distance_power: int,
        mixing_deviation: float,
        min_ridge: float,
        ridge_deviation: float,
        prior_scale: float = 1.0,
    ) -> None:
        feature_count = len(variables)
        variable_count = int(variables.max()) + 1
        self._basis = basis
        self._variables = variables
        self._min_ridge = min_ridge
        self._mixing_deviation = mixing_deviation
        self._mixed_count = min(feature_count, MAX_MIXED_FEATURES) if mixing_deviation else 0
        self.mixed_features = np.arange(feature_count * (self._mixed_count == feature_count))
        self._increments = np.diff(basis.heights, axis=1)
        self._increments *= INITIAL_SCALE / variable_count ** (1 / distance_power)
        self._has_fine = (basis.segment_counts > COARSE_SEGMENT_COUNT)[:, None]
        is_curved = basis.segment_counts[basis.additive_pieces.features] > 1
        self._additive_base = (1 + is_curved) / (math.e * math.sqrt(variable_count))
        sizes = {
            "scale": 1,
            "relevance": variable_count,
            "coarse": feature_count * COARSE_SEGMENT_COUNT,
            "fine": feature_count * SEGMENT_COUNT,
            "mixing": self._mixed_count**2,
            "additive_scale": 1,
            "additive": feature_count,
            "ridge": 1,
        }
        counts = list(sizes.values())
        scales = np.repeat([PARAMETER_SCALES[name] for name in sizes], counts, axis=0)
        deviations, self.learning_rates = scales.T
        self._precisions = 1 / (prior_scale * deviations) ** 2
        self._precisions[-1] = 1 / ridge_deviation**2
        self.values, self.gradient = np.zeros((2, sum(counts)))
        ends = np.cumsum(counts[:-1])
        self._values = dict(zip(sizes, np.split(self.values, ends), strict=True))
        self._gradients = dict(zip(sizes, np.split(self.gradient, ends), strict=True))

    @property
    def ridge(self) -> float:
        """The noise variance, in units of the kernel."""
        return self._min_ridge + INITIAL_RIDGE * float(np.exp(2 * self._values["ridge"][0]))

    def increase_ridge(self) -> None:
        """Move away from a kernel matrix that could not be factored."""
        self._values["ridge"] += 0.5

    def start_mixing(self, coordinates: Array) -> None:
        """Choose the features to mix, if there are too many to mix them all."""
        if len(self.mixed_features) < self._mixed_count:
            order = np.argsort(-coordinates.var(axis=0), kind="stable")
            self.mixed_features = np.sort(order[: self._mixed_count])

    def create_metric(self) -> Metric:
        """Return the metric at the current values."""
        values = self._values
        log_slopes = values["coarse"][self._basis.coarse_segments]
        log_slopes += values["fine"].reshape(log_slopes.shape)
        log_slopes += (values["scale"] + values["relevance"][self._variables])[:, None]
        heights = np.zeros(self._basis.heights.shape)
        np.cumsum(self._increments * np.exp(log_slopes), axis=1, out=heights[:, 1:])
        size = len(self.mixed_features)
        mixing = self._mixing_deviation * values["mixing"][: size**2].reshape(size, size)
        return Metric(heights, self.mixed_features, mixing)

    def compute_additive_scales(self) -> Array:
        """Return the factor on each additive feature."""
        logarithms = self._values["additive"][self._basis.additive_pieces.features]
        return self._additive_base * np.exp(logarithms + self._values["additive_scale"])

    def reset_gradient(self, prior_weight: float) -> None:
        """Set the gradient to that of the negative log prior, times `prior_weight`."""
        np.multiply(self._precisions, self.values, out=self.gradient)
        relevance = self._gradients["relevance"]
        mean_scale = self._values["scale"] + self._values["relevance"].mean()
        self._gradients["scale"] += mean_scale / MEAN_SCALE_DEVIATION**2
        relevance += mean_scale / MEAN_SCALE_DEVIATION**2 / len(relevance) - relevance.mean()
        self.gradient *= prior_weight

    def add_ridge_gradient(self, log_ridge_gradient: float) -> None:
        """Add a derivative in the logarithm of the ridge."""
        self._gradients["ridge"] += 2 * (1 - self._min_ridge / self.ridge) * log_ridge_gradient

    def add_additive_gradient(self, log_scale_gradient: Array) -> None:
        """Add the derivatives in the logarithms of the additive scales."""
        features = self._basis.additive_pieces.features
        self._gradients["additive"] += np.bincount(
            features, log_scale_gradient, len(self._variables)
        )
        self._gradients["additive_scale"] += log_scale_gradient.sum()

    def add_embedding_gradient(
        self, metric: Metric, positions: Array, batch: Array, unmixed: Array, gradient: Array
    ) -> None:
        """Add a gradient in the coordinates of `batch`, which are `unmixed` after mixing."""
        gradients = self._gradients
        if len(mixed := metric.mixed_features):
            product = unmixed[:, mixed].T @ gradient[:, mixed]
            gradients["mixing"] += self._mixing_deviation * product.ravel()
        by_height = np.zeros(metric.heights.shape)
        piecewise.accumulate_heights(
            positions, batch, metric.mix_coordinates(gradient, True), by_height
        )
        # A segment's slope moves every height above it.
        by_log_slope = np.cumsum(by_height[:, :0:-1], axis=1)[:, ::-1] * np.diff(metric.heights)
        by_feature = by_log_slope.sum(axis=1)
        gradients["scale"] += by_feature.sum()
        gradients["relevance"] += np.bincount(self._variables, by_feature)
        gradients["coarse"] += np.bincount(
            self._basis.coarse_segments.ravel(), by_log_slope.ravel(), len(gradients["coarse"])
        )
        gradients["fine"] += (by_log_slope * self._has_fine).ravel()
