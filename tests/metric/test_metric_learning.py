"""The metric's features and gradients, against NumPy and finite differences."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from lssvm_fast._native import piecewise
from lssvm_fast.encoding.parser import ParsedTable
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.metric import learner
from lssvm_fast.metric.basis import SegmentBasis, interpolate_rows
from lssvm_fast.metric.evidence import INTERCEPT_VARIANCE, GaussianEvidence, SoftmaxEvidence
from lssvm_fast.metric.features import FeatureLayout, FeatureMap
from lssvm_fast.metric.gamma import learn_gamma
from lssvm_fast.metric.learner import MetricRecipe, SegmentTable
from lssvm_fast.metric.parameters import MetricParameters


def create_table(values):
    variables = np.arange(values.shape[1])
    basis = SegmentBasis.fit(values, FeatureLayout(variables, variables), len(variables))
    positions = basis.locate_values(values)
    means = basis.compute_additive_features(positions, np.float64).mean(axis=0)
    return SegmentTable(basis, variables, positions, means)


@pytest.mark.parametrize("seed", range(4))
def test_interpolation_matches_numpy_and_its_transpose(seed):
    rng = np.random.default_rng(seed)
    values = np.column_stack([rng.lognormal(size=200), rng.integers(0, 2 + 5 * seed, 200)])
    basis = create_table(values).basis
    queries = np.vstack([values, values * 3 - 2])
    positions = basis.locate_values(queries)
    heights = interpolate_rows(positions, None, basis.heights, np.float64)
    for column, (knots, own) in enumerate(zip(basis.knots, basis.heights, strict=True)):
        assert heights[:, column] == pytest.approx(
            np.interp(queries[:, column], knots, own), abs=1e-5
        )
    gradient = rng.normal(size=heights.shape).astype(np.float32)
    by_height = np.zeros(basis.heights.shape)
    piecewise.accumulate_heights(positions, np.arange(len(queries)), gradient, by_height)
    assert np.vdot(by_height, basis.heights) == pytest.approx(np.vdot(gradient, heights))


def test_interpolation_checks_its_rows():
    with pytest.raises(ValueError, match="out of range"):
        interpolate_rows(np.zeros((2, 1), np.float32), np.array([2]), np.zeros((1, 2)), np.float64)


@pytest.mark.parametrize("code", [9999, -999])
def test_a_repeated_distant_value_is_read_as_missing(code):
    numbers = np.random.default_rng(0).normal(size=(100, 1))
    coded, blank = (
        ParsedTable(np.where(np.arange(100)[:, None] < 30, value, numbers), np.empty((100, 0), int))
        for value in (code, np.nan)
    )
    expected = FeatureMap.fit(blank).compute_values(blank)
    assert np.array_equal(FeatureMap.fit(coded).compute_values(coded), expected)


@pytest.mark.parametrize(
    "recipe",
    [
        MetricRecipe("laplacian", has_additive_term=True),
        MetricRecipe("matern32", mixing_deviation=0.1),
    ],
)
def test_gradient_matches_finite_differences_of_the_marginal_likelihood(recipe):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 3))
    targets = np.sin(values[:, :2]) + 0.3 * rng.normal(size=(60, 2))
    weights = rng.uniform(0.5, 2, 60)
    table, batch = create_table(values), np.arange(60)
    kernel = Kernel(recipe.kernel_name, np.ones(3))
    parameters = MetricParameters(
        table.basis,
        table.variables,
        kernel.family.distance_power,
        recipe.mixing_deviation,
        0.01,
        1.0,
    )
    start = 0.3 * rng.normal(size=len(parameters.values))

    def compute_objective(point):
        parameters.values[:] = point
        Z = parameters.create_metric().embed_positions(table.positions, None, np.float64)
        if recipe.has_additive_term:
            additive = table.basis.compute_additive_features(table.positions, np.float64)
            additive = (additive - table.additive_means) * parameters.compute_additive_scales()
            K = np.exp(-cdist(Z, Z, "cityblock")) + additive @ additive.T
        else:
            K = (1 + np.sqrt(3) * cdist(Z, Z)) * np.exp(-np.sqrt(3) * cdist(Z, Z))
        A = K + INTERCEPT_VARIANCE + np.diag(parameters.ridge / weights)
        return np.linalg.slogdet(A)[1] / 2 + 30 * np.log(
            np.vdot(targets, np.linalg.solve(A, targets))
        )

    parameters.values[:] = start
    evidence = GaussianEvidence(targets, weights)
    metric = parameters.create_metric()
    learner._add_batch_gradient(recipe, kernel, parameters, metric, table, evidence, batch)
    for direction in rng.normal(size=(4, len(start))):
        change = compute_objective(start + 1e-6 * direction) - compute_objective(
            start - 1e-6 * direction
        )
        assert parameters.gradient @ direction == pytest.approx(change / 2e-6, rel=5e-3, abs=5e-3)


def test_softmax_evidence_is_close_to_the_sampled_marginal_likelihood():
    rng = np.random.default_rng(0)
    x = np.linspace(-2, 2, 8)[:, None]
    labels = np.array([0, 0, 0, 1, 0, 1, 1, 1.0])
    K = np.exp(-cdist(x, x, "sqeuclidean") / 4)
    draws = np.linalg.cholesky(K + INTERCEPT_VARIANCE + 1e-9 * np.eye(8)) @ rng.normal(
        size=(8, 200_000)
    )

    def estimate_objective(ridge):
        margins = (2 * labels - 1)[:, None] * draws / np.sqrt(ridge)
        return -np.log(np.exp(-np.logaddexp(0, -margins).sum(axis=0)).mean())

    for ridge in (0.03, 1.0):
        evidence = SoftmaxEvidence(labels[:, None], np.ones(8))
        for _ in range(15):
            derivatives = evidence.differentiate_batch(K.copy(), np.arange(8), ridge)
        expected = (estimate_objective(ridge * 1.05) - estimate_objective(ridge / 1.05)) / np.log(
            1.05**2
        )
        assert derivatives.log_ridge == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "matern52"])
def test_learned_gamma_is_large_only_for_the_columns_that_matter(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 5))
    y = np.sin(2 * X[:, :1]) + X[:, 1:2] ** 2 + 0.05 * rng.normal(size=(150, 1))
    gamma = learn_gamma(
        Kernel(name, np.array([0.1, 0.1, 0.1, 0.1, 0])), X, y, np.ones(150), 10
    ).gamma
    assert gamma[:2].min() > 10 * gamma[2:4].max()
    assert gamma[4] == 0
