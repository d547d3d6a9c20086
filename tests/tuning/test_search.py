"""What the search reaches and prefers, under each loss and score."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict

from lssvm_fast import (
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMRegressor,
    LSSVMRegressorCV,
    kernel_matrix,
)


def make_spectra(row_count, seed):
    """Mix a weak absorption band with strong ones, with very little noise."""
    rng = np.random.default_rng(seed)
    bands = np.exp(-(((np.linspace(0, 1, 60) - np.linspace(0, 1, 8)[:, None]) / 0.3) ** 2))
    concentrations = rng.normal(size=(row_count, 8)) * np.logspace(0, -3, 8)
    X = concentrations @ bands + 1e-7 * rng.normal(size=(row_count, 60))
    return X, 1e3 * concentrations[:, -1]


def test_precise_data_reaches_a_large_c():
    model = LSSVMRegressorCV().fit(*make_spectra(60, 0))
    assert model.C_ > 1e10
    assert model.score(*make_spectra(300, 1)) > 0.9


def test_a_wide_list_of_cs_finds_the_best_gamma_for_a_large_c():
    X, y = make_friedman1(120, 8, noise=0, random_state=0)
    y = X @ np.arange(8) + 0.01 * y
    Cs = np.logspace(-2, 9, 12)
    grid = LSSVMRegressorCV(Cs, gammas=1.5 * 4.0 ** np.arange(-10, 3)).fit(X, y)
    assert 1 - LSSVMRegressorCV(Cs).fit(X, y).best_score_ < 1.1 * (1 - grid.best_score_)


def test_a_near_tie_goes_to_the_smaller_c():
    X, y = make_friedman1(300, 5, noise=0.1, random_state=0)
    model = LSSVMRegressorCV([0.5, 1e6], kernel="linear").fit(X * 10, y)
    scores = model.cv_results_["mean_test_score"]
    assert abs(scores[0] - scores[1]) < 1e-3
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    model.fit(X, X[:, 0] + 0.1 * rng.normal(size=300))
    assert model.cv_results_["mean_test_score"].argmax() == 1
    assert model.C_ == 0.5


@pytest.mark.parametrize("cv", [None, 4])
def test_each_output_gets_its_own_c(cv):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (1200, 2))
    signals = np.column_stack([np.sin(3 * X[:, 0]) * X[:, 1], X[:, 1], X[:, 0]])
    Y = signals + [0.01, 2, 2] * rng.normal(size=(1200, 3))
    model = LSSVMRegressorCV(cv=cv).fit(X[:200], Y[:200])
    assert model.C_[0] > 100 * model.C_[1:].max()
    predictions = model.predict(X[200:])
    assert (r2_score(signals[200:], predictions, multioutput="raw_values") > [0.99, 0.7, 0.7]).all()
    plain = LSSVMRegressor(model.C_, gamma=model.gamma_).fit(X[:200], Y[:200])
    np.testing.assert_allclose(plain.predict(X[200:]), predictions, atol=1e-6)
    assert model.best_score_ == pytest.approx(r2_score(Y[:200], model.oof_predictions_))


def test_a_rare_class_is_ranked_well():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(11_000, 6))
        y = rng.logistic(size=11_000) < 2 * X[:, 1] - 5.5
        model = LSSVMClassifierCV().fit(X[:1000], y[:1000])
        assert roc_auc_score(y[1000:], model.predict_proba(X[1000:])[:, 1]) > 0.82


def test_log_marginal_likelihood_is_the_density_of_the_contrasts():
    X, y = make_friedman1(40, 5, noise=1, random_state=0)
    model = LSSVMRegressorCV([20.0], gammas=[0.7], scoring="log_marginal_likelihood").fit(X, y)
    contrasts = np.column_stack([-np.ones(39), np.eye(39)])  # which the intercept does not affect
    covariance = contrasts @ (kernel_matrix(X, gamma=0.7) + np.eye(40) / 20) @ contrasts.T
    scale = contrasts @ y @ np.linalg.solve(covariance, contrasts @ y) / 39
    expected = multivariate_normal(cov=scale * covariance).logpdf(contrasts @ y)
    assert model.best_score_ == pytest.approx(expected)
    assert model.set_params(Cs=None, gammas=None).fit(X, y).best_score_ > expected
    with pytest.raises(ValueError, match="needs the closed form"):
        model.set_params(cv=3).fit(X, y)


def test_huber_tuning_ignores_a_mistyped_label():
    X, y = make_friedman1(1150, 5, noise=0.2, random_state=0)
    expected = 1 - LSSVMRegressorCV().fit(X[:150], y[:150]).score(X[150:], y[150:])
    y[7] *= 10
    squared, huber = (
        1 - LSSVMRegressorCV(loss=loss).fit(X[:150], y[:150]).score(X[150:], y[150:])
        for loss in ("squared", "huber")
    )
    assert huber < 1.4 * expected < squared / 3


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge"])
def test_other_losses_are_tuned_on_their_own_loss(loss):
    X, y = make_classification(1150, 6, n_informative=4, random_state=0)
    model = LSSVMClassifierCV(loss=loss).fit(X[:150], y[:150])
    plain = LSSVMClassifier(model.C_, gamma=model.gamma_, loss=loss).fit(X[:150], y[:150])
    np.testing.assert_allclose(model.decision_function(X), plain.decision_function(X), atol=1e-6)
    squared = LSSVMClassifierCV().fit(X[:150], y[:150])
    losses = [log_loss(y[150:], fitted.predict_proba(X[150:])) for fitted in (model, squared)]
    assert losses[0] < 1.2 * losses[1]

    model.set_params(Cs=[plain.C], gammas=[plain.gamma], cv=KFold(3)).fit(X[:150], y[:150])
    outputs = cross_val_predict(plain, X[:150], y[:150], cv=KFold(3), method="decision_function")
    signs, rate = 2 * y[:150] - 1, y[:150].mean()
    error = np.mean(np.maximum(1 - signs * outputs, 0) ** 2) / signs.var()
    if loss == "log_loss":
        error = np.logaddexp(0, -signs * outputs).mean() / log_loss(y[:150], np.full(150, rate))
    assert model.best_score_ == pytest.approx(1 - error, abs=1e-5)
