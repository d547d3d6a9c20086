"""Converts an estimator's attributes, at any depth, to values that == compares exactly."""

from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import sparse

from lssvm_fast.persistence.parts.uncertainty_fields import write_posterior
from lssvm_fast.uncertainty.posterior import Posterior


def describe_state(value, convert_float=float):
    """Describe `value`. To compare with a tolerance, pass pytest.approx as `convert_float`."""
    describe = partial(describe_state, convert_float=convert_float)
    if isinstance(value, np.ndarray):
        dtype = "integers" if value.dtype.kind == "i" else str(value.dtype)
        return dtype, value.shape, describe(value.tolist())
    if sparse.issparse(value):
        return value.format, describe(value.toarray())
    if isinstance(value, pd.Index | pd.Series):
        return type(value), value.dtype, describe(value.tolist())
    if isinstance(value, np.random.RandomState):
        return describe(value.get_state())
    if isinstance(value, Posterior):
        # It is summarized when stored. compute_outputs compares the deviations that it gives.
        return describe(write_posterior(value))
    if isinstance(value, list | tuple):
        return type(value), [describe(item) for item in value]
    if isinstance(value, dict):
        return {key: describe(item) for key, item in value.items()}
    if type(value).__module__.startswith(("lssvm_fast", "sklearn")) and hasattr(value, "__dict__"):
        attributes = {
            name: attribute
            for name, attribute in vars(value).items()
            if not isinstance(getattr(type(value), name, None), cached_property)
        }
        return type(value), describe(attributes)
    if isinstance(value, float):
        return "NaN" if np.isnan(value) else convert_float(value)
    return "NaN" if value != value else value
