"""scikit-learn's own checks, on every estimator and its main configurations.

test_landmarks.py runs them on the linear and landmark models.
"""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from lssvm_fast import (
    AutoLSSVMClassifier,
    AutoLSSVMRegressor,
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMRegressor,
    LSSVMRegressorCV,
    PolarizationSelector,
)

ESTIMATORS = [
    AutoLSSVMClassifier(),
    AutoLSSVMRegressor(),
    LSSVMClassifier(),
    LSSVMClassifier(kernel="precomputed"),
    # The checks compare fits to 1e-7, which is tighter than the default `tol`.
    LSSVMClassifier(kernel="laplacian", multiclass="ovr", solver="cg", tol=1e-9),
    LSSVMClassifier(loss="squared_hinge"),
    LSSVMClassifier(kernel="matern32", loss="log_loss"),
    LSSVMRegressor(),
    LSSVMRegressor(solver="newton"),
    LSSVMRegressor(kernel="poly"),
    LSSVMRegressor(loss="huber"),
    LSSVMClassifierCV(),
    LSSVMClassifierCV(kernel="linear"),
    LSSVMRegressorCV(),
    LSSVMRegressorCV([1, 100], gammas=["per_feature"], n_landmarks=60),
    PolarizationSelector(),
    PolarizationSelector(1, method="classic", max_iter=20),
]

# In each of these the estimator refuses the check's data, with an error that says why.
REFUSALS = {
    "precomputed": {
        "check_positive_only_tag_during_fit": "the check's centred kernel is indefinite",
        "check_estimators_dtypes": "the check's kernel is indefinite as integers",
        "check_estimators_nan_inf": "the column count is refused before the NaN",
    },
}


def get_expected_failures(estimator):
    return REFUSALS.get(getattr(estimator, "kernel", None), {})


@pytest.mark.filterwarnings("ignore:The classic method stopped")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failures)
def test_scikit_learn_check(estimator, check):
    check(estimator)
