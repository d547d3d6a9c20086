"""Calibration against labels drawn from a known link."""

import tracemalloc

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from lssvm_fast.uncertainty.calibration import Calibration


def draw_codes(logits, random):
    return (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def test_a_logistic_link_is_recovered():
    random = np.random.default_rng(0)
    margins = random.normal(size=(20_000, 1)) * [-1, 1]
    codes = draw_codes(1.2 * margins, random)
    calibration = Calibration.fit(margins, codes, np.ones(20_000), 20_000)
    expected = special.softmax(1.2 * margins, axis=1)
    assert_allclose(calibration.convert_margins(margins), expected, atol=0.03)


def test_misleading_margins_get_no_negative_slope_and_keep_the_decision():
    random = np.random.default_rng(0)
    margins = random.normal(size=(2000, 1)) * [-1, 1]
    calibration = Calibration.fit(margins, draw_codes(-margins, random), np.ones(2000), 2000)
    assert_array_equal(calibration.slopes, 0)
    assert_array_equal(calibration.convert_margins(margins).argmax(1), margins.argmax(1))


def test_hundreds_of_classes_take_bounded_memory():
    random = np.random.default_rng(0)
    margins = random.normal(size=(12_000, 300))
    codes = draw_codes(2 * margins, random)
    tracemalloc.start()
    calibration = Calibration.fit(margins, codes, np.ones(12_000), 12_000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2 * margins.nbytes  # all rows' segments would take 6 times as much
    assert abs(calibration.slopes[-1] - 2) < 0.2
