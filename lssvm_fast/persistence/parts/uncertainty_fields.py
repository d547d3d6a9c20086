"""The fields of reference sets, interval models and posteriors, without their prefixes."""

import numpy as np
from scipy import sparse

from ..._typing import Array, Table
from ...prediction.kernel_model import KernelModel, Model
from ...uncertainty.intervals import IntervalModel
from ...uncertainty.neighbors import MAX_DENSE_COLUMNS, ReferenceSet
from ...uncertainty.posterior import Posterior
from ...uncertainty.training_summary import TrainingSummary
from ..record import Fields, Record, require_field

SMALLEST_POSITIVE = float(np.finfo(float).smallest_subnormal)


def _take_positive(record: Record, name: str, shape: tuple[int | None, ...]) -> Array:
    values = record.take_floats(name, shape)
    require_field(values.size and values.min() > 0, name, "is not all positive")
    return values


def write_reference(reference: ReferenceSet) -> Fields:
    """Describe the rows of a reference set."""
    fields = {"weights": reference.weights, "groups": reference.groups}
    rows = reference.embedding
    if not sparse.issparse(rows):
        return fields | {"embedding": rows}
    return fields | {"indptr": rows.indptr, "indices": rows.indices, "data": rows.data}


def read_reference(record: Record, column_count: int) -> ReferenceSet:
    """Rebuild a reference set whose embedding has `column_count` columns."""
    weights = _take_positive(record, "weights", (None,))
    shape = len(weights), column_count
    embedding: Table
    if column_count > MAX_DENSE_COLUMNS and record.has_field("data"):
        data = record.take_floats("data", (None,))
        indices = record.take_integers("indices", data.shape, maximum=column_count - 1)
        indptr = record.take_integers("indptr", (len(weights) + 1,), maximum=len(data))
        is_partition = indptr[0] == 0 and indptr[-1] == len(data) and np.diff(indptr).min() >= 0
        require_field(is_partition, "indptr", "does not partition the stored values")
        embedding = sparse.csr_array((data, indices, indptr), shape)
    else:
        embedding = record.take_floats("embedding", shape)
    groups = record.take_integers("groups", weights.shape, maximum=len(weights) - 1)
    require_field(len(groups) == 1 or np.ptp(groups), "groups", "has only one label")
    return ReferenceSet(embedding, weights, groups)


def write_intervals(intervals: IntervalModel) -> Fields:
    """Describe an interval model, without its reference set."""
    return {
        "predictions": intervals.predictions,
        "targets": intervals.targets,
        "nonnegative": (intervals.lower_limits == 0).astype(np.int64),
        "variances": intervals.variances,
        "observation_count": intervals.observation_count,
    }


def read_intervals(record: Record, reference: ReferenceSet, output_count: int) -> IntervalModel:
    """Rebuild an interval model on `reference`."""
    shape = len(reference.weights), output_count
    is_nonnegative = record.take_integers("nonnegative", (output_count,), maximum=1)
    return IntervalModel(
        reference,
        record.take_floats("predictions", shape),
        record.take_floats("targets", shape),
        np.where(is_nonnegative, 0.0, -np.inf),
        _take_positive(record, "variances", shape) if record.has_field("variances") else None,
        record.take_optional(record.take_number, "observation_count", 0),
    )


def write_posterior(posterior: Posterior) -> Fields:
    """Describe a posterior, without its model. A sample of rows is reduced to sums."""
    fields = {"C": posterior.penalties, "max_memory": posterior.max_memory}
    if posterior.source is None:
        return fields | {"weights": posterior.weights}
    return fields | vars(posterior.summary)


def read_posterior(record: Record, model: Model) -> Posterior:
    """Rebuild the posterior of `model`."""
    output_shape = model.intercept.shape
    C = _take_positive(record, "C", output_shape)
    max_memory = record.take_optional(record.take_number, "max_memory", SMALLEST_POSITIVE)
    is_linear = not isinstance(model, KernelModel)
    size = model.coef.shape[is_linear]
    if not (is_linear or record.has_field("scales")):
        weights = (
            _take_positive(record, "weights", (size,)) if record.has_field("weights") else None
        )
        return Posterior(model, C, None, weights, max_memory=max_memory)
    arrays = {}
    if is_linear and record.has_field("scatter_factor"):
        arrays["scatter_factor"] = record.take_floats("scatter_factor", (None, size))
    elif is_linear and record.has_field("scatter_diagonal"):
        arrays["scatter_diagonal"] = record.take_floats("scatter_diagonal", (size,), minimum=0)
    elif is_linear or record.has_field("scatter"):
        arrays["scatter"] = record.take_floats("scatter", (size, size))
    if arrays:
        arrays["mean"] = record.take_floats("mean", (size,))
    summary = TrainingSummary(
        record.take_number("total_weight", SMALLEST_POSITIVE),
        record.take_scores("scales", output_shape),
        **arrays,
    )
    return Posterior(model, C, summary, max_memory=max_memory)
