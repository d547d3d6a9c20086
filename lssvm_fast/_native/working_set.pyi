from .._typing import Array
from .kernel_source import KernelSource
from .task_runner import TaskRunner

class WorkingSet:
    def __init__(
        self,
        source: KernelSource,
        runner: TaskRunner,
        rows: Array,
        targets: Array,
        ridge: Array,
        alpha: Array,
        capacity: int,
        itemsize: int,
    ) -> None: ...
