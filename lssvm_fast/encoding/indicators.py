"""The indicator columns of one categorical feature."""

from typing import NamedTuple

import numpy as np

from .._typing import Array
from .levels import Levels

# The limit on indicators for one feature. With more levels, the last `SHARED_INDICATORS` are
# shared: each less frequent level sets its own pair of them.
MAX_INDICATORS = 256
SHARED_INDICATORS = 128


class Indicators(NamedTuple):
    """Code c writes `values[c + 1]` to the columns `first[c + 1]` and `second[c + 1]`."""

    names: list[str]
    first: Array
    second: Array
    values: Array

    @classmethod
    def from_levels(cls, levels: Levels) -> Indicators:
        """Assign the columns. The default code, -1, sets none of them."""
        names = [name or "missing" for name in levels.names]
        count = len(names)
        if count == 2 and not levels.has_rare:
            # A second column would be redundant. The default lies halfway between the levels.
            code = int(levels.names[1] > levels.names[0])
            column = np.zeros(3, np.intp)
            return cls([names[code]], column, column, np.array([0.5, 1 - code, code]))

        values = np.ones(count + 1)
        values[0] = 0
        own_count = count if count <= MAX_INDICATORS else MAX_INDICATORS - SHARED_INDICATORS
        # Sorted by name, the columns do not depend on small differences in frequency.
        order = sorted(range(own_count), key=levels.names.__getitem__)
        first = np.zeros(count + 1, np.intp)
        first[1:][order] = np.arange(own_count)
        names = [names[code] for code in order]
        if own_count == count:
            return cls(names, first, first, values)

        # Pairs repeat only after 128 * 63 levels, and no column is used more than another.
        lap, index = np.divmod(np.arange(count - own_count), SHARED_INDICATORS)
        distance = 1 + lap % (SHARED_INDICATORS // 2 - 1)
        second = first.copy()
        first[1 + own_count :] = own_count + index
        second[1 + own_count :] = own_count + (index + distance) % SHARED_INDICATORS
        names += [f"shared_{number}" for number in range(SHARED_INDICATORS)]
        return cls(names, first, second, values)
