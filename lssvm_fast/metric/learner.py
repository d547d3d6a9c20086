"""Learns a metric by Adam on the marginal likelihood of batches, at a cost independent of n.

A step embeds a batch as Z, takes G = ∂L/∂K from `evidence`, and follows the gradient of the
polarization ⟨G, k(Z, Z)⟩ back to the parameters. Random batches are sparser than the full table,
so half of the later batches are the nearest neighbors of one row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._native import lapack
from .._typing import Array
from ..kernels.factory import create_kernel_operator
from ..kernels.function import Kernel
from ..kernels.gradients import compute_row_gradient
from ..linalg.cholesky import NotPositiveDefiniteError
from ..parallel.threads import raise_if_cancelled
from .basis import SegmentBasis, interpolate_rows
from .evidence import Evidence, GaussianEvidence, SoftmaxEvidence
from .parameters import Metric, MetricParameters

STEP_COUNT = 40
BATCH_SIZE = 448
LEARNING_RATE = 0.16
GRADIENT_DECAY = 0.8
SQUARE_DECAY = 0.95

# The fraction of the steps after which relevances are good enough to find neighbors and to mix.
WARMUP_FRACTION = 0.25

# Neighbors are found among at most this many coordinates.
MAX_POOL_ELEMENTS = 2**20

# The softmax loss has no noise to estimate, so its ridge needs a prior.
SOFTMAX_RIDGE_DEVIATION = 1.2


class MetricRecipe(NamedTuple):
    """The form of one kernel, and the loss that it is learned under."""

    kernel_name: str
    has_additive_term: bool = False
    mixing_deviation: float = 0.0  # the prior deviation of the mixing matrix; 0 for none
    is_softmax: bool = False
    min_ridge: float = 2e-4  # float32 needs about this much
    prior_scale: float = 1.0  # multiplies the prior deviations of the metric


class SegmentTable(NamedTuple):
    """The training rows in a basis."""

    basis: SegmentBasis
    variables: Array
    positions: Array
    additive_means: Array

    def compute_additive_features(self, rows: Array, scales: Array) -> Array:
        """Return the centered and scaled additive features of some rows, in float32."""
        features = self.basis.compute_additive_features(self.positions[rows], np.float32)
        features -= self.additive_means.astype(np.float32)
        features *= scales.astype(np.float32)
        return features


class LearnedKernel(NamedTuple):
    """k(x, z) = kernel(embed(x), embed(z)) + Σ additive_scales² a(x) a(z), and its ridge."""

    kernel: Kernel
    metric: Metric
    additive_scales: Array | None
    ridge: float


def learn_kernel(
    recipe: MetricRecipe,
    table: SegmentTable,
    targets: Array,
    weights: Array,
    rows: Array,
    random: np.random.Generator,
) -> LearnedKernel:
    """Learn from `rows` alone. Squared-loss targets are standardized; weights are about 1."""
    kernel = Kernel(recipe.kernel_name, np.ones(len(table.variables)))
    power = kernel.family.distance_power
    parameters = MetricParameters(
        table.basis,
        table.variables,
        power,
        recipe.mixing_deviation,
        recipe.min_ridge,
        SOFTMAX_RIDGE_DEVIATION if recipe.is_softmax else np.inf,
        recipe.prior_scale,
    )
    evidence = (SoftmaxEvidence if recipe.is_softmax else GaussianEvidence)(targets, weights)
    batch_size = min(BATCH_SIZE, len(rows))
    batches = _generate_batches(rows, batch_size, random)
    mean_gradient, mean_square = np.zeros((2, len(parameters.values)))
    for step in range(STEP_COUNT):
        raise_if_cancelled()
        is_warm = step > WARMUP_FRACTION * STEP_COUNT
        metric = parameters.create_metric()
        if is_warm and step % 2 and len(rows) > 1.2 * batch_size and not recipe.is_softmax:
            batch = _find_neighbors(metric, power, table.positions, rows, batch_size, random)
        else:
            batch = next(batches)
        parameters.reset_gradient(batch_size / len(rows))
        try:
            coordinates = _add_batch_gradient(
                recipe, kernel, parameters, metric, table, evidence, batch
            )
        except NotPositiveDefiniteError:
            parameters.increase_ridge()
            continue
        if is_warm:
            parameters.start_mixing(coordinates)

        mean_gradient += (1 - GRADIENT_DECAY) * (parameters.gradient - mean_gradient)
        mean_square += (1 - SQUARE_DECAY) * (parameters.gradient**2 - mean_square)
        rate = LEARNING_RATE * min(1, 2 * (1 - step / STEP_COUNT))
        rate *= np.sqrt(1 - SQUARE_DECAY ** (step + 1)) / (1 - GRADIENT_DECAY ** (step + 1))
        # The floor keeps rounding errors in a zero gradient from becoming full steps.
        direction = mean_gradient / (np.sqrt(mean_square) + 1e-4)
        parameters.values -= rate * parameters.learning_rates * direction
    additive_scales = parameters.compute_additive_scales() if recipe.has_additive_term else None
    return LearnedKernel(kernel, parameters.create_metric(), additive_scales, parameters.ridge)


def _add_batch_gradient(
    recipe: MetricRecipe,
    kernel: Kernel,
    parameters: MetricParameters,
    metric: Metric,
    table: SegmentTable,
    evidence: Evidence,
    batch: Array,
) -> Array:
    """Add the gradient of the batch's negative log likelihood, and return its coordinates."""
    unmixed = interpolate_rows(table.positions, batch, metric.heights, np.float32)
    coordinates = metric.mix_coordinates(unmixed)
    K = create_kernel_operator(kernel, coordinates).astype(np.float32).to_array()
    if recipe.has_additive_term:
        additive = table.compute_additive_features(batch, parameters.compute_additive_scales())
        lapack.add_gram(additive.T, K)
    G, log_ridge_gradient, _ = evidence.differentiate_batch(K, batch, parameters.ridge)
    parameters.add_ridge_gradient(log_ridge_gradient)
    if recipe.has_additive_term:
        parameters.add_additive_gradient(2 * np.einsum("ij,ij->j", G @ additive, additive))
    gradient = compute_row_gradient(kernel, coordinates, G)
    parameters.add_embedding_gradient(metric, table.positions, batch, unmixed, gradient)
    return coordinates


def _generate_batches(rows: Array, size: int, random: np.random.Generator) -> Iterator[Array]:
    """Yield random batches that use every row about equally often."""
    while True:
        order = random.permutation(rows)
        for start in range(0, len(rows), size):
            yield order.take(np.arange(start, start + size), mode="wrap")


def _find_neighbors(
    metric: Metric,
    distance_power: int,
    positions: Array,
    rows: Array,
    count: int,
    random: np.random.Generator,
) -> Array:
    """Return the `count` of `rows` that are nearest to a random one."""
    pool_size = min(len(rows), max(2 * count, MAX_POOL_ELEMENTS // positions.shape[1]))
    pool = random.choice(rows, pool_size, replace=False)
    differences = metric.embed_positions(positions, pool, np.float32)
    differences -= differences[0].copy()
    distances = (np.abs(differences, out=differences) ** distance_power).sum(axis=1)
    return pool[np.argpartition(distances, count - 1)[:count]]
