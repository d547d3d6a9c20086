"""The candidates of a search, and what an evaluator reports about them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from .._typing import Array, Table
from ..kernels.function import Kernel
from ..prediction.evaluation import apply_model
from ..prediction.kernel_model import Model
from .held_out import HeldOut
from .holdout_plan import HoldoutPlan
from .options import SearchOptions

# Errors below this fraction of the targets' variance are all equally good.
NEGLIGIBLE_ERROR = 1e-10

# No output's error counts as less than this fraction of the mean, so none decides gamma alone.
MIN_RELATIVE_ERROR = 0.05


class Candidate(NamedTuple):
    """A kernel and a C; `param_gamma` identifies the kernel in `cv_results_`."""

    param_gamma: float
    kernel: Kernel
    C: float
    penalty: float = 0.0  # is added to the logarithm of the error, and decides near ties


def combine_errors(errors: Array, penalties: Array | float) -> float:
    """Return the penalized mean logarithm of the outputs' errors; infinity for a failure."""
    floor = MIN_RELATIVE_ERROR * sum(errors.tolist()) / len(errors) + NEGLIGIBLE_ERROR
    objective = sum((np.log(errors + floor) + penalties).tolist()) / len(errors)
    return float(objective) if math.isfinite(objective) else math.inf


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's held-out results: one entry for each output that may have its own C."""

    candidate: Candidate
    errors: Array  # relative to a constant model; NaN for a failure
    scores: Array
    has_user_score: bool = False

    @classmethod
    def create_failure(cls, candidate: Candidate) -> Trial:
        """Return the trial of a candidate that could not be solved."""
        return cls(candidate, np.array([np.nan]), np.array([np.nan]))

    @cached_property
    def objective(self) -> float:
        """The smooth criterion that the pattern search minimizes."""
        return combine_errors(self.errors, self.candidate.penalty)

    @cached_property
    def score(self) -> float:
        """The mean score, or NaN if it or the error is not finite."""
        score = float(sum(self.scores.tolist())) / len(self.scores)
        return score if math.isfinite(score + self.objective) else math.nan

    @cached_property
    def sort_key(self) -> tuple[float, float]:
        """Lowest for the best trial: by the user's score if there is one, then by `objective`."""
        if math.isnan(self.score):
            return math.inf, math.inf
        return -self.score if self.has_user_score else 0.0, self.objective


class Evaluator(Protocol):
    """A way of holding rows out."""

    plan: HoldoutPlan
    options: SearchOptions

    def evaluate_candidates(self, candidates: Sequence[Candidate]) -> list[Trial]:
        """Score a batch of candidates."""

    def compute_held_out(self, chosen: Sequence[Candidate], model: Model) -> HeldOut:
        """Return held-out outputs for the model's candidate, or its candidate for each output."""


def compute_outputs(model: Model, X: Table) -> Array:
    """Evaluate every output of a model on some rows."""
    return apply_model(model, X, lambda outputs: outputs)


def collect_cs(chosen: Sequence[Candidate]) -> float | Array:
    """Return the C of a single candidate, or an array with each output's."""
    return chosen[0].C if len(chosen) == 1 else np.array([candidate.C for candidate in chosen])
