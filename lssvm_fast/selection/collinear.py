"""Orders collinear features, such as the channels of a spectrum, with a linear model.

Their information lies in small differences, which ranks and a smooth kernel both lose. Ridge
regression on the values Z gives the fit ŷ, with λ chosen by leave-one-out error. Features are
then added greedily to reproduce ŷ, which has less noise than y (preconditioning). With
B = (I + Z_S Z_Sᵀ / μ)⁻¹ for the selected set S, the next feature maximizes

    ‖z_jᵀ B ŷ‖² / (μ + z_jᵀ B z_j),

the decrease of the ridge objective. All of it runs in the leading singular vectors of Z.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._typing import Array
from .column_blocks import standardize_clipped
from .polynomials import compute_weight_fractions, normalize_functions
from .proxy_model import compute_losses, is_positive_mean
from .sample import Sample

# A feature is collinear if a few principal components explain this fraction of its variance.
MIN_EXPLAINED_FRACTION = 0.9
MIN_COMPONENT_VARIANCE = 4  # in features; a smaller component could be one independent feature
MAX_DETECTION_COMPONENTS = 16
MAX_DETECTION_ROWS = 128
MIN_COLLINEAR_FEATURES = 8

MAX_ROWS = 1024
MAX_COMPONENTS = 100

# The values of λ, as fractions of the largest eigenvalue.
RELATIVE_RIDGES = np.logspace(-12, 0, 25)

# λ is scaled to a model of this many features, which then regularizes like the full one.
TYPICAL_FEATURE_COUNT = 20


class RidgeFit(NamedTuple):
    """A ridge regression, with the features and ŷ in the coordinates of the singular vectors."""

    features: Array
    fitted: Array
    ridge: float
    residuals: Array  # leave-one-out


def find_collinear_features(sample: Sample) -> Array:
    """Return the features that lie close to the span of a few principal components."""
    feature_count = sample.ranks.shape[1]
    row_count = min(len(sample), MAX_DETECTION_ROWS)
    component_count = min(MAX_DETECTION_COMPONENTS, row_count // 4)
    if feature_count < MIN_COLLINEAR_FEATURES or not component_count:
        return np.empty(0, np.int64)
    fractions = compute_weight_fractions(np.ones(row_count))
    Z = normalize_functions(np.array(sample.ranks[:row_count]), fractions)
    eigenvalues, eigenvectors = np.linalg.eigh(Z @ Z.T / row_count)
    components = eigenvectors[:, eigenvalues > MIN_COMPONENT_VARIANCE][:, -component_count:]
    explained = np.sum(np.square(components.T @ Z), axis=0) / row_count
    features = np.flatnonzero(explained > MIN_EXPLAINED_FRACTION)
    return features if len(features) >= MIN_COLLINEAR_FEATURES else features[:0]


def fit_ridge(Z: Array, outputs: Array, weights: Array) -> RidgeFit:
    """Fit centered `outputs` on centered Z, with the λ of lowest leave-one-out error."""
    root_weights = np.sqrt(weights)[:, None]
    free_fractions = 1 - weights / weights.sum()  # the intercept's leverage is removed
    if not Z.any():
        return RidgeFit(Z, outputs, 1.0, outputs / np.maximum(free_fractions, 1e-14)[:, None])

    # Transposed, the random projection combines rows, so the column order has no effect.
    component_count = min(MAX_COMPONENTS, *Z.shape)
    V, singular_values, Ut = randomized_svd(
        (root_weights * Z).T, component_count, n_iter=1, transpose=False, random_state=0
    )
    eigenvalues = singular_values**2
    projections = Ut @ (root_weights * outputs)
    squared_U = np.square(Ut.T)
    features = singular_values[:, None] * V.T
    fits = []
    for ridge in RELATIVE_RIDGES * eigenvalues[0]:
        shrinkage = eigenvalues / (eigenvalues + ridge)
        fitted = shrinkage[:, None] * projections
        denominators = np.maximum(free_fractions - squared_U @ shrinkage, 1e-14)
        residuals = (outputs - Ut.T @ fitted / root_weights) / denominators[:, None]
        fits.append(RidgeFit(features, fitted, ridge, residuals))
    return min(fits, key=lambda fit: compute_losses(fit.residuals) @ weights)


def order_greedily(fit: RidgeFit) -> Array:
    """Return the indices of the features that best reproduce the fit, in the order selected."""
    Z = fit.features
    ridge = fit.ridge * min(1, TYPICAL_FEATURE_COUNT / Z.shape[1])
    deflated = Z.copy()  # B Z
    selected: list[int] = []
    for _ in range(min(Z.shape)):
        denominators = ridge + np.maximum(np.einsum("ij,ij->j", deflated, Z), 0)
        gains = compute_losses(deflated.T @ fit.fitted) / denominators
        gains[selected] = -1
        best = int(np.argmax(gains))
        selected.append(best)
        direction = deflated[:, best].copy()
        deflated -= np.outer(direction, direction @ Z / denominators[best])
    return np.array(selected)


def select_collinear(sample: Sample, leading: Array, kernel_error: float) -> tuple[Array, Array]:
    """Return the features in their linear order, and the collinear features; or two empty arrays.

    The linear model replaces forward selection if its error is below that of `leading` under
    the kernel, `kernel_error`, and if the collinear features contribute significantly to it.
    """
    collinear = find_collinear_features(sample)
    empty = collinear[:0], collinear[:0]
    if not len(collinear):
        return empty
    sample = sample.subsample(MAX_ROWS)
    weights = sample.weights
    others = np.setdiff1d(leading, collinear)
    features = np.concatenate([collinear, others])
    Z = standardize_clipped(sample.read_values(features), weights)
    outputs = sample.encode_target_values()
    fit = fit_ridge(Z, outputs, weights)
    losses = compute_losses(fit.residuals)
    if np.average(losses, weights=weights) >= kernel_error:
        return empty
    reduced_fit = fit_ridge(Z[:, len(collinear) :], outputs, weights)
    gains = compute_losses(reduced_fit.residuals) - losses
    if not is_positive_mean(gains, weights):
        return empty
    return features[order_greedily(fit)], collinear
