"""Checks that the index of a pandas series is regular, and continues it into the future."""

from dataclasses import dataclass
from datetime import timezone
from typing import Any

import numpy as np
lazy import pandas as pd

KINDS = ("integer", "datetime", "timedelta", "period")

# The start of a month, date or timestamp. Digits alone may be an identifier.
ISO_DATE_PATTERN = r"\d{4}-(?:0[1-9]|1[0-2])(?:$|-\d\d)"

# The runs of labels, and the number of each length, from which a frequency is inferred.
RUN_LENGTHS, MAX_RUN_COUNT = (3, 8), 50

# pandas warns that a calendar with holidays is not vectorized, which the user cannot change.
PANDAS_OPTIONS = {"future.infer_freq_returns_offset": True, "mode.performance_warnings": False}


@dataclass(frozen=True)
class TimeIndex:
    """The last label of a regular index and its step, as plain values that a file can hold."""

    kind: str
    last: int  # the label, its count of `unit`, or a period's ordinal
    frequency: str  # a pandas alias, or the step of an integer index
    unit: str | None = None
    time_zone: str | None = None
    weekmask: str | None = None  # of custom business days, as are the holidays
    holidays: list[str] | None = None
    name: str | None = None

    def create_future_index(self, step_count: int) -> Any:
        """Return the pandas index of the next `step_count` steps."""
        if self.kind == "integer":
            step = int(self.frequency)
            start = self.last + step
            return pd.RangeIndex(start, start + step * step_count, step, name=self.name)
        options: dict[str, Any] = {"periods": step_count + 1, "name": self.name}
        if self.kind == "period":
            return pd.period_range(pd.Period(ordinal=self.last, freq=self.frequency), **options)[1:]
        offset = pd.tseries.frequencies.to_offset(self.frequency)
        if self.weekmask is not None:
            offset = type(offset)(offset.n, weekmask=self.weekmask, holidays=self.holidays)
        options |= {"freq": offset, "unit": self.unit}
        if self.kind == "timedelta":
            return pd.timedelta_range(pd.Timedelta(self.last, self.unit), **options)[1:]
        start = pd.Timestamp(self.last, unit=self.unit, tz=self.time_zone)
        return pd.date_range(start, **options)[1:]


def get_pandas_index(values: Any) -> Any:
    """Return the index of a pandas object, with dates and ISO text converted; otherwise None."""
    index: Any = getattr(values, "index", None)
    if not hasattr(index, "inferred_type"):
        return None
    if index.inferred_type == "string" and index.dropna()[:1].str.match(ISO_DATE_PATTERN).any():
        return _parse_iso_index(index)
    return pd.DatetimeIndex(index) if index.inferred_type in ("date", "datetime") else index


def _parse_iso_index(index: Any) -> Any:
    """Return the times, in UTC if their offsets differ, as they do across daylight saving."""
    times = pd.to_datetime(index, format="ISO8601", utc=True, errors="coerce")
    if (is_invalid := times.isna() & index.notna()).any():
        row = is_invalid.argmax()
        raise ValueError(
            f"The index starts with an ISO date, but its label {index[row]!r} in row {row} is not "
            "one. Correct the label, or pass the values without an index."
        )
    try:
        return pd.to_datetime(index, format="ISO8601")
    except ValueError:  # every label is valid, so the offsets differ
        return times


def is_temporal(index: Any) -> bool:
    """Tell whether `index` is a pandas index of times, durations or periods."""
    return index is not None and hasattr(index, "freq")


def read_time_index(index: Any) -> TimeIndex | None:
    """Describe a regular index of times or integers; other labels give None.

    Raises ValueError at the first gap, duplicate or label out of order.
    """
    if index is None or not (is_temporal(index) or index.inferred_type == "integer"):
        return None
    if index.hasnans:
        raise ValueError(f"The index of y has no label in row {index.isna().argmax()}.")
    if (is_unordered := index[1:] <= index[:-1]).any():
        row = is_unordered.argmax()
        raise ValueError(
            f"The index of y must increase, but {index[row]} is followed by "
            f"{index[row + 1]}. Sort y by its index, and merge duplicate labels."
        )
    with pd.option_context(PANDAS_OPTIONS):
        step = _infer_step(index)
        is_irregular = index[:-1] + step != index[1:]
    if is_irregular.any():
        row = is_irregular.argmax()
        raise ValueError(
            f"The index of y has a gap: {index[row]} is followed by {index[row + 1]}, "
            f"not by {index[row] + step}. Fill the missing steps (asfreq, then interpolate), "
            "or pass y.to_numpy() to treat the values as evenly spaced."
        )
    name = index.name if isinstance(index.name, str) else None
    if not is_temporal(index):
        return TimeIndex("integer", int(index[-1]), str(step), name=name)
    if isinstance(index, pd.PeriodIndex):
        return TimeIndex("period", index[-1].ordinal, index.freqstr, name=name)
    zone = getattr(index, "tz", None)
    is_custom = hasattr(step, "weekmask") and step.weekmask is not None
    return TimeIndex(
        "timedelta" if isinstance(index, pd.TimedeltaIndex) else "datetime",
        int(index[-1].asm8.view(np.int64)),
        step.freqstr,
        index.unit,
        zone and (getattr(zone, "key", None) or str(timezone(index[-1].utcoffset()))),
        step.weekmask if is_custom else None,
        [str(day) for day in step.holidays] if is_custom else None,
        name,
    )


def _infer_step(index: Any) -> Any:
    """Return the step, an integer or a pandas offset, that leaves the fewest irregularities."""
    if not is_temporal(index):
        return int(np.diff(index).min())
    if index.freq is not None and type(index.freq) is not pd.DateOffset:  # which has no alias
        return index.freq
    runs = [index] + [
        index[start : start + length]
        for length in RUN_LENGTHS
        for start in np.unique(
            np.linspace(0, max(0, len(index) - length), MAX_RUN_COUNT, dtype=int)
        )
    ]
    shortest = pd.tseries.frequencies.to_offset((index[1:] - index[:-1]).min())
    offsets = dict.fromkeys([*filter(None, map(pd.infer_freq, runs)), shortest])
    return min(offsets, key=lambda offset: np.count_nonzero(index[:-1] + offset != index[1:]))
