"""Dask collections. The modules inside need Dask, so others import them lazily."""

from ..inputs.frames import is_dask

__all__ = ["is_dask"]
