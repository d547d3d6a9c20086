"""Data as users hold it gives every estimator the result of clean data, or a clear error."""

import enum
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor

from lssvm_fast import (
    LSSVMClassifier,
    LSSVMClassifierCV,
    LSSVMRegressor,
    LSSVMRegressorCV,
    PolarizationSelector,
)
from lssvm_fast.inputs.targets import as_labels

ESTIMATORS = {
    "classifier": LSSVMClassifier(),
    "linear classifier": LSSVMClassifier(kernel="linear"),
    "landmark classifier": LSSVMClassifier(n_landmarks=20),
    "regressor": LSSVMRegressor(),
    "linear regressor": LSSVMRegressor(kernel="linear"),
    "tuned classifier": LSSVMClassifierCV(),
    "tuned regressor": LSSVMRegressorCV(),
    "selector": PolarizationSelector(2),
}
TAKE_LABELS = [name for name in ESTIMATORS if "regressor" not in name]
SCALE_FREE = [name for name in ESTIMATORS if "linear" not in name]

# Small whole numbers, which every type holds exactly; the last column is a flag.
RNG = np.random.default_rng(0)
X = np.column_stack([RNG.integers(0, 100, (90, 3)), RNG.integers(0, 2, 90)]).astype(float)
VALUES = X[:, 1] / 30 + np.sin(X[:, 2] / 20) + RNG.normal(0, 0.1, 90)
CODES = VALUES.argsort().argsort() // 30
COLUMNS = ["age", "size", "price", "flag"]
FRAME = pd.DataFrame(X, columns=COLUMNS)


@pytest.fixture(params=ESTIMATORS)
def name(request):
    return request.param


def get_target(name):
    return VALUES if "regressor" in name else CODES


def fit_estimator(name, table=X, y=None, **arguments):
    return clone(ESTIMATORS[name]).fit(table, get_target(name) if y is None else y, **arguments)


@cache
def fit_clean_data(name):
    return fit_estimator(name)


def compute_outputs(estimator, table=X):
    if is_regressor(estimator):
        return estimator.predict(table)
    if is_classifier(estimator):
        return estimator.decision_function(table)
    return np.concatenate([estimator.ranking_, estimator.scores_ / estimator.scores_.max()])


def apply_estimator(estimator, table):
    return getattr(estimator, "predict", getattr(estimator, "transform", None))(table)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def copy_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def create_memory_map(array, directory):
    np.save(path := directory / f"{array.ndim}.npy", array)
    return np.load(path, mmap_mode="r")


def copy_unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    moved[...] = array
    return moved


LAYOUTS = {
    "read-only": copy_read_only,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "backwards": lambda a: np.flip(np.flip(a).copy()),
    "Fortran": np.asfortranarray,
    "unaligned": copy_unaligned,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "record field": lambda a: np.rec.fromarrays([a.astype(np.int8), a]).f1,
    "objects": lambda a: a.astype(object),
    "masked": np.ma.masked_invalid,
    "list": np.ndarray.tolist,
}

TABLES = {
    **{kind: X.astype(kind) for kind in ("float16", "float32", "longdouble", "uint8", "int64")},
    "tuples": [tuple(row) for row in X],
    "pandas": FRAME,
    "pandas, numbered": pd.DataFrame(X, index=np.arange(90)[::-1]),
    "pandas, mixed": FRAME.astype({"age": "int8", "size": "float32", "flag": bool}),
    "pandas, nullable": FRAME.astype({"age": "Int64", "size": "Float32", "flag": "boolean"}),
    "pandas, numbers as text": FRAME.astype({"age": str, "flag": "category"}),
    "pandas, sparse": FRAME.astype(pd.SparseDtype(float, 0)),
    "polars": pl.DataFrame(X, COLUMNS).cast({"age": pl.UInt8, "flag": pl.Boolean}),
    "CSR": sparse.csr_matrix(X),
    "COO": sparse.coo_array(X.astype(int)),
}


def convert_to_dense(table):
    return np.asarray(table.toarray() if sparse.issparse(table) else table, float)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout_gives_the_same_result_and_is_not_changed(name, layout):
    originals = X, get_target(name), np.ones(90)
    table, y, weights = given = [LAYOUTS[layout](array.copy()) for array in originals]
    assert_same(
        compute_outputs(fit_estimator(name, table, y, sample_weight=weights), table),
        compute_outputs(fit_clean_data(name)),
    )
    for array, original in zip(given, originals, strict=True):
        np.testing.assert_array_equal(array, original)


def test_memory_mapped_files_give_the_same_result(name, tmp_path):
    table, y = create_memory_map(X, tmp_path), create_memory_map(get_target(name), tmp_path)
    assert_same(
        compute_outputs(fit_estimator(name, table, y), table), compute_outputs(fit_clean_data(name))
    )


