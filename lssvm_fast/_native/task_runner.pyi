from collections.abc import Callable

class TaskRunner:
    def __init__(
        self,
        parallel_for: Callable[[Callable[[int], object], range], object],
        raise_if_cancelled: Callable[[], object],
        thread_count: int,
        min_task_work: float,
        max_task_work: float,
    ) -> None: ...
