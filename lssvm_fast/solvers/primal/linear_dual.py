"""The linear kernel through the dual: K = ZZᵀ for Z = X - origin, and then w = Zᵀα.

As Σα = 0, the origin does not change the model; it keeps large means out of K.
"""

import math
from dataclasses import replace

import numpy as np

from ..._native import csr, lapack
from ..._typing import Array
from ...inputs.problem import Problem
from ...kernels.function import Kernel
from ...linalg.centering import CenteredTable, NotFiniteError, estimate_origin, get_csr_parts
from ...linalg.gram import accumulate_gram, count_chunk_bytes
from ...linalg.moments import estimate_sparse_row_cost, mirror_lower
from ...parallel.block_sizes import split_into_blocks, split_into_tasks
from ...parallel.sums import parallel_sum
from ...parallel.threads import get_thread_count, parallel_for, split_range
from ...prediction.kernel_model import KernelModel
from ...prediction.linear_model import LinearModel
from ..exact import fit_exact
from ..options import FitResult, SolverOptions

# Up to this many columns, computing K's elements when they are needed beats storing them.
MAX_COMPUTED_COLUMNS = 64

# Up to this many rows, K has too few strips to share, so each thread sums its own copy.
MAX_REPLICATED_SIZE = 400


def fit_linear_dual(problem: Problem, C: float | Array, options: SolverOptions) -> FitResult:
    """Fit every output through its n x n system."""
    if problem.weights is not None and not problem.weights.all():
        problem = problem.take(problem.get_weighted_rows())
    n, d = problem.X.shape
    options.budget.require_bytes(
        8 * problem.output_count * (2 * n + 4 * d),
        f"Fitting {problem.output_count:,} linear outputs on {d:,} columns",
        "Use multiclass='ovr', or fewer columns.",
    )
    table = CenteredTable(problem.X, None, _choose_origin(problem), np.zeros(d))
    with np.errstate(over="ignore", invalid="ignore"):
        if d <= MAX_COMPUTED_COLUMNS and not table.is_sparse:
            kernel = Kernel("linear", np.ones(d))
            rows = table.X - table.origin
            squares = kernel.compute_diagonal(rows)
        else:
            copy_count = get_thread_count() if n <= MAX_REPLICATED_SIZE else 1
            options.budget.require_bytes(
                8 * n * n * (copy_count + 1) + count_chunk_bytes(d, n, 8),
                f"The dual system of {n:,} rows",
                "Use solver='cg', which stores no matrix.",
            )
            kernel = Kernel("precomputed", np.ones(n))
            rows = (_multiply_sparse_rows if table.is_sparse else _multiply_dense_rows)(table)
            mirror_lower(rows[None])
            squares = rows.diagonal()
    if not np.isfinite(squares).all():
        raise NotFiniteError("X is too large to square; rescale it.")
    dual_problem = Problem(rows, problem.targets, problem.weights, problem.coding)
    fit = fit_exact(dual_problem, kernel, C, replace(options, keep_state=False))
    dual = fit.model
    assert isinstance(dual, KernelModel)
    # For dense X, one more row of factors gives the column means in the same pass.
    output_count = problem.output_count
    factors = np.zeros((output_count + (not table.is_sparse), n))
    factors[:output_count, dual.support] = dual.expand_coef()
    factors[output_count:] = 1 if problem.weights is None else problem.weights
    sums = table.combine_rows(factors)
    means = None if table.is_sparse else table.origin + sums[-1] / factors[-1].sum()
    deviation = 1.0 if problem.coding else problem.targets.std(axis=0)
    model = LinearModel.from_centered(table.origin, sums[:output_count], dual.intercept, deviation)
    return fit._replace(model=model, column_means=means)


def _choose_origin(problem: Problem) -> Array:
    """Return a typical row, or 0 if that is about as central: X can then be read in place."""
    X = problem.X
    origin = estimate_origin(X, problem.weights)
    if not isinstance(X, np.ndarray):
        return origin
    with np.errstate(over="ignore", invalid="ignore"):
        differences = X[:: math.ceil(len(X) / 5)] - origin
        is_central = origin @ origin <= np.vecdot(differences, differences).min() < math.inf
    return np.zeros(len(origin)) if is_central else origin


def _multiply_dense_rows(table: CenteredTable) -> Array:
    """Return the lower triangle of ZZᵀ."""
    X = table.X
    n, d = X.shape
    if n <= MAX_REPLICATED_SIZE:
        return parallel_sum(
            lambda block, total: lapack.add_gram(table.read_block(slice(None), block).T, total),
            split_into_blocks(d, n, 256),
            (n, n),
            n * d * (n / 2 + 12) - 32 * n * n,
            "Kernel matrix",
        )
    K = np.zeros((n, n))
    spans = split_range(n, min(480, math.ceil(n / (4 * get_thread_count() - 3))))
    accumulate_gram(
        lambda block, out: np.subtract(X[:, block], table.origin[block], out=out.T),
        d,
        spans,
        [K[rows, : rows.stop] for rows in spans],
        "Kernel matrix",
        is_column_major=not X.flags.f_contiguous,
    )
    return K


def _multiply_sparse_rows(table: CenteredTable) -> Array:
    """Return the lower triangle of ZZᵀ."""
    n, d = table.X.shape
    transposed = table.X.T.tocsr()
    # Both halves of the product must have the same index type.
    index_dtype = table.X.indices.dtype
    indptr, indices, data = get_csr_parts(transposed)
    indptr = indptr.astype(index_dtype, copy=False)
    indices = indices.astype(index_dtype, copy=False)
    operands = (*get_csr_parts(table.X), indptr, indices, data)
    work = d * estimate_sparse_row_cost(transposed, 0)
    K = np.zeros((n, n))
    parallel_for(
        lambda rows: csr.add_row_products(*operands, rows.start, rows.stop, K),
        split_into_tasks(n, work / n, tasks_per_thread=4)[::-1],
        work,
        "Kernel matrix",
    )
    return K
