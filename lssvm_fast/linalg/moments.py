"""Weighted means and scatter matrices: the sums over rows from which Hessians are built.

Sums are taken about an origin near the data, so large means cost no digits. Two sets of rows
with weights a and b, whose means differ by δ, have the scatter S_a + S_b + δδᵀ ab / (a + b).
That one rule merges the work of threads, of `partial_fit` calls and of Dask chunks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import sparse

from .._native import cg_steps, csr, lapack, loops
from .._typing import Array, Table
from ..parallel.block_sizes import MAX_TASK_WORK
from ..parallel.threads import (
    get_thread_count,
    parallel_for,
    parallel_reduce,
    raise_if_cancelled,
    split_range,
    track_progress,
)
from .centering import SPARSE_VALUE_COST, estimate_origin, get_csr_parts, shift_sparse

# The compiled one-pass loop beats BLAS until the scatter matrices have this many elements.
MIN_BLAS_ELEMENTS = 2**19

# Stands in for the weight of a group without rows, whose sums are all 0.
TINY = 2.3e-308


@dataclass(frozen=True, eq=False)
class Moments:
    """Statistics of the columns of [X, Y], for each group of rows; `+` pools two sets of rows."""

    weight: Array  # (groups,)
    origin: Array  # (groups, size)
    offset: Array  # (groups, size): the mean, less the origin
    scatter: Array  # (groups, size, size)

    @classmethod
    def from_sums(cls, weight: Array, origin: Array, sums: Array, products: Array) -> Moments:
        """Take over the sums of z and of the lower triangle of zzᵀ, for z = row - origin."""
        offset = sums / np.maximum(weight, TINY)[:, None]
        mirror_lower(products, offset, -weight)
        return cls(weight, origin, offset, products)

    def __add__(self, other: Moments) -> Moments:
        return self.merge_with(other)

    def merge_with(self, other: Moments, in_place: bool = False) -> Moments:
        """Pool two sets of rows; `in_place` reuses this scatter's memory."""
        weight = self.weight + other.weight
        fraction = (other.weight / np.maximum(weight, TINY))[:, None]
        origin = np.where(self.weight[:, None] > 0, self.origin, other.origin)
        with np.errstate(over="ignore", invalid="ignore"):
            difference = (other.origin - origin) + (other.offset - self.offset)
            scatter = np.add(self.scatter, other.scatter, out=self.scatter if in_place else None)
            mirror_lower(scatter, difference, fraction[:, 0] * self.weight)
            return Moments(weight, origin, self.offset + fraction * difference, scatter)

    def scale_weights(self, factors: Array) -> Moments:
        """Multiply the weights of each group's rows."""
        scatter = self.scatter * factors[:, None, None]
        return replace(self, weight=self.weight * factors, scatter=scatter)

    def recenter_origins(self) -> Moments:
        """Move each origin to its mean, so that no row of the data is kept."""
        with np.errstate(over="ignore", invalid="ignore"):
            origin = self.origin + self.offset
            return Moments(self.weight, origin, (self.origin - origin) + self.offset, self.scatter)

    def is_finite(self) -> bool:
        """Tell whether every element was finite, and small enough to square."""
        return bool(
            np.count_nonzero(np.isfinite(self.scatter.diagonal(0, 1, 2))) == self.origin.size
        )


def mirror_lower(stack: Array, vectors: Array | None = None, factors: Array | None = None) -> None:
    """Copy each matrix's lower triangle to its upper one, after adding factor · vvᵀ if given."""
    size = stack.shape[1]
    if size <= 64:
        cg_steps.mirror_rows(stack, 0, size, vectors, factors)
        return
    parallel_for(
        lambda rows: cg_steps.mirror_rows(stack, rows.start, rows.stop, vectors, factors),
        split_range(size, 64)[::-1],
        16 * stack.size,
    )


def _suits_blas(n_groups: int, size: int) -> bool:
    return size >= 128 and n_groups * size**2 >= MIN_BLAS_ELEMENTS


def count_moments_bytes(n_groups: int, size: int) -> float:
    """Count the memory that measuring takes."""
    copies = (
        n_groups + get_thread_count() - 1
        if _suits_blas(n_groups, size)
        else (get_thread_count() + 2) * n_groups
    )
    return 8.0 * size * (copies * size + get_thread_count() * _choose_block_height(size))


def _choose_block_height(size: int) -> int:
    return int(min(max(384, 2**16 / size), max(32, 4 * MAX_TASK_WORK / size**2)))


def compute_moments(
    X: Table, Y: Array, weights: Array | None, groups: Array | None = None, n_groups: int = 1
) -> Moments:
    """Reduce [X, Y] in one pass. Non-finite elements show in `Moments.is_finite`."""
    n, d = X.shape
    size = d + Y.shape[1]
    if sparse.issparse(X):
        return _measure_sparse(X, Y, weights, groups, n_groups)
    if _suits_blas(n_groups, size):
        origin = estimate_origin(X, weights)
        return measure_features(X.__getitem__, origin, Y, weights, groups, n_groups)

    def add_rows(rows: slice, sums: loops.RowSums) -> None:
        sums.add(
            X[rows],
            Y[rows],
            None if weights is None else weights[rows],
            None if groups is None else groups[rows],
        )

    work = n * (size + 8) ** 2 / 2
    threads = get_thread_count(work - 32 * n_groups * size**2)
    if threads == 1 and work < MAX_TASK_WORK:
        sums = loops.RowSums(n_groups, size)
        sums.add(X, Y, weights, groups)
        return _convert_row_sums(sums, size)
    blocks = split_range(n, math.ceil(n / threads / math.ceil(work / MAX_TASK_WORK)))
    accumulators = parallel_reduce(
        add_rows, blocks, lambda: loops.RowSums(n_groups, size), work, "Hessian"
    )
    parts = [_convert_row_sums(sums, size) for sums in accumulators]
    return reduce(lambda total, part: total.merge_with(part, in_place=True), parts)


