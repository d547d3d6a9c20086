from collections.abc import Callable, Sequence

SERIAL_WORK: float

class ThreadScope:
    def __init__(
        self,
        libraries: tuple[object, object, object],
        requested_count: int,
        is_verbose: bool,
        on_error: Callable[[], object] | None,
    ) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...

def get_thread_count(work: float = ...) -> int: ...
def is_verbose() -> bool: ...
def raise_if_cancelled() -> None: ...
def run_loop[Item](
    task: Callable[[Item], object],
    items: Sequence[Item],
    work: float,
    advance: Callable[[int], object] | None,
) -> None: ...
