"""Refits the hardware constants of lssvm_fast/solvers/cost_constants.py on this machine.

    python scripts/refit_cost_model.py

Each operation is timed at several sizes on one thread, in units of one float32 multiply-add, and
its constants are found by non-negative least squares on relative errors. Run it on an idle
machine. The printed values include VECTOR_RATE, so divide by it where the module multiplies.
"""

import time
import timeit
from functools import partial

import numpy as np
from scipy.optimize import nnls

from lssvm_fast.kernels.factory import create_kernel_operator
from lssvm_fast.kernels.function import Kernel
from lssvm_fast.kernels.operators import multiply_triangle
from lssvm_fast.kernels.partial_cholesky import PartialCholesky
from lssvm_fast.linalg.cholesky import BlockedLowerTriangle, CholeskyFactor
from lssvm_fast.linalg.gram import add_gram_strip
from lssvm_fast.parallel.threads import limit_threads
from lssvm_fast.solvers import cost_constants

COLUMN_COUNT = 20


def _measure_seconds(function):
    return min(timeit.repeat(function, timer=time.process_time, repeat=3, number=1))


def _create_operator(size):
    X = np.random.default_rng(0).normal(size=(size, COLUMN_COUNT))
    kernel = Kernel("rbf", np.full(COLUMN_COUNT, 1 / COLUMN_COUNT))
    return create_kernel_operator(kernel, X).astype(np.float32)


def _create_identity(size):
    triangle = BlockedLowerTriangle(size, np.float32, lambda rows, out: out.fill(0))
    triangle.add_to_diagonal(np.ones(size))
    return triangle


# Each `_sample_` function yields the coefficients of its constants, and a function to time.


def _sample_reading():
    for size in (3000, 6000):
        yield [2 * size**2], partial(multiply_triangle, _create_identity(size), np.ones((size, 1)))


def _sample_writing():
    for size in (2000, 4000, 8000, 10_000):
        byte_count = 2 * size**2
        new_page_bytes = max(0, byte_count - cost_constants.ALLOCATOR_CACHE_BYTES)
        yield [byte_count, new_page_bytes], partial(_create_identity, size)


def _sample_products():
    operator = _create_operator(3000)
    element_count = operator.size**2 / 2
    for vector_count in (1, 2, 4, 8, 16):
        vectors = np.ones((operator.size, vector_count))
        coefficients = [element_count * (vector_count - 1), element_count]
        yield coefficients, partial(operator.multiply, vectors)


def _sample_factorizations():
    for size in (700, 1500, 3000):  # the identity is its own factor, so it can be reused
        yield [size**3, size**2], partial(CholeskyFactor, _create_identity(size))


def _sample_pivoting():
    operator = _create_operator(5000)

    def grow_factor(rank):
        factor = PartialCholesky(operator, rank, np.ones(operator.size))
        while factor.grow(128):
            pass

    for rank in (128, 384, 1024):
        yield [operator.size * rank**2, operator.size * rank], partial(grow_factor, rank)


def _sample_core_products():
    for rank in (256, 1024):
        G = np.ones((rank, 5000), np.float32)
        core = np.zeros((rank, rank), np.float32)
        yield [G.size * rank], partial(add_gram_strip, G.T, slice(0, rank), core)


SAMPLERS = {
    ("BYTE_READ_COST",): _sample_reading,
    ("BYTE_WRITE_COST", "NEW_PAGE_BYTE_COST"): _sample_writing,
    ("VECTOR_COST",): _sample_products,  # the second coefficient is the kernel's own cost
    ("FACTOR_CUBIC_COST", "FACTOR_SQUARE_COST"): _sample_factorizations,
    ("PIVOT_UPDATE_COST", "PIVOT_ELEMENT_COST"): _sample_pivoting,
    ("CORE_PRODUCT_COST",): _sample_core_products,
}


def _fit_constants(samples, unit_seconds):
    """Return the constants that best predict the measured times, by relative error."""
    rows = [
        np.divide(coefficients, _measure_seconds(function) / unit_seconds)
        for coefficients, function in samples
    ]
    return nnls(np.array(rows), np.ones(len(rows)))[0]


def _print_constants():
    matrix = np.ones((1000, 1000), np.float32)
    unit_seconds = _measure_seconds(partial(np.matmul, matrix, matrix)) / 1000**3
    print(f"# 1 unit = {unit_seconds * 1e12:.1f} ps; VECTOR_RATE = {cost_constants.VECTOR_RATE}")
    for names, sampler in SAMPLERS.items():
        for name, value in zip(names, _fit_constants(sampler(), unit_seconds), strict=False):
            print(f"{name} = {value:.3g}  # now {getattr(cost_constants, name):.3g}")


if __name__ == "__main__":
    with limit_threads(1):
        _print_constants()
