"""Times the piecewise-linear loops of the metric learner beside NumPy.

pytest --benchmark-only -k piecewise
"""

import numpy as np
import pytest

from lssvm_fast._native import piecewise

SEGMENT_COUNT = 32


def run_compiled(values, knots, heights, gradient):
    positions, rows = piecewise.locate_values(values, knots), np.arange(len(values))
    coordinates, by_height = np.empty(values.shape), np.zeros(heights.shape)
    piecewise.interpolate_heights(positions, rows, heights, coordinates)
    piecewise.accumulate_heights(positions, rows, gradient, by_height)
    return coordinates, by_height


def run_numpy(values, knots, heights, gradient):
    grid = np.arange(SEGMENT_COUNT + 1.0)
    positions = np.array(
        [np.interp(x, own, grid) for x, own in zip(values.T, knots, strict=True)]
    ).T
    segments = np.minimum(positions.astype(np.intp), SEGMENT_COUNT - 1)
    fractions = positions - segments
    segments += np.arange(len(knots)) * len(grid)
    coordinates = heights.take(segments) * (1 - fractions) + heights.take(segments + 1) * fractions
    upper = (fractions * gradient).ravel()
    by_height = np.bincount(segments.ravel(), gradient.ravel() - upper, heights.size)
    by_height += np.bincount(segments.ravel() + 1, upper, heights.size)
    return coordinates, by_height.reshape(heights.shape)


@pytest.mark.parametrize("run_loops", [run_compiled, run_numpy])
@pytest.mark.benchmark(min_rounds=3, max_time=0.5, group="piecewise-linear features, 4,000 × 50")
def test_piecewise_features(benchmark, run_loops):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 50))
    knots, heights = np.sort(rng.normal(size=(2, 50, SEGMENT_COUNT + 1)))
    arguments = values, knots, heights, values.astype(np.float32)
    for actual, expected in zip(
        benchmark(run_loops, *arguments), run_numpy(*arguments), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-3)
