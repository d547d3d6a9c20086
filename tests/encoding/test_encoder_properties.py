"""Invariants of the encoder on seeded random tables with any mix of dtypes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks

from lssvm_fast import TableEncoder, load, save


def draw_levels(rng, row_count):
    return np.char.add("level ", rng.geometric(rng.uniform(0.05, 0.6), row_count).astype(str))


def draw_dates(rng, row_count):
    return pd.to_datetime(rng.integers(0, 10 ** rng.integers(4, 9), row_count) + 10**9, unit="s")


GENERATORS = [
    lambda rng, n: pd.Series(rng.normal(size=n)),
    lambda rng, n: pd.Series(rng.normal(size=n), dtype="float32"),
    lambda rng, n: pd.Series(rng.integers(0, 9, n), dtype="Int8"),
    lambda rng, n: pd.Series(rng.integers(0, 9, n), dtype="int64[pyarrow]"),
    lambda rng, n: pd.Series(rng.random(n) < 0.5, dtype="boolean"),
    lambda rng, n: pd.Series(rng.normal(size=n).astype(str)),
    lambda rng, n: pd.Series(draw_levels(rng, n)),
    lambda rng, n: pd.Series(draw_levels(rng, n), dtype=object),
    lambda rng, n: pd.Series(draw_levels(rng, n), dtype="category"),
    lambda rng, n: pd.Series(rng.choice(["yes", "no"], n), dtype="string[python]"),
    lambda rng, n: pd.Series([f"id{index}" for index in rng.integers(10**9, size=n)]),
    lambda rng, n: pd.Series(draw_dates(rng, n)),
    lambda rng, n: pd.Series(draw_dates(rng, n).tz_localize("UTC").tz_convert("Asia/Tokyo")),
    lambda rng, n: pd.Series(draw_dates(rng, n).astype(str)),
    lambda rng, n: pd.Series(pd.to_timedelta(rng.integers(0, 10**6, n), unit="ms")),
]


@pytest.fixture(params=range(20))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def tables(rng):
    """Return training rows, and query rows with unseen levels and new missing values."""
    row_count = rng.choice([12, 90, 1010], p=[0.3, 0.5, 0.2])
    columns = {"first": pd.Series(rng.normal(size=2 * row_count))}
    for index, generator in enumerate(rng.choice(GENERATORS, rng.integers(1, 8))):
        missing_rates = np.repeat([rng.choice([0, 0.2]), 0.2], row_count)
        is_missing = rng.random(2 * row_count) < missing_rates
        columns[f"column{index}"] = generator(rng, 2 * row_count).mask(is_missing)
    frame = pd.DataFrame(columns)
    return frame[:row_count], frame[row_count:]


def assert_same_encoding(encoder, expected_encoder, query):
    assert_array_equal(encoder.get_feature_names_out(), expected_encoder.get_feature_names_out())
    assert_allclose(encoder.transform(query), expected_encoder.transform(query), 1e-12, 1e-14)


def test_output_is_finite_named_and_independent_of_the_batch(tables):
    train, query = tables
    original = train.copy()
    encoder = TableEncoder()
    assert_array_equal(encoder.fit_transform(train), encoder.transform(train))
    pd.testing.assert_frame_equal(train, original)
    encoded = encoder.transform(query)
    assert np.isfinite(encoded).all()
    assert encoded.shape == (len(query), len(set(encoder.get_feature_names_out())))
    assert_array_equal(
        np.vstack([encoder.transform(query[i : i + 1]) for i in range(5)]), encoded[:5]
    )


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_library_does_not_matter(tables):
    train, query = tables
    encoder = TableEncoder().fit(train)
    expected = encoder.transform(query)
    for convert in (
        pl.from_pandas,
        lambda frame: pa.concat_tables(
            [pa.table(frame[:5]), pa.table(frame)[5:]], promote_options="default"
        ),
        lambda frame: frame.to_numpy(object),
        lambda frame: frame.to_numpy(object).tolist(),
    ):
        assert_array_equal(encoder.transform(convert(query)), expected)
        assert_array_equal(encoder.transform(convert(query)[:3]), expected[:3])
        other = TableEncoder().fit(convert(train))
        assert_allclose(other.transform(convert(query)), expected, 1e-12, 1e-14)


def test_order_of_rows_and_levels_does_not_matter(tables, rng):
    train, query = tables
    shuffled = train.iloc[rng.permutation(len(train))].copy()
    for name in shuffled.select_dtypes("category"):
        levels = [*rng.permutation(shuffled[name].cat.categories), "unused"]
        shuffled[name] = shuffled[name].cat.set_categories(levels, ordered=True)
    assert_same_encoding(TableEncoder().fit(shuffled), TableEncoder().fit(train), query)


def test_whole_weights_drop_and_repeat_rows(tables, rng):
    train, query = tables
    counts = rng.integers(0, 4, len(train))
    repeated = train.iloc[np.repeat(np.arange(len(train)), counts)]
    weighted = TableEncoder().fit(train, sample_weight=counts)
    assert_same_encoding(weighted, TableEncoder().fit(repeated), query)


def test_small_uniform_weights_change_nothing(tables):
    train, query = tables
    weighted = TableEncoder().fit(train, sample_weight=1 / len(train))
    assert_same_encoding(weighted, TableEncoder().fit(train), query)


def test_saved_and_pickled_encoders_are_the_same(tables, tmp_path):
    train, query = tables
    encoder = TableEncoder().fit(train)
    save(encoder, tmp_path / "encoder.npz")
    assert_same_encoding(load(tmp_path / "encoder.npz"), encoder, query)
    assert_same_encoding(pickle.loads(pickle.dumps(encoder)), encoder, query)


@pytest.mark.parametrize("row_count", [101, 70_001])
def test_result_equals_scikit_learns_imputer_and_one_hot_encoder(row_count):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(row_count, 2))
    numbers[:10] = np.nan  # leaves an odd count, whose median is one of the values
    words = rng.choice(list("abcd"), (row_count, 2))
    imputed = SimpleImputer(strategy="median", add_indicator=True).fit_transform(numbers)
    indicators = OneHotEncoder(sparse_output=False).fit_transform(words)
    frame = pd.concat([pd.DataFrame(numbers), pd.DataFrame(words)], axis=1, ignore_index=True)
    expected = np.hstack([imputed[:, [0, 2, 1, 3]], indicators])
    assert_array_equal(TableEncoder().fit_transform(frame), expected)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_scikit_learn_name_and_output_check(check):
    check("TableEncoder", TableEncoder())


@estimator_checks.parametrize_with_checks([TableEncoder()])
def test_scikit_learn_check(estimator, check):
    check(estimator)
