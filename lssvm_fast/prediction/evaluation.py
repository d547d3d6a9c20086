"""Runs a model over a table in blocks, so that only the result takes memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._typing import Array, Table
from ..inputs.class_coding import ClassCoding
from ..kernels.regions import round_up_to_alignment
from ..linalg.centering import NotFiniteError
from ..parallel.block_sizes import CACHE_ELEMENTS, compute_block_length, compute_task_length
from ..parallel.threads import (
    SERIAL_WORK,
    get_thread_count,
    limit_threads,
    parallel_for,
    split_range,
)
from .kernel_model import KernelModel, LinearModel, Model
from .label_screening import create_screened_evaluator
from .tournament import find_vote_winners

# The elements that a block allocates, unless that would leave it fewer than MIN_BLOCK_ROWS.
BLOCK_ELEMENTS = 2 * CACHE_ELEMENTS
MIN_BLOCK_ROWS = 96


@dataclass(eq=False)
class Decision:
    """Turns outputs into labels, which can sometimes be found without all of the outputs."""

    coding: ClassCoding
    classes: Array

    def __call__(self, outputs: Array) -> Array:
        """Label each row."""
        return self.classes.take(self.coding.decide(outputs))


@np.errstate(over="ignore", invalid="ignore")
def _compute_finite_outputs(compute_outputs: Callable[[slice], Array], rows: slice) -> Array:
    outputs = compute_outputs(rows)
    if np.count_nonzero(np.isfinite(outputs)) < outputs.size:
        raise NotFiniteError("X is so large that the model's output overflows; rescale it.")
    return outputs


def apply_model(
    model: Model,
    X: Table,
    finish: Callable[[Array], Array],
    n_threads: int | None = None,
    verbose: bool = False,
) -> Array:
    """Stack `finish(outputs)` over blocks of X's rows."""
    n = X.shape[0]
    compute_outputs: Callable[[slice], Array] = partial(model.compute_outputs, X)
    if n == 1:
        return finish(_compute_finite_outputs(compute_outputs, slice(None)))
    if isinstance(finish, Decision) and isinstance(model, KernelModel):
        compute_outputs = create_screened_evaluator(model, finish.coding, X) or compute_outputs
    elif isinstance(finish, Decision) and isinstance(model, LinearModel):
        winners = find_vote_winners(model, finish.coding, X, n_threads, verbose)
        if winners is not None:
            return finish.classes.take(winners)

    row_work, row_elements = model.estimate_row_costs(X)
    max_serial_work, max_serial_elements, tasks_per_thread = SERIAL_WORK, 8 * BLOCK_ELEMENTS, 4
    if isinstance(model, LinearModel):
        # Its rows are so cheap that threads pay off later, and that few tasks are best.
        max_serial_work, max_serial_elements, tasks_per_thread = 2 * SERIAL_WORK, BLOCK_ELEMENTS, 1
        if model.is_blas_product(X):  # which has threads of its own, unless those must be limited
            max_serial_work = 4 * SERIAL_WORK if n_threads is None else SERIAL_WORK
    if n * row_work < max_serial_work and n * row_elements < max_serial_elements:
        return finish(_compute_finite_outputs(compute_outputs, slice(None)))

    sample = finish(np.zeros((1, len(model.intercept))))
    result = np.empty((n, *sample.shape[1:]), sample.dtype)

    def fill_block(rows: slice) -> None:
        result[rows] = finish(_compute_finite_outputs(compute_outputs, rows))

    with limit_threads(n_threads, verbose):
        thread_count = get_thread_count(n * row_work)
        max_length = min(
            compute_block_length(row_elements, 1, BLOCK_ELEMENTS), compute_task_length(2 * row_work)
        )
        min_length = min(MIN_BLOCK_ROWS, compute_block_length(row_elements, 1, 4 * BLOCK_ELEMENTS))
        round_count = max(
            math.ceil(n / thread_count / max_length), tasks_per_thread if thread_count > 1 else 1
        )
        step = round_up_to_alignment(max(min_length, n / (round_count * thread_count)))
        parallel_for(fill_block, split_range(n, step), n * row_work, "Predicting")
    return result
