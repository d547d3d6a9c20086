"""Fitting at a fixed C, where linear and landmark models are extensible sums over rows."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._typing import Array
from ..distributed import is_dask
from ..inputs.parameters import check_number
from ..inputs.problem import Problem
from ..inputs.tables import require_finite
from ..kernels.families import KERNEL_FAMILIES
from ..kernels.function import Kernel
from ..kernels.gamma_rules import ColumnSummary, is_gamma_rule, summarize_columns
from ..linalg.centering import NotFiniteError
from ..linalg.moments import Moments
from ..prediction.kernel_model import KernelModel
from ..solvers.options import FitResult
from ..solvers.primal.fitting import MomentAccumulator
from ..solvers.primal.moment_layout import MomentLayout
from ..solvers.training import fit_model
from .base import BaseLSSVM
from .validation import check_thread_count, record_dask_columns, update_stream_encoder
lazy from ..distributed.chunks import Chunks

# `fit` keeps moments of up to this many elements, so that `partial_fit` can continue from it.
MAX_KEPT_ELEMENTS = 2**15


def _read_and_run(read: Callable[..., Problem], task: Callable[[Problem], Any], *chunk: Any) -> Any:
    return task(read(*chunk))


def _summarize_chunk(rule: str, problem: Problem) -> ColumnSummary:
    return summarize_columns(rule, problem.X, problem.weights)


def get_column_moments(fit: FitResult) -> Moments | None:
    """Return moments that hold at least the means of X's columns, if the fit found those."""
    if fit.column_means is None:
        return fit.moments
    means = fit.column_means[None]
    return Moments(np.ones(1), means, np.zeros_like(means), np.empty((1, 0, 0)))


