"""The entry point of every fit in memory, and the table of losses."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._typing import Array
from ..inputs.problem import Problem
from ..kernels.function import Kernel
from .exact import fit_exact
from .hinge.fitting import fit_squared_hinge
from .newton.fitting import fit_by_newton
from .newton.huber import HuberLoss
from .newton.margin_loss import MarginLoss, compute_log_loss_derivatives
from .options import FitResult, Solver, SolverOptions
from .primal.fitting import create_primal_solver, is_primal_model


def fit_squared_loss(
    problem: Problem,
    kernel: Kernel,
    C: float | Array,
    options: SolverOptions,
    initial: FitResult | None = None,
) -> FitResult:
    """Fit the classical LS-SVM: one linear system for each subproblem."""
    if not is_primal_model(kernel, options):
        return fit_exact(problem, kernel, C, options, initial)
    solve = create_primal_solver(problem, kernel, options)
    fit = solve(problem, C, options)
    if not options.keep_state:
        return fit
    return fit._replace(
        solve_again=lambda targets: solve(
            replace(problem, targets=targets, coding=None), C, options
        )
    )


class LossEntry(NamedTuple):
    """A loss's solver, and the tasks that accept the loss."""

    fit: Solver
    tasks: tuple[str, ...]


LOSSES = {
    "squared": LossEntry(fit_squared_loss, ("classification", "regression")),
    "huber": LossEntry(partial(fit_by_newton, HuberLoss), ("regression",)),
    "squared_hinge": LossEntry(fit_squared_hinge, ("classification",)),
    "log_loss": LossEntry(
        partial(fit_by_newton, partial(MarginLoss, compute_log_loss_derivatives)),
        ("classification",),
    ),
}

LOSS_NAMES_BY_TASK = {
    task: tuple(name for name, entry in LOSSES.items() if task in entry.tasks)
    for task in ("classification", "regression")
}


def fit_model(
    problem: Problem,
    kernel: Kernel,
    C: float | Array,
    options: SolverOptions,
    initial: FitResult | None = None,
) -> FitResult:
    """Fit every output of `problem` under `options.loss`; see `options.py` for the arguments."""
    return LOSSES[options.loss].fit(problem, kernel, C, options, initial)
