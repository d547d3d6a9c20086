"""Measures the memory that Python and NumPy allocate during a call."""

import tracemalloc


def measure_peak_bytes(function, *arguments, **options):
    tracemalloc.start()
    try:
        function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
