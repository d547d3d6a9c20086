from collections.abc import Callable

from .._typing import Array
from .loops import PackingParameters

class KernelSource:
    @property
    def size(self) -> int: ...

class ComputedKernel(KernelSource):
    def __init__(
        self, X: Array, float32: PackingParameters, float64: PackingParameters, entry_cost: float
    ) -> None: ...

class CachedKernel(KernelSource):
    def __init__(self, read_rows: Callable[[Array], Array], size: int, capacity: int) -> None: ...
