"""The meaning of single values: number, date, time, duration, missing marker or text."""

import math
import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from .._typing import Array

# The types of values. The first four are also kinds of columns.
NUMBER, DATETIME, TIME, DURATION = "number", "datetime", "time", "duration"
MISSING, TEXT, UNSUPPORTED = "missing", "text", "unsupported"
CATEGORY, IGNORED = "category", "ignored"
COLUMN_KINDS = (NUMBER, DATETIME, TIME, DURATION, CATEGORY, IGNORED)

# Missing values among numbers and dates. In a categorical column they are ordinary levels.
MISSING_MARKERS = frozenset(
    ("", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat")
) | {"null", "none", "\\n"}

_KEYWORDS = (
    dict.fromkeys(MISSING_MARKERS, (MISSING, math.nan))
    | dict.fromkeys(("inf", "+inf", "-inf", "infinity", "-infinity"), (NUMBER, math.inf))
    | {"true": (NUMBER, 1.0), "false": (NUMBER, 0.0)}
)
_TEXT_PATTERN = re.compile(
    r"(?P<number>[-+−]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
    r"|(?P<datetime>\d{4}-\d\d(?:-\d\d(?:[t ]\d.*)?)?|\d{8}t\d{4}.*)"
    r"|(?P<time>(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)",
    re.ASCII,
)
# For each kind: a pattern of lines on which NumPy agrees with `parse_text`, its null, its dtype.
_BULK_FORMATS = {
    NUMBER: (re.compile(r"(?:[-+.0-9eE ]++\n|nan\n)*+"), "nan", "float64"),
    DATETIME: (
        re.compile(r"(?:[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?\n|NaT\n)*+"),
        "NaT",
        "datetime64[us]",
    ),
}
_COMMON_NULLS = {None, " ", *MISSING_MARKERS, *(marker.upper() for marker in MISSING_MARKERS)}
MIN_BULK_VALUES = 100

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)  # the resolution of all libraries
_PLAIN_NUMBER_TYPES = frozenset((float, bool, type(None), np.float64, np.float32))


def parse_text(text: str) -> tuple[str, float]:
    """Return the type of a string and its numeric value; times are in seconds."""
    text = text.strip().lower()
    if keyword := _KEYWORDS.get(text):
        return keyword
    if match := _TEXT_PATTERN.fullmatch(text):
        if match.lastgroup == NUMBER:
            return NUMBER, float(text.replace("−", "-"))
        if match.lastgroup == TIME:
            parts = zip(text.split(":"), (3600, 60, 1), strict=False)
            return TIME, sum(float(part) * seconds for part, seconds in parts)
        try:
            complete = f"{text}-01" if len(text) == len("2000-01") else text
            return parse_value(datetime.fromisoformat(complete.upper()))
        except ValueError:
            pass
    return TEXT, math.nan


def parse_value(value: Any) -> tuple[str, float]:
    """Return the type of any Python object and its numeric value; times are in seconds."""
    if isinstance(value, str):
        return parse_text(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        kind, seconds = convert_temporal_array(np.asarray(value))
        return (MISSING if np.isnan(seconds) else kind), float(seconds)
    if isinstance(value, float | int | Real | Decimal | np.bool_):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        return (MISSING if math.isnan(number) else NUMBER), number
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return MISSING, math.nan
    if isinstance(value, datetime):
        return DATETIME, (value - (_UTC_EPOCH if value.tzinfo else _EPOCH)) // _MICROSECOND / 1e6
    if isinstance(value, date):
        return DATETIME, (value - _EPOCH.date()).total_seconds()
    if isinstance(value, timedelta):
        return DURATION, value // _MICROSECOND / 1e6
    if isinstance(value, time):
        return TIME, 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, bytes):
        return parse_text(format_level(value))
    if hasattr(value, "start_time"):  # a pandas Period
        return parse_value(value.start_time)
    is_container = isinstance(value, dict | list | set | tuple | np.ndarray | complex)
    return (UNSUPPORTED if is_container else TEXT), math.nan


