"""A file that is damaged, inconsistent or too new raises ValueError, quickly."""

import io
import json
import pickle
import re
import struct
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from saved_models import MODELS, compute_outputs, create_query, get_fitted

from lssvm_fast import load, save

FORMAT_PAGE = Path(__file__).resolve().parents[2] / "docs" / "model-format.md"


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    for name in MODELS:
        save(get_fitted(name), directory / name)
    return directory


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bad.npz"


def unpack_archive(file):
    with np.load(file) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("manifest").tobytes()), arrays


def pack_archive(path, manifest, arrays, write=np.savez):
    write(path, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)


def assert_refused(path, cause=""):
    with pytest.raises(ValueError, match=f"(?s)Cannot load a model from .*{cause}"):
        load(path)


def test_every_field_is_documented(model_directory):
    documented = set(re.findall(r"`([\w.*]+)`", FORMAT_PAGE.read_text(encoding="utf-8")))

    def is_documented(field):
        prefix, _, name = field.partition(".")
        is_listed = name in documented or prefix == "auto"  # the page refers to auto_fields.py
        return field in documented or (f"{prefix}.*" in documented and is_listed)

    manifests = [unpack_archive(model_directory / name)[0] for name in MODELS]
    fields = {field for manifest in manifests for field in manifest["fields"]}
    assert [field for field in sorted(fields) if not is_documented(field)] == []


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps({})], ids=len)
def test_other_file_types(content, path):
    path.write_bytes(content)
    assert_refused(path, "not a zip file")


def test_other_archives(model_directory, path):
    np.savez(path, weights=np.ones(3))
    assert_refused(path, "no manifest")
    pack_archive(path, *unpack_archive(model_directory / "regressor"), np.savez_compressed)
    assert_refused(path, "compressed")


def test_truncated_files(model_directory, path):
    content = (model_directory / "regressor").read_bytes()
    for length in [*range(0, len(content), 97), len(content) - 1]:
        path.write_bytes(content[:length])
        assert_refused(path)


def test_a_changed_byte_is_detected_or_harmless(model_directory, path):
    content, original = (
        (model_directory / "classifier_ovo").read_bytes(),
        load(model_directory / "classifier_ovo"),
    )
    expected, detected_count = compute_outputs(original, create_query(original)), 0
    offsets = range(0, len(content), 29)
    for offset in offsets:
        changed = bytearray(content)
        changed[offset] ^= 1 << offset % 8
        path.write_bytes(changed)
        try:
            loaded = load(path)
        except ValueError:
            detected_count += 1
        else:  # a ZIP header's date, or the like
            assert compute_outputs(loaded, create_query(original)) == expected
    assert detected_count > 0.8 * len(offsets)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "format 3.*upgrade"),
        ({"version": "1"}, "version"),
        ({"format": "other"}, "format"),
        ({"estimator": "pathlib.Path"}, "not one of .*, LSSVMClassifier,"),
        ({"estimator": "LSSVMClassifier"}, "classes"),
        ({"extra": 1}, "does not know.*extra"),
        ({"parameters": {"C": {"pickle": "00"}}}, "tagged 'pickle'"),
        ({"parameters": {"C": {"splitter": ["GridSearchCV", {"dict": []}]}}}, "tagged 'splitter'"),
        ({"parameters": {"C": {"mt19937": [[0] * 624, 625, 0, 0.0]}}}, "tagged 'mt19937'"),
        ({"parameters": {"C": {"objects": [[10**6, 10**6], [1]]}}}, "shape"),
        ({"parameters": {"C": {"array": "absent"}}}, "'absent' is missing"),
    ],
)
def test_a_changed_manifest(change, cause, model_directory, path):
    manifest, arrays = unpack_archive(model_directory / "regressor")
    pack_archive(path, manifest | change, arrays)
    assert_refused(path, cause)


@pytest.mark.parametrize(
    ("name", "value"), [("memory", "cache"), ("steps", []), ("steps", [["model", 1]])]
)
def test_an_invalid_pipeline(name, value, model_directory, path):
    manifest, arrays = unpack_archive(model_directory / "pipeline")
    manifest["parameters"][name] = value
    pack_archive(path, manifest, arrays)
    assert_refused(path, f"field '{name}'")


def test_pickled_members_are_not_run(model_directory, path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (path.with_name("ran"),)

    manifest, arrays = unpack_archive(model_directory / "regressor")
    pack_archive(path, manifest, arrays | {"gamma": np.array([Marker()])})
    assert_refused(path, "not plain data")
    assert not path.with_name("ran").exists()


@pytest.mark.parametrize("falsified", ["array header", "array header and directory"])
def test_huge_claimed_sizes_take_no_memory(falsified, path):
    header = io.BytesIO()
    claim = {"descr": "|u1", "fortran_order": False, "shape": (2**31,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.npy", header.getvalue())
    if "directory" in falsified:
        content, size = bytearray(path.read_bytes()), 2**31 + header.tell()
        struct.pack_into("<II", content, content.index(b"PK\1\2") + 20, size, size)
        path.write_bytes(content)
    tracemalloc.start()
    try:
        assert_refused(path, "claim")
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "field", "change"),
    [
        ("regressor", "expansion.coef", lambda a: a[:-1]),
        ("regressor", "expansion.coef", lambda a: a * np.nan),
        ("regressor", "expansion.centres", lambda a: a[:, :-1]),
        ("regressor", "expansion.centres", lambda a: a.astype(np.float16)),
        ("regressor", "kernel.gamma", np.negative),
        ("classifier_precomputed", "expansion.support", lambda a: a + 1),
        ("classifier_precomputed", "expansion.support", lambda a: a - 1),
        ("classifier_precomputed", "classes", np.zeros_like),
        ("classifier_sparse", "centres.columns", lambda a: a + 480),
        ("classifier_sparse", "centres.columns", np.flip),
        ("classifier_sparse", "centres.starts", lambda a: np.r_[0, 10**6, a[2:]]),
        ("classifier_code_matrix", "coding.matrix", lambda a: 2 * a),
    ],
)
def test_inconsistent_arrays_are_named(name, field, change, model_directory, path):
    manifest, arrays = unpack_archive(model_directory / name)
    pack_archive(path, manifest, arrays | {field: change(arrays[field])})
    assert_refused(path, f"field '{field}'")


def test_arrays_of_the_other_byte_order_load(model_directory, path):
    manifest, arrays = unpack_archive(model_directory / "classifier_ovo")
    pack_archive(path, manifest, {k: a.astype(a.dtype.newbyteorder()) for k, a in arrays.items()})
    original = load(model_directory / "classifier_ovo")
    assert compute_outputs(load(path), create_query(original)) == compute_outputs(
        original, create_query(original)
    )
