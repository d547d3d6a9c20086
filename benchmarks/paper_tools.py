"""Helpers shared by the papers' experiments."""

import timeit
from typing import NamedTuple

import numpy as np
from tools import print_row


class Dataset(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    feature_names: list[str]


def measure_fit_ms(model, X, y, repeat=5):
    """Fit the model in place, and return the shortest of `repeat` times, in milliseconds."""
    return 1000 * min(timeit.repeat(lambda: model.fit(X, y), number=1, repeat=repeat))


def print_table(title, rows):
    """Print dicts with the same keys as a Markdown table."""
    print(f"\n## {title}\n")
    print_row(*rows[0], header=True)
    for row in rows:
        print_row(*row.values())
