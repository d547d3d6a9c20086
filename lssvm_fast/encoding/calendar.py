"""Cyclic calendar features of dates and times, which are in seconds since 1970 (UTC)."""

import numpy as np

from .._typing import Array

DAY = 86400.0
CYCLE_SECONDS = {"day": DAY, "week": 7 * DAY, "year": 365.2425 * DAY}
# With fewer repetitions, a cycle cannot be told from the trend.
MIN_CYCLE_COUNT = 1.5


def choose_cycles(seconds: Array) -> tuple[str, ...]:
    """Return the cycles that the finite `seconds` span and sample at more than one phase."""
    start, span = seconds.min(), np.ptp(seconds)
    cycles = []
    for name, period in CYCLE_SECONDS.items():
        if span >= MIN_CYCLE_COUNT * period:
            turns = (seconds - start) / period
            # The tolerance absorbs leap days, and daylight saving time in local midnights.
            if np.abs(turns - np.rint(turns)).max() > 0.05:
                cycles.append(name)
    return tuple(cycles)


def write_cycles(seconds: Array, cycles: tuple[str, ...], output: Array) -> None:
    """Write the sine and cosine of each cycle into consecutive columns of `output`."""
    for index, name in enumerate(cycles):
        turns = seconds / CYCLE_SECONDS[name]
        angles = 2 * np.pi * (turns - np.rint(turns))
        np.sin(angles, out=output[:, 2 * index])
        np.cos(angles, out=output[:, 2 * index + 1])
