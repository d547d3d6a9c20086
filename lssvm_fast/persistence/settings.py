"""What scikit-learn's `set_output` and `set_*_request` have set on an estimator."""

from typing import Any

from sklearn import config_context
from sklearn.utils.metadata_routing import MetadataRequest

from .record import Fields, Record

ROUTED_METHODS = ("fit", "partial_fit", "predict", "score", "transform")


def write_settings(estimator: Any) -> Fields:
    """Describe the output container and the metadata requests that are not the defaults."""
    fields = {"output": getattr(estimator, "_sklearn_output_config", {}).get("transform")}
    routing = estimator.get_metadata_routing()
    if isinstance(routing, MetadataRequest):  # a pipeline only routes its steps' requests
        default_routing = type(estimator)().get_metadata_routing()
        for method in ROUTED_METHODS:
            requests = getattr(routing, method).requests.items()
            defaults = getattr(default_routing, method).requests
            changed = {name: alias for name, alias in requests if alias != defaults.get(name)}
            fields[f"requests.{method}"] = changed or None
    return fields


def read_settings(record: Record, estimator: Any) -> None:
    """Apply the fields of `write_settings`."""
    if record.has_field("output"):
        container = record.take_choice("output", ("default", "pandas", "polars"))
        estimator.set_output(transform=container)
    for method in ROUTED_METHODS:
        if requests := record.take_optional(record.take_value, f"requests.{method}", dict):
            with config_context(enable_metadata_routing=True):
                getattr(estimator, f"set_{method}_request")(**requests)