class IncrementalLSSVM(BaseLSSVM):
    """Keeps the moments of the rows seen so far, without class weights, in `_moments`."""

    C: Any
    gamma: Any
    _moments: Moments | None

    def _check_c(self, output_count: int) -> float | Array:
        return check_number(self.C, "C")

    def _has_linear_kernel(self) -> bool:
        """Test the unvalidated `kernel` parameter."""
        family = KERNEL_FAMILIES.get(self.kernel) if isinstance(self.kernel, str) else None
        return family is not None and family.is_linear

    def _defers_finite_check(self) -> bool:
        """Tell whether the fit's own sums reveal elements of X that are not finite."""
        return self._has_linear_kernel() and self.loss == "squared"

    def _supports_partial_fit(self) -> bool:
        if reason := self._explain_chunk_refusal():
            raise AttributeError(reason)
        return True

    def _explain_chunk_refusal(self) -> str | None:
        if not self._has_linear_kernel() and self.n_landmarks is None:
            return (
                "An exact kernel model needs all of its rows in memory at once. To train on "
                "chunks, set n_landmarks or use kernel='linear'."
            )
        if self.solver in ("cholesky", "cg") or self.loss != "squared":
            return (
                "Training on chunks needs solver='auto' or 'newton', and loss='squared', "
                f"not solver={self.solver!r} and loss={self.loss!r}."
            )
        return None

    def _open_chunks(self, X: Any, y: Any, sample_weight: Any) -> Chunks:
        """Check a Dask fit before any work starts, and record X's columns."""
        if not is_dask(X):
            raise TypeError("y or sample_weight is a Dask collection, but X is not; compute it.")
        self._create_solver_options()
        if reason := self._explain_chunk_refusal():
            raise ValueError(f"X is a Dask collection, which is never gathered. {reason}")
        record_dask_columns(self, X)
        return Chunks(X, y, sample_weight, check_thread_count(self))

    def _fit_chunks(self, chunks: Chunks, read: Callable[..., Problem], template: Problem) -> None:
        """Train on the problems that `read` makes of the chunks; `template` is one without rows."""

        def reduce_rows(task: Callable[[Problem], Any]) -> Any:
            return chunks.sum_results(partial(_read_and_run, read, task))

        C = self._check_c(template.output_count)
        options = self._create_solver_options()
        summary = None
        if options.landmarks and is_gamma_rule(self.gamma):
            summary = reduce_rows(partial(_summarize_chunk, self.gamma))
        kernel = self._resolve_kernel(template, self.gamma, summary)
        accumulator = MomentAccumulator.from_rows(reduce_rows, template, kernel, options)
        moments = reduce_rows(accumulator.compute_moments)
        if not moments.weight.any():
            raise ValueError("sample_weight is zero for every row; at least one must be non-zero.")
        fit = accumulator.solve_moments(moments, C, options, reduce_rows)
        self._store_fit_and_moments(fit, kernel, template)
        self._store_posterior(None, C, moments)
        update_stream_encoder(self, moments)

    def _fit_problem(self, problem: Problem, X: Any) -> FitResult:
        """Train from scratch on rows in memory; X is the user's table, for error messages."""
        C = self._check_c(problem.output_count)
        options = self._create_solver_options()
        kernel = self._resolve_kernel(problem, self.gamma)
        if problem.weights is not None and kernel.family.is_linear and not problem.weights.all():
            require_finite(problem.X, X)  # rows without weight are never read
        try:
            fit = fit_model(problem, kernel, C, options)
        except NotFiniteError:
            require_finite(problem.X, X)
            raise
        self._store_fit_and_moments(fit, kernel, problem)
        self._store_posterior(problem, C, fit.moments)
        return fit

    def _store_fit_and_moments(self, fit: FitResult, kernel: Kernel, problem: Problem) -> None:
        self._store_fit(fit, kernel)
        self._moments = None
        moments = fit.moments
        if moments is None or moments.scatter.size > MAX_KEPT_ELEMENTS:
            return
        if not problem.coding or len(moments.weight) > 1:  # classes must be separate
            self._store_moments(moments, kernel)

    def _store_moments(self, moments: Moments, kernel: Kernel) -> None:
        # A landmark model's origin is no row of the data, and its damping depends on it.
        self._moments = moments.recenter_origins() if kernel.family.is_linear else moments

    def _has_started(self) -> bool:
        if not hasattr(self, "_model"):
            return False
        if self._moments is None:
            raise ValueError(
                "partial_fit cannot go on from this fit, which kept no sums over its rows. "
                "Start a new estimator, and give partial_fit the first chunk too."
            )
        return True

    def _add_rows(
        self, problem: Problem, weighted: Problem
    ) -> tuple[MomentAccumulator, Kernel, Moments]:
        """Add a chunk to the moments; the first chooses gamma and the landmarks as `weighted`."""
        options = self._create_solver_options()
        if self._has_started():
            kernel = self._get_fitted_kernel()
            assert self._moments is not None
            accumulator = MomentAccumulator.from_model(self._model, self._moments, problem.coding)
            moments = self._moments + accumulator.compute_moments(problem)
        else:
            kernel = self._resolve_kernel(weighted, self.gamma)
            accumulator = MomentAccumulator.from_rows(
                lambda task: task(weighted), problem, kernel, options, MomentLayout.separate_classes
            )
            feature_count = accumulator.layout.feature_count
            if options.landmarks and feature_count < options.landmarks.size:
                warnings.warn(
                    f"The first chunk fixes the landmarks, and has rows for only {feature_count} "
                    f"of n_landmarks={self.n_landmarks}. Start with a larger, shuffled chunk.",
                    stacklevel=3,
                )
            moments = accumulator.compute_moments(problem)
        self._store_moments(moments, kernel)
        return accumulator, kernel, moments

    def _get_fitted_kernel(self) -> Kernel:
        model = self._model
        kernel = model.kernel if isinstance(model, KernelModel) else Kernel("linear", self.gamma_)
        if kernel.name != self.kernel:
            raise ValueError(
                f"kernel was {kernel.name!r} for the earlier rows, and cannot change to "
                f"{self.kernel!r}."
            )
        return kernel

    def _fit_moments(
        self, accumulator: MomentAccumulator, kernel: Kernel, moments: Moments
    ) -> None:
        C = self._check_c(accumulator.layout.output_count)
        fit = accumulator.solve_moments(moments, C, self._create_solver_options())
        self._store_fit(fit, kernel)
        self._store_posterior(None, C, moments)
        update_stream_encoder(self, moments)
