"""What an estimator passes to the search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..kernels.function import Kernel
from ..solvers.options import SolverOptions
from .held_out import HeldOut

type Fold = tuple[Array, Array]


@dataclass(frozen=True)
class SearchOptions:
    """What the user asked for; None leaves a choice to the search."""

    base: Kernel  # multiples of its gamma are searched
    solver: SolverOptions
    alternative_base: Kernel | None = None
    Cs: Sequence[float] | None = None  # in ascending order
    kernels: Sequence[tuple[float, Kernel]] | None = None  # each with its "param_gamma"
    groups: Array | None = None
    class_factors: Array | None = None  # the part of the problem's weights that is class_weight
    split: Callable[[Array], Iterable[Fold]] | None = None  # is given one row of each group
    scorer: Callable[[HeldOut], float] | None = None  # is given raw outputs; higher is better
    maximizes_likelihood: bool = False
    # Reduces a block of raw outputs to what calibration needs, so that it can be stored.
    summarize: Callable[[Array], Array] = np.asarray
    seed: int = 0