@pytest.mark.parametrize("kind", TABLES)
def test_any_kind_of_table_gives_the_same_result_and_is_not_changed(name, kind):
    estimator = fit_estimator(name, table := TABLES[kind])
    assert_same(compute_outputs(estimator, table), compute_outputs(fit_clean_data(name)))
    assert_same(
        convert_to_dense(apply_estimator(estimator, table)),
        apply_estimator(fit_clean_data(name), X),
    )
    np.testing.assert_array_equal(convert_to_dense(table), X)


def test_the_model_does_not_change_with_the_arrays_that_it_was_given(name):
    table, y, weights = X.copy(), get_target(name).copy(), np.ones(90)
    estimator = fit_estimator(name, table, y, sample_weight=weights)
    table[:], y[:], weights[:] = 0, 0, 0
    assert_same(compute_outputs(estimator), compute_outputs(fit_clean_data(name)))


WORDS = np.array(["ant", "bee", "cat"])[CODES]
LABELS = {
    "text": WORDS,
    "list of text": WORDS.tolist(),
    "bytes": WORDS.astype("S"),
    "pandas text": pd.Series(WORDS, dtype="string"),
    "categorical": pd.Series(pd.Categorical(WORDS, ["unused", "cat", "bee", "ant"])),
    "nullable": pd.Series(10 * CODES - 5, dtype="Int64"),
    "whole floats": CODES - 1.0,
    "64-bit identifiers": [[1, 2**63, 2**63 + 1][code] for code in CODES],
    "tuples": pd.Series([(0, code) for code in CODES.tolist()]),
    "bins": pd.cut(CODES, [-1, 0, 1, 2]),
    "dates": np.datetime64("2024-01-01") + CODES.astype("timedelta64[D]"),
    "polars text": pl.Series(WORDS),
    "polars categorical": pl.Series(WORDS, dtype=pl.Categorical),
    "booleans": CODES > 0,
    "nullable booleans": pd.Series(CODES > 0, dtype="boolean"),
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("name", TAKE_LABELS)
def test_labels_of_any_kind_come_back_as_they_were(name, kind):
    codes = np.minimum(CODES, 1) if "booleans" in kind else CODES
    estimator, expected = fit_estimator(name, y=LABELS[kind]), fit_estimator(name, y=codes)
    assert_same(compute_outputs(estimator), compute_outputs(expected))
    if is_classifier(estimator):
        label = dict(zip(codes, LABELS[kind], strict=True))
        assert list(estimator.predict(X)) == [label[code] for code in expected.predict(X)]


@pytest.mark.parametrize("kind", ["categorical", "nullable", "nullable booleans", "polars text"])
@pytest.mark.parametrize("name", [name for name in TAKE_LABELS if name != "selector"])
def test_labels_in_a_frames_own_types_are_scored(name, kind):
    estimator, y = fit_estimator(name, y=LABELS[kind]), LABELS[kind]
    hits = [found == expected for found, expected in zip(estimator.predict(X), y, strict=True)]
    assert estimator.score(X, y) == pytest.approx(np.mean(hits))


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([None, *WORDS[1:]], "missing label"),
        ([np.nan, *WORDS[1:]], "missing label"),
        (pd.Series([None, *WORDS[1:]], dtype="category"), "missing label"),
        (pd.Series([None, *CODES[1:]], dtype="Int64"), "NaN"),
        (np.array(["NaT", *LABELS["dates"][1:]], "datetime64[D]"), "NaN"),
        ([1, *WORDS[1:]], "mixes text"),
        (list(enum.Enum("Animal", "ant bee cat")) * 30, "no order"),
        (CODES[1:], "inconsistent numbers of samples"),
        (np.zeros(90, int), "one class"),
    ],
)
@pytest.mark.parametrize("name", TAKE_LABELS)
def test_bad_labels_are_refused_by_cause(name, y, cause):
    with pytest.raises(ValueError, match=cause):
        fit_estimator(name, y=y)


@pytest.mark.parametrize("common", [[0, 9], [1, 2, 5], [-1, 0, 99]])
@pytest.mark.parametrize("dtype", ["int8", "int64", "float32", "U3"])
def test_a_rare_label_in_a_long_column_is_found(common, dtype):
    y = np.random.default_rng(0).choice(common, 5000)
    y[1] = 7
    for labels in y.astype(dtype), y[2:].astype(dtype):
        classes, codes = as_labels(labels, len(labels))
        np.testing.assert_array_equal(classes, np.unique(labels), strict=True)
        np.testing.assert_array_equal(classes[codes], labels)


