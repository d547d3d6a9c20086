"""An estimator as a JSON document and named arrays. Documents nest, as estimators do."""

import warnings
from typing import Any

from sklearn.pipeline import Pipeline

from .._typing import Array
from .record import Record, has_fitted_state, require_field
from .registry import Schema, find_schema, get_schemas
from .settings import read_settings, write_settings
from .values import Decoder, Encoder, NotDataError, Omitted

# A pipeline's fitted state is that of its steps, which are among its parameters.
PIPELINE = Schema(Pipeline, [])


def find_file_schema(estimator: Any) -> Schema | None:
    """Return the schema of a value that a model file can hold as an estimator."""
    return PIPELINE if type(estimator) is Pipeline else find_schema(type(estimator))


class DocumentEncoder(Encoder):
    """Encodes estimators as well as plain values."""

    def __init__(self) -> None:
        super().__init__()
        self.omissions: list[str] = []

    def encode_object(self, value: Any, name: str) -> Any:
        """Encode a nested estimator."""
        if find_file_schema(value) is None:
            return super().encode_object(value, name)
        return {"estimator": self.encode_estimator(value, f"{name}.")}

    def encode_estimator(self, estimator: Any, prefix: str = "") -> dict[str, Any]:
        """Return the document of `estimator`, whose arrays get names that start with `prefix`."""
        schema = find_file_schema(estimator)
        assert schema is not None
        parameters = estimator.get_params(deep=False)
        if schema is PIPELINE:
            del parameters["memory"]
        document: dict[str, Any] = {
            "estimator": type(estimator).__name__,
            "parameters": {
                name: self._encode_parameter(value, name, prefix, schema is PIPELINE)
                for name, value in parameters.items()
            },
        }
        fields = write_settings(estimator)
        if has_fitted_state(estimator):
            fields |= schema.write_fields(estimator)
        elif schema is not PIPELINE:
            document["fitted"] = False
        document["fields"] = {
            name: self._encode_field(value, prefix + name)
            for name, value in fields.items()
            if value is not None
        }
        return document

    def warn_of_omissions(self) -> None:
        """Warn the caller of `save` about each parameter that was left out."""
        for message in self.omissions:
            warnings.warn(message, stacklevel=3)

    def _encode_parameter(self, value: Any, name: str, prefix: str, is_required: bool) -> Any:
        array_count = len(self.arrays)
        try:
            return self.encode_value(value, f"{prefix}parameters.{name}")
        except NotDataError as error:
            if is_required:
                raise TypeError(
                    f"The pipeline's {name} include a {error}, which a model file cannot hold. "
                    "Save this package's steps separately, or use joblib.dump."
                ) from None
            while len(self.arrays) > array_count:
                self.arrays.popitem()
            self.omissions.append(
                f"A model file holds no code, so {name} ({error}) is left out. The loaded model "
                f"predicts the same; to fit it again, first call set_params({name}=...)."
            )
            return self.encode_value(Omitted(str(error)), name)

    def _encode_field(self, value: Any, name: str) -> Any:
        try:
            return self.encode_value(value, name)
        except NotDataError as error:
            raise TypeError(
                f"The model's field {name!r} includes a {error}, which a model file cannot hold. "
                "Files hold plain values, such as strings and numbers, and this package's "
                "estimators. Save this model with joblib.dump."
            ) from None


class DocumentDecoder(Decoder):
    """Decodes the estimators and plain values of a file in format `version`."""

    def __init__(self, arrays: dict[str, Array], version: int) -> None:
        super().__init__(arrays)
        self._version = version

    def decode_tagged(self, tag: str, content: Any) -> Any:
        """Decode a nested estimator, or else a plain value."""
        if tag == "estimator" and isinstance(content, dict):
            return self.decode_estimator(Record(content))
        return super().decode_tagged(tag, content)

    def decode_estimator(self, document: Record) -> Any:
        """Build and validate the estimator that `document` describes."""
        schemas = get_schemas() | {"Pipeline": PIPELINE}
        schema = schemas[document.take_choice("estimator", schemas)]
        estimator = schema.estimator_class(**self._decode_section(document, "parameters"))
        if schema is PIPELINE:
            _check_pipeline(estimator)
        record = Record(self._decode_section(document, "fields"), self._version)
        read_settings(record, estimator)
        if document.take_optional(document.take_value, "fitted", bool) is not False:
            schema.read_fields(record, estimator)
        reject_unknown([*document.list_unread_fields(), *record.list_unread_fields()])
        return estimator

    def _decode_section(self, document: Record, section: str) -> dict[str, Any]:
        entries = document.take_value(section, dict)
        return {name: self.decode_value(data) for name, data in entries.items()}


def _check_pipeline(pipeline: Pipeline) -> None:
    # `memory` names a directory of pickles, which `fit` would load.
    require_field(pipeline.memory is None, "memory", "is set")
    require_field(isinstance(pipeline.steps, list | tuple) and pipeline.steps, "steps", "is empty")
    for name, step in pipeline.steps:
        is_step = step is None or step == "passthrough" or find_file_schema(step) is not None
        require_field(isinstance(name, str) and is_step, "steps", f"has the invalid step {name!r}")


def reject_unknown(names: list[str]) -> None:
    """Raise ValueError if any entries of a file were left unread."""
    if names:
        raise ValueError(f"it has parts that this release does not know: {names[:10]}")
