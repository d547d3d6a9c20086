"""Log-linear models of how far the residuals of a row reach below and above its prediction.

    log scale = a ∓ b,    a = θ_a·features,    b = θ_b·(the leading features)

Each side is a quantile regression of log |residual|, in which residuals of the other sign count
as -∞. With s the residual's sign and τ the probability of each tail, a row's loss is

    (2τ a + h softplus((log |residual| - a - s b) / h)) / τ.

It is convex, and linear in the logarithm of an outlier. h smooths the pinball loss.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from .._typing import Array

TAIL_PROBABILITY = 0.05
SMOOTHING = 0.15

# The precision of the Gaussian prior on each coefficient but the intercept of a. It doubles at
# this many rows, where the tails hold few residuals.
PRIOR_PRECISION, SMALL_ROW_COUNT = 100.0, 500

# Residuals below this fraction of the typical one count as this fraction.
MIN_RESIDUAL = 1e-3


@dataclass(frozen=True, eq=False)
class ScaleModel:
    """The coefficients of a and of b. The first feature is the constant 1."""

    level_coef: Array
    skew_coef: Array

    def compute_scales(self, features: Array) -> Array:
        """Return the lower and the upper scale of each row, as (rows, 2)."""
        level = features @ self.level_coef
        skew = features[:, : len(self.skew_coef)] @ self.skew_coef
        return np.exp(np.column_stack([level - skew, level + skew]))


def fit_scale_model(
    features: Array,
    skew_count: int,
    residuals: Array,
    has_lower_side: Array,
    weights: Array,
    groups: Array,
) -> tuple[ScaleModel, Array]:
    """Fit residuals of typical size 1; `skew_count` features enter b, and weights average 1.

    A row whose residual cannot be negative has no lower side, and does not inform that scale.
    Also return each |residual| over the scale that a fit without its group would give it.
    """
    level_count = features.shape[1]
    signs = np.where(residuals < 0, -1.0, 1.0)
    design = np.hstack([features, signs[:, None] * features[:, :skew_count]])
    log_sizes = np.log(np.maximum(np.abs(residuals), MIN_RESIDUAL))
    skew_features = features[:, :skew_count]
    linear_terms = np.hstack([features, skew_features])
    linear_terms[has_lower_side] += np.hstack([features, -skew_features])[has_lower_side]
    linear_terms *= weights[:, None]
    linear_term = linear_terms.sum(axis=0)
    tail_weights = weights / TAIL_PROBABILITY
    precision = np.full(design.shape[1], PRIOR_PRECISION * (1 + SMALL_ROW_COUNT / len(design)))
    precision[0] = 0.1

    def compute_excess(coef: Array) -> Array:
        return (log_sizes - design @ coef) / SMOOTHING

    def compute_loss(coef: Array) -> tuple[float, Array]:
        excess = compute_excess(coef)
        loss = SMOOTHING * tail_weights @ special.softplus(excess)
        gradient = linear_term + precision * coef - (tail_weights * special.expit(excess)) @ design
        return loss + (linear_term + precision * coef / 2) @ coef, gradient

    def compute_curvatures(coef: Array) -> Array:
        exceedances = special.expit(compute_excess(coef))
        return tail_weights * exceedances * (1 - exceedances) / SMOOTHING

    def compute_hessian(coef: Array) -> Array:
        return design.T * compute_curvatures(coef) @ design + np.diag(precision)

    initial = np.zeros(design.shape[1])
    initial[0] = np.quantile(log_sizes, 1 - 2 * TAIL_PROBABILITY)
    coef = optimize.minimize(
        compute_loss, initial, method="trust-ncg", jac=True, hess=compute_hessian
    ).x

    # One Newton step from the optimum approximates the fit without each group.
    gradients = (
        linear_terms - design * (tail_weights * special.expit(compute_excess(coef)))[:, None]
    )
    group_gradients = np.zeros((groups.max() + 1, len(coef)))
    np.add.at(group_gradients, groups, gradients)
    hessian = compute_hessian(coef)
    solved = np.linalg.solve(hessian, design.T).T
    leverages = compute_curvatures(coef) * np.vecdot(solved, design)
    # A shift of the intercept rescales all of that fit's scores alike, so it is left out.
    steps = np.linalg.solve(hessian, group_gradients.T).T[groups]
    shifts = np.vecdot(design[:, 1:], steps[:, 1:]) / np.maximum(1 - leverages, 0.1)
    scores = np.exp(log_sizes - design @ coef - np.clip(shifts, -1, 1))
    return ScaleModel(coef[:level_count], coef[level_count:]), scores
