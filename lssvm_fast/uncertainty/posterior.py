"""The posterior deviation of a regressor's function, read as a Gaussian process.

    deviation = s · sqrt(k(x, x) - [k; 1]ᵀ A⁻¹ [k; 1]),    s² = yᵀα / (n - 1)

A is the bordered system of the fit. `fit` only keeps references; the factors are computed at the
first query, one for each distinct C, and are not stored in model files.
"""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array, Table
from ..inputs.problem import Problem
from ..kernels.factory import create_cross_operator, create_kernel_operator
from ..linalg.cholesky import NotPositiveDefiniteError
from ..linalg.moments import Moments, measure_features
from ..parallel.block_sizes import BUFFER_ELEMENTS, compute_block_length
from ..parallel.threads import get_thread_count, parallel_for, split_range
from ..prediction.kernel_model import KernelModel, Model
from .training_summary import (
    MAX_SCATTER_SIZE,
    TrainingSample,
    TrainingSummary,
    count_degrees_of_freedom,
    summarize_moments,
)
from .variance_functions import (
    DualVariance,
    VarianceFunction,
    create_inducing_variance,
    create_linear_variance,
)

# Beyond this many support vectors, the variance is that of a sample of them as inducing rows.
MAX_EXACT_ROWS, MAX_INDUCING_ROWS = 8192, 2048

MAX_BLOCK_ROWS = 768


@dataclass(frozen=True, eq=False)
class Posterior:
    """A model, its C (one value, or one for each output), and what is known of its training data.

    An exact kernel model has no `source`: its support vectors, with `weights`, are the data.
    """

    model: Model
    C: float | Array
    source: TrainingSummary | TrainingSample | Moments | None = None
    weights: Array | None = None
    row_count: int = 0
    max_memory: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def create(
        cls,
        model: Model,
        C: float | Array,
        problem: Problem | None,
        moments: Moments | None,
        is_exact: bool,
        is_robust: bool,
        max_memory: float | None = None,
    ) -> Posterior:
        """Keep what a query will need; a fit on chunks has `moments` and no `problem`."""
        if is_exact:
            assert problem is not None
            assert isinstance(model, KernelModel)
            weights = None if problem.weights is None else problem.weights[model.support]
            return cls(model, C, None, weights, max_memory=max_memory)
        row_count = 0
        if problem is not None:
            weights = problem.weights
            row_count = len(problem.targets) if weights is None else int(np.count_nonzero(weights))
        source: TrainingSummary | TrainingSample | Moments | None = moments
        is_wide = moments is not None and _count_features(model) > MAX_SCATTER_SIZE
        is_wide_linear = is_wide and not isinstance(model, KernelModel)
        if problem is not None and (moments is None or is_robust or is_wide_linear):
            source = TrainingSample.from_problem(problem, is_robust)
        elif is_wide:
            assert moments is not None
            source = summarize_moments(model, np.asarray(C), moments, row_count)
        return cls(model, C, source, None, row_count, max_memory)

    @cached_property
    def penalties(self) -> Array:
        """C of each output."""
        return np.full(len(self.model.intercept), self.C, np.float64)

    @cached_property
    def summary(self) -> TrainingSummary:
        """The scale of each output, and the sums over the training rows."""
        model, source = self.model, self.source
        if isinstance(source, TrainingSummary):
            return source
        if isinstance(source, Moments):
            return summarize_moments(model, self.penalties, source, self.row_count)
        if isinstance(model, KernelModel):
            operator = create_kernel_operator(model.kernel, model.centers)
            products = operator.multiply(model.coef)
            if source is None:  # Σα = 0, and centering keeps its rounding error out of the norm
                products -= products.mean(axis=0)
            squared_norms = np.maximum(np.vecdot(model.coef, products, axis=0), 0)
        else:
            squared_norms = np.vecdot(model.coef, model.coef)
        if source is not None:
            return source.summarize(model, self.penalties, squared_norms)
        weights = np.ones(len(model.coef)) if self.weights is None else self.weights
        energies = squared_norms + (model.coef**2 / weights[:, None]).sum(axis=0) / self.penalties
        total_weight = float(weights.sum())
        return TrainingSummary(
            total_weight, energies / count_degrees_of_freedom(total_weight, len(weights))
        )

    @property
    def _max_exact_rows(self) -> float:
        """The maximum row count at which the factors for all distinct C fit the limits."""
        elements = min(MAX_EXACT_ROWS**2, (self.max_memory or np.inf) / 8)
        return float(np.sqrt(elements / len(np.unique(self.penalties))))

    @property
    def is_exact(self) -> bool:
        """Whether a new fit's variance is that of its own linear system, on all its rows."""
        source = self.source
        if isinstance(self.model, KernelModel):
            is_known = not self.model.kernel.family.is_precomputed
            return is_known and source is None and len(self.model.coef) <= self._max_exact_rows
        if isinstance(source, TrainingSample):
            return not source.needs_diagonal and source.row_count == len(source.problem.targets)
        return isinstance(source, Moments)

    @cached_property
    def _functions(self) -> tuple[list[VarianceFunction], Array]:
        """The variance function of each distinct C, and the index of each output's."""
        values, indices = np.unique(self.penalties, return_inverse=True)
        if isinstance(self.model, KernelModel):
            return self._create_kernel_functions(self.model, values), indices
        return [create_linear_variance(self.summary, C) for C in values], indices

    def _create_kernel_functions(self, model: KernelModel, values: Array) -> list[VarianceFunction]:
        kernel, centers, size = model.kernel, model.centers, len(model.coef)
        if self.source is None:
            weights = np.ones(size) if self.weights is None else self.weights
        elif self.summary.scatter is not None:
            return [create_inducing_variance(kernel, centers, self.summary, C) for C in values]
        else:  # the landmarks are a sample of the training rows
            weights = np.full(size, self.summary.total_weight / size)
        if size <= self._max_exact_rows:
            try:
                return [DualVariance(kernel, centers, weights, C) for C in values]
            except NotPositiveDefiniteError:
                pass  # 1 / C is below the kernel's rounding error, which the next form tolerates
        count = int(min(size, MAX_INDUCING_ROWS, self._max_exact_rows / 3 + 1))
        inducing = centers[np.sort(np.random.default_rng(0).choice(size, count, replace=False))]
        cross = create_cross_operator(kernel, inducing)
        moments = measure_features(
            lambda rows: cross.evaluate(centers[rows]),
            cross.evaluate(inducing).mean(axis=0),
            np.empty((size, 0)),
            weights,
            None,
            1,
        )
        mean = moments.origin[0] + moments.offset[0]
        summary = TrainingSummary(float(weights.sum()), np.empty(0), mean, moments.scatter[0])
        return [create_inducing_variance(kernel, inducing, summary, C) for C in values]

    def compute_variances(self, X: Table) -> Array:
        """Return the variance of f in units of the kernel, as (rows, outputs)."""
        functions, indices = self._functions
        row_count, size = X.shape[0], _count_features(self.model)
        variances = np.empty((row_count, len(functions)))

        def fill_block(rows: slice) -> None:
            for index, function in enumerate(functions):
                variances[rows, index] = function(X[rows])

        row_work = len(functions) * size * min(size, MAX_EXACT_ROWS) / 2
        # Each block reads the whole factor, so blocks are as long as memory and threads allow.
        max_length = compute_block_length(size, 1, min(BUFFER_ELEMENTS, MAX_BLOCK_ROWS * size))
        thread_count = get_thread_count(row_count * row_work)
        block_count = thread_count * math.ceil(row_count / max_length / thread_count)
        blocks = split_range(row_count, math.ceil(row_count / block_count))
        parallel_for(fill_block, blocks, row_count * row_work)
        return variances[:, indices]

    def compute_deviations(self, X: Table) -> Array:
        """Return the deviation of f in units of the targets, as (rows, outputs)."""
        return np.sqrt(self.summary.scales * self.compute_variances(X))


def _count_features(model: Model) -> int:
    return len(model.coef) if isinstance(model, KernelModel) else model.coef.shape[1]
