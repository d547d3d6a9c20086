"""The selector on simulated spectra, whose information is in small differences of channels."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV

from lssvm_fast import PolarizationSelector

CHANNEL_COUNT = 200


def simulate_spectra(row_count, seed):
    """Return spectra with a large baseline and overlapping peaks, and one peak's height."""
    rng = np.random.default_rng(seed)
    wavelengths = np.linspace(0, 1, CHANNEL_COUNT)
    centers = np.linspace(0.3, 0.7, 9)
    peaks = np.exp(-(((wavelengths - centers[:, None]) / 0.05) ** 2))
    heights = rng.normal(size=(row_count, len(centers)))
    baselines = rng.normal(size=(row_count, 2)) @ [np.full(CHANNEL_COUNT, 100), 30 * wavelengths]
    X = baselines + heights @ peaks + 0.01 * rng.normal(size=baselines.shape)
    return X, heights[:, 4] + 0.05 * rng.normal(size=row_count)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(2))
def test_top_channels_beat_random_ones_and_auto_keeps_the_accuracy(seed):
    X, y = simulate_spectra(400, seed)

    def compute_rmse(columns):
        model = RidgeCV(np.logspace(-6, 2, 9)).fit(X[:70, columns], y[:70])
        return np.std(model.predict(X[70:, columns]) - y[70:])

    selector = PolarizationSelector().fit(X[:70], y[:70])
    rng = np.random.default_rng(seed)
    random_rmses = [compute_rmse(rng.choice(CHANNEL_COUNT, 10, replace=False)) for _ in range(9)]
    assert compute_rmse(selector.ranking_ <= 10) < 0.5 * np.median(random_rmses)
    assert compute_rmse(selector.get_support()) < 1.05 * compute_rmse(slice(None))
    assert selector.curve_["score"][-1] > 0.95


def test_unrelated_spectra_rank_after_the_columns_that_matter():
    spectra, _ = simulate_spectra(200, 0)
    X = np.random.default_rng(1).normal(size=(200, 5))
    selector = PolarizationSelector().fit(np.hstack([X, spectra]), 4 * X[:, 0] + X[:, 1] * X[:, 2])
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]


def test_an_independent_column_beside_spectra_is_kept_and_noise_is_not():
    spectra, y = simulate_spectra(100, 0)
    X = np.random.default_rng(1).normal(size=(100, 20))
    selector = PolarizationSelector().fit(np.hstack([X, spectra]), y + X[:, 0])
    assert selector.ranking_[0] == 1
    assert selector.get_support()[20:].all()
    assert selector.get_support()[1:20].sum() <= 2