def convert_temporal_array(array: Array) -> tuple[str, Array]:
    """Return the type of a datetime64 or timedelta64 array, and its seconds with NaN for NaT."""
    microseconds = array.astype(f"{array.dtype.kind}8[us]", copy=False)
    seconds = np.where(np.isnat(microseconds), np.nan, microseconds.view(np.int64) / 1e6)
    return (DATETIME if array.dtype.kind == "M" else DURATION), seconds


def _parse_uniform_texts(values: list[Any]) -> tuple[list[str], Array] | None:
    """Parse in NumPy if the values are all plain numbers or all naive ISO dates, as text."""
    for kind, (pattern, null, dtype) in _BULK_FORMATS.items():
        try:
            if not pattern.fullmatch(f"{values[len(values) // 2]}\n"):
                continue
            texts = [null if value in _COMMON_NULLS else value for value in values]
            if not pattern.fullmatch("\n".join(texts) + "\n"):
                return None
            array = np.array(texts, dtype)
        except TypeError, ValueError:
            return None
        numbers = array if kind == NUMBER else convert_temporal_array(array)[1]
        return [MISSING if is_nan else kind for is_nan in np.isnan(numbers).tolist()], numbers
    return None


def format_level(value: Any) -> str:
    """Return a category's text, equal for 3, 3.0 and " 3"; it is empty for a missing value."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, bytes):
        return format_level(value.decode(errors="backslashreplace"))
    kind, number = parse_value(value)
    if kind == MISSING:
        return ""
    if kind == DATETIME:
        return (_EPOCH + timedelta(seconds=number)).isoformat().removesuffix("T00:00:00")
    if kind == DURATION:
        return str(timedelta(seconds=number))
    if kind == NUMBER and not isinstance(value, bool | np.bool_):
        return str(int(value)) if number.is_integer() else repr(number)
    return str(value)


def normalize_level(level: str) -> Any:
    """Return a key shared by spellings of one level: "Oslo" and "OSLO", "007" and "7.0"."""
    kind, number = parse_text(level)
    if kind == MISSING:
        return ""
    is_exact = abs(number) < 2**53  # false for text, and for codes that float64 would merge
    return (kind, number) if is_exact else level.casefold()


@dataclass(frozen=True, eq=False)
class DistinctValues:
    """A column as `values[codes]`, so that each distinct value is parsed once."""

    values: list[Any]
    codes: Array

    @classmethod
    def from_codes(cls, values: list[Any], codes: Array) -> DistinctValues:
        """Build from a frame library's codes, where -1 is null."""
        return cls([None, *values], np.add(codes, 1, dtype=np.intp))

    @cached_property
    def parsed(self) -> tuple[list[str], Array]:
        """The type and the numeric value of each distinct value."""
        if len(self.values) >= MIN_BULK_VALUES and (result := _parse_uniform_texts(self.values)):
            return result
        pairs = list(map(parse_value, self.values))
        return [kind for kind, _ in pairs], np.array([number for _, number in pairs], np.float64)

    @cached_property
    def levels(self) -> list[str]:
        """Each distinct value as the text of a category."""
        return list(map(format_level, self.values))


def factorize_list(values: list[Any]) -> Array | DistinctValues:
    """Return a list's distinct values, or a float64 array if it holds only floats and None."""
    if type(values[0]) is not str and type(values[0]) is not bool:
        types = set(map(type, values))
        if types <= _PLAIN_NUMBER_TYPES and bool not in types:
            return np.array(values, np.float64)
    try:
        indices = dict.fromkeys(values, 0)
    except TypeError:  # an unhashable value, which the parser reports with its row
        return DistinctValues(values, np.arange(len(values)))
    for index, value in enumerate(indices):
        indices[value] = index
    codes = np.fromiter(map(indices.__getitem__, values), np.intp, len(values))
    return DistinctValues(list(indices), codes)


def factorize_column(column: Array | DistinctValues) -> DistinctValues:
    """Return the distinct values of any column."""
    if isinstance(column, DistinctValues):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return DistinctValues(list(values) if values.dtype.kind in "Mm" else values.tolist(), codes)
