"""Parameter checks and result storage, shared by the self-tuning estimators."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupKFold, check_cv

from .._typing import Array, Table
from ..distributed import is_dask
from ..inputs.parameters import check_count, check_number
from ..inputs.problem import Problem
from ..inputs.targets import as_weights
from ..kernels.families import get_kernel_family
from ..kernels.function import Kernel
from ..metric.gamma import learn_gamma
from ..parallel.memory import MemoryBudget
from ..solvers.options import SolverOptions
from ..tuning.held_out import HeldOut
from ..tuning.holdout_plan import plan_holdout
from ..tuning.learned_gamma import tune_learned_gamma
from ..tuning.options import Fold, SearchOptions
from ..tuning.robust import tune_huber
from ..tuning.tune import SearchResult, tune_on_plan
from .base import BaseLSSVM
from .held_out_scoring import UserScorer
from .holdout_parameters import check_groups, draw_seed
from .validation import encode_training_table

# The fraction of max_memory for each solve; the rest holds what the search has found so far.
SOLVER_MEMORY_FRACTION = 0.85

LIKELIHOOD_SCORING = "log_marginal_likelihood"


def _check_list(values: Any, name: str) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    if not is_list or not (listed := list(values)):
        raise ValueError(f"{name} must be None or a list of values to try, not {values!r}.")
    return listed


class TunedLSSVM(BaseLSSVM):
    """Subclasses create the problem, and calibrate on the held-out outputs."""

    # Under metadata routing, these reach the search without a call of set_fit_request.
    __metadata_request__fit = {"sample_weight": True, "groups": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True}  # noqa: RUF012

    Cs: Any
    gammas: Any
    cv: Any
    scoring: Any
    learn_widths: bool

    def _fit_uncertainty(self, problem: Problem, held_out: HeldOut) -> None:
        raise NotImplementedError

    def _create_proxy(self, held_out: HeldOut) -> BaseEstimator:
        """Return an estimator that answers a scorer with the raw outputs of `held_out`."""
        raise NotImplementedError

    def _summarize_outputs(self, outputs: Array) -> Array:
        """Reduce a block of raw outputs to what `_fit_uncertainty` reads."""
        return outputs

    def _create_solver_options(self) -> SolverOptions:
        options = super()._create_solver_options()
        if self.max_memory is None:
            return options
        return replace(options, budget=MemoryBudget(SOLVER_MEMORY_FRACTION * self.max_memory))

    def _encode_table(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Table:
        if any(map(is_dask, (X, y, sample_weight, groups))):
            name = type(self).__name__
            raise TypeError(
                f"{name} would have to gather a Dask collection whole. Tune on a sample in memory, "
                f"with n_landmarks or kernel='linear'; then pass C_ and gamma_ to {name[:-2]}."
            )
        return encode_training_table(self, X, sample_weight)

    def _tune_and_fit(
        self,
        problem: Problem,
        X: Any,
        y: Array,
        sample_weight: Any,
        groups: Any,
        class_factors: Array | None = None,
    ) -> None:
        """Search, refit and calibrate. X and y are what splitters and scorers receive."""
        solver = self._create_solver_options()
        groups = check_groups(groups, len(y))
        is_likelihood = isinstance(self.scoring, str) and self.scoring == LIKELIHOOD_SCORING
        if is_likelihood and solver.loss != "squared":
            raise ValueError(f"scoring={self.scoring!r} needs loss='squared', not {self.loss!r}.")
        base = self._resolve_kernel(problem, "robust")
        has_alternative = base.family.has_gamma and self.gammas is None
        options = SearchOptions(
            base=base,
            solver=solver,
            alternative_base=self._resolve_kernel(problem, "per_feature")
            if has_alternative
            else None,
            Cs=self._check_cs(),
            kernels=self._resolve_given_kernels(problem),
            groups=groups,
            class_factors=class_factors,
            split=self._create_splitter(problem, X, y, groups),
            scorer=None if is_likelihood else self._create_scorer(X, y, sample_weight),
            maximizes_likelihood=is_likelihood,
            summarize=self._summarize_outputs,
            seed=draw_seed(self.random_state),
        )
        learns_gamma = self._check_learn_widths()
        plan = plan_holdout(problem, options)
        tune = tune_huber if solver.loss == "huber" else tune_on_plan
        if learns_gamma:
            self._store_result(problem, tune_learned_gamma(plan, options, learn_gamma, tune))
        else:
            self._store_result(problem, tune(plan, options))

    def _check_cs(self) -> list[float] | None:
        if self.Cs is None:
            return None
        return sorted({check_number(C, "each of Cs") for C in _check_list(self.Cs, "Cs")})

    def _check_learn_widths(self) -> bool:
        if not isinstance(self.learn_widths, bool | np.bool_):
            raise ValueError(f"learn_widths must be True or False, not {self.learn_widths!r}.")
        has_gamma = get_kernel_family(self.kernel).has_gamma
        if self.learn_widths and (self.gammas is not None or not has_gamma):
            raise ValueError(
                "learn_widths needs gammas=None and a kernel that has a gamma, not "
                f"gammas={self.gammas!r} and kernel={self.kernel!r}."
            )
        return bool(self.learn_widths)

    def _resolve_given_kernels(self, problem: Problem) -> list[tuple[float, Kernel]] | None:
        if self.gammas is None:
            return None
        gammas = _check_list(self.gammas, "gammas")
        kernels = [self._resolve_kernel(problem, gamma) for gamma in gammas]
        return [
            (float(gamma if isinstance(gamma, Real) else kernel.gamma.mean()), kernel)
            for gamma, kernel in zip(gammas, kernels, strict=True)
        ]

    def _create_splitter(
        self, problem: Problem, X: Any, y: Array, groups: Array | None
    ) -> Callable[[Array], Iterable[Fold]] | None:
        if self.cv is None:
            return None
        if not isinstance(self.cv, Integral):
            folds = list(check_cv(self.cv).split(X, y, groups))
            return lambda rows: folds
        fold_count = check_count(self.cv, "cv", 2)

        def split_rows(rows: Array) -> list[Fold]:
            targets = problem.targets[rows]
            if groups is None:
                splitter = check_cv(fold_count, targets, classifier=bool(problem.coding))
                splits = splitter.split(rows, targets)
            else:
                splits = GroupKFold(fold_count).split(rows, groups=groups[rows])
            return [(rows[train], rows[test]) for train, test in splits]

        return split_rows

    def _create_scorer(
        self, X: Any, y: Array, sample_weight: Any
    ) -> Callable[[HeldOut], float] | None:
        if self.scoring is None:
            return None
        scorer = UserScorer(self.scoring, X, y, as_weights(sample_weight, len(y)))
        return lambda held_out: scorer.score_rows(self._create_proxy(held_out), held_out.indices)

    def _store_result(self, problem: Problem, result: SearchResult) -> None:
        self._store_fit(result.fit, result.kernel)
        self._store_posterior(problem, result.C, result.fit.moments)
        self.C_ = result.C
        self.best_index_ = result.best_index
        self.best_score_ = result.best_score
        self.cv_strategy_ = result.held_out.strategy
        self.cv_results_ = {
            "param_C": np.array([trial.candidate.C for trial in result.trials]),
            "param_gamma": np.array([trial.candidate.param_gamma for trial in result.trials]),
            "mean_test_score": np.array([trial.score for trial in result.trials]),
            "rank_test_score": result.ranks,
        }
        default_scoring = "r2" if self.loss == "squared" else f"d2_{self.loss}"
        self.scoring_ = "score" if callable(self.scoring) else self.scoring or default_scoring
        self._fit_uncertainty(problem, result.held_out)
