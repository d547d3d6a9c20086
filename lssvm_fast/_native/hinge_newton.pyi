from enum import IntEnum

from .working_set import WorkingSet

class Status(IntEnum):
    SOLVED = 0
    RUNNING = 1
    TOO_LARGE = 2
    NOT_DEFINITE = 3
    NOT_ACCURATE = 4
    MAX_ITER_REACHED = 5

class HingeSolver:
    def __init__(
        self, system: WorkingSet, max_diagonal: float, tol: float, max_iter: int
    ) -> None: ...
    @property
    def intercept(self) -> float: ...
    @property
    def n_iter(self) -> int: ...
    @property
    def boundary_step_count(self) -> int: ...
    def solve(self) -> Status: ...
