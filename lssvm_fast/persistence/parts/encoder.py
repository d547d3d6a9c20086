"""The table encoding, of a `TableEncoder` itself or of the estimator that holds one."""

from typing import Any

import numpy as np

from ...encoding.calendar import CYCLE_SECONDS
from ...encoding.encoder import Encoding, create_passthrough_encoding
from ...encoding.levels import Levels
from ...encoding.parser import TableParser
from ...encoding.values import CATEGORY, COLUMN_KINDS, DATETIME, TIME
from ...estimators.classifier import LSSVMClassifier
from ...estimators.classifier_cv import LSSVMClassifierCV
from ...estimators.regressor import LSSVMRegressor
from ...estimators.regressor_cv import LSSVMRegressorCV
from ...estimators.table_encoder import TableEncoder, wrap_encoding
from ..record import Fields, Part, Record, add_prefix, require_field
from .columns import COLUMNS


def write_parser(parser: TableParser) -> Fields:
    """Describe stage 1."""
    return {
        "kinds": np.array([COLUMN_KINDS.index(kind) for kind in parser.column_kinds], np.int8),
        "levels": {index: list(levels.names) for index, levels in parser.levels.items()},
        "has_rare": np.array([levels.has_rare for levels in parser.levels.values()], np.int8),
        "cycles": {index: list(names) for index, names in parser.cycles.items()},
    }


def read_parser(record: Record, column_count: int) -> TableParser:
    """Rebuild stage 1 for a table of `column_count` columns."""
    codes = record.take_integers("kinds", (column_count,), maximum=len(COLUMN_KINDS) - 1)
    kinds = tuple(COLUMN_KINDS[code] for code in codes.tolist())
    names = _take_names(record, "levels", kinds, (CATEGORY,))
    require_field(len(names) == kinds.count(CATEGORY), "levels", "lacks a categorical column")
    has_rare = record.take_integers("has_rare", (len(names),), maximum=1)
    levels = {
        index: Levels(names[index], bool(flag)) for index, flag in zip(names, has_rare, strict=True)
    }
    cycles = _take_names(record, "cycles", kinds, (DATETIME, TIME))
    require_field(
        set().union(*cycles.values()) <= set(CYCLE_SECONDS), "cycles", "has an unknown cycle"
    )
    return TableParser(kinds, levels, cycles)


def _take_names(
    record: Record, field: str, kinds: tuple[str, ...], allowed_kinds: tuple[str, ...]
) -> dict[int, tuple[str, ...]]:
    """Take a dict from column indices to lists of distinct strings."""
    lists = record.take_value(field, dict)
    columns = [
        index for index, kind in enumerate(kinds) if kind in allowed_kinds and index in lists
    ]
    require_field(len(columns) == len(lists), field, "has a column of another kind")
    for names in lists.values():
        is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
        require_field(is_text and 0 < len(names) == len(set(names)), field, "is not distinct names")
    return {index: tuple(lists[index]) for index in columns}


def write_encoding(encoding: Encoding) -> Fields:
    """Describe both stages; for a complete numeric table, only the fill values."""
    fields = {"fill_values": encoding.fill_values}
    if encoding.is_passthrough:
        return fields
    has_indicator = np.zeros(len(encoding.fill_values), np.int8)
    has_indicator[encoding.missing_features] = 1
    return fields | write_parser(encoding.parser) | {"has_indicator": has_indicator}


def read_encoding(record: Record, column_count: int) -> Encoding:
    """Rebuild both stages for a table of `column_count` columns."""
    if not record.has_field("kinds"):
        return create_passthrough_encoding(record.take_floats("fill_values", (column_count,)))
    parser = read_parser(record, column_count)
    fill_values = record.take_floats("fill_values", parser.number_columns.shape)
    has_indicator = record.take_integers("has_indicator", fill_values.shape, maximum=1)
    return Encoding(parser, fill_values, np.flatnonzero(has_indicator))


def _write_transformer(encoder: TableEncoder) -> Fields:
    return add_prefix("encoder", write_encoding(encoder.encoding_))


def _read_transformer(record: Record, encoder: TableEncoder) -> None:
    encoder.encoding_ = read_encoding(record.select_prefix("encoder"), encoder.n_features_in_)


def _write_encoder(estimator: Any) -> Fields:
    encoder = getattr(estimator, "encoder_", None)
    return {} if encoder is None else _write_transformer(encoder)


def _read_encoder(record: Record, estimator: Any) -> None:
    estimator.encoder_ = None
    if record.has_field("encoder.fill_values"):
        encoding = read_encoding(record.select_prefix("encoder"), estimator.n_features_in_)
        estimator.encoder_ = wrap_encoding(encoding, estimator)


# An estimator's `encoder_`, which is None in format 1.
ENCODER = Part(_write_encoder, _read_encoder, order=15)

PARTS = [
    COLUMNS.bind_to(TableEncoder),
    Part(_write_transformer, _read_transformer, order=15).bind_to(TableEncoder),
    ENCODER.bind_to(LSSVMClassifier, LSSVMRegressor, LSSVMClassifierCV, LSSVMRegressorCV),
]
