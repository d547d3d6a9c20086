"""The gradient of a model's outputs in the query rows, computed in blocks."""

import numpy as np

from .._typing import Array, Table
from ..kernels.regions import round_up_to_alignment
from ..linalg.centering import NotFiniteError
from ..parallel.block_sizes import STREAM_ELEMENTS, compute_block_length, compute_task_length
from ..parallel.threads import get_thread_count, parallel_for, split_range
from .kernel_model import Model


def compute_model_gradient(model: Model, X: Table) -> Array:
    """Return ∂ output / ∂ X for a finite X, of shape (rows, outputs, columns)."""
    row_count, column_count = X.shape
    output_count = len(model.intercept)
    gradient = np.empty((row_count, output_count, column_count))
    row_work = (1 + output_count) * model.estimate_row_costs(X).work
    step = min(
        row_count / (4 * get_thread_count(row_count * row_work) - 3),
        compute_block_length(output_count * column_count, 1, STREAM_ELEMENTS),
        compute_task_length(row_work),
    )

    def fill_block(rows: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            gradient[rows] = model.compute_gradient(X[rows])
        if not np.isfinite(gradient[rows]).all():
            raise NotFiniteError("X is so large that the model's gradient overflows; rescale it.")

    blocks = split_range(row_count, round_up_to_alignment(step))
    parallel_for(fill_block, blocks, row_count * row_work)
    return gradient
