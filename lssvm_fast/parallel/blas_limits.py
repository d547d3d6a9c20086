"""Finds the C functions that get and set the thread count of each loaded BLAS library.

threadpoolctl finds the libraries. Its own setters are not used: they are Python code, which
Ctrl-C can interrupt, and they ignore every thread but the first that calls them.
"""

import ctypes
import os
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from .cgroups import read_cpu_quota

type Getter = Callable[[], int]
type Control = tuple[Getter, Callable[[int], None]]

# These prototypes keep the GIL. BLIS takes a 64-bit count; the others read the low half.
GETTER = ctypes.PYFUNCTYPE(ctypes.c_int)
SETTER = ctypes.PYFUNCTYPE(None, ctypes.c_ssize_t)

# The APIs whose limit applies to the calling thread only.
PER_THREAD_SYMBOLS = {
    "openmp": ("omp_get_max_threads", "omp_set_num_threads"),
    "mkl": ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads_Local"),
}


class BlasLibraries(NamedTuple):
    """The controls of each scope, and further upper bounds on the default thread count."""

    process_controls: tuple[Control, ...]
    thread_controls: tuple[Control, ...]
    get_default_counts: tuple[Getter, ...]


@cache
def find_blas_libraries() -> BlasLibraries:
    """Inspect the libraries that NumPy and SciPy use."""
    import_module("scipy.linalg")  # an import statement could be lazy, and load nothing
    return describe_libraries(ThreadpoolController().lib_controllers)


def describe_libraries(controllers: list[Any]) -> BlasLibraries:
    """Bind the functions of threadpoolctl's `controllers`."""
    process_controls: list[Control] = []
    thread_controls: list[Control] = []
    openmp_getters: list[Getter] = []
    for controller in controllers:
        api = controller.internal_api
        if api == "openblas" and controller.threading_layer == "openmp":
            api = "openmp"
        symbols = PER_THREAD_SYMBOLS.get(api) or _find_process_symbols(controller)
        if not (symbols and all(hasattr(controller.dynlib, name) for name in symbols)):
            continue
        get_count = GETTER((symbols[0], controller.dynlib))
        set_count = SETTER((symbols[1], controller.dynlib))
        if controller.user_api == "blas":
            controls = thread_controls if api in PER_THREAD_SYMBOLS else process_controls
            controls.append((get_count, set_count))
        elif controller.user_api == "openmp":
            openmp_getters.append(get_count)
    cpu_count = min(os.process_cpu_count() or 1, read_cpu_quota())
    get_default_counts: list[Getter] = [partial(int, cpu_count)]
    if not (process_controls or thread_controls):
        # Apple's BLAS reports no count, but joblib's and threadpoolctl's limits also reach OpenMP.
        get_default_counts += openmp_getters
    return BlasLibraries(tuple(process_controls), tuple(thread_controls), tuple(get_default_counts))


def _find_process_symbols(controller: Any) -> tuple[str, str] | None:
    """Name the getter and setter of OpenBLAS, BLIS or FlexiBLAS, whose builds add affixes."""
    for name in getattr(controller, "check_symbols", ()):
        if "get_num_threads" in name and hasattr(controller.dynlib, name):
            return name, name.replace("get_num_threads", "set_num_threads")
    return None
