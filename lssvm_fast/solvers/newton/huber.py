"""Huber's loss, with a scale that is estimated along with the function.

With r = y - f(X), the function f and the scale s of its residuals solve together

    f = argmin ½‖f‖² + C Σ w ρ(r),    ρ'(r) = clip(r, -δ, δ),    δ = 1.345 s,
    Σ w min(1, (r / 1.041 s)²) = ½ Σ w.

Beyond δ the curvature h is 0, which overshoots, and plain reweighting's δ / |r| converges slowly.
The primal-dual choice h = (1 - u sign r) δ / |r|, with u δ the row's influence in the last fit,
passes from the second to the first as the row converges. A second output of each fit gives
δ ∂f/∂δ, so the scale moves with f instead of lagging. The response is bounded, whatever y holds.

At a large C even a bounded influence distorts f. So rows whose residuals are gross, relative to
both s and the spread of y, then lose their weight, and the steps continue.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, override

import numpy as np
from scipy.optimize import brentq

from ..._typing import Array
from ...parallel.threads import parallel_for, split_range
from ..options import SolverOptions
from .driver import LeastSquaresSolver, Loss

THRESHOLD = 1.345  # δ / s: 95% as efficient as least squares under normal errors
SCALE_CLIP = 1.041  # makes s the standard deviation of normal errors
MIN_CURVATURE = 1e-8
MAX_GROWTH = 16.0  # the factor by which one step may raise or lower δ

# Outliers are removed only once the error in f is below this fraction of y's spread.
MAX_ERROR_FOR_REMOVAL = 0.01

# A gross residual exceeds both of these multiples: of s, and of y's own scale.
GROSS_RESIDUAL_FACTOR = 10.0
GROSS_TARGET_FACTOR = 3.0

# The rows that differ from a majority target count as predictable at p < 0.01.
SIGNAL_Z_SCORE = 2.33
ROUNDING = 1e-11  # in the fitted values of a 0/1 target

# For a linear model the passes over the rows are the main cost, so they run in cached blocks.
BLOCK_ROWS = 2**15


def _compute_median(values: Array, weights: Array) -> float:
    is_uniform = weights.min() == weights.max()  # selection is faster than sorting
    return np.quantile(values, 0.5, method="inverted_cdf", weights=None if is_uniform else weights)


def _is_predictable(targets: Array, weights: Array, solver: LeastSquaresSolver, tol: float) -> bool:
    """Test whether the model can locate the rows with nonzero targets.

    Each of two fits sees half of those rows as 1 and all other rows as 0. Without a signal, the
    hidden half ranks like the zero rows. Duplicate rows count once, as one weighted row would.
    """
    is_nonzero = targets != 0
    rows = np.flatnonzero(is_nonzero)
    curvature = np.ones(len(targets))
    # Duplicates are recognized by their equal targets and fitted values.
    fitted = solver.fit_response(curvature, is_nonzero[:, None].astype(float), tol)[rows, 0]
    order = np.lexsort((fitted, targets[rows]))
    rows = rows[order]
    is_first = np.append(True, (np.diff(fitted[order]) > ROUNDING) | (np.diff(targets[rows]) != 0))
    folds = is_first.cumsum() % 2
    response = np.zeros((len(targets), 2))
    response[rows, 1 - folds] = 1
    outputs = solver.fit_response(curvature, response, tol)

    ranks = []
    for fold in range(2):
        zero_outputs = outputs[~is_nonzero, fold]
        order = np.argsort(zero_outputs)
        cumulative = np.append(0, weights[~is_nonzero][order].cumsum())
        hidden = outputs[rows[is_first & (folds == fold)], fold]
        bounds = zero_outputs[order].searchsorted([hidden - ROUNDING, hidden + ROUNDING])
        ranks.append(cumulative[bounds].mean(axis=0) / cumulative[-1])
    all_ranks = np.concatenate(ranks)  # uniform on [0, 1] without a signal
    variance = 1 / (12 * len(all_ranks) * np.average(~is_nonzero, weights=weights))
    return bool(all_ranks.mean() - 0.5 > SIGNAL_Z_SCORE * np.sqrt(variance))


class HuberLoss(Loss):
    """The free parameter of a step is the factor by which δ grows."""

    def __init__(self, targets: Array, weights: Array, options: SolverOptions) -> None:
        row_count = len(targets)
        self.shift = _compute_median(targets, weights)
        self._targets = targets - self.shift
        self._weights = weights
        self._tol = options.tol
        self._fitted = np.zeros(row_count)
        self._influence = np.zeros(row_count)  # in units of δ
        self._is_kept = np.ones(row_count, bool)
        self._growth_limit = MAX_GROWTH
        self._last_growth = 1.0
        self.curvature = np.ones(row_count)
        self.response = np.zeros((row_count, 2))

    def _map_blocks(self, task: Callable[[slice], Any]) -> list[Any]:
        blocks = split_range(len(self._targets), BLOCK_ROWS)
        results = {}

        def run_block(block: slice) -> None:
            results[block.start] = task(block)

        parallel_for(run_block, blocks, 30 * len(self._targets))
        return [results[block.start] for block in blocks]

    @override
    def initialize(self, solver: LeastSquaresSolver, outputs: Array | None) -> bool:
        scale_weights = self._weights
        differs = self._targets != 0
        differing_fraction = np.average(differs, weights=self._weights)
        if differing_fraction <= 0.5:
            # The rows that share one target would shrink s to 0. If the model can locate the
            # others, as with rain among dry days, they alone set s. If not, they are outliers.
            scale_weights = self._weights * differs
            is_constant = not differs.any() or (
                differing_fraction < 0.5
                and not _is_predictable(self._targets, self._weights, solver, self._tol)
            )
            if is_constant:
                solver.fit_response(self.curvature, self.response, self._tol)
                self.mixture = np.zeros(2)
                self.scale = 0.0
                return True
        self._scale_weights = scale_weights / scale_weights.sum()
        self._spread = _compute_median(np.abs(self._targets), scale_weights)
        # The residuals are no wider than y itself; that bounds any outlier's influence, at any C.
        self._delta = 2 * self._spread
        self._delta *= self._solve_scale_equation(self.response, 1 / MAX_GROWTH, MAX_GROWTH)
        self._max_delta = self._delta
        if outputs is not None:
            self.response[:, 0] = self._fitted[:] = outputs - self.shift
            self._delta *= self._solve_scale_equation(self.response, 1 / MAX_GROWTH, 1)
        return False

    @override
    def linearize(self) -> None:
        delta = self._delta

        def linearize_block(block: slice) -> None:
            residuals = self._targets[block] - self._fitted[block]
            clipped = np.clip(residuals, -delta, delta) * self._is_kept[block]
            side = np.trunc(clipped / delta)
            curvature = 1 - self._influence[block] * side
            curvature *= delta / np.maximum(np.abs(residuals), delta) * self._is_kept[block]
            # Removed rows keep a negligible weight, so that every fit has the same centers.
            curvature = np.maximum(curvature, MIN_CURVATURE, out=self.curvature[block])
            self.response[block, 0] = self._fitted[block] + clipped / curvature
            self.response[block, 1] = delta * side / curvature

        self._map_blocks(linearize_block)

    @override
    def search_step(self, outputs: Array) -> float:
        low = max(1 / self._growth_limit, self._tol * self._max_delta / self._delta)
        high = min(self._growth_limit, self._max_delta / self._delta)
        return self._solve_scale_equation(outputs, low, high)

    def _solve_scale_equation(self, outputs: Array, low: float, high: float) -> float:
        """Find the factor on δ, within bounds, at which the residuals have the scale δ / 1.345."""

        @cache  # brentq evaluates the ends again
        def compute_excess(growth: float) -> float:
            bound = growth * self._delta * SCALE_CLIP / THRESHOLD

            def sum_block(block: slice) -> float:
                fitted = outputs[block, 0] + (growth - 1) * outputs[block, 1]
                clipped = np.clip(self._targets[block] - fitted, -bound, bound)
                return self._scale_weights[block] @ np.square(clipped / bound)

            return sum(self._map_blocks(sum_block)) - 0.5

        is_too_small = compute_excess(1.0) > 0
        limit = high if is_too_small else low
        if (compute_excess(limit) > 0) == is_too_small:
            return limit
        return brentq(compute_excess, 1, limit, xtol=1e-9)

    @override
    def take_step(self, outputs: Array, step: float) -> float:
        delta = self._delta * step

        def update_block(block: slice) -> list[float]:
            fitted = outputs[block, 0] + (step - 1) * outputs[block, 1]
            response = self.response[block, 0] + (step - 1) * self.response[block, 1]
            # The model is exact for these influences; it is Huber's once they equal ρ'(r).
            influence = self.curvature[block] * (response - fitted)
            gradient = np.clip(self._targets[block] - fitted, -delta, delta) * self._is_kept[block]
            change = fitted - self._fitted[block]
            keeps_sign = influence * self._influence[block] >= 0
            self._fitted[block] = fitted
            self._influence[block] = np.clip(influence / delta, -1, 1) * keeps_sign
            terms = (influence - gradient, outputs[block, 1], change, fitted)
            return [np.abs(values).max() for values in terms]

        mismatch, slope, change, largest = np.max(self._map_blocks(update_block), axis=0)
        self._absolute_error = min(max(1, slope / self._delta) * mismatch, change)
        self._delta = delta
        self.scale = delta / THRESHOLD
        self.mixture = np.array([1, step - 1])
        self._update_growth_limit(step)
        return self._absolute_error / max(self._spread, largest)

    def _update_growth_limit(self, growth: float) -> None:
        """At large C, full steps on δ can cycle, so each reversal shortens them."""
        self._was_limited = not 1 / self._growth_limit < growth < self._growth_limit
        has_reversed = (growth - 1) * (self._last_growth - 1) < 0
        self._growth_limit = min(self._growth_limit ** (0.5 if has_reversed else 1.1), MAX_GROWTH)
        self._last_growth = growth

    @override
    def check_convergence(self, error: float, tol: float) -> bool:
        has_converged = error <= tol and not self._was_limited
        can_remove = self._absolute_error <= MAX_ERROR_FOR_REMOVAL * self._max_delta
        if (has_converged or can_remove) and self._remove_gross_outliers():
            return False
        return has_converged

    def _remove_gross_outliers(self) -> bool:
        """Remove the influence of rows with gross residuals; tell whether there were any."""
        bound = max(GROSS_RESIDUAL_FACTOR * self._delta, GROSS_TARGET_FACTOR * self._max_delta)
        is_gross = self._is_kept & (np.abs(self._targets - self._fitted) > bound / THRESHOLD)
        scale_weights = self._scale_weights * ~is_gross
        if not (is_gross.any() and scale_weights.any()):
            return False
        self._is_kept &= ~is_gross
        self._scale_weights = scale_weights / scale_weights.sum()
        return True
