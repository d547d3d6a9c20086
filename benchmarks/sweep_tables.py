"""The sweep's calls on raw tables, with the other losses, and for uncertainty and forecasts.

Each function yields (name, our call, the peers' calls), as in sweep.py.
"""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, LinearSVC

import lssvm_fast
from lssvm_fast import reference

QUERY_ROW_COUNT = 2000


@dataclass(frozen=True)
class TableCase:
    """A frame in which a quarter of the columns are categories, and 5% of numbers are missing."""

    n: int
    d: int
    library: str = "pandas"
    classes: int = 0  # 0 for regression
    outputs: int = 1
    threads: int | None = None

    def __str__(self):
        target = f"classes={self.classes}" if self.classes else f"outputs={self.outputs}"
        return f"{self.n:,} × {self.d:,}, {self.library}, {target}"

    def create_data(self):
        """Return the frame, y, and the names of the categorical and the numeric columns."""
        rng = np.random.default_rng(self.n + self.d)
        values = rng.normal(size=(self.n, self.d))
        y = np.sin(values[:, :6] @ rng.normal(size=(min(6, self.d), self.outputs)) / 2)
        y = np.squeeze(y + 0.2 * rng.normal(size=y.shape))
        frame = pd.DataFrame(np.where(rng.random(values.shape) < 0.05, np.nan, values))
        frame = frame.add_prefix("x")
        categories = list(frame)[::4]
        levels = np.array(list("abcdefgh"))[(values[:, ::4] * 2 + 4).clip(0, 7).astype(int)]
        frame[categories] = pd.DataFrame(levels, columns=categories).astype("category")
        numbers = [name for name in frame if name not in categories]
        y = y.argsort().argsort() * self.classes // self.n if self.classes else y
        return pl.from_pandas(frame) if self.library == "polars" else frame, y, categories, numbers


def generate_encoder_calls(case):
    X, _, categories, numbers = case.create_data()
    ours = lssvm_fast.TableEncoder()
    peer = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
        (SimpleImputer(strategy="median", add_indicator=True), numbers),
    )
    for name, method, rows in (
        ("encoder fit", "fit_transform", X),
        ("encoder transform", "transform", X),
        ("encoder one row", "transform", X[:1]),
    ):
        peers = {"OneHotEncoder": partial(getattr(peer, method), rows)}
        yield name, partial(getattr(ours, method), rows), peers


def generate_auto_calls(case):
    X, y, _, _ = case.create_data()
    if case.classes:
        ours, method = lssvm_fast.AutoLSSVMClassifier(), "predict_proba"
        peers = [HistGradientBoostingClassifier().fit(X, y)]
    else:
        ours, method = lssvm_fast.AutoLSSVMRegressor(), "predict"
        peers = [HistGradientBoostingRegressor().fit(X, each) for each in y.reshape(case.n, -1).T]
    yield "Auto fit", partial(ours.fit, X, y), {}
    for name, rows in (("Auto predict", X[:QUERY_ROW_COUNT]), ("Auto predict one row", X[:1])):

        def call_peers(rows=rows):
            return [getattr(peer, method)(rows) for peer in peers]

        yield name, partial(getattr(ours, method), rows), {"histogram boosting": call_peers}


def generate_loss_calls(case):
    X, y, _, _ = case.create_data()
    options = {"kernel": case.kernel, "gamma": 1 / case.d, "multiclass": case.multiclass}
    if case.kernel == "linear":
        peers = {"squared_hinge": LinearSVC(C=1.5, tol=1e-6)}
        if case.classes == 2:
            peers["log_loss"] = LogisticRegression(alpha=1 / 3, tol=1e-6, solver="newton-cholesky")
    else:
        peers = {"squared_hinge": SVC(C=3, gamma=1 / case.d)}
        kernel = ConstantKernel(3) * RBF(np.sqrt(case.d / 2))
        if case.n <= 3000 and case.classes <= 7:
            peers["log_loss"] = GaussianProcessClassifier(
                kernel, optimizer=None, multi_class="one_vs_one"
            )
    for loss, peer in peers.items():
        ours = lssvm_fast.LSSVMClassifier(3, loss=loss, **options)
        name = type(peer).__name__
        yield f"{loss} fit", partial(ours.fit, X, y), {name: partial(peer.fit, X, y)}
        for call, rows in (("predict", X[:QUERY_ROW_COUNT].copy()), ("predict one row", X[:1])):
            yield f"{loss} {call}", partial(ours.predict, rows), {name: partial(peer.predict, rows)}


