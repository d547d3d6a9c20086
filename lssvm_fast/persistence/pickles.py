"""The state that pickle stores for an estimator.

The attributes that persistence parts restore are replaced by the parts' fields, under `STATE_KEY`.
All others (parameters, scikit-learn's settings, users' attributes) are pickled as they are.
"""

import inspect
from functools import cache, cached_property, lru_cache
from typing import Any

from .format1_pickles import extract_format1_fields
from .record import VERSION, Fields, Record, has_fitted_state, require_known_version
from .registry import Schema, find_schema

STATE_KEY = "_versioned_state"


def export_state(estimator: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the state to pickle, given the estimator's `attributes`."""
    estimator_class: type = type(estimator)
    schema = _find_inherited_schema(estimator_class)
    fields: Fields | None = None
    excluded: set[str] = set()
    if schema and has_fitted_state(estimator):
        try:
            fields = schema.write_fields(estimator)
            excluded = _list_restored_attributes(estimator, schema, fields)
        except AttributeError, LookupError, TypeError, ValueError:
            # The state is not one that `fit` leaves: the fit is in progress, or a subclass or
            # the user has replaced attributes. Only the attributes themselves describe it.
            fields = None
    state = {name: value for name, value in attributes.items() if name not in excluded}
    state[STATE_KEY] = (VERSION, fields)
    return state


def import_state(estimator: Any, state: dict[str, Any]) -> None:
    """Restore a state from `export_state`, or the attributes pickled by release 0.1."""
    estimator_class: type = type(estimator)
    attributes = dict(state)
    if STATE_KEY in attributes:
        version, fields = attributes.pop(STATE_KEY)
    else:
        version, fields = 1, extract_format1_fields(attributes)
    try:
        require_known_version(version)
        if schema := _find_inherited_schema(estimator_class):
            # Parameters that were added after the pickle was written take their defaults.
            vars(estimator).update(_get_default_parameters(schema.estimator_class) | attributes)
            if fields is not None:
                schema.read_fields(Record(fields, version, is_trusted=True), estimator)
    except ValueError as error:
        raise ValueError(f"Cannot unpickle this {type(estimator).__name__}: {error}.") from error
    vars(estimator).update(attributes)


def _list_restored_attributes(estimator: Any, schema: Schema, fields: Fields) -> set[str]:
    """Read `fields` into a blank estimator, and list the attributes that this sets or caches."""
    parameter_names = _get_default_parameters(schema.estimator_class).keys()
    blank = object.__new__(type(estimator))
    vars(blank).update({name: getattr(estimator, name) for name in parameter_names})
    schema.read_fields(Record(fields, is_trusted=True), blank)
    return (vars(blank).keys() - parameter_names) | _list_cached_properties(schema.estimator_class)


@lru_cache(maxsize=128)
def _find_inherited_schema(estimator_class: type) -> Schema | None:
    return next(filter(None, map(find_schema, estimator_class.__mro__)), None)


@cache
def _get_default_parameters(estimator_class: type) -> dict[str, Any]:
    parameters = inspect.signature(estimator_class).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


@cache
def _list_cached_properties(estimator_class: type) -> set[str]:
    members = inspect.getmembers_static(estimator_class)
    return {name for name, member in members if isinstance(member, cached_property)}