def _convert_row_sums(sums: loops.RowSums, size: int) -> Moments:
    return Moments.from_sums(sums.totals, sums.origins, sums.sums, sums.products[:, :size, :size])


def measure_features(
    features: Callable[[Array], Array],
    origin: Array,
    Y: Array,
    weights: Array | None,
    groups: Array | None = None,
    n_groups: int = 1,
) -> Moments:
    """Measure [features(rows), Y] by blocks of rows; `features` returns an array of its own."""
    d = len(origin)
    origin = np.append(origin, estimate_origin(Y, weights))
    size = len(origin)

    def add_block(rows: Array, sums: Array, products: Array) -> None:
        block = features(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            if size == d and block.dtype == np.float64:
                block -= origin
            else:
                values = block
                block = np.empty((len(rows), size))
                np.subtract(values, origin[:d], out=block[:, :d])
                np.subtract(Y[rows], origin[d:], out=block[:, d:])
            roots = np.ones(len(rows)) if weights is None else np.sqrt(weights[rows])
            if weights is not None:
                block *= roots[:, None]
        lapack.add_product(block.T, roots, sums)
        lapack.add_gram(block, products)

    members = _list_group_rows(len(Y), weights, groups, n_groups)
    return _sum_by_group(
        add_block, members, weights, origin, size**2 / 2, _choose_block_height(size)
    )


def estimate_sparse_row_cost(X: Table, n_outputs: int) -> float:
    """Estimate the multiply-adds that measuring one row of a sparse table is worth."""
    counts = np.diff(X.indptr) + float(n_outputs)
    return SPARSE_VALUE_COST * (1 + counts @ counts / len(counts) / 2)


def _measure_sparse(
    X: Table, Y: Array, weights: Array | None, groups: Array | None, n_groups: int
) -> Moments:
    x_origin = estimate_origin(X, weights)
    y_origin = estimate_origin(Y, weights)
    parts = get_csr_parts(shift_sparse(X, x_origin))

    def add_block(rows: Array, sums: Array, products: Array) -> None:
        row_weights = np.ones(len(rows)) if weights is None else weights[rows]
        csr.add_moments(
            *parts, rows, row_weights, np.subtract(Y[rows], y_origin, order="C"), sums, products
        )

    members = _list_group_rows(len(Y), weights, groups, n_groups)
    cost = estimate_sparse_row_cost(X, Y.shape[1])
    origin = np.append(x_origin, y_origin)
    return _sum_by_group(add_block, members, weights, origin, cost, math.ceil(MAX_TASK_WORK / cost))


def _list_group_rows(
    n: int, weights: Array | None, groups: Array | None, count: int
) -> list[Array]:
    rows = (np.arange(n) if weights is None else np.flatnonzero(weights)).astype(
        np.int64, copy=False
    )
    if groups is None:
        return [rows]
    keys = groups[rows].astype(np.min_scalar_type(count))  # short keys sort in linear time
    ends = np.bincount(keys, minlength=count).cumsum()
    return np.split(rows[np.argsort(keys, kind="stable")], ends[:-1])


def _sum_by_group(
    add_block: Callable[[Array, Array, Array], None],
    members: list[Array],
    weights: Array | None,
    origin: Array,
    row_cost: float,
    height: int,
) -> Moments:
    """Give each thread one range of the grouped rows; only a split group needs a second sum."""
    size = len(origin)
    n = sum(map(len, members))
    sums = np.zeros((len(members), size))
    products = np.zeros((len(members), size, size))
    range_length = max(1, math.ceil(n / get_thread_count(n * row_cost - 32 * size**2)))
    thread_tasks: list[list[tuple[Array, Array, Array]]] = [[] for _ in range(0, n, range_length)]
    extra_sums = []
    start = 0
    for group, rows in enumerate(members):
        boundaries = range(range_length - start % range_length, len(rows), range_length)
        for index, part in enumerate(np.split(rows, boundaries) if len(rows) else []):
            totals = sums[group], products[group]
            if index:
                totals = np.zeros(size), np.zeros((size, size))
                extra_sums.append((group, *totals))
            thread_tasks[start // range_length] += [
                (part[block], *totals) for block in split_range(len(part), height)
            ]
            start += len(part)

    with track_progress("Hessian", sum(map(len, thread_tasks))) as advance:

        def run_tasks(tasks: list[tuple[Array, Array, Array]]) -> None:
            for task in tasks:
                raise_if_cancelled()
                add_block(*task)
                advance(1)

        parallel_for(run_tasks, thread_tasks)

    def add_extra_sums(strip: slice) -> None:
        for group, own_sums, own_products in extra_sums:
            sums[group, strip] += own_sums[strip]
            products[group, strip, : strip.stop] += own_products[strip, : strip.stop]

    with np.errstate(over="ignore", invalid="ignore"):
        parallel_for(add_extra_sums, split_range(size, 64)[::-1], 10 * size**2 * len(extra_sums))
    weight = [len(rows) if weights is None else weights[rows].sum() for rows in members]
    origins = np.tile(origin, (len(members), 1))
    return Moments.from_sums(np.array(weight, np.float64), origins, sums, products)