def generate_uncertainty_calls(case):
    X, y, _, _ = case.create_data()
    plain = lssvm_fast.LSSVMRegressor(3, gamma=1 / case.d)
    tuned = lssvm_fast.LSSVMRegressorCV().fit(X, y)
    process = GaussianProcessRegressor(RBF(np.sqrt(case.d / 2)), alpha=1 / 3, optimizer=None)
    with warnings.catch_warnings(action="ignore"):
        detector = LocalOutlierFactor(novelty=True).fit(X)
    many = X[:QUERY_ROW_COUNT] + 0.1

    def fit_and_predict(model):
        return model.fit(X, y).predict(many, return_std=True)

    peers = {"Gaussian process": partial(fit_and_predict, process)}
    yield "fit and return_std", partial(fit_and_predict, plain), peers

    def compute_gradient(rows):
        K = reference.kernel_matrix(rows, X, gamma=1 / case.d)
        weighted = K * plain.dual_coef_
        return 2 / case.d * (weighted @ X - weighted.sum(axis=1)[:, None] * rows)

    for suffix, rows in (("", many), (" one row", many[:1])):
        peers = {"Gaussian process": partial(process.predict, rows, return_std=True)}
        yield f"return_std{suffix}", partial(plain.predict, rows, return_std=True), peers
        yield f"predict_interval{suffix}", partial(tuned.predict_interval, rows), peers
        peers = {"LocalOutlierFactor": partial(detector.score_samples, rows)}
        yield f"predict_novelty{suffix}", partial(tuned.predict_novelty, rows), peers
        if case.outputs == 1:
            peers = {"NumPy": partial(compute_gradient, rows)}
            yield f"predict_gradient{suffix}", partial(plain.predict_gradient, rows), peers


def generate_forecast_calls(case, step_count=48):
    """Read `case.d` as the number of lags."""
    noise = np.random.default_rng(0).normal(size=case.n)
    series = np.sin(np.arange(case.n) * np.pi / 12) + 0.3 * noise
    windows = np.lib.stride_tricks.sliding_window_view(series, case.d + 1)
    ours, peer = lssvm_fast.LSSVMForecaster(lags=case.d), HistGradientBoostingRegressor()
    peers = {"histogram boosting": partial(peer.fit, windows[:, :-1], windows[:, -1])}
    yield "forecaster fit (tuned)", partial(ours.fit, series), peers

    def forecast_with_peer():
        history = list(series[-case.d :])
        for _ in range(step_count):
            history.append(peer.predict([history[-case.d :]])[0])

    peers = {"histogram boosting": forecast_with_peer}
    yield "forecast", partial(ours.predict, step_count), peers
    yield "forecast interval", partial(ours.predict_interval, step_count), peers


def generate_cases(case_class, is_large):
    """Yield each generator of calls with a case; `case_class` describes numeric tables."""
    for library in ("pandas", "polars"):
        for shape in [(50, 2), (3000, 24), (300_000, 12), (200, 5000)]:
            yield generate_encoder_calls, TableCase(*shape, library)
    for case in [
        TableCase(50, 2),
        TableCase(2000, 24),
        TableCase(2000, 24, "polars", classes=2),
        TableCase(1000, 12, classes=100),
        TableCase(500, 12, outputs=20),
        *([TableCase(30_000, 12, classes=2), TableCase(200, 5000)] if is_large else []),
    ]:
        yield generate_auto_calls, case
    for case in [
        *(case_class(*shape) for shape in [(50, 2), (2100, 23), (7500, 13), (700, 5000)]),
        *(case_class(2100, 23, classes=count) for count in (7, 100)),
        *(case_class(*shape, "linear") for shape in [(700, 19), (300_000, 29)]),
        case_class(30_000, 29, "linear", classes=7, multiclass="ovr"),
    ]:
        yield generate_loss_calls, case
    for shape in [(50, 2), (900, 7), (2700, 45), (700, 5000)]:
        yield generate_uncertainty_calls, case_class(*shape, outputs=1)
    yield generate_uncertainty_calls, case_class(900, 7, outputs=30)
    for shape in [(200, 12), (2000, 24)]:
        yield generate_forecast_calls, case_class(*shape, outputs=1)
