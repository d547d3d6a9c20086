"""A pattern search over a lattice, which reaches as far as the penalized error keeps falling.

A smaller gamma needs a larger C, so the moves include that diagonal, along which the best points
lie. All new neighbours of a step are evaluated as one batch, in parallel.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

from .._typing import Array
from ..parallel.threads import track_progress
from .lattices import STEP, Lattice, Point
from .trials import NEGLIGIBLE_ERROR, Evaluator, Trial, combine_errors

MOVES = ((0, 1), (0, -1), (1, -1), (-1, 1), (1, 0), (-1, 0))

# A move must lower the logarithm of the error by this much.
MIN_GAIN = 2e-3

# The gain from separate Cs at which the outputs may need another gamma too.
MIN_OUTPUT_GAIN = 0.02

# The best points of a given grid that a later pass evaluates again.
FINALIST_COUNT = 6


class Search:
    """The trials of one evaluator on one lattice."""

    def __init__(self, lattice: Lattice, evaluator: Evaluator) -> None:
        self.lattice = lattice
        self.evaluator = evaluator
        self.trials: dict[Point, Trial] = {}
        self.earlier_trials: dict[Point, Trial] = {}  # from earlier passes: reported, not chosen
        self._advance: Callable[[int], object] = lambda count: None

    @property
    def best_point(self) -> Point:
        """The best point for a C that all outputs share."""
        return min(self.trials, key=lambda point: self.trials[point].sort_key)

    @property
    def best_trial(self) -> Trial:
        """The trial at `best_point`."""
        return self.trials[self.best_point]

    def run_pattern_search(self, starts: Sequence[Point] = (), step: int = STEP) -> Search:
        """Descend on the smooth objective; then on the user's score, or on each output's error."""
        with track_progress("Candidates") as self._advance:
            self.visit_points(starts or self.lattice.list_starts())
            self._run_descent(step, lambda trial: trial.objective, MIN_GAIN)
            if step == STEP:
                if not starts and self.visit_points(self.lattice.list_restarts()):
                    self._run_descent(step, lambda trial: trial.objective, MIN_GAIN)
                self.visit_points(self._interpolate_minimum())
            if any(trial.has_user_score for trial in self.trials.values()):
                for length in dict.fromkeys((step, STEP // 2)):
                    self._run_descent(length, lambda trial: trial.sort_key[0], 0)
            elif len(self.best_trial.errors) > 1:
                self._search_output_cs()
        return self

    def continue_with(self, evaluator: Evaluator, step: int = STEP // 2) -> Search:
        """Search again from the best point, with another evaluator."""
        search = Search(self.lattice, evaluator)
        search.earlier_trials = self.earlier_trials | self.trials
        is_free = self.lattice.searches_gamma and self.lattice.searches_c
        ranked = sorted(self.trials, key=lambda point: self.trials[point].sort_key)
        if is_free:
            return search.run_pattern_search([ranked[0], *self._list_moves(ranked[0], step)], step)
        return search.run_pattern_search(ranked[:FINALIST_COUNT], step)

    def visit_points(self, points: Iterable[Point]) -> int:
        """Evaluate the points that are new and within bounds, and count them."""
        candidates = {
            point: candidate
            for point in dict.fromkeys(points)
            if point not in self.trials and (candidate := self.lattice.create_candidate(point))
        }
        if candidates:
            trials = self.evaluator.evaluate_candidates(list(candidates.values()))
            self.trials.update(zip(candidates, trials, strict=True))
            self._advance(len(trials))
        return len(candidates)

    def reject_large_cs(self, min_c: float) -> None:
        """Mark the trials from `min_c` up as failures. Try a smaller C at the best gamma."""
        i, j = self.best_point
        for point, trial in self.trials.items():
            if min_c <= trial.candidate.C:
                self.trials[point] = Trial.create_failure(trial.candidate)
        if self.lattice.searches_c:
            self.visit_points([(i, j - STEP)])

    def _is_allowed(self, i_change: int, j_change: int) -> bool:
        lattice = self.lattice
        return (lattice.searches_gamma or not i_change) and (lattice.searches_c or not j_change)

    def _list_moves(self, center: Point, step: int) -> list[Point]:
        i, j = center
        return [(i + step * di, j + step * dj) for di, dj in MOVES if self._is_allowed(di, dj)]

    def _run_descent(self, step: int, get_value: Callable[[Trial], float], min_gain: float) -> None:
        """Move while the value falls. Each value that the user listed has its own descent."""
        lattice = self.lattice
        values: dict[Point, float] = {}  # of each descent's last centre
        while True:
            centers: dict[Point, Point] = {}
            for i, j in sorted(self.trials, key=lambda point: get_value(self.trials[point])):
                key = i * (not lattice.searches_gamma), j * (not lattice.searches_c)
                centers.setdefault(key, (i, j))
            moves = []
            for key, center in centers.items():
                value = get_value(self.trials[center])
                if key not in values or value < values[key] - min_gain:
                    values[key] = value
                    moves += self._list_moves(center, step)
            if not self.visit_points(moves):
                return

    def _interpolate_minimum(self) -> list[Point]:
        """Pick up to two points near the best, where a quadratic fit promises a lower error."""
        center = min(self.trials, key=lambda point: self.trials[point].objective)

        def expand_quadratic(points: list[Point]) -> Array:
            i, j = (np.array(points) - center).T / STEP
            return np.column_stack([i**0, i, j, i * i, i * j, j * j])

        known = [
            point
            for point in (center, *self._list_moves(center, STEP))
            if point in self.trials and np.isfinite(self.trials[point].objective)
        ]
        between = [
            (center[0] + i, center[1] + j)
            for i, j in product(range(1 - STEP, STEP), repeat=2)
            if 0 < max(abs(i), abs(j), abs(i + j)) < STEP and self._is_allowed(i, j)
        ]
        if len(known) < 3:
            return []
        objectives = [self.trials[point].objective for point in known]
        guesses = (
            expand_quadratic(between) @ np.linalg.lstsq(expand_quadratic(known), objectives)[0]
        )
        lowest = np.argsort(guesses.round(9), kind="stable")[:2]
        return [between[index] for index in lowest if guesses[index] < objectives[0] - MIN_GAIN]

    def choose_points(self, i: int | None = None) -> tuple[float, list[Point]]:
        """Return the objective and point of the best trial, or each output's best at one gamma."""
        if len(self.best_trial.errors) == 1:
            return self.best_trial.objective, [self.best_point]
        if i is None:
            return min(map(self.choose_points, {point[0] for point in self.trials}))
        points = [p for p, trial in self.trials.items() if p[0] == i and trial.objective < np.inf]
        if not points:
            return np.inf, []
        errors = np.array([self.trials[point].errors for point in points])
        penalties = np.array([self.trials[point].candidate.penalty for point in points])
        best = np.argmin(np.log(errors + NEGLIGIBLE_ERROR) + penalties[:, None], axis=0)
        objective = combine_errors(errors[best, np.arange(len(best))], penalties[best])
        return objective, [points[index] for index in best]

    def _search_output_cs(self) -> None:
        """Extend C until each output has its minimum, at the best gamma and at its neighbours."""
        if not self.lattice.searches_c:
            i = self.best_point[0]
            self.visit_points((i, j) for _, j in list(self.trials))
            return

        def extend_cs(i: int) -> float:
            objective = np.inf
            while (chosen := self.choose_points(i))[0] < objective - MIN_GAIN:
                objective = chosen[0]
                self.visit_points(
                    (i, j + step) for _, j in set(chosen[1]) for step in (-STEP, STEP)
                )
            return chosen[0]

        common_objective = self.best_trial.objective
        i = self.best_point[0]
        objective = extend_cs(i)
        if objective > common_objective - MIN_OUTPUT_GAIN or not self.lattice.searches_gamma:
            return
        for step in (STEP, -STEP):
            while True:
                self.visit_points((i + step, j - step) for _, j in set(self.choose_points(i)[1]))
                if not (moved := extend_cs(i + step)) < objective - MIN_GAIN:
                    break
                i, objective = i + step, moved
