"""The named fields of a stored estimator, each validated as it is taken."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Array

VERSION = 2
MAX_INTEGER = np.iinfo(np.int64).max

type Shape = tuple[int | None, ...]  # None matches any length

# Values are JSON-like data, arrays or persistable estimators. A field of None is not stored.
type Fields = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """Some of an estimator's fitted state. `read` may rely on the parts of lower `order`.

    `read` also receives records of older formats; `Record.version` tells which.
    """

    write: Callable[[Any], Fields]
    read: Callable[[Record, Any], None]
    order: int
    estimator_classes: tuple[type, ...] = ()

    def bind_to(self, *estimator_classes: type) -> Part:
        """Return a copy of this part that serves exactly these classes."""
        return replace(self, estimator_classes=estimator_classes)


def add_prefix(prefix: str, fields: Fields) -> Fields:
    """Rename each field to "prefix.name". `Record.select_prefix` is the inverse."""
    return {f"{prefix}.{name}": value for name, value in fields.items()}


def require_field(condition: Any, name: str, problem: str) -> None:
    """Raise ValueError about the field `name` unless `condition` holds."""
    if not condition:
        raise ValueError(f"the field {name!r} {problem}")


def require_known_version(version: int) -> None:
    """Raise ValueError if format `version` is newer than this release."""
    if version > VERSION:
        raise ValueError(
            f"it is in format {version}, which is newer than this release's {VERSION}; "
            "upgrade lssvm_fast"
        )


class Record:
    """Fields in format `version`. Taking a field validates it and removes it from the record.

    With `is_trusted`, as for a pickle, arrays are not scanned: memory-mapped ones stay on disk.
    """

    def __init__(self, fields: Fields, version: int = VERSION, is_trusted: bool = False) -> None:
        self.version = version
        self._is_trusted = is_trusted
        self._fields = dict(fields)
        self._prefix = ""

    def select_prefix(self, prefix: str) -> Record:
        """Return a view of the fields named "prefix.name", in which each is called "name"."""
        view = Record({}, self.version, self._is_trusted)
        view._fields = self._fields
        view._prefix = f"{self._prefix}{prefix}."
        return view

    def has_field(self, name: str) -> bool:
        """Tell whether an optional field is present."""
        return self._prefix + name in self._fields

    def list_unread_fields(self) -> list[str]:
        """List the fields that have not been taken."""
        return [name for name in self._fields if name.startswith(self._prefix)]

    def take_optional[Value](
        self, take: Callable[..., Value], name: str, *arguments: Any, **keywords: Any
    ) -> Value | None:
        """Take a field through another `take_` method, or return None if it is absent."""
        return take(name, *arguments, **keywords) if self.has_field(name) else None

    def take_value(self, name: str, expected_type: Any) -> Any:
        """Take an instance of `expected_type`."""
        try:
            value = self._fields.pop(self._prefix + name)
        except KeyError:
            raise self._make_error(name, "is missing") from None
        if not isinstance(value, expected_type):
            raise self._make_error(name, f"has the type {type(value).__name__}")
        return value

    def take_estimator(self, name: str, expected_type: Any) -> Any:
        """Take a fitted, nested estimator, whose own fields have been validated."""
        estimator = self.take_value(name, expected_type)
        self._require_field(has_fitted_state(estimator), name, "is not fitted")
        return estimator

    def take_choice(self, name: str, choices: Collection[str]) -> str:
        """Take one of the strings in `choices`."""
        value = self.take_value(name, str)
        if value not in choices:
            raise self._make_error(name, f"is {value[:40]!r}, not one of {', '.join(choices)}")
        return value

    def take_integer(self, name: str, minimum: int = 0, maximum: int = MAX_INTEGER) -> int:
        """Take an integer from `minimum` to `maximum`."""
        value = self.take_value(name, (int, np.integer))
        if isinstance(value, bool) or not minimum <= value <= maximum:
            raise self._make_error(name, f"is {value}, not {minimum} to {maximum}")
        return int(value)

    def take_number(self, name: str, minimum: float = -np.inf) -> float:
        """Take a finite number that is at least `minimum`."""
        value = self.take_value(name, (int, float, np.integer, np.floating))
        if isinstance(value, bool) or not (math.isfinite(value) and value >= minimum):
            raise self._make_error(name, f"is {value}")
        return float(value)

    def take_array(self, name: str, shape: Shape) -> Array:
        """Take an array of any dtype."""
        array = self.take_value(name, np.ndarray)
        if array.shape != shape and not _matches_shape(array.shape, shape):
            expected_shape = str(shape).replace("None", "any")
            raise self._make_error(name, f"has the shape {array.shape}, not {expected_shape}")
        return array

    def take_floats(
        self, name: str, shape: Shape, minimum: float = -np.inf, allow_float32: bool = False
    ) -> Array:
        """Take a finite float64 array whose elements are at least `minimum`."""
        array = self.take_array(name, shape)
        if not (array.dtype == np.float64 or (allow_float32 and array.dtype == np.float32)):
            raise self._make_error(name, f"holds {array.dtype}")
        if array.size and not self._is_trusted:
            lowest = array.min()
            self._require_field(np.isfinite([lowest, array.max()]).all(), name, "is not finite")
            self._require_field(lowest >= minimum, name, f"is below {minimum}")
        return array

    def take_scores(self, name: str, shape: Shape) -> Array:
        """Take a float64 array that may hold NaN and infinities."""
        array = self.take_array(name, shape)
        if array.dtype != np.float64:
            raise self._make_error(name, f"holds {array.dtype}")
        return array

    def take_integers(
        self, name: str, shape: Shape, minimum: int = 0, maximum: int = MAX_INTEGER
    ) -> Array:
        """Take an array of integers from `minimum` to `maximum`, as int64."""
        array = self.take_array(name, shape)
        if array.dtype.kind != "i":
            raise self._make_error(name, f"holds {array.dtype}")
        array = array.astype(np.int64, order="C", copy=False)
        is_scanned = array.size and not self._is_trusted
        if is_scanned and not minimum <= array.min() <= array.max() <= maximum:
            raise self._make_error(name, f"is not all {minimum} to {maximum}")
        return array

    def take_strings(self, name: str, length: int | None = None) -> list[str]:
        """Take a list of strings."""
        strings = self.take_value(name, list)
        self._require_field(length in (None, len(strings)), name, f"is not {length} strings")
        self._require_field(
            all(isinstance(item, str) for item in strings), name, "is not all strings"
        )
        return strings

    def take_labels(self, name: str, minimum: int) -> Array:
        """Take an array of at least `minimum` distinct labels."""
        labels = self.take_array(name, (None,))
        is_distinct = minimum <= len(set(labels.tolist())) == len(labels)
        self._require_field(is_distinct, name, f"is not {minimum} or more distinct labels")
        return labels

    def take_table(self, name: str) -> dict[str, Any]:
        """Take a dict of columns of one length, in which strings are captions."""
        table = self.take_value(name, dict)
        lengths = {len(column) for column in table.values() if not isinstance(column, str)}
        self._require_field(len(lengths) == 1, name, "has columns of different lengths")
        return table

    def _require_field(self, condition: Any, name: str, problem: str) -> None:
        require_field(condition, self._prefix + name, problem)

    def _make_error(self, name: str, problem: str) -> ValueError:
        return ValueError(f"the field {self._prefix + name!r} {problem}")


def _matches_shape(actual: tuple[int, ...], pattern: Shape) -> bool:
    return len(actual) == len(pattern) and all(
        expected in (None, length) for length, expected in zip(actual, pattern, strict=True)
    )


def has_fitted_state(estimator: Any) -> bool:
    """Tell whether an estimator is fitted, by scikit-learn's rule."""
    if hasattr(estimator, "__sklearn_is_fitted__"):
        return bool(estimator.__sklearn_is_fitted__())
    # Parameters are set first, so the search is shortest from the end.
    names = reversed(vars(estimator))
    return any(name.endswith("_") and not name.startswith("__") for name in names)
