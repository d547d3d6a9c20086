"""The winner of the one-against-one vote of a linear model, from a few classes' outputs.

A row starts at the class with the largest sum of margins, which is itself linear. Evaluating that
class's k - 1 outputs usually shows that it is undefeated. If not, it gives a loss to each class
that it beats, and the class with the fewest known losses goes next, until all the rest have lost
more often than the best so far. The full vote costs as much as k / 2 classes.
"""

import math

import numpy as np
from scipy import sparse

from .._native import voting
from .._typing import Array, Table
from ..inputs.class_coding import ClassCoding
from ..parallel.threads import get_thread_count, limit_threads, parallel_for, split_range
from .linear_model import LinearModel

# With fewer classes or rows, one product for all outputs is faster.
MIN_CLASSES = 22
MIN_ROWS_PER_CLASS = 4

# The maximum number of loss counters, and multiply-adds of a full vote, in one block of rows.
MAX_BLOCK_COUNTERS = 2**20
MAX_BLOCK_WORK = 2e10


def find_vote_winners(
    model: LinearModel, coding: ClassCoding, X: Table, n_threads: int | None, verbose: bool
) -> Array | None:
    """Return what `coding.decide` would; None if that is faster, or if rounding could matter."""
    n, k = X.shape[0], coding.n_classes
    if k < MIN_CLASSES or n < MIN_ROWS_PER_CLASS * k:
        return None
    if not coding.decides_by_vote or sparse.issparse(X):
        return None
    parameters = np.empty((len(model.coef), X.shape[1] + 1))
    parameters[:, :-1], parameters[:, -1] = model.coef, model.offset
    max_parameters = np.append(np.abs(model.coef).max(axis=0), np.abs(model.offset).max())
    winners = np.empty(n, np.int64)
    ambiguous_blocks: list[slice] = []

    def decide_block(rows: slice) -> None:
        if not ambiguous_blocks and not voting.run_tournament(
            X[rows], model.origin, parameters, max_parameters, k, winners[rows]
        ):
            ambiguous_blocks.append(rows)

    with limit_threads(n_threads, verbose):
        work = 10 * n * k * (X.shape[1] + 30)
        thread_count = get_thread_count(work)
        max_length = min(MAX_BLOCK_COUNTERS / k, MAX_BLOCK_WORK / parameters.size)
        task_count = thread_count * math.ceil(n / thread_count / max_length)
        parallel_for(decide_block, split_range(n, math.ceil(n / task_count)), work, "Predicting")
    return None if ambiguous_blocks else winners
