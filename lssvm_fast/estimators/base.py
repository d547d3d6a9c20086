"""What the classifiers and regressors share: training a model, and exposing it."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state

from .._typing import Array
from ..distributed import is_dask
from ..inputs.parameters import check_choice, check_count, check_number
from ..inputs.problem import Problem
from ..kernels.families import get_kernel_family, is_precomputed_kernel
from ..kernels.function import Kernel
from ..kernels.gamma_rules import ColumnSummary
from ..linalg.moments import Moments
from ..parallel.memory import MemoryBudget
from ..prediction.evaluation import apply_model
from ..prediction.kernel_model import KernelModel, LinearModel, Model
from ..solvers.options import SOLVERS, FitResult, LandmarkOptions, SolverOptions
from ..solvers.training import LOSS_NAMES_BY_TASK
from .pickling import VersionedPickleMixin
from .validation import (
    check_thread_count,
    evaluate_dask_table,
    evaluate_table,
    expand_gamma,
    require_fitted,
)

MAX_LISTED_OUTPUTS = 1000


class BaseLSSVM(VersionedPickleMixin, BaseEstimator):
    """Subclasses supply the parameters, and turn their y into a `Problem`."""

    kernel: str
    degree: int
    coef0: float
    solver: str
    loss: str = "squared"
    n_landmarks: int | None
    random_state: Any
    tol: float
    max_iter: int
    max_memory: float | None
    verbose: bool
    _model: Model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = is_precomputed_kernel(self.kernel)
        tags.input_tags.allow_nan = not tags.input_tags.pairwise
        return tags

    def __dir__(self) -> list[str]:
        # The HTML repr reads every listed attribute, and these two can take gigabytes.
        model = vars(self).get("_model")
        hidden = set()
        if isinstance(model, KernelModel) and model.class_ends is not None:
            hidden.add("dual_coef_")
        if model is not None and len(model.intercept) > MAX_LISTED_OUTPUTS:
            hidden.add("code_matrix_")
        return [name for name in object.__dir__(self) if name not in hidden and hasattr(self, name)]

    def _create_solver_options(self) -> SolverOptions:
        memory = None if self.max_memory is None else check_number(self.max_memory, "max_memory")
        task = "classification" if isinstance(self, ClassifierMixin) else "regression"
        return SolverOptions(
            tol=check_number(self.tol, "tol"),
            max_iter=check_count(self.max_iter, "max_iter"),
            budget=MemoryBudget(memory),
            method=check_choice(self.solver, "solver", SOLVERS),
            loss=check_choice(self.loss, "loss", LOSS_NAMES_BY_TASK[task]),
            landmarks=self._create_landmark_options(),
        )

    def _resolve_kernel(
        self, problem: Problem, gamma: Any, summary: ColumnSummary | None = None
    ) -> Kernel:
        gamma = expand_gamma(self, gamma)
        return Kernel.resolve(
            self.kernel, gamma, self.degree, self.coef0, problem.X, problem.weights, summary
        )

    def _create_landmark_options(self) -> LandmarkOptions | None:
        if self.n_landmarks is None:
            return None
        count = check_count(self.n_landmarks, "n_landmarks")
        family = get_kernel_family(self.kernel)
        if family.is_linear:
            return None
        if family.is_precomputed or self.solver in ("cholesky", "cg"):
            raise ValueError(
                "n_landmarks needs solver='auto' or 'newton', and a kernel that is not "
                f"precomputed, not solver={self.solver!r} and kernel={self.kernel!r}."
            )
        if self.random_state is None:
            return LandmarkOptions(count, 0)
        # A copy, so that every solve within one fit has the same landmarks.
        return LandmarkOptions(
            count, int(check_random_state(deepcopy(self.random_state)).randint(2**31 - 1))
        )

    def _store_fit(self, fit: FitResult, kernel: Kernel) -> None:
        self._model = fit.model
        self.solver_ = fit.solver
        self.n_iter_ = fit.n_iter
        self.objective_ = fit.objective
        self.gamma_ = kernel.gamma

    def _store_posterior(
        self, problem: Problem | None, C: float | Array, moments: Moments | None
    ) -> None:
        """Keep what predictive variances need; `problem` is None for a fit on chunks."""

    def _apply_model(self, X: Any, finish: Callable[[Array], Array]) -> Any:
        """Evaluate the model on a user's X, passing each block's outputs through `finish`."""
        require_fitted(self)
        model = self._model
        if is_dask(X):
            sample = finish(np.zeros((1, len(model.intercept))))
            return evaluate_dask_table(self, X, partial(apply_model, model, finish=finish), sample)
        n_threads = check_thread_count(self)
        return evaluate_table(
            self,
            X,
            lambda table: apply_model(model, table, finish, n_threads, self.verbose),
            detects_nan=True,
            is_unchecked_csr=isinstance(model, LinearModel) and model.reads_unchecked(X),
        )

    def _shape_outputs(self, values: Array) -> Any:
        """Shape an array with one row for each output as users expect it."""
        return values

    def _get_kernel_model(self) -> KernelModel:
        if not isinstance(self._model, KernelModel):
            raise AttributeError("A linear model keeps no rows; see coef_.")
        return self._model

    @property
    def coef_(self) -> Array:
        """The weights of a linear model."""
        if not isinstance(self._model, LinearModel):
            raise AttributeError("coef_ needs kernel='linear'; see dual_coef_.")
        return self._shape_outputs(self._model.coef)

    @property
    def intercept_(self) -> Any:
        """The constant term of each output."""
        return self._shape_outputs(self._model.intercept)

    @property
    def dual_coef_(self) -> Array:
        """Each output's coefficient of each support vector."""
        return self._shape_outputs(self._get_kernel_model().expand_coef())

    @property
    def kernel_origin_(self) -> Array:
        """The point that is subtracted from the rows before the kernel applies."""
        kernel = self._get_kernel_model().kernel
        return np.zeros(len(kernel.gamma)) if kernel.origin is None else kernel.origin

    @property
    def support_vectors_(self) -> Array:
        """The rows that the model keeps."""
        return self._get_kernel_model().centers

    @property
    def support_(self) -> Array:
        """The index of each support vector in the training data."""
        return self._get_kernel_model().support
