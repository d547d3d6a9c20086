"""The cost of each way to solve a dual system, in float32 multiply-adds and in bytes."""

import numpy as np
from numpy.typing import DTypeLike

from ...linalg.cholesky import count_triangle_bytes
from .. import cost_constants as constants
from .system import DualSystem


def _get_itemsize(dtype: DTypeLike) -> int:
    return np.dtype(dtype).itemsize


def _estimate_factorization_cost(size: float, dtype: DTypeLike) -> float:
    element_cost = constants.FACTOR_CUBIC_COST * size + constants.FACTOR_SQUARE_COST
    return size**2 * element_cost * _get_itemsize(dtype) / 4


def _estimate_streaming_cost(system: DualSystem, dtype: DTypeLike, element_count: float) -> float:
    """Estimate the cost of reading a factor's elements and applying them to every target."""
    byte_cost = constants.BYTE_READ_COST + system.target_count / 4
    return element_count * _get_itemsize(dtype) * byte_cost


def estimate_matvec_cost(system: DualSystem, dtype: DTypeLike, is_stored: bool = False) -> float:
    """Estimate the cost of K V."""
    element_cost = 4 * constants.BYTE_READ_COST if is_stored else system.operator.entry_cost
    element_cost += constants.VECTOR_COST * (system.target_count - 1)
    return system.size**2 / 2 * element_cost * _get_itemsize(dtype) / 4


def estimate_storage_cost(system: DualSystem, dtype: DTypeLike) -> float:
    """Estimate the cost of storing a new triangle of K."""
    if system.stored_kernel:
        element_cost = 8 * constants.BYTE_READ_COST
    else:
        element_cost = system.operator.entry_cost * _get_itemsize(dtype) / 4
    element_count = system.size**2 / 2
    byte_count = element_count * _get_itemsize(dtype)
    new_page_bytes = max(0, byte_count - constants.ALLOCATOR_CACHE_BYTES)
    return (
        element_count * element_cost
        + constants.BYTE_WRITE_COST * byte_count
        + constants.NEW_PAGE_BYTE_COST * new_page_bytes
    )


def estimate_iteration_overhead(system: DualSystem) -> float:
    """Estimate the cost of an iteration's work on vectors."""
    element_count = system.size * system.target_count
    return constants.ITERATION_OVERHEAD + constants.VECTOR_ELEMENT_COST * element_count


def estimate_direct_cost(system: DualSystem, dtype: DTypeLike) -> float:
    """Estimate the cost of a whole solve by factoring K + D."""
    step_cost = (
        estimate_matvec_cost(system, np.float64, bool(system.stored_kernel))
        + estimate_iteration_overhead(system)
        + _estimate_streaming_cost(system, dtype, system.size**2)
    )
    step_count = 2.3 + (system.sensitivity / 1e4) ** 0.65 if _get_itemsize(dtype) == 4 else 1.3
    return (
        estimate_storage_cost(system, dtype)
        + _estimate_factorization_cost(system.size, dtype)
        + step_count * step_cost
    )


def estimate_pivoting_cost(system: DualSystem, dtype: DTypeLike, rank: float) -> float:
    """Estimate the cost of the first `rank` rows of a partial Cholesky factor."""
    element_cost = (
        constants.PIVOT_UPDATE_COST * rank
        + constants.PIVOT_ELEMENT_COST
        + system.operator.entry_cost
    )
    return rank * (system.size * element_cost * _get_itemsize(dtype) / 4 + constants.PIVOT_OVERHEAD)


def estimate_core_cost(system: DualSystem, dtype: DTypeLike, rank: float) -> float:
    """Estimate the cost of turning those rows into a preconditioner."""
    product_cost = constants.CORE_PRODUCT_COST * system.size * rank**2 * _get_itemsize(dtype) / 4
    return product_cost + len(system.row_ranges) * _estimate_factorization_cost(rank, dtype)


def estimate_preconditioning_cost(system: DualSystem, dtype: DTypeLike, rank: float) -> float:
    """Estimate the cost of an iteration with that preconditioner, excluding K V."""
    element_count = 2 * (system.size + rank) * rank
    streaming_cost = _estimate_streaming_cost(system, dtype, element_count)
    return streaming_cost + estimate_iteration_overhead(system)


def count_base_bytes(system: DualSystem) -> float:
    """Count what any method needs: vectors, packed rows, and the stored K if there is one."""
    vector_bytes = 8 * system.size * (16 + 14 * system.target_count)
    stored_bytes = count_triangle_bytes(system.size, 8) if system.stored_kernel else 0
    return vector_bytes + 2.5 * system.operator.own_bytes + stored_bytes


def count_bytes_with_triangles(system: DualSystem, dtype: DTypeLike, count: int = 1) -> float:
    """Count the base bytes and `count` more triangles."""
    triangle_bytes = count_triangle_bytes(system.size, _get_itemsize(dtype))
    return count_base_bytes(system) + count * triangle_bytes


def count_bytes_with_low_rank(system: DualSystem, dtype: DTypeLike, rank: int) -> float:
    """Count the base bytes, the partial factor, its core, and the blocks that build them."""
    element_count = (system.size + len(system.row_ranges) * rank + 1024) * rank
    return count_base_bytes(system) + element_count * _get_itemsize(dtype)
