"""Scores candidates by holding out each group of rows in turn, in closed form."""

import math
from collections.abc import Sequence

import numpy as np

from .._typing import Array
from ..parallel.threads import split_range
from ..prediction.kernel_model import Model
from ..solvers.options import AccuracyError
from ..solvers.training import fit_model
from .approximations import ExactModelApproximator, KernelApproximator
from .closed_form_solver import ClosedFormSolver, Solution
from .held_out import HeldOut
from .holdout_plan import HoldoutPlan, count_block_rows, count_scored_rows
from .lattices import DataScales
from .options import SearchOptions
from .subproblems import list_subproblems
from .trials import Candidate, Trial, compute_outputs

# The maximum number of bytes of solutions in one batch of candidates.
MAX_BATCH_BYTES = 2**27


class ClosedFormEvaluator:
    """An `Evaluator`. Under serial blocks, its error is the mean of two errors.

    One holds out blocks, as a forecast does. The other holds out single groups, which suits new
    rows that lie between the training rows.
    """

    def __init__(
        self,
        plan: HoldoutPlan,
        options: SearchOptions,
        scales: DataScales,
        approximator: KernelApproximator,
    ) -> None:
        self.plan = plan
        self.options = options
        self.scales = scales
        self.approximator = approximator
        self.solver = self._create_solver(None if options.scorer else options.seed)
        self._has_output_errors = plan.problem.coding is None and options.scorer is None
        self._variances = self._sum_squares([system.standardized for system in self.solver.systems])
        self._variances[self._variances == 0] = 1
        # The latest trials that were the best so far; the last need not be the one that is chosen.
        self._recent_best_trials: list[tuple[Trial, list[Solution]]] = []

    def _create_solver(self, seed: int | None) -> ClosedFormSolver:
        plan = self.plan
        subproblems = list_subproblems(plan.problem.targets[plan.rows], plan.problem.coding, seed)
        budget = self.options.solver.budget
        return ClosedFormSolver(plan, subproblems, self.approximator, self.scales, budget)

    @property
    def system_sizes(self) -> list[int]:
        """The rows in each system that the search solves."""
        return [len(system.rows) for system in self.solver.systems]

    @property
    def is_approximate(self) -> bool:
        """Whether a low-rank kernel stands in for the model's own."""
        is_exact_model = isinstance(self.approximator, ExactModelApproximator)
        return is_exact_model and self.approximator.choose_rank(max(self.system_sizes)) > 0

    def _sum_squares(self, residuals: list[Array]) -> Array:
        pairs = zip(self.solver.systems, residuals, strict=True)
        squares = [system.weights @ np.square(values) for system, values in pairs]
        return squares[0] if self._has_output_errors else np.concatenate(squares).sum(keepdims=True)

    def evaluate_candidates(self, candidates: Sequence[Candidate]) -> list[Trial]:
        """Score a batch of candidates."""
        solution_bytes = self.solver.solution_bytes
        batch_size = max(1, min(len(candidates), MAX_BATCH_BYTES // solution_bytes))
        budget = self.options.solver.budget
        while batch_size > 1 and not budget.can_allocate(4 * batch_size * solution_bytes):
            batch_size //= 2
        trials: list[Trial] = []
        for batch in split_range(len(candidates), batch_size):
            solutions = self.solver.solve_candidates(
                candidates[batch], has_likelihood=self.options.maximizes_likelihood
            )
            trials += map(self._create_trial, candidates[batch], solutions, strict=True)
        return trials

    def _create_trial(self, candidate: Candidate, solutions: list[Solution] | None) -> Trial:
        if solutions is None:
            return Trial.create_failure(candidate)
        errors = self._sum_squares([solution.residuals for solution in solutions]) / self._variances
        scores = 1 - errors
        if self.plan.blocks is not None:
            block_squares = self._sum_squares(
                [solution.reported_residuals for solution in solutions]
            )
            scores = 1 - block_squares / self._variances
            errors = (errors + block_squares / self._variances) / 2
        if self.options.maximizes_likelihood:
            errors, scores = self._compute_likelihoods(solutions)
        if self.options.scorer and np.isfinite(errors).all():
            scores = np.array([self._call_scorer(candidate, solutions)])
        trial = Trial(candidate, errors, scores, self.options.scorer is not None)
        if (
            not self._recent_best_trials
            or trial.sort_key < self._recent_best_trials[-1][0].sort_key
        ):
            self._recent_best_trials = [*self._recent_best_trials[-1:], (trial, solutions)]
        return trial

    def _compute_likelihoods(self, solutions: list[Solution]) -> tuple[Array, Array]:
        """Return errors that fall as the log marginal likelihoods rise, and those likelihoods."""
        logs, degrees, log_scales = [], [], []
        for system, solution in zip(self.solver.systems, solutions, strict=True):
            assert solution.likelihood_errors is not None
            logs += np.log(np.maximum(solution.likelihood_errors, 1e-300)).tolist()
            degrees += [len(system.rows) - 1] * len(system.outputs)
            log_scales += np.log(self.plan.output_scales[system.outputs]).tolist()
        constant = math.log(2 * math.pi) + 1
        scores = -np.array(degrees) * ((np.array(logs) + constant) / 2 + log_scales)
        if self._has_output_errors:
            return np.exp(logs), scores
        return np.exp([np.average(logs, weights=degrees)]), scores.mean(keepdims=True)

    def _call_scorer(self, candidate: Candidate, solutions: list[Solution]) -> float:
        plan = self.plan
        options = self.options
        assert options.scorer is not None
        model = None
        if min(self.system_sizes) < len(plan.rows):
            try:
                model = fit_model(plan.problem, candidate.kernel, candidate.C, options.solver).model
            except AccuracyError:
                return math.nan
        count = min(len(plan.rows), count_scored_rows(plan.problem, options.solver.budget))
        residuals = [solution.reported_residuals for solution in solutions]
        outputs = self._assemble_outputs(self.solver, residuals, model, slice(0, count))
        entries = np.flatnonzero(plan.distinct_indices < count)
        outputs = outputs[plan.distinct_indices[entries]]
        return options.scorer(plan.create_held_out(entries, outputs, plan.row_labels[entries]))

    def _assemble_outputs(
        self,
        solver: ClosedFormSolver,
        residuals: list[Array],
        model: Model | None,
        rows: slice,
        gains: list[Array] | None = None,
    ) -> Array:
        """Return all outputs for a range of distinct rows, with each row's own ones held out.

        The model supplies the outputs that never saw a row's class. Where `gains` are finite,
        they scale the model's own residuals, which beats an approximate kernel's.
        """
        plan = self.plan
        if model is None:
            outputs = np.empty((rows.stop - rows.start, plan.problem.output_count))
        else:
            outputs = compute_outputs(model, plan.problem.X[plan.rows[rows]])
        for index, system in enumerate(solver.systems):
            inside = np.flatnonzero((system.rows >= rows.start) & (system.rows < rows.stop))
            elements = system.rows[inside, None] - rows.start, system.outputs
            targets = system.targets[inside]
            errors = residuals[index][inside] * plan.output_scales[system.outputs]
            if gains is not None:
                scaled = (targets - outputs[elements]) * gains[index][inside, None]
                errors = np.where(np.isfinite(scaled), scaled, errors)
            outputs[elements] = targets - errors
        return outputs

    def get_solutions(self, candidate: Candidate) -> list[Solution]:
        """Return a candidate's solutions on the systems of the search."""
        for trial, solutions in self._recent_best_trials:
            if trial.candidate == candidate:
                return solutions
        return self._solve_or_raise(self.solver, candidate)

    def _solve_or_raise(self, solver: ClosedFormSolver, candidate: Candidate) -> list[Solution]:
        if (solutions := solver.solve_candidates([candidate], is_final=True)[0]) is None:
            raise AccuracyError(f"The held-out system is singular at C={candidate.C:.3g}; lower C.")
        return solutions

    def compute_held_out(self, chosen: Sequence[Candidate], model: Model) -> HeldOut:
        """Return held-out outputs for the model's candidate, or its candidate for each output."""
        plan = self.plan
        solver = self.solver
        output_count = plan.problem.output_count
        if sum(len(system.outputs) for system in solver.systems) < output_count:
            solver = self._create_solver(None)
        outputs = variances = None
        for candidate in dict.fromkeys(chosen):
            solutions = self.get_solutions(candidate) if solver is self.solver else None
            if solutions is None or (
                plan.problem.coding is None and solutions[0].variances is None
            ):
                solutions = self._solve_or_raise(solver, candidate)
            own_outputs = self._summarize_outputs(solver, solutions, model)
            if outputs is None:
                outputs = own_outputs
            columns = np.array([other == candidate for other in chosen])
            if len(chosen) > 1:
                outputs[:, columns] = own_outputs[:, columns]
            if (own_variances := solutions[0].variances) is not None:
                variances = (
                    np.empty((len(outputs), len(chosen))) if variances is None else variances
                )
                variances[np.ix_(solver.systems[0].rows, columns)] = own_variances[:, None]
        assert outputs is not None
        expand = plan.distinct_indices
        labels = plan.row_labels if plan.blocks is None else plan.blocks[expand]
        variances = None if variances is None or self.is_approximate else variances[expand]
        return plan.create_held_out(slice(None), outputs[expand], labels, variances)

    def _summarize_outputs(
        self, solver: ClosedFormSolver, solutions: list[Solution], model: Model
    ) -> Array:
        plan = self.plan
        gains = None
        if self.is_approximate and plan.blocks is None and self.options.solver.loss == "squared":
            gains = [solution.gains.copy() for solution in solutions]
            for system, system_gains in zip(solver.systems, gains, strict=True):
                for stack in system.groups:
                    system_gains[stack] = np.nan
        is_partial = any(len(system.rows) < len(plan.rows) for system in solver.systems)
        own_model = model if is_partial or gains else None
        residuals = [solution.reported_residuals for solution in solutions]
        block_rows = count_block_rows(plan.problem, self.options.solver.budget)
        parts = [
            self.options.summarize(
                self._assemble_outputs(solver, residuals, own_model, rows, gains)
            )
            for rows in split_range(len(plan.rows), block_rows)
        ]
        return np.concatenate(parts)
