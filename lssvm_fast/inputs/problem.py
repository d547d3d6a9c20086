"""Checked training data, and the linear systems that it poses."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._typing import Array, Table
from .class_coding import ClassCoding


class Subproblem(NamedTuple):
    """Outputs that train on the same rows, and so share one matrix."""

    rows: Array
    outputs: Array
    targets: Array  # (rows, outputs), float64


def group_indices(keys: Array) -> list[Array]:
    """List the ascending indices of each distinct key, in the order of the keys."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows with class codes (n,) under a coding, or with float64 targets (n, outputs).

    Weights include the class weights, and may be 0. With a precomputed kernel, X is that kernel.
    """

    X: Table
    targets: Array
    weights: Array | None = None
    coding: ClassCoding | None = None

    @property
    def output_count(self) -> int:
        """The number of functions to fit."""
        return self.coding.output_count if self.coding else self.targets.shape[1]

    def get_weighted_rows(self) -> Array:
        """List the rows that take part."""
        return (
            np.arange(len(self.targets)) if self.weights is None else np.flatnonzero(self.weights)
        )

    def take(self, rows: Array | slice) -> Problem:
        """Keep some rows."""
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, X=self.X[rows], targets=self.targets[rows], weights=weights)

    def list_subproblems(self, output_keys: Array | None = None) -> list[Subproblem]:
        """Group the outputs by their training rows, which ascend, and by any `output_keys`.

        Under "ovo" there is one subproblem for each pair of classes, in the order of the outputs.
        """
        rows = self.get_weighted_rows()
        targets = self.targets[rows]
        coding = self.coding
        if coding is None:
            subproblems = [Subproblem(rows, np.arange(self.output_count), targets)]
        elif coding.scheme == "ovo" and coding.n_classes == 2:
            return [Subproblem(rows, np.arange(1), 2.0 * targets[:, None] - 1)]
        elif coding.scheme == "ovo":
            return _list_pair_subproblems(rows, targets, coding)
        else:
            subproblems = []
            for classes, outputs in coding.group_outputs_by_classes():
                is_used = np.isin(targets, classes)
                signs = coding.compute_targets(targets[is_used], outputs)
                subproblems.append(Subproblem(rows[is_used], outputs, signs))
        if output_keys is None or self.output_count == 1:
            return subproblems
        return [
            Subproblem(shared.rows, shared.outputs[columns], shared.targets[:, columns])
            for shared in subproblems
            for columns in group_indices(output_keys[shared.outputs])
        ]


def _list_pair_subproblems(rows: Array, codes: Array, coding: ClassCoding) -> list[Subproblem]:
    class_ends = np.bincount(codes, minlength=coding.n_classes).cumsum()
    class_members = np.split(np.argsort(codes, kind="stable"), class_ends[:-1])
    subproblems = []
    for output, (first, second) in enumerate(zip(*coding.pairs, strict=True)):
        members = np.sort(np.append(class_members[first], class_members[second]))
        signs = np.where(codes[members, None] == second, 1.0, -1.0)
        subproblems.append(Subproblem(rows[members], np.array([output]), signs))
    return subproblems
