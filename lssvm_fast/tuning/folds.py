"""Scores candidates by training on one part of the rows and testing on another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from .._typing import Array
from ..inputs.class_coding import ClassCoding
from ..inputs.problem import Problem
from ..kernels.function import Kernel
from ..linalg.centering import NotFiniteError
from ..parallel.threads import split_range
from ..prediction.kernel_model import Model
from ..sampling.hashing import find_first_occurrences
from ..solvers.options import AccuracyError
from ..solvers.training import fit_model
from .held_out import HeldOut
from .holdout_plan import HoldoutPlan, count_block_rows, count_scored_rows
from .options import Fold, SearchOptions
from .trials import Candidate, Trial, collect_cs, compute_outputs

FOLD_COUNT = 5

# Each loss of a classifier, as a function of the margins y f(x).
MARGIN_LOSSES: dict[str, Callable[[Array], Array]] = {
    "squared": lambda margins: (1 - margins) ** 2,
    "squared_hinge": lambda margins: np.maximum(1 - margins, 0) ** 2,
    "log_loss": lambda margins: np.logaddexp(0, -margins),
}


def create_folds(plan: HoldoutPlan, min_test_rows: int, fold_count: int = FOLD_COUNT) -> list[Fold]:
    """Assign the groups of each class to the folds in turn; keep enough for `min_test_rows`.

    A fold indexes the plan's `indices`.
    """
    if plan.blocks is not None:
        assignments = plan.blocks[plan.distinct_indices] % fold_count
    else:
        order = np.argsort(plan.distinct_indices, kind="stable")
        if plan.problem.coding:
            order = order[np.argsort(plan.problem.targets[plan.indices[order]], kind="stable")]
        ranks = np.unique(find_first_occurrences(plan.row_labels[order]), return_inverse=True)[1]
        assignments = np.empty(len(order), np.int64)
        assignments[order] = ranks % fold_count
    count = min(assignments.max() + 1, -(-fold_count * min_test_rows // len(assignments)))
    tests = [assignments == fold for fold in range(count)]
    return [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in tests]


def convert_user_folds(plan: HoldoutPlan, options: SearchOptions) -> list[Fold]:
    """Split by the user's `cv`. A copy goes to the side of its first row."""
    assert options.split is not None
    table_rows = np.arange(len(plan.problem.targets))
    labels = plan.row_labels
    if options.groups is not None:  # they are for the splitter, which may well divide a group
        labels = plan.rows[plan.distinct_indices]

    def find_usable_folds(entry_rows: Array) -> list[Fold]:
        folds = ([np.flatnonzero(np.isin(entry_rows, rows)) for rows in split] for split in splits)
        return [(train, test) for train, test in folds if len(train) and len(test)]

    splits = [
        (table_rows[train], table_rows[test]) for train, test in options.split(np.unique(labels))
    ]
    usable = find_usable_folds(labels)
    if not usable and all(
        train.max(initial=-1) < test.min(initial=len(table_rows)) for train, test in splits
    ):
        # An exactly periodic series: its forward splits test later observations, not copies.
        usable = find_usable_folds(plan.indices)
    if not usable:
        raise ValueError(
            "No split of cv has both training and test rows, once rows without weight are dropped "
            "and duplicates are kept together. Shuffle the rows, or use cv=None."
        )
    return usable


