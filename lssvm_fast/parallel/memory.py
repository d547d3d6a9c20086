"""How much memory a job may use, and the error for one that needs more."""

import sys
import time
from functools import lru_cache

lazy import psutil

from .cgroups import read_memory_headroom

# The default limit, as a fraction of the available memory.
SAFE_FRACTION = 0.7

# Jobs this small are not worth a query of the system.
NEGLIGIBLE_BYTES = 2**27

# A job below this fraction of what was available within the last second needs no new query.
SMALL_FRACTION = 0.1


def measure_available_bytes() -> float:
    """Estimate what this process can still allocate without swapping, throttling or failure."""
    available = min(psutil.virtual_memory().available, read_memory_headroom())
    if sys.platform == "linux":
        process = psutil.Process()
        address_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_limit != psutil.RLIM_INFINITY:
            available = min(available, address_limit - process.memory_info().vms)
    return float(available)


@lru_cache(maxsize=1)
def _get_cached_available_bytes(second: int) -> float:
    return measure_available_bytes()


class MemoryBudget:
    """The working memory of one job, beyond its input."""

    def __init__(self, max_memory: float | None = None, reserved_bytes: float = 0) -> None:
        self._limit = max_memory
        self._reserved_bytes = reserved_bytes

    def subtract_bytes(self, byte_count: float) -> MemoryBudget:
        """Return the budget of a part of the job, while the rest holds `byte_count` bytes."""
        return MemoryBudget(self._limit, self._reserved_bytes + byte_count)

    @property
    def limit(self) -> float:
        """The bytes allowed; by default, a safe fraction of what was available on first use."""
        if self._limit is None:
            self._limit = SAFE_FRACTION * measure_available_bytes()
        return self._limit - self._reserved_bytes

    def can_allocate(self, byte_count: float) -> bool:
        """Tell whether `byte_count` bytes fit."""
        if self._limit is None and (
            byte_count <= NEGLIGIBLE_BYTES
            or byte_count <= SMALL_FRACTION * _get_cached_available_bytes(int(time.time()))
        ):
            return True
        return byte_count <= self.limit

    def require_bytes(self, byte_count: float, job: str, remedy: str) -> None:
        """Raise MemoryError unless `byte_count` bytes fit."""
        if not self.can_allocate(byte_count):
            raise MemoryError(
                f"{job} needs about {_format_bytes(byte_count + self._reserved_bytes)} of memory, "
                f"but only {_format_bytes(self.limit + self._reserved_bytes)} may be used. {remedy}"
            )


def _format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.3g} MB"
