"""Checks of single parameters."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

# The built-in types come first, as a test against an abstract class is slow.
_REAL, _INTEGER = (float, int, Real), (int, Integral)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Return `value` if it is one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_number(value: Any, name: str, positive: bool = True) -> float:
    """Return `value` as a finite float; unlike `check_scalar`, this refuses NaN."""
    if not isinstance(value, _REAL) or not math.isfinite(value) or (positive and float(value) <= 0):
        kind = "positive, finite" if positive else "finite"
        raise ValueError(f"{name} must be a {kind} number, not {value!r}.")
    return float(value)


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    """Return `value` as an int of at least `minimum`."""
    if not isinstance(value, _INTEGER) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def check_optional_count(value: Any, name: str) -> int | None:
    """Return None, or `value` as a positive int."""
    return None if value is None else check_count(value, name)
