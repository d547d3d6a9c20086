"""Makes pickle use the versioned fields of a model file, in place of private classes."""

from typing import Any, Self

lazy from ..persistence import pickles


class VersionedPickleMixin:
    """List this before `BaseEstimator` among the bases of a class that has persistence parts."""

    def __getstate__(self) -> dict[str, Any]:
        attributes: Any = super().__getstate__()
        # A subclass's own __setstate__ need not call this one, and would keep the fields unread.
        if type(self).__setstate__ is not VersionedPickleMixin.__setstate__:
            return attributes
        return pickles.export_state(self, attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickles.import_state(self, state)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate
