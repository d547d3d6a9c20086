"""`save` and `load`, and the manifest that they share."""

import os
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .._typing import Array
from .archive import read_archive, write_archive
from .documents import DocumentDecoder, DocumentEncoder, find_file_schema, reject_unknown
from .record import VERSION, Record, require_known_version
from .registry import get_schemas

FORMAT = "lssvm_fast"


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file that holds no code, and that later releases can open.

    The file is replaced atomically. It has every parameter and fitted attribute,
    among them a kernel model's support vectors, which are rows of the training data.

    Parameters
    ----------
    estimator : estimator
        A fitted estimator of this package, or a `Pipeline` whose steps all are.
    path : str or path-like
        The file, by convention ending in ".npz". No suffix is added.

    Warns
    -----
    UserWarning
        If a parameter is code, such as a function passed as `scoring`. The loaded model
        predicts the same, but refuses to `fit` again until that parameter is set.

    Examples
    --------
    >>> from lssvm_fast import LSSVMClassifier
    >>> save(LSSVMClassifier().fit([[0], [1]], ["no", "yes"]), "model.npz")
    >>> load("model.npz").predict([[0.9]]).tolist()
    ['yes']
    """
    class_name = type(estimator).__name__
    if find_file_schema(estimator) is None:
        raise TypeError(
            f"save takes one of {', '.join(get_schemas())} or a Pipeline of them, not this "
            f"{class_name}. For a subclass or another library's estimator, use joblib.dump."
        )
    check_is_fitted(estimator)
    encoder = DocumentEncoder()
    manifest = {"format": FORMAT, "version": VERSION, **encoder.encode_estimator(estimator)}
    encoder.warn_of_omissions()
    try:
        _decode_manifest(manifest, dict(encoder.arrays))
    except ValueError as error:
        raise ValueError(
            f"This {class_name} was not saved, as it would not load: {error}."
        ) from error
    write_archive(Path(path), manifest, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    estimator
        Fitted, with the same parameters, attributes and predictions.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged or inconsistent, or is in a newer format.
    """
    with Path(path).open("rb") as file:
        try:
            return _decode_manifest(*read_archive(file))
        except ImportError, MemoryError:
            raise
        except (
            Exception
        ) as error:  # the ZIP, array and JSON parsers each have their own error types
            raise ValueError(f"Cannot load a model from {path}: {error}.") from error


def _decode_manifest(manifest: Any, arrays: dict[str, Array]) -> Any:
    header = Record(manifest)
    header.take_choice("format", [FORMAT])
    version = header.take_integer("version", minimum=1)
    require_known_version(version)
    estimator = DocumentDecoder(arrays, version).decode_estimator(header)
    reject_unknown(list(arrays))
    return estimator
