"""Calibrate a concentration on spectra, with intervals, and reject faulty measurements.

The spectra are simulated: three overlapping absorption bands, a random baseline, and a detector
that saturates. The script writes calibration.png, so it needs matplotlib.
"""

import matplotlib.pyplot as plt
import numpy as np

from lssvm_fast import LSSVMRegressorCV, PolarizationSelector, plots

WAVELENGTHS = np.linspace(850, 1050, 100)
random = np.random.default_rng(0)


def simulate_spectra(sample_count):
    """Return spectra, and the first constituent's concentration by a noisy reference method."""
    concentrations = random.gamma(4, 0.25, (sample_count, 3))
    bands = np.exp(-(((WAVELENGTHS - np.array([[930], [900], [975]])) / 25) ** 2))
    absorbance = concentrations @ bands + random.normal(0.5, 0.05, (sample_count, 1))
    spectra = 4 * np.tanh(absorbance / 4) + random.normal(0, 0.002, absorbance.shape)
    return spectra, 10 * concentrations[:, 0] * random.lognormal(0, 0.06, sample_count)


X_train, y_train = simulate_spectra(300)
X_test, y_test = simulate_spectra(200)
model = LSSVMRegressorCV().fit(X_train, y_train)

lower, upper = model.predict_interval(X_test, coverage=0.9).T
coverage = np.mean((lower <= y_test) & (y_test <= upper))
print(f"R^2 is {model.score(X_test, y_test):.3f}, and the 90% intervals cover {coverage:.1%}.")

measurements = {
    "ordinary sample": X_test[0],
    "lamp off": np.zeros(100),
    "wavelengths shifted": np.roll(X_test[0], 6),
}
# The smallest p-value is 1 / (rows + 1), so a threshold of 0.01 needs 100 training rows.
pvalues = model.predict_novelty(list(measurements.values()))
for name, pvalue in zip(measurements, pvalues, strict=True):
    print(f"{name:<20} p = {pvalue:.3f}  {'rejected' if pvalue < 0.01 else 'accepted'}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plots.plot_predictions(model, X_test, y_test, ax=left)
selector = PolarizationSelector(5).fit(X_train, y_train)
plots.plot_spectrum_scores(selector, wavelengths=WAVELENGTHS, ax=right)
figure.savefig("calibration.png")
