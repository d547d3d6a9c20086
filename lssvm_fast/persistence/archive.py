"""The container: an uncompressed .npz archive, whose member "manifest" holds JSON."""

import json
import math
import os
import secrets
import shutil
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from .._typing import Array

# Booleans, numbers, dates, durations and fixed-width text: nothing that needs pickle.
PLAIN_KINDS = "biufMmSU"


def write_archive(path: Path, manifest: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Replace the file at `path` atomically."""
    target = path.resolve()  # a link keeps pointing at the model
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is a directory or a device; give the path of a file.")
    text = json.dumps(manifest, allow_nan=False, indent=1).encode()
    members: dict[str, Any] = {"manifest": np.frombuffer(text, np.uint8), **arrays}
    temporary_path = target.with_name(f".{target.name[:40]}.{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_archive(file: IO[bytes]) -> tuple[Any, dict[str, Array]]:
    """Return the manifest and the other arrays, which take no more memory than the file's size."""
    file_size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if "manifest.npy" not in archive.namelist():
            raise ValueError("it has no manifest, so `save` did not write it")
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it has been compressed")
        if sum(member.file_size for member in members) > file_size:
            raise ValueError("its members claim more bytes than it has")
        arrays = {
            member.filename.removesuffix(".npy"): _read_array(archive, member) for member in members
        }
    return json.loads(arrays.pop("manifest").tobytes()), arrays


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        if npy.read_magic(stream) != (1, 0):
            raise ValueError(f"{member.filename} is not a version 1.0 array")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in PLAIN_KINDS or not dtype.itemsize:
            raise ValueError(f"{member.filename} holds {dtype}, which is not plain data")
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} claims the shape {shape}, against its size")
    with archive.open(member) as stream:  # reading to the end verifies the checksum
        array = npy.read_array(stream, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
