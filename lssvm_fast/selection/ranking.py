"""The result of either ranking method."""

from typing import NamedTuple

from .._typing import Array


class Ranking(NamedTuple):
    """Features, or columns, from best to worst. `scores` and `gamma` are in input order."""

    order: Array
    scores: Array
    gamma: Array  # in the units of the input
    certain_count: int  # this prefix of `order` contains all that are certainly relevant
    relevant_count: int  # this prefix contains all that are probably relevant
    iteration_count: int
    converged: bool = True
    is_significant: bool = True  # False if no test rejects independence from the target
    collinear_count: int = 0  # this prefix contains all inputs of a collinear linear model
