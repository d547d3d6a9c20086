"""The shortcuts to the winner of the one-against-one vote agree with counting every vote."""

from itertools import combinations

import numpy as np
import pytest

from lssvm_fast import LSSVMClassifier
from lssvm_fast.inputs.class_coding import ClassCoding
from lssvm_fast.prediction.linear_model import LinearModel
from lssvm_fast.prediction.tournament import find_vote_winners


def count_votes(outputs, k):
    wins, margins = np.zeros((2, len(outputs), k))
    for column, (a, b) in zip(outputs.T, combinations(range(k), 2), strict=True):
        wins[:, a] += column <= 0
        wins[:, b] += column > 0
        margins[:, a] -= column
        margins[:, b] += column
    return wins + margins / (3 * (np.abs(margins) + 1))


@pytest.mark.parametrize("k", [3, 4, 9, 23])
@pytest.mark.parametrize("digits", [0, 12])
def test_votes_with_cycles_ties_and_zeros(k, digits):
    coding, random = ClassCoding("ovo", k), np.random.default_rng(k)
    strength = random.normal(size=(203, k)) * random.uniform(0, 5, (203, 1))
    outputs = (strength @ coding.matrix + random.normal(size=(203, coding.output_count))).round(
        digits
    )
    np.testing.assert_allclose(coding.compute_scores(outputs), count_votes(outputs, k), atol=1e-12)
    np.testing.assert_array_equal(
        coding.decide(outputs), coding.compute_scores(outputs).argmax(axis=1)
    )


@pytest.mark.parametrize("noise", [0, 0.3, 100])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float32, np.flipud])
def test_tournament_matches_the_full_vote(noise, convert):
    coding, random = ClassCoding("ovo", 23), np.random.default_rng(0)
    coef = coding.matrix.T @ random.normal(size=(23, 7)) + noise * random.normal(size=(253, 7))
    model = LinearModel(coef, np.full(7, 50.0), noise * random.normal(size=253))
    X = convert(50 + random.normal(size=(3000, 7)))
    expected = count_votes((X - model.origin) @ coef.T + model.offset, 23).argmax(axis=1)
    np.testing.assert_array_equal(find_vote_winners(model, coding, X, 2, False), expected)


def test_rows_that_rounding_would_decide_take_the_full_vote():
    X = np.tile(np.arange(24.0), 10)[:, None]
    model = LSSVMClassifier(kernel="linear").fit(X, X[:, 0])
    for rows in (X + 0.123, X + 0.5):  # the second lie on boundaries
        expected = model.classes_[model.decision_function(rows).argmax(axis=1)]
        np.testing.assert_array_equal(model.predict(rows), expected)
    assert find_vote_winners(model._model, model._coding, X + 0.123, 1, False) is not None
    assert find_vote_winners(model._model, model._coding, X + 0.5, 1, False) is None


def test_tournament_detects_non_finite_values():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = LSSVMClassifier(kernel="linear").fit(X, np.arange(200) % 24)
    X[150, 2] = np.nan
    assert find_vote_winners(model._model, model._coding, X, 1, False) is None
    X[150, 2] = np.inf
    with pytest.raises(ValueError, match=r"infinity.* column 2, row 150"):
        model.predict(X)
