"""The fields of kernels, codings and fitted functions. Each `read_` checks what `write_` gave."""

import numpy as np
from scipy import sparse

from ..._typing import Table
from ...inputs.class_coding import MAX_PAIRWISE_CLASSES, ClassCoding
from ...kernels.families import get_kernel_family
from ...kernels.function import KERNELS, Kernel
from ...linalg.moments import Moments
from ...prediction.kernel_model import KernelModel, LinearModel, Model
from ..record import Fields, Record, require_field


def write_coding(coding: ClassCoding) -> Fields:
    """Describe how classes map to binary classifiers."""
    return {"coding.scheme": coding.scheme, "coding.matrix": coding.custom}


def read_coding(record: Record, n_classes: int) -> ClassCoding:
    """Rebuild the coding of this many classes."""
    scheme = record.take_choice("coding.scheme", ("ovo", "ovr", "matrix"))
    if scheme == "matrix":
        matrix = record.take_integers("coding.matrix", (n_classes, None), -1, 1)
        require_field(matrix.size, "coding.matrix", "is empty")
        return ClassCoding(scheme, n_classes, matrix.astype(np.int8))
    fits = n_classes > 2 if scheme == "ovr" else n_classes <= MAX_PAIRWISE_CLASSES
    require_field(fits, "coding.scheme", f"does not suit {n_classes} classes")
    return ClassCoding(scheme, n_classes)


def write_kernel(kernel: Kernel, prefix: str) -> Fields:
    """Describe a kernel function."""
    return {
        f"{prefix}.name": kernel.name,
        f"{prefix}.gamma": kernel.gamma,
        f"{prefix}.degree": kernel.degree,
        f"{prefix}.coef0": kernel.coef0,
        f"{prefix}.is_offset": kernel.is_offset or None,
        f"{prefix}.origin": kernel.origin,
    }


def read_kernel(record: Record, prefix: str, d: int) -> Kernel:
    """Rebuild a kernel on d features."""
    name = record.take_choice(f"{prefix}.name", KERNELS)
    offset_field = f"{prefix}.is_offset"
    is_offset = record.has_field(offset_field) and record.take_value(offset_field, bool)
    is_allowed = not is_offset or get_kernel_family(name).is_stationary
    require_field(is_allowed, offset_field, f"does not apply to kernel {name!r}")
    origin = record.take_optional(record.take_floats, f"{prefix}.origin", (d,))
    is_allowed = origin is None or get_kernel_family(name).is_polynomial
    require_field(is_allowed, f"{prefix}.origin", f"does not apply to kernel {name!r}")
    return Kernel(
        name,
        record.take_floats(f"{prefix}.gamma", (d,), minimum=0),
        record.take_integer(f"{prefix}.degree", maximum=2**31 - 1),
        record.take_number(f"{prefix}.coef0"),
        is_offset=is_offset,
        origin=origin,
    )


def _write_centers(centers: Table) -> Fields:
    if not sparse.issparse(centers):
        return {"expansion.centres": centers}
    return {
        "centres.starts": centers.indptr,
        "centres.columns": centers.indices,
        "centres.cells": centers.data,
    }


def _read_centers(record: Record, column_count: int) -> Table:
    if not (column_count and record.has_field("centres.cells")):
        return record.take_floats("expansion.centres", (None, column_count), allow_float32=True)
    values = record.take_floats("centres.cells", (None,), allow_float32=True)
    columns = record.take_integers("centres.columns", values.shape, maximum=column_count - 1)
    starts = record.take_integers("centres.starts", (None,))
    spans_values = len(starts) > 1 and starts[0] == 0 and starts[-1] == len(values)
    require_field(
        spans_values and np.diff(starts).min() >= 0,
        "centres.starts",
        "does not divide the stored values",
    )
    centers = sparse.csr_array((values, columns, starts), shape=(len(starts) - 1, column_count))
    require_field(centers.has_canonical_format, "centres.columns", "does not rise within each row")
    return centers


def write_model(model: Model) -> Fields:
    """Describe the function from a row to the model's outputs."""
    if isinstance(model, LinearModel):
        return {
            "linear.coef": model.coef,
            "linear.origin": model.origin,
            "linear.offset": model.offset,
        }
    return {
        **write_kernel(model.kernel, "kernel"),
        **_write_centers(model.centers),
        "expansion.support": model.support,
        "expansion.coef": model.coef,
        "expansion.intercept": model.intercept,
        "expansion.class_ends": model.class_ends,
    }


def read_model(
    record: Record, d: int, output_count: int | None, coding: ClassCoding | None
) -> Model:
    """Rebuild a model, with every shape and index checked: the compiled loops will see them."""
    if record.has_field("linear.coef"):
        coef = record.take_floats("linear.coef", (output_count, d))
        require_field(coef.size, "linear.coef", "is empty")
        origin = record.take_floats("linear.origin", (d,))
        return LinearModel(coef, origin, record.take_floats("linear.offset", (len(coef),)))
    kernel = read_kernel(record, "kernel", d)
    is_precomputed = kernel.family.is_precomputed
    centers = _read_centers(record, 0 if is_precomputed else d)
    intercept = record.take_floats("expansion.intercept", (output_count,))
    m = centers.shape[0]
    coef_count = len(intercept)
    class_ends = None
    require_field(m and coef_count, "expansion.coef", "is empty")
    support = record.take_integers("expansion.support", (m,))
    require_field(
        not is_precomputed or support.max() < d, "expansion.support", "is past the columns"
    )
    if record.has_field("expansion.class_ends") and coding and coding.scheme == "ovo":
        class_ends = record.take_integers("expansion.class_ends", (coding.n_classes,), maximum=m)
        is_partition = class_ends[-1] == m and np.diff(class_ends).min() >= 0
        require_field(is_partition, "expansion.class_ends", "does not divide the centers")
        coef_count = coding.n_classes - 1
    coef = record.take_floats("expansion.coef", (m, coef_count))
    return KernelModel(kernel, centers, support, coef, intercept, class_ends)


def write_moments(moments: Moments) -> Fields:
    """Describe the sums from which `partial_fit` continues."""
    return {
        "moments.weight": moments.weight,
        "moments.origin": moments.origin,
        "moments.offset": moments.offset,
        "moments.scatter": moments.scatter,
    }


def read_moments(record: Record, model: Model, coding: ClassCoding | None) -> Moments:
    """Rebuild the sums of a linear or landmark model."""
    if isinstance(model, LinearModel):
        size = len(model.origin)
    else:
        has_landmarks = not model.kernel.family.is_precomputed and model.class_ends is None
        require_field(has_landmarks, "moments.weight", "does not belong to this kind of model")
        size = len(model.support)
    groups, size = (coding.n_classes, size) if coding else (1, size + len(model.intercept))
    return Moments(
        record.take_floats("moments.weight", (groups,), minimum=0),
        record.take_floats("moments.origin", (groups, size)),
        record.take_floats("moments.offset", (groups, size)),
        record.take_floats("moments.scatter", (groups, size, size)),
    )
