"""Maps the labels of one chunk to the classes and class weights of the whole table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Array
from .class_coding import ClassCoding
from .problem import Problem
from .tables import as_table
from .targets import as_labels, as_weights


@dataclass(frozen=True, eq=False)
class ClassCounts:
    """The labels of some rows and the weight of each; `+` merges two sets of rows."""

    classes: Array
    totals: Array
    n_rows: int

    @classmethod
    def from_labels(cls, y: Any, sample_weight: Any) -> ClassCounts:
        """Count one chunk."""
        classes, codes = as_labels(y, len(y))
        return cls(classes, np.bincount(codes, as_weights(sample_weight, len(y), True)), len(y))

    def __add__(self, other: ClassCounts) -> ClassCounts:
        labels = np.concatenate([self.classes, other.classes])
        classes, codes = as_labels(labels, len(labels))
        totals = np.bincount(codes, np.append(self.totals, other.totals))
        return ClassCounts(classes, totals, self.n_rows + other.n_rows)


def read_labeled_chunk(
    classes: Array,
    factors: Array | None,
    present: Array | None,
    coding: ClassCoding,
    X: Any,
    y: Any,
    sample_weight: Any,
) -> Problem:
    """Check one chunk of a table whose classes are known."""
    table = as_table(X)
    n = table.shape[0]
    codes = find_class_indices(classes, *as_labels(y, n))
    problem = Problem(table, codes, as_weights(sample_weight, n, True), coding)
    return apply_class_weights(problem, factors, present)


def find_class_indices(classes: Array, labels: Array, codes: Array) -> Array:
    """Convert `codes`, which index a chunk's own `labels`, into indices of `classes`."""
    class_indices = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in class_indices]:
        raise ValueError(
            f"y has labels {unknown} that are not among the classes, {list(class_indices)}."
        )
    return np.array([class_indices[label] for label in labels.tolist()], np.int64)[codes]


def apply_class_weights(
    problem: Problem, factors: Array | None, present: Array | None = None
) -> Problem:
    """Multiply each row's weight by its class's factor, and number only the classes present."""
    codes, weights = problem.targets, problem.weights
    if factors is not None:
        problem = replace(
            problem, weights=factors[codes] if weights is None else factors[codes] * weights
        )
    if present is not None and np.count_nonzero(present) < len(present):
        problem = replace(problem, targets=np.maximum(present.cumsum() - 1, 0)[codes])
    return problem