@pytest.mark.parametrize("name", TAKE_LABELS)
def test_identifiers_are_not_taken_for_classes(name):
    with pytest.raises(ValueError, match="47,000 distinct labels"):
        fit_estimator(name, np.arange(94_000.0).reshape(-1, 2), np.arange(47_000).astype(str))


@pytest.mark.parametrize("name", TAKE_LABELS)
def test_a_class_of_one_row_is_kept(name):
    estimator = fit_estimator(name, y=np.append(CODES[:-1], 7))
    if is_classifier(estimator):
        assert estimator.classes_.tolist() == [0, 1, 2, 7]
        assert np.mean(estimator.predict(X) == CODES) > 0.7
    else:
        assert estimator.get_support(indices=True).tolist() == [1, 2]


def test_one_row_is_its_own_mean_or_too_few(name):
    if "regressor" in name and "tuned" not in name:
        assert_same(fit_estimator(name, X[:1], VALUES[:1]).predict(X), np.full(90, VALUES[0]))
    else:
        with pytest.raises(ValueError, match=r"n_samples = 1|1 sample"):
            fit_estimator(name, X[:1], get_target(name)[:1])


def replace_element(value, library=pd):
    columns = {column: FRAME[column].tolist() for column in COLUMNS}
    columns["size"][5] = value
    return library.DataFrame(columns)


BAD_TABLES = {
    "infinity": (replace_element(-np.inf), "infinity in column 'size', row 5"),
    "infinity in polars": (replace_element(np.inf, pl), "infinity in column 'size', row 5"),
    "stray word": (replace_element("broken"), "'broken' in column 'size', row 5"),
    "decimal comma": (replace_element("1,5"), "'1,5' in column 'size', row 5"),
}


@pytest.mark.parametrize("kind", BAD_TABLES)
def test_a_bad_element_is_named_and_the_model_survives(name, kind):
    table, cause = BAD_TABLES[kind]
    estimator = fit_estimator(name, FRAME)
    with pytest.raises(ValueError, match=cause):
        estimator.fit(table, get_target(name))
    with pytest.raises(ValueError, match=cause):
        apply_estimator(estimator, table)
    assert_same(compute_outputs(estimator, FRAME), compute_outputs(fit_clean_data(name)))


@pytest.mark.parametrize("kind", ["pandas", "pandas, numbered", "polars"])
def test_reordered_columns_are_refused(name, kind):
    table = TABLES[kind]
    with pytest.raises(ValueError, match="same order"):
        apply_estimator(fit_estimator(name, table), table[table.columns[::-1]])


def test_a_missing_column_is_refused(name):
    with pytest.raises(ValueError, match="3 features"):
        apply_estimator(fit_clean_data(name), X[:, 1:])


def test_sparse_indices_counted_from_one_are_refused(name):
    table = sparse.csr_array(X)
    table.indices += 1
    with pytest.raises(ValueError, match=r"not a valid sparse matrix.*< 4"):
        fit_estimator(name, table)


def test_whole_weights_drop_and_repeat_rows(name):
    counts = np.arange(90) % 4
    weighted = fit_estimator(name, np.where(counts[:, None], X, 1e9), sample_weight=counts)
    repeated = fit_estimator(name, X.repeat(counts, axis=0), get_target(name).repeat(counts))
    assert_same(compute_outputs(weighted), compute_outputs(repeated))


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.zeros(90), "zero for every row"),
        (np.append(np.ones(89), -1), "negative in row 89"),
        (np.append(np.ones(89), np.nan), "NaN"),
        (pd.Series([None] + [1] * 89, dtype="Int64"), "NaN|only numbers"),
        (["?"] * 90, "only numbers"),
        (np.ones(89), "shape"),
    ],
)
def test_bad_weights_are_refused_by_cause(name, weights, cause):
    with pytest.raises(ValueError, match=f"sample_weight.*({cause})"):
        fit_estimator(name, sample_weight=weights)


@pytest.mark.parametrize("name", SCALE_FREE)
def test_units_do_not_matter(name):
    table = X * [5000, 0.001, 1, 1e-9] + [0, 0, 1.7e9, 0]
    assert_same(
        compute_outputs(fit_estimator(name, table), table), compute_outputs(fit_clean_data(name))
    )


@pytest.mark.parametrize(("factor", "shift"), [(1, 1000), (1e6, 0), (1e-9, 0)])
@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "classifier" not in name])
def test_results_follow_the_units_of_the_target(name, factor, shift):
    found = compute_outputs(fit_estimator(name, y=factor * VALUES + shift))
    assert_same(
        found if name == "selector" else (found - shift) / factor,
        compute_outputs(fit_estimator(name, y=VALUES)),
    )
