"""Maps encoded rows to coordinates in which Euclidean distance is a single kernel's metric."""

import numpy as np
from scipy import sparse

from .._typing import Array, Table
from ..kernels.function import Kernel
from ..prediction.kernel_model import KernelModel, Model
from .neighbors import MAX_DENSE_COLUMNS

MIN_NONZERO_COUNT = 10


def compute_embedding_scales(model: Model, X: Table) -> Array:
    """Return the factor of each column of the training rows X; 0 drops the column.

    A model without gamma gets the default gamma. For a precomputed kernel the coordinates are a
    row's similarities to some of the training rows.
    """
    if isinstance(model, KernelModel) and model.kernel.family.has_gamma:
        return _pool_rare_columns(model.kernel.compute_feature_scales(), X)
    scales = np.zeros(X.shape[1])
    columns: Array | slice = slice(None)
    if isinstance(model, KernelModel) and model.kernel.family.is_precomputed:
        count = min(len(model.support), MAX_DENSE_COLUMNS)
        columns = np.random.default_rng(0).choice(model.support, count, replace=False)
    scales[columns] = Kernel.resolve("rbf", "robust", 1, 0, X[:, columns]).gamma ** 0.5
    return _pool_rare_columns(scales, X)


def _pool_rare_columns(scales: Array, X: Table) -> Array:
    """Give one scale to the columns that are nonzero in only a few rows.

    Their own scales fit those few values, so the training rows would look more ordinary than new
    ones.
    """
    counts = np.asarray((X != 0).sum(axis=0)).ravel()
    is_rare = (counts < min(MIN_NONZERO_COUNT, X.shape[0] / 4)) & (scales > 0)
    return np.where(is_rare, np.median(scales[is_rare]), scales) if is_rare.any() else scales


def embed_rows(X: Table, scales: Array) -> Table:
    """Return the columns with a positive scale, times that scale, in float64."""
    columns = np.flatnonzero(scales) if scales.any() else np.arange(1)
    if sparse.issparse(X):
        return sparse.csr_array(X)[:, columns] @ sparse.diags_array(scales[columns])
    with np.errstate(over="ignore"):
        return X[:, columns] * scales[columns]
