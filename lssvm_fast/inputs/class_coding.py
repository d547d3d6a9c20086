"""How classes become binary classifiers, and how their outputs become class scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np
from scipy.special import log_expit

from .._native import voting
from .._typing import Array

MAX_PAIRWISE_CLASSES = 1000


def list_class_pairs(n_classes: int) -> tuple[Array, Array]:
    """List the first and the second class of (0, 1), (0, 2), ..., (1, 2), ..."""
    classes = np.arange(n_classes)
    first, second = (classes[:, None] < classes).nonzero()
    return first, second


@dataclass(frozen=True, eq=False)
class ClassCoding:
    """One against one ("ovo", and any two classes), one against the rest ("ovr"), or "matrix"."""

    scheme: str
    n_classes: int
    custom: Array | None = None

    @classmethod
    def resolve(cls, multiclass: Any, present: Array) -> ClassCoding:
        """Check a user's parameter; `present` marks the classes of y that have any weight."""
        class_count = int(np.count_nonzero(present))
        if not isinstance(multiclass, str):
            return cls("matrix", class_count, _check_code_matrix(multiclass, len(present))[present])
        if multiclass not in ("ovo", "ovr"):
            raise ValueError(f"multiclass must be 'ovo', 'ovr' or a matrix, not {multiclass!r}.")
        if multiclass == "ovo" and class_count > MAX_PAIRWISE_CLASSES:
            raise ValueError(
                f"y has {class_count:,} classes, and one against one takes at most "
                f"{MAX_PAIRWISE_CLASSES:,}. Use multiclass='ovr', or a regressor for a quantity."
            )
        return cls("ovo" if class_count == 2 else multiclass, class_count)

    @property
    def output_count(self) -> int:
        """The number of two-class problems."""
        if self.custom is not None:
            return self.custom.shape[1]
        class_count = self.n_classes
        return class_count if self.scheme == "ovr" else class_count * (class_count - 1) // 2

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """Under "ovo", the class of each output's -1 and of its +1."""
        return list_class_pairs(self.n_classes)

    @cached_property
    def matrix(self) -> Array:
        """Each class's target (a row) in each output (a column); 0 leaves the class out."""
        if self.custom is not None:
            return self.custom
        if self.scheme == "ovr":
            return 2 * np.eye(self.n_classes, dtype=np.int8) - 1
        matrix = np.zeros((self.n_classes, self.output_count), np.int8)
        for classes, sign in zip(self.pairs, (-1, 1), strict=True):
            matrix[classes, np.arange(self.output_count)] = sign
        return matrix

    @property
    def decides_by_vote(self) -> bool:
        """Whether `decide` counts the wins of one against one."""
        return self.scheme == "ovo"

    @cached_property
    def logistic_coding(self) -> LogisticCoding:
        """The same coding, for outputs that are log-odds."""
        return LogisticCoding(self.scheme, self.n_classes, self.custom)

    def group_outputs_by_classes(self) -> list[tuple[Array, Array]]:
        """List (classes, outputs) for each set of classes that some outputs train on."""
        if self.scheme == "ovr":
            return [(np.arange(self.n_classes), np.arange(self.n_classes))]
        masks, mask_indices = np.unique(self.matrix.T != 0, axis=0, return_inverse=True)
        return [
            (np.flatnonzero(mask), np.flatnonzero(mask_indices == index))
            for index, mask in enumerate(masks)
        ]

    def compute_targets(self, classes: Array, outputs: Array) -> Array:
        """Return the float64 targets of these classes (rows) in these outputs (columns)."""
        if self.scheme == "ovr":
            return np.where(classes[:, None] == outputs, 1.0, -1.0)
        return self.matrix[:, outputs][classes].astype(np.float64)

    def compute_log_probabilities(self, logits: Array) -> Array:
        """Turn (n, outputs) log-odds into (n, classes) log-probabilities."""
        if self.scheme == "ovr":
            scores = log_expit(logits)
        elif self.scheme == "ovo":
            # p_i = 1 / Σ_j (p_j / p_i), where each pair estimates one ratio.
            first, second = self.pairs
            log_ratios = np.zeros((len(logits), self.n_classes, self.n_classes))
            log_ratios[:, first, second] = logits
            log_ratios[:, second, first] = -logits
            scores = -_compute_log_sums(log_ratios)
        else:
            # The likelihood of each code word; an output that omits the class contributes ½.
            scores = (log_expit(logits) + np.log(2)) @ (self.matrix.T > 0)
            scores += (log_expit(-logits) + np.log(2)) @ (self.matrix.T < 0)
        return scores - _compute_log_sums(scores)[:, None]

    def compute_scores(self, outputs: Array) -> Array:
        """Turn (n, outputs) decision values into (n, classes) scores, or (n,) for two classes."""
        if self.scheme == "ovr":
            return outputs
        if self.scheme == "ovo":
            if self.n_classes == 2:
                return outputs[:, 0]
            return voting.vote(np.ascontiguousarray(outputs), self.n_classes)
        # The squared error that a class's code word saves, over the outputs that use the class.
        scores = 2 * outputs @ self.matrix.T - outputs**2 @ np.abs(self.matrix.T)
        return scores[:, 1] - scores[:, 0] if self.n_classes == 2 else scores

    def decide(self, outputs: Array) -> Array:
        """Return the index of each row's best class."""
        if self.scheme == "ovo" and self.n_classes > 2:
            return voting.decide(np.ascontiguousarray(outputs), self.n_classes)
        return _find_best_classes(self.compute_scores(outputs))


class LogisticCoding(ClassCoding):
    """Scores the classes by probability, so that the prediction is the most probable class."""

    @property
    @override
    def decides_by_vote(self) -> bool:
        return False

    @override
    def compute_scores(self, outputs: Array) -> Array:
        if self.scheme == "ovo" and self.n_classes == 2:
            return outputs[:, 0]
        scores = self.compute_log_probabilities(outputs)
        return scores[:, 1] - scores[:, 0] if self.n_classes == 2 else scores

    @override
    def decide(self, outputs: Array) -> Array:
        return _find_best_classes(self.compute_scores(outputs))


def _find_best_classes(scores: Array) -> Array:
    return (scores > 0).view(np.int8) if scores.ndim == 1 else scores.argmax(axis=1)


def _compute_log_sums(values: Array) -> Array:
    """Return log Σ exp over the last axis; SciPy's `logsumexp` is ten times slower on one row."""
    largest = values.max(axis=-1)
    return largest + np.log(np.exp(values - largest[..., None]).sum(axis=-1))


def _check_code_matrix(multiclass: Any, n_classes: int) -> Array:
    matrix = np.asarray(multiclass)
    if matrix.ndim != 2 or len(matrix) != n_classes or not np.isin(matrix, (-1, 0, 1)).all():
        raise ValueError(
            "multiclass must be 'ovo', 'ovr', or a code matrix of -1, 0 and +1 with one row "
            f"for each of the {n_classes} classes and one column for each output."
        )
    if not (has_both_signs := (matrix == 1).any(axis=0) & (matrix == -1).any(axis=0)).all():
        raise ValueError(
            f"Column {has_both_signs.argmin()} of the code matrix needs a -1 and a +1."
        )
    if len(np.unique(matrix, axis=0)) < n_classes or not matrix.any(axis=1).all():
        raise ValueError("The rows of the code matrix must differ, and none may be all 0.")
    return matrix.astype(np.int8)
