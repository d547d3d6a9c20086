"""Parameters, labels and arrays as JSON: what JSON lacks becomes {"tag": content}."""

import datetime
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
from sklearn import model_selection
lazy import pandas as pd

from .._typing import Array
from .archive import PLAIN_KINDS

# Each tag's type, its formatter and its parser. A datetime is a date, so it is first.
TEXT_CODECS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}

SPLITTERS = {
    name: getattr(model_selection, name)
    for name in (
        *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit"),
        *("ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"),
        *("LeaveOneOut", "LeaveOneGroupOut", "PredefinedSplit"),
    )
}


class NotDataError(TypeError):
    """A value can be stored only along with its code."""


@dataclass(frozen=True)
class Omitted:
    """Stands for a parameter that was code. `fit` refuses it, rather than use a default."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, which the model file left out: set this parameter again to refit>"


class Encoder:
    """Converts values to JSON, and collects their arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def encode_value(self, value: Any, name: str) -> Any:
        """Return the JSON of `value`, whose arrays get names that start with `name`."""
        if isinstance(value, np.generic) and value.dtype.kind in PLAIN_KINDS:
            self.arrays[name] = np.array(value)
            return {"scalar": name}
        if value is None or isinstance(value, int | str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, list | range):
            return self._encode_items(value, name)
        if isinstance(value, tuple):
            return {"tuple": self._encode_items(value, name)}
        if isinstance(value, Mapping):
            return {"dict": self._encode_items(map(list, value.items()), name)}
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            if array.dtype.kind not in PLAIN_KINDS:
                return {"objects": self._encode_items([list(array.shape), list(array.flat)], name)}
            self.arrays[name] = array
            return {"array": name}
        return self.encode_object(value, name)

    def encode_object(self, value: Any, name: str) -> Any:
        """Encode a value that is neither JSON, a container nor an array."""
        value_type = type(value)
        if isinstance(value, Fraction):
            return {"fraction": [value.numerator, value.denominator]}
        if value_type.__module__.startswith("pandas"):
            if isinstance(value, pd.Interval):
                ends = [value.left, value.right, value.closed]
                return {"interval": self._encode_items(ends, name)}
            if isinstance(value, pd.Period):
                return {"period": [value.ordinal, value.freqstr]}
        for tag, (text_type, format_text, parse_text) in TEXT_CODECS.items():
            if isinstance(value, text_type):
                text = format_text(value)
                if tag == "float" or parse_text(text) == value:
                    return {tag: text}
        if (
            value_type is np.random.RandomState
            and value.get_state(legacy=False)["bit_generator"] == "MT19937"
        ):
            return {"mt19937": self._encode_items(value.get_state()[1:], name)}
        if value_type in SPLITTERS.values():
            keys = inspect.signature(value_type).parameters
            arguments = {key: getattr(value, key) for key in keys}
            return {"splitter": self._encode_items([value_type.__name__, arguments], name)}
        if value_type is Omitted:
            return {"omitted": value.name}
        raise NotDataError(getattr(value, "__name__", value_type.__name__))

    def _encode_items(self, items: Iterable[Any], name: str) -> list[Any]:
        return [self.encode_value(item, f"{name}.{index}") for index, item in enumerate(items)]


class Decoder:
    """The inverse of `Encoder`. It removes each array that it uses from `arrays`."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self.arrays = arrays

    def decode_value(self, data: Any) -> Any:
        """Return the value whose JSON is `data`."""
        if isinstance(data, list):
            return [self.decode_value(item) for item in data]
        if not isinstance(data, dict):
            return data
        ((tag, content),) = data.items()
        return self.decode_tagged(tag, content)

    def decode_tagged(self, tag: str, content: Any) -> Any:
        """Return the value whose JSON is {tag: content}."""
        match tag, self.decode_value(content):
            case "array" | "scalar", str(name):
                if name not in self.arrays:
                    raise ValueError(f"the array {name!r} is missing")
                array = self.arrays.pop(name)
                return array if tag == "array" else array.reshape(())[()]
            case "tuple", list(items):
                return tuple(items)
            case "dict", list(pairs):
                return dict(pairs)
            case "objects", [list(shape), list(items)]:
                return np.fromiter(items, object, len(items)).reshape(shape)
            case "fraction", [int(numerator), int(denominator)]:
                return Fraction(numerator, denominator)
            case "interval", [left, right, str(closed)]:
                return pd.Interval(left, right, closed)
            case "period", [int(ordinal), str(frequency)]:
                return pd.Period(ordinal=ordinal, freq=frequency)
            case _, str(text) if tag in TEXT_CODECS:
                return TEXT_CODECS[tag][2](text)
            # NumPy reads the key at this index without checking it.
            case "mt19937", [key, int(index), *gaussian] if 0 <= index <= len(key) == 624:
                generator = np.random.RandomState(0)
                generator.set_state(("MT19937", key, index, *gaussian))  # type: ignore[arg-type]
                return generator
            case "splitter", [str(name), dict(arguments)] if name in SPLITTERS:
                return SPLITTERS[name](**arguments)
            case "omitted", str(name):
                return Omitted(name)
        raise ValueError(f"it has an unknown or malformed value tagged {tag!r}")
