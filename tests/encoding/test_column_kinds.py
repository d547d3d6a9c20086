"""How each kind of raw column is read, and which columns are refused."""

import io
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lssvm_fast import TableEncoder

ROW_COUNT = 60
NUMBERS = np.arange(ROW_COUNT) * 1.25 + 0.5
NUMBER_TEXTS = [str(number) for number in NUMBERS]
DATES = [date(2021, 1, 1) + timedelta(17 * index) for index in range(ROW_COUNT)]


def create_frame(values, **options):
    return pd.DataFrame({"x": pd.Series(values, **options), "anchor": 1.0})


def fit_column(values, **options):
    return TableEncoder().fit(create_frame(values, **options))


def encode_column(encoder, values, **options):
    return encoder.transform(create_frame(values, **options))[:, :-1]


def list_names(encoder):
    return encoder.get_feature_names_out().tolist()[:-1]


def test_small_table_has_the_documented_encoding():
    X = pd.DataFrame(
        {
            "age": [30, None, 50, 1000],
            "city": ["Oslo", " Rome ", "Rome", None],
            "paid": ["yes", "no", "no", "yes"],
            "flag": [True, False, True, True],
        }
    )
    encoder = TableEncoder().set_output(transform="pandas")
    expected = pd.DataFrame(
        {
            "age": [30, 50, 50, 1000],
            "age_missing": [0, 1, 0, 0],
            "city_missing": [0, 0, 0, 1],
            "city_Oslo": [1, 0, 0, 0],
            "city_Rome": [0, 1, 1, 0],
            "paid_yes": [1, 0, 0, 1],
            "flag": [1, 0, 1, 1],
        },
        dtype=float,
    )
    pd.testing.assert_frame_equal(encoder.fit_transform(X), expected)
    assert encoder.output_columns_.tolist() == [0, 0, 1, 1, 1, 2, 3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_complete_numeric_table_is_not_copied(dtype):
    X = NUMBERS.reshape(-1, 3).astype(dtype)
    assert TableEncoder().fit_transform(X) is X
    assert TableEncoder().fit(X).transform(X) is X
    frame = pd.DataFrame(X)
    assert np.shares_memory(TableEncoder().fit_transform(frame), frame.to_numpy())


@pytest.mark.parametrize("marker", ["", " ", "?", "NA", "n/a", "#N/A", "null", None, pd.NA, np.nan])
def test_numbers_as_text_equal_numbers(marker):
    texts = [marker, *(f" {text}" for text in NUMBER_TEXTS[1:])]
    numbers = [np.nan, *NUMBERS[1:]]
    assert_array_equal(
        encode_column(fit_column(texts, dtype=object), texts, dtype=object),
        encode_column(fit_column(numbers), numbers),
    )


@pytest.mark.parametrize(
    "levels",
    [
        ["NA", "EU", "None"],
        ["1", "2", "3+"],
        ["2", "4", "more"],
        ["02134", "10001", "94110"],
        ["18_25", "26_35", "36_45"],
        ["INF", "NAN", "CAV"],
        ["0-9", "10-19", "20-29"],
        ["1.2.3", "1.2.4", "2.0.0"],
        ["true", "false", "maybe"],
        ["a", "A", "b"],
    ],
    ids="/".join,
)
def test_categories_that_resemble_numbers_or_markers_stay_distinct(levels):
    encoder = fit_column(levels * 20)
    assert list_names(encoder) == [f"x_{level}" for level in sorted(levels)]
    assert_array_equal(encode_column(encoder, sorted(levels)), np.eye(3))


def test_rare_open_range_is_a_level():
    assert fit_column(["1", "2"] * 100 + ["3+"]).column_kinds_[0] == "category"


def test_rare_and_unseen_levels_share_the_default():
    encoder = fit_column(["Oslo", "Rome", "ab", "AB"] * 20 + ["Bern"])
    assert list_names(encoder) == ["x_AB", "x_Oslo", "x_Rome", "x_ab"]
    assert not encode_column(encoder, ["Bern", "Lima", None, "Ab"]).any()
    assert_array_equal(encode_column(encoder, ["OSLO", " rome"]), np.eye(4)[1:3])


@pytest.mark.parametrize(
    ("trained", "queried"),
    [
        (pd.Categorical([1, 2, 7]), [1.0, 2.0, 7.0]),
        (pd.Categorical([1.0, 2.0, 7.5]), ["1", "2.0", "7.50"]),
        (pd.Categorical([1, 2, None]), pd.array([1, 2, None], "Int64")),
        (pd.Categorical([2**60, 2**60 + 1, 2**60 + 2]), [2**60, 2**60 + 1, 2**60 + 2]),
        (["007", "010", "A12"], [7, 10, "a12"]),
        (["true", "false", "maybe"], [True, False, "maybe"]),
        (["a", "b", "?"], ["a", "b", None]),
        (pd.Categorical(DATES[:3]), pd.to_datetime(DATES[:3])),
    ],
)
@pytest.mark.parametrize("repeat_count", [1, 20])
def test_levels_match_across_dtypes(trained, queried, repeat_count):
    encoder = fit_column(pd.Series(trained).repeat(20).array)
    found = encode_column(encoder, pd.Series(queried).repeat(repeat_count).array)[::repeat_count]
    assert_array_equal(found, encode_column(encoder, trained))
    assert_array_equal(found.T @ found, np.eye(3))


@pytest.mark.parametrize("values", [NUMBERS, ["a", "b", "c"] * 20, DATES])
@pytest.mark.parametrize("row_count", [1, 50])
def test_all_null_column_of_any_dtype_is_missing(values, row_count):
    encoder = fit_column(values)
    expected = encode_column(encoder, [None] * row_count, dtype=object)
    assert np.isfinite(expected).all()
    for dtype in "float64", "Int64", "str", "category", "datetime64[ns]":
        assert_array_equal(encode_column(encoder, [None] * row_count, dtype=dtype), expected)
    for create in pl.DataFrame, pa.table:
        query = create({"x": [None] * row_count, "anchor": [1] * row_count})
        assert_array_equal(encoder.transform(query)[:, :-1], expected)


def test_missing_value_first_seen_in_transform_gets_the_mean():
    assert_allclose(encode_column(fit_column(NUMBERS), [np.nan, 3]), [[NUMBERS.mean()], [3]])


def test_masked_elements_are_missing():
    X = np.arange(12).reshape(6, 2)
    expected = TableEncoder().fit_transform(np.where(X == 4, np.nan, X))
    for dtype in int, float, str, object:
        assert_array_equal(
            TableEncoder().fit_transform(np.ma.array(X.astype(dtype), mask=X == 4)), expected
        )


@pytest.mark.parametrize(
    "values", [[f"id-{index}" for index in range(99)], [None] * 9, [np.nan] * 9]
)
def test_identifiers_and_empty_columns_are_ignored(values):
    encoder = fit_column(values)
    assert encoder.column_kinds_.tolist() == ["ignored", "number"]
    assert encode_column(encoder, ["anything"]).shape == (1, 0)
    with pytest.raises(ValueError, match="no usable column"):
        TableEncoder().fit(create_frame(values)[["x"]])


def test_thousands_of_levels_stay_distinct_in_256_columns():
    levels = [f"product {index}" for index in range(3000)]
    encoded = encode_column(fit_column(levels * 3), levels)
    assert encoded.shape == (3000, 256)
    assert len({row.tobytes() for row in encoded}) == 3000
    assert set(encoded.sum(axis=1)) == {1, 2}


def test_dates_become_seconds_and_cycles():
    encoder = fit_column(DATES)
    assert list_names(encoder) == ["x", "x_week_sin", "x_week_cos", "x_year_sin", "x_year_cos"]
    first, next_week, next_day, later_year = encode_column(
        encoder, ["1970-01-02", "1970-01-09", "1970-01-03", "2030-01-02"]
    )
    assert first[0] == 86400
    assert_allclose(first[1:3], next_week[1:3])
    assert np.abs(first[1:3] - next_day[1:3]).max() > 0.1
    assert_allclose(first[3:], later_year[3:], atol=0.02)


@pytest.mark.parametrize(
    ("frequency", "cycles"),
    [("min", []), ("h", ["day"]), ("D", ["week"]), ("W", []), ("MS", ["week", "year"])],
)
def test_cycles_need_a_long_enough_span(frequency, cycles):
    names = list_names(fit_column(pd.date_range("2020-01-01", periods=60, freq=frequency)))
    assert names[1::2] == [f"x_{cycle}_sin" for cycle in cycles]


MOMENT = datetime(2024, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (MOMENT, MOMENT.timestamp()),
        (MOMENT.astimezone(timezone(timedelta(hours=-5))), MOMENT.timestamp()),
        ("2024-03-01T13:00:00+01:00", MOMENT.timestamp()),
        ("2024-03-01 12:00", MOMENT.timestamp()),
        ("20240301T120000", MOMENT.timestamp()),
        (date(1500, 1, 1), datetime(1500, 1, 1, tzinfo=UTC).timestamp()),
        (timedelta(days=1, seconds=1.5), 86401.5),
        (time(9, 30), 34200),
        ("9:30", 34200),
        (Decimal("1.25"), 1.25),
        ("TRUE", 1),
    ],
    ids=str,
)
@pytest.mark.parametrize("create", [pd.DataFrame, pl.DataFrame, pa.table])
def test_typed_values_have_the_same_number_in_every_library(value, expected, create):
    X = create({"x": [value] * 40 + [None]})
    encoder = TableEncoder().fit(X)
    assert encoder.transform(X)[:, 0].tolist() == [expected] * 41
    assert encoder.transform(X[:1])[0, 0] == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([text.replace(".", ",") for text in NUMBER_TEXTS], "'0,5'.*row 0.*decimal=','"),
        ([*NUMBER_TEXTS, "1,234.5"], "'1,234.5'.*row 60.*thousands"),
        ([f"${text}" for text in NUMBER_TEXTS], r"'\$0.5'.*currency"),
        ([f"{text} kg" for text in NUMBER_TEXTS], "'0.5 kg'.*unit"),
        ([*NUMBER_TEXTS, "broken"], "'broken'.*row 60.*not a number.*na_values"),
        (["1", "2", "3"] * 20 + ["#REF!"], "'#REF!'.*not a number"),
        ([*NUMBER_TEXTS, "<0.1"], "'<0.1'.*not a number"),
        ([day.strftime("%d/%m/%Y") for day in DATES], "'01/01/2021'.*to_datetime"),
        ([day.strftime("%b %d, %Y") for day in DATES], "'Jan 01, 2021'.*to_datetime"),
        ([day.strftime("%d-%b-%y") for day in DATES], "'01-Jan-21'.*to_datetime"),
        ([day.strftime("%b %Y") for day in DATES], "'Jan 2021'.*to_datetime"),
        ([f"{minutes}:30" for minutes in range(60)], "'24:30'.*another notation"),
        ([*map(str, DATES), "2021-02-30"], "'2021-02-30'.*row 60"),
        ([*map(str, DATES), "soon"], "'soon'.*not a datetime"),
        ([*NUMBERS, np.inf], "infinity.*row 60"),
        ([*NUMBER_TEXTS, "-inf"], "infinity.*row 60"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_columns_are_refused_with_an_example(values, message):
    with pytest.raises(ValueError, match=message) as error:
        fit_column(values)
    assert "column 'x'" in str(error.value)


@pytest.mark.parametrize(
    ("trained", "queried"),
    [
        (NUMBERS, ["broken"]),
        (NUMBERS, pd.to_datetime(DATES)),
        (DATES, NUMBERS),
        (DATES, ["1/2/21"]),
    ],
)
def test_another_kind_of_value_is_refused_in_transform(trained, queried):
    with pytest.raises(ValueError, match=r"column 'x', row 0.*training values"):
        encode_column(fit_column(trained), queried)


@pytest.mark.parametrize("separator", [";", "\t", "|", ","])
def test_whole_lines_suggest_the_separator(separator):
    lines = [separator.join([text, "Oslo", "3"]) for text in NUMBER_TEXTS]
    with pytest.raises(ValueError, match="whole line") as error:
        TableEncoder().fit(pd.DataFrame({separator.join("abc"): lines}))
    assert f"sep={separator!r}" in str(error.value)


def test_whole_header_line_is_refused_when_the_column_is_numeric():
    X = pd.read_csv(io.StringIO("city;rooms;area\nOslo;3;81,5\nRome;2;64,25\n"))
    with pytest.raises(ValueError, match="sep=';'"):
        TableEncoder().fit(X)


def test_accents_match_in_any_unicode_form():
    encoder = fit_column(["Z\u00fcrich", "Zu\u0308rich", "Oslo", "Rome"] * 10)
    assert list_names(encoder) == ["x_Oslo", "x_Rome", "x_Z\u00fcrich"]


@pytest.mark.parametrize("invalid", ["1_0", "1e", "1 2", "1\n2", "--5"])
def test_long_text_column_is_parsed_as_strictly_as_a_short_one(invalid):
    with pytest.raises(ValueError, match="row 300"):
        fit_column([*map(str, range(300)), invalid])


@pytest.mark.parametrize("template", ["SKU {}", "{}th", "{:02x}f", "{}A"])
def test_many_codes_with_digits_are_categories(template):
    codes = [template.format(number) for number in range(4, 40)]
    assert fit_column(codes * 3).column_kinds_[0] == "category"


def test_arrow_backed_dates_and_record_batches():
    table = pa.table({"day": [None, *DATES[1:]], "size": NUMBERS})
    expected = TableEncoder().fit_transform(table.to_pandas())
    for X in table.to_pandas(types_mapper=pd.ArrowDtype), table.to_batches()[0]:
        assert_array_equal(TableEncoder().fit_transform(X), expected)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.Series(["a", "b"]), "Reshape your data"),
        ({"a": [1, 2]}, "pandas.DataFrame"),
        (np.zeros(2, "f8,U1"), "pandas.DataFrame"),
        (pl.LazyFrame({"a": [1, 2]}), "collect"),
    ],
    ids=["series", "dict", "structured", "lazy"],
)
def test_other_containers_are_refused_with_the_remedy(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TableEncoder().fit(X)


def test_containers_are_a_type_error():
    with pytest.raises(TypeError, match=r"\[2\] in column 'x', row 1"):
        fit_column([1, [2], 3])


@pytest.mark.parametrize("selection", [["code"], [1], [False, True, False], np.array([1])])
@pytest.mark.parametrize("create", [pd.DataFrame, pl.DataFrame, pa.table])
def test_categorical_features_selects_columns(selection, create):
    X = create({"size": [1.5, 2, 3], "code": [10, 20, 30], "word": ["a", "b", "c"]})
    kinds = TableEncoder(selection).fit(X).column_kinds_
    assert kinds.tolist() == ["number", "category", "category"]


def test_categorical_features_none_ignores_the_dtype():
    X = create_frame([1, 2, 3], dtype="category")
    assert TableEncoder().fit(X).column_kinds_[0] == "category"
    assert TableEncoder(None).fit(X).column_kinds_[0] == "number"


@pytest.mark.parametrize("selection", ["x", ["z"], [2], [-1], [True], [0.5], [[0]]], ids=str)
def test_invalid_categorical_features_is_refused(selection):
    with pytest.raises(ValueError, match="categorical_features"):
        TableEncoder(selection).fit(create_frame(NUMBERS))


def test_output_names_are_distinct():
    X = pd.DataFrame({"a": ["b", "missing", None], "a_b": [1, 2, 3]})
    assert TableEncoder().set_output(transform="polars").fit_transform(X).columns == [
        "a_missing",
        "a_b_",
        "a_missing_",
        "a_b",
    ]
