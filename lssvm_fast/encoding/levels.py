"""The levels of one categorical column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._typing import Array
from .values import DistinctValues, normalize_level

DEFAULT_CODE = -1
# A level needs this many rows for a code of its own, or 1/20 of the rows if that is fewer.
MIN_LEVEL_ROWS = 3


@dataclass(frozen=True, eq=False)
class Levels:
    """Level names in order of descending row count, then of name. "" is the missing value.

    `has_rare` tells whether any training row has the default code.
    """

    names: tuple[str, ...]
    has_rare: bool

    @classmethod
    def from_counts(cls, column: DistinctValues, counts: Array) -> Levels:
        """Keep the frequent levels, given the row count of each distinct value."""
        totals: dict[str, float] = {}
        for name, count in zip(column.levels, counts.tolist(), strict=True):
            if count:
                totals[name] = totals.get(name, 0) + count
        min_count = min(MIN_LEVEL_ROWS, sum(totals.values()) / 20)
        names = sorted(name for name, count in totals.items() if count >= min_count)
        # Rounding keeps the order of summation from breaking ties.
        names.sort(key=lambda name: -round(totals[name], 6))
        return cls(tuple(names), len(names) < len(totals))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}

    @cached_property
    def _normalized_codes(self) -> dict[Any, int]:
        codes: dict[Any, int] = {}
        for code, key in enumerate(map(normalize_level, self.names)):
            codes[key] = DEFAULT_CODE if key in codes else code
        return codes

    def find_codes(self, column: DistinctValues) -> Array:
        """Return each row's code. A new spelling of exactly one level takes that level's code."""
        known = self._codes
        codes = [
            known[name]
            if name in known
            else self._normalized_codes.get(normalize_level(name), DEFAULT_CODE)
            for name in column.levels
        ]
        return np.array(codes, np.int32).take(column.codes)
