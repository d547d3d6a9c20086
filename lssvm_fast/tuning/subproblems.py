"""The linear systems of a problem, and which of them a search solves."""

import numpy as np

from .._typing import Array
from ..inputs.class_coding import ClassCoding
from ..inputs.problem import Problem, Subproblem

# Pairs of classes are sampled once all of them take more multiply-adds than this.
MAX_PAIRS_WORK = 5e8

# The interpreter's part in one pair, in multiply-adds.
PAIR_OVERHEAD = 5e6

# The other classes that each class then meets, and the maximum number of pairs.
OPPONENT_COUNT, MAX_SAMPLED_PAIRS = 4, 128


def list_subproblems(
    targets: Array, coding: ClassCoding | None, seed: int | None = None
) -> list[Subproblem]:
    """List the subproblems, each with ascending rows. With a seed, many pairs are sampled."""
    problem = Problem(None, targets, None, coding)
    if seed is None or coding is None or coding.scheme != "ovo":
        return problem.list_subproblems()
    first, second = coding.pairs
    class_sizes = np.bincount(targets, minlength=coding.n_classes)
    work = np.sum((class_sizes[first] + class_sizes[second]) ** 3.0 / 3 + PAIR_OVERHEAD)
    if coding.n_classes < 2 * OPPONENT_COUNT or work <= MAX_PAIRS_WORK:
        return problem.list_subproblems()
    subproblems = []
    for output in _sample_ring_pairs(coding, seed):
        rows = np.flatnonzero((targets == first[output]) | (targets == second[output]))
        signs = np.where(targets[rows, None] == second[output], 1.0, -1.0)
        subproblems.append(Subproblem(rows, np.array([output]), signs))
    return subproblems


def _sample_ring_pairs(coding: ClassCoding, seed: int) -> Array:
    """Choose the pairs that are close on a random ring of the classes."""
    first, second = coding.pairs
    rng = np.random.default_rng(seed)
    ring_indices = rng.permutation(coding.n_classes)
    distances = np.abs(ring_indices[first] - ring_indices[second])
    distances = np.minimum(distances, coding.n_classes - distances)
    pairs = np.flatnonzero(distances <= OPPONENT_COUNT // 2)
    return np.sort(rng.permutation(pairs)[:MAX_SAMPLED_PAIRS])
