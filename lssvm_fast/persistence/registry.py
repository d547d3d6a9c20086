"""The table of persistable estimators, collected from the modules in `parts`."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from . import parts
from .record import Fields, Part, Record


class Schema(NamedTuple):
    """An estimator class, and the parts of its fitted state in reading order."""

    estimator_class: Any
    parts: list[Part]

    def write_fields(self, estimator: Any) -> Fields:
        """Collect the fields of a fitted estimator, without those that are None."""
        return {
            name: value
            for part in self.parts
            for name, value in part.write(estimator).items()
            if value is not None
        }

    def read_fields(self, record: Record, estimator: Any) -> None:
        """Set the fitted attributes of `estimator` from `record`."""
        for part in self.parts:
            part.read(record, estimator)


@cache
def get_schemas() -> dict[str, Schema]:
    """Map each class name to its schema. The names are part of the file format."""
    modules = [
        import_module(f"{parts.__name__}.{module.name}")
        for module in pkgutil.iter_modules(parts.__path__)
    ]
    declared = [part for module in modules for part in getattr(module, "PARTS", ())]
    schemas: dict[str, Schema] = {}
    for part in sorted(declared, key=lambda part: part.order):
        for estimator_class in part.estimator_classes:
            schema = schemas.setdefault(estimator_class.__name__, Schema(estimator_class, []))
            schema.parts.append(part)
    return schemas


def find_schema(estimator_class: type) -> Schema | None:
    """Return the schema of exactly this class, if it has one."""
    schema = get_schemas().get(estimator_class.__name__)
    return schema if schema and schema.estimator_class is estimator_class else None
