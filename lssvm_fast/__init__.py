"""Fast, exact least-squares SVMs, and feature selection by kernel polarization.

Each public name is imported on first use, so a program pays only for the modules that it needs.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

if find_spec("lssvm_fast._native.loops") is None:
    raise ImportError(
        f"The lssvm_fast in {__path__[0]} is a source checkout whose C extension is not built. "
        "Run `pip install -e .` there; or, to use an installed wheel, start Python elsewhere."
    )

from .persistence.format1_pickles import register_removed_modules
lazy from .estimators.auto_classifier import AutoLSSVMClassifier
lazy from .estimators.auto_regressor import AutoLSSVMRegressor
lazy from .estimators.classifier import LSSVMClassifier
lazy from .estimators.classifier_cv import LSSVMClassifierCV
lazy from .estimators.forecaster import LSSVMForecaster
lazy from .estimators.regressor import LSSVMRegressor
lazy from .estimators.regressor_cv import LSSVMRegressorCV
lazy from .estimators.selector import PolarizationSelector
lazy from .estimators.table_encoder import TableEncoder
lazy from .functions.feature_curve import feature_curve
lazy from .functions.hessian import assemble_hessian, newton_step
lazy from .functions.kernel_matrix import kernel_matrix
lazy from .functions.kernel_polarization import kernel_polarization
lazy from .persistence.files import load, save

register_removed_modules()

__version__ = "0.2.0"

__all__ = [
    "AutoLSSVMClassifier",
    "AutoLSSVMRegressor",
    "LSSVMClassifier",
    "LSSVMClassifierCV",
    "LSSVMForecaster",
    "LSSVMRegressor",
    "LSSVMRegressorCV",
    "PolarizationSelector",
    "TableEncoder",
    "assemble_hessian",
    "feature_curve",
    "kernel_matrix",
    "kernel_polarization",
    "load",
    "newton_step",
    "save",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plots":  # on first use, since it imports matplotlib
        return import_module(".plots", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
