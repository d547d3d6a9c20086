"""A file with damaged fields either raises ValueError or loads a model that can predict.

The damage is applied to the manifest and arrays, behind the archive's checksums. It reaches every
field of every model in saved_models, including those of nested estimators.
"""

import json
import random
import warnings

import numpy as np
import pytest
from saved_models import MODELS, QUERY, compute_outputs, create_query, get_fitted

from lssvm_fast import load, save
from lssvm_fast.persistence import files
from lssvm_fast.persistence.archive import read_archive

DELETE = object()
REPLACEMENTS = (DELETE, -1, 0, 10**12, 0.5, "?", [], None, True, False)
MAX_SINGLE_DAMAGES = 400
COMBINED_DAMAGE_COUNT = 20


def iterate_field_paths(node, path=()):
    """Yield the keys that lead to each value inside a "fields" section."""
    if "fields" in path[:-1] and "parameters" not in path[-2:]:
        yield path
    if isinstance(node, dict | list):
        keys = node if isinstance(node, dict) else sorted({0, len(node) - 1})[: len(node)]
        for key in keys:
            if key != "parameters" or "fields" not in path:
                yield from iterate_field_paths(node[key], (*path, key))


def iterate_damaged_arrays(array):
    yield from (array[None], array.astype("S9"), np.zeros_like(array))
    if array.ndim:
        yield from (array[:-1], array[..., :-1], array[:0], np.concatenate([array, array]))
    if array.dtype.kind == "i":
        yield from (array.astype(np.int64) + 10**9, array + 1, -1 - array, np.flip(array))
    if array.dtype.kind == "f":
        yield from (array * np.nan, array.astype(np.float32))


def list_damages(manifest, arrays):
    """List (target, replacement) pairs. A target is an array's name or a path in the manifest."""
    damages = [(path, value) for path in iterate_field_paths(manifest) for value in REPLACEMENTS]
    for name, array in arrays.items():
        if "parameters." not in name or ".estimator" in name or "steps" in name:
            damages += [(name, damaged) for damaged in iterate_damaged_arrays(array)]
    return damages


def apply_damages(manifest, arrays, damages):
    manifest, arrays = json.loads(json.dumps(manifest)), dict(arrays)
    for target, replacement in damages:
        if isinstance(target, str):
            arrays[target] = replacement
            continue
        parent = manifest
        for key in target[:-1]:
            parent = parent[key]
        if replacement is DELETE:
            del parent[target[-1]]
        else:
            parent[target[-1]] = replacement
    # Arrays that nothing refers to any more would be refused for that alone.
    text = json.dumps(manifest)
    return manifest, {name: array for name, array in arrays.items() if json.dumps(name) in text}


@pytest.mark.parametrize("name", MODELS)
def test_whatever_loads_can_predict(name, tmp_path, monkeypatch):
    original = get_fitted(name)
    query = create_query(original)
    save(original, path := tmp_path / "model.npz")
    with path.open("rb") as file:
        manifest, arrays = read_archive(file)
    rng = random.Random(name)
    damages = list_damages(manifest, arrays)
    array_damages = [damage for damage in damages if isinstance(damage[0], str)]
    cases = [[damage] for damage in rng.sample(damages, min(len(damages), MAX_SINGLE_DAMAGES))]
    cases += [[*rng.sample(array_damages, 2)] for _ in range(COMBINED_DAMAGE_COUNT)]

    loaded_count = 0
    for case in cases:
        contents = apply_damages(manifest, arrays, case)
        monkeypatch.setattr(files, "read_archive", lambda file, contents=contents: contents)
        try:
            loaded = load(path)
        except ValueError:
            continue
        loaded_count += 1
        try:
            check_predictions(loaded, query, original)
        except Exception as error:
            error.add_note(f"damage: {case}")
            raise
    assert 0 < loaded_count < len(cases) / 2


def check_predictions(loaded, query, original):
    """Require outputs for every row, unless columns were renamed or optional fields removed."""
    with warnings.catch_warnings(action="ignore"):
        try:
            outputs = compute_outputs(loaded, query)
        except ValueError as error:
            is_renamed = list_column_names(loaded) != list_column_names(original)
            if not (is_renamed or "Fit the estimator again" in str(error)):
                raise
            return
    assert outputs
    row_count = len(QUERY if query is None else query)
    for method, values in outputs.items():
        assert row_count in np.shape(values), method


def list_column_names(estimator):
    return list(getattr(estimator, "feature_names_in_", ()))