class FoldEvaluator:
    """An `Evaluator`: the error is pooled over the folds, and a user's score is averaged."""

    def __init__(self, plan: HoldoutPlan, options: SearchOptions, folds: list[Fold]) -> None:
        self.plan = plan
        self.options = options
        self.folds = folds
        self._entries = np.concatenate([test for _, test in folds])
        self._constant_losses = self._compute_constant_losses()
        self._best: tuple[Trial, list[Array]] | None = None

    def take_rows(self, entries: Array, columns: Array) -> Problem:
        """Keep some of the plan's rows and, of a precomputed kernel, some columns."""
        problem = self.plan.problem
        rows = self.plan.indices[entries]
        is_kernel = self.options.base.family.is_precomputed
        X = problem.X[np.ix_(rows, self.plan.indices[columns])] if is_kernel else problem.X[rows]
        return Problem(X, problem.targets[rows], self.plan.row_weights[entries], problem.coding)

    def predict_fold(
        self, fold: Fold, kernel: Kernel, C: float | Array
    ) -> Iterator[tuple[Array, Array]]:
        """Train on one side of a fold; yield blocks of the other side, and their raw outputs."""
        train, test = fold
        problem, is_trained, defaults = _drop_absent_classes(self.take_rows(train, train))
        model = fit_model(problem, kernel, C, self.options.solver).model if problem else None
        for block in split_range(
            len(test), count_block_rows(self.plan.problem, self.options.solver.budget)
        ):
            X = self.take_rows(test[block], train).X
            if model is not None and is_trained.all():
                yield test[block], compute_outputs(model, X)
                continue
            outputs = np.tile(defaults, (X.shape[0], 1))
            if model is not None:
                outputs[:, is_trained] = compute_outputs(model, X)
            yield test[block], outputs

    def _sum_losses(self, entries: Array, outputs: Array) -> Array:
        """Return the weighted loss of each numeric output, or the total of a classifier."""
        plan = self.plan
        targets = plan.problem.targets[plan.indices[entries]]
        weights = plan.row_weights[entries]
        if (coding := plan.problem.coding) is None:
            return weights @ ((targets - outputs) / plan.output_scales) ** 2
        if coding.scheme == "ovo":
            first, second = coding.pairs
            signs = (second == targets[:, None]).view(np.int8) - (first == targets[:, None])
        else:
            signs = coding.matrix[targets]
        rows, columns = signs.nonzero()
        losses = MARGIN_LOSSES[self.options.solver.loss](
            signs[rows, columns] * outputs[rows, columns]
        )
        return np.array([weights[rows] @ losses])

    def _compute_constant_losses(self) -> Array:
        """Return what `_sum_losses` gives for the best constant outputs."""
        plan = self.plan
        targets = plan.problem.targets[plan.indices[self._entries]]
        weights = plan.row_weights[self._entries]
        if (coding := plan.problem.coding) is None:
            return self._sum_losses(self._entries, weights @ targets / weights.sum())
        totals = np.bincount(targets, weights, coding.n_classes)
        if coding.scheme == "ovo":
            sides = totals[np.array(coding.pairs)]
        else:
            sides = np.array([totals @ (coding.matrix == sign) for sign in (-1, 1)])
        fractions = sides / np.maximum(sides.sum(axis=0), 1e-300)
        if self.options.solver.loss == "log_loss":
            return np.array([-xlogy(sides, fractions).sum()])
        return np.array([4 * sides[0] @ fractions[1]])

    def _evaluate_candidate(self, candidate: Candidate) -> Trial:
        scorer = self.options.scorer
        scored_rows = count_scored_rows(self.plan.problem, self.options.solver.budget)
        losses = np.zeros(len(self._constant_losses))
        summaries, scores = [], []
        for fold in self.folds:
            scored: list[tuple[Array, Array]] = []
            for entries, outputs in self.predict_fold(fold, candidate.kernel, candidate.C):
                losses += self._sum_losses(entries, outputs)
                summaries.append(self.options.summarize(outputs))
                if scorer and len(scored) * len(entries) < scored_rows:
                    scored.append((entries, outputs))
            if scorer:
                entries, outputs = map(np.concatenate, zip(*scored, strict=True))
                scores.append(scorer(self.plan.create_held_out(entries, outputs, entries)))
        totals = self._constant_losses
        if scorer:
            errors = losses.sum(keepdims=True) / (totals.sum() or 1)
            trial = Trial(candidate, errors, np.mean(scores, keepdims=True), True)
        else:
            errors = losses / np.where(totals > 0, totals, 1)
            trial = Trial(candidate, errors, 1 - errors)
        if self._best is None or trial.sort_key < self._best[0].sort_key:
            self._best = trial, summaries
        return trial

    def evaluate_candidates(self, candidates: Sequence[Candidate]) -> list[Trial]:
        """Score a batch of candidates."""
        trials = []
        for candidate in candidates:
            try:
                trials.append(self._evaluate_candidate(candidate))
            except AccuracyError, NotFiniteError:
                trials.append(Trial.create_failure(candidate))
        return trials

    def compute_held_out(
        self, chosen: Sequence[Candidate], model: Model | None, kernels: Sequence[Kernel] = ()
    ) -> HeldOut:
        """Return the outputs on the test rows of all folds, which may have their own `kernels`."""
        if not kernels and self._best and set(chosen) == {self._best[0].candidate}:
            summaries = self._best[1]
        else:
            kernels = kernels or [chosen[0].kernel] * len(self.folds)
            summaries = [
                self.options.summarize(outputs)
                for fold, kernel in zip(self.folds, kernels, strict=True)
                for _, outputs in self.predict_fold(fold, kernel, collect_cs(chosen))
            ]
        labels = np.repeat(np.arange(len(self.folds)), [len(test) for _, test in self.folds])
        return self.plan.create_held_out(self._entries, np.concatenate(summaries), labels)


def _drop_absent_classes(problem: Problem) -> tuple[Problem | None, Array, Array]:
    """Return the problem of the outputs that see both signs, their mask, and the others' values.

    An output that has seen only one sign always gives that sign.
    """
    coding = problem.coding
    count = problem.output_count
    if (
        coding is None
        or (present := np.bincount(problem.targets, None, coding.n_classes) > 0).all()
    ):
        return problem, np.ones(count, bool), np.zeros(count)
    class_count = int(np.count_nonzero(present))
    if coding.scheme == "ovo":
        has_negative, has_positive = present[np.array(coding.pairs)]
        smaller = ClassCoding("ovo", class_count)
    else:
        matrix = coding.matrix[present]
        has_negative, has_positive = matrix.min(axis=0) < 0, matrix.max(axis=0) > 0
        smaller = ClassCoding("matrix", class_count, matrix[:, has_negative & has_positive])
    is_trained = has_negative & has_positive
    reduced = replace(problem, targets=(present.cumsum() - 1)[problem.targets], coding=smaller)
    return reduced if is_trained.any() else None, is_trained, 1.0 * has_positive - has_negative
