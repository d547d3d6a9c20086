"""One member's solvers, against dense float64 algebra and a general-purpose minimizer."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from lssvm_fast.ensemble import softmax_loss
from lssvm_fast.ensemble.clustered_kernel import ClusteredKernel
from lssvm_fast.ensemble.member import FeatureRows
from lssvm_fast.ensemble.squared_loss import solve_squared_loss
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.metric.basis import SegmentBasis
from lssvm_fast.metric.features import FeatureLayout
from lssvm_fast.metric.learner import LearnedKernel, SegmentTable
from lssvm_fast.metric.parameters import Metric
from lssvm_fast.metric.softmax import compute_prior_logits

ROW_COUNT, TRAIN_COUNT = 150, 100
RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(ROW_COUNT, 3))
WEIGHTS = RNG.uniform(0.5, 2, ROW_COUNT)
TARGETS = np.sin(2 * VALUES[:, :2]) + 0.2 * RNG.normal(size=(ROW_COUNT, 2)) + 5


def create_kernel(cluster_size):
    """Return a clustered kernel, the same matrix written densely, and its rows."""
    variables = np.arange(3)
    basis = SegmentBasis.fit(VALUES, FeatureLayout(variables, variables), 3)
    rows = FeatureRows(None, VALUES, basis)
    table = SegmentTable(basis, variables, rows.positions, rows.additive_features.mean(axis=0))
    metric = Metric(0.3 * basis.heights, np.array([0, 2]), np.array([[0.1, 0.3], [-0.2, 0]]))
    scales = np.full(len(table.additive_means), 0.2)
    learned = LearnedKernel(Kernel("laplacian", np.ones(3)), metric, scales, 0.1)
    kernel = ClusteredKernel(
        learned, table, np.arange(TRAIN_COUNT), cluster_size, np.random.default_rng(0)
    )
    Z = metric.embed_positions(rows.positions, None, np.float64)
    K = np.exp(-cdist(Z, Z, "cityblock"))
    landmarks = kernel._landmarks
    dense = K[:, landmarks] @ np.linalg.solve(K[np.ix_(landmarks, landmarks)], K[landmarks])
    for cluster in kernel.clusters:
        dense[np.ix_(cluster, cluster)] = K[np.ix_(cluster, cluster)]
    additive = (rows.additive_features - table.additive_means) * scales
    return kernel, dense + additive @ additive.T + 1, rows


@pytest.mark.parametrize(("cluster_size", "cluster_count"), [(150, 1), (60, 3), (15, 10)])
def test_squared_loss_matches_dense_refits(cluster_size, cluster_count):
    kernel, K, rows = create_kernel(cluster_size)
    assert len(kernel.clusters) == cluster_count
    ridges = 0.1 / WEIGHTS
    is_single = np.arange(ROW_COUNT) % 2 == 0
    member, outputs = solve_squared_loss(kernel, TARGETS, ridges, is_single)

    def predict_from(train):
        A = K[np.ix_(train, train)] + np.diag(ridges[train])
        means = TARGETS.mean(axis=0)
        return K[:, train] @ np.linalg.solve(A, TARGETS[train] - means) + means

    everything = np.arange(ROW_COUNT)
    assert member.compute_outputs(rows) == pytest.approx(predict_from(everything), abs=1e-3)
    without_fold = predict_from(np.arange(TRAIN_COUNT))
    for row in range(TRAIN_COUNT, ROW_COUNT, 5):
        expected = predict_from(np.delete(everything, row)) if is_single[row] else without_fold
        assert outputs[row] == pytest.approx(expected[row], abs=1e-3)
    assert np.isnan(outputs[:TRAIN_COUNT]).all()


@pytest.mark.parametrize("cluster_size", [150, 60])
@pytest.mark.parametrize("class_count", [2, 3])
def test_softmax_loss_matches_a_general_minimizer(cluster_size, class_count, monkeypatch):
    monkeypatch.setattr(softmax_loss, "MIN_DECREASE", 1e-9)
    kernel, K, rows = create_kernel(cluster_size)
    one_hot = np.eye(class_count)[TARGETS[:, 0].argsort().argsort() * class_count // ROW_COUNT]
    targets = one_hot[:, 1:] if class_count == 2 else one_hot
    member, outputs = softmax_loss.solve_softmax_loss(kernel, targets, WEIGHTS, 0.5)
    prior_logits = compute_prior_logits(targets, WEIGHTS)
    features = np.linalg.cholesky(K / 0.5 + 1e-9 * np.eye(ROW_COUNT))

    def minimize_loss(weights):
        def compute_objective(flat):
            logits = features @ flat.reshape(targets.shape) + prior_logits
            logits = np.hstack([0 * logits, logits]) if class_count == 2 else logits
            losses = logsumexp(logits, axis=1) - np.sum(logits * one_hot, axis=1)
            residuals = (softmax(logits, axis=1) - one_hot)[:, -targets.shape[1] :]
            gradient = features.T @ (weights[:, None] * residuals)
            return weights @ losses + flat @ flat / 2, gradient.ravel() + flat

        flat = minimize(compute_objective, np.zeros(targets.size), jac=True, method="L-BFGS-B").x
        return features @ flat.reshape(targets.shape) + prior_logits

    first_ridge = slice(targets.shape[1])
    expected = minimize_loss(WEIGHTS)
    assert member.compute_outputs(rows)[:, first_ridge] == pytest.approx(expected, abs=0.02)
    expected = minimize_loss(WEIGHTS * (np.arange(ROW_COUNT) < TRAIN_COUNT))
    assert outputs[TRAIN_COUNT:, first_ridge] == pytest.approx(expected[TRAIN_COUNT:], abs=0.02)
