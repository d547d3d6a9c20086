"""Decides what a column of text or objects holds, and refuses the ambiguous ones."""

import re
from collections import Counter

import numpy as np

from .._typing import Array
from ..inputs.frames import suggest_separator
from .readers import TableReader
from .values import (
    CATEGORY,
    DATETIME,
    IGNORED,
    MISSING,
    NUMBER,
    TEXT,
    TIME,
    UNSUPPORTED,
    DistinctValues,
)

# Up to this many distinct numbers beside words are levels, as in "2", "4", "more", provided that
# the words fill this fraction of the rows or are open ranges such as "3+".
MAX_NUMERIC_LEVELS = 12
MIN_WORD_FRACTION = 0.02
# Among more numbers, words are strays if they have so few spellings, or fill so few of the rows.
MAX_STRAY_WORDS = 5
MAX_STRAY_FRACTION = 0.1

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_OTHER_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?"
    r"(?:\d{1,2}([-/])\d{1,2}\1(?:\d\d){1,2}|\d{1,2}\. ?\d{1,2}\. ?\d{4}|\d\d\.\d\d\.\d\d"
    r"|(?:19|20)\d\d([-/.])\d{1,2}\2\d{1,2}"
    rf"|(?:(?:0?[1-9]|1[0-2])[-/]|{_MONTH}[- /])(?:19|20)\d\d"
    rf"|\d{{1,2}}(?:st|nd|rd|th|\.)?[- /]?{_MONTH}[- /,]*\d{{2,4}}"
    rf"|{_MONTH}[- ]\d{{1,2}}(?:st|nd|rd|th)?[-, ]+\d{{2,4}})"
    r"(?:,?[ t]\d{1,2}[:.]\d\d.*)?|\d{1,2}:\d\d(?::\d\d)? ?[ap]m",
    re.IGNORECASE,
)
_SEPARATED_NUMBER = re.compile(
    r"[-+−]?(?:\d*,\d+(?:e[-+]?\d+)?|\d{1,3}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?)", re.IGNORECASE
)
_NUMBER_WITH_UNIT = re.compile(
    r"[-+−(]?(?:[$€£¥₹]|USD|EUR|GBP|CHF|INR|Rs\.?)?\s?[-+−]?\d[\d.,]*(?::\d\d)*"
    r"(?:\s?[$€£¥₹%]|\s[^\d\s]{1,7}|(?!st|nd|rd|th)[a-z°]{1,3}|°[CF])?[-)]?"
)
# With more distinct suffixes than this, values such as "12a" and "7f" are codes, not quantities.
MAX_UNITS = 4
_OPEN_RANGE = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(?:\+|(?:or )?more)")
_FORMATTED_START = re.compile(
    r"[-+−(,$€£¥₹\d]|USD|EUR|GBP|CHF|INR|Rs|[A-Za-z]{3,9}[-,. ]+(?:[A-Za-z]{3,9}\.? )?[-\d]"
)
_CATEGORY_REMEDY = "If the column holds categories, give it a categorical dtype."


def create_value_error(
    reader: TableReader, index: int, column: DistinctValues, code: int, reason: str
) -> Exception:
    """Return an error that names the column, a value, its first row and `reason`."""
    value = column.values[code]
    location = f"{reader.describe_column(index)}, row {np.argmax(column.codes == code)}"
    if column.parsed[0][code] == UNSUPPORTED:
        # The type and wording are scikit-learn's convention.
        error_class = ValueError if isinstance(value, complex) else TypeError
        return error_class(
            f"X has {value!r} in {location}, but each argument must be a string, a date or a "
            "real number. Expand the column into several, or drop it."
        )
    return ValueError(f"X has {value!r} in {location}, {reason}")


def infer_kind(reader: TableReader, index: int, column: DistinctValues, counts: Array) -> str:
    """Return the kind of a column, given the row count of each of its distinct values."""
    types = column.parsed[0]
    codes_by_type: dict[str, list[int]] = {}
    for code in np.flatnonzero(counts).tolist():
        codes_by_type.setdefault(types[code], []).append(code)
    codes_by_type.pop(MISSING, None)
    if not codes_by_type:
        return IGNORED
    if UNSUPPORTED in codes_by_type:
        raise create_value_error(reader, index, column, codes_by_type[UNSUPPORTED][0], "")
    text_codes = codes_by_type.pop(TEXT, [])
    if not text_codes and len(codes_by_type) == 1:
        ((kind, codes),) = codes_by_type.items()
        return CATEGORY if kind == NUMBER and _is_zero_padded(column, codes) else kind
    problem = (
        _find_whole_lines(reader, index, column, text_codes)
        or _find_other_notation(column, counts, codes_by_type, text_codes)
        or _find_stray_value(column, counts, codes_by_type, text_codes)
    )
    if problem:
        raise create_value_error(reader, index, column, *problem)
    return CATEGORY


def _is_zero_padded(column: DistinctValues, codes: list[int]) -> bool:
    """Recognize codes such as "02134": digits only, of one length, some with a leading 0."""
    width = len(str(column.values[codes[0]]).strip())
    texts = (column.values[code] for code in codes)
    return (
        3 <= width <= 300
        and all(isinstance(text, str) and _is_digits(text.strip(), width) for text in texts)
        and column.parsed[1][codes].min() < 10 ** (width - 1)
    )


def _is_digits(text: str, width: int) -> bool:
    return len(text) == width and text.isdigit()


def _find_whole_lines(
    reader: TableReader, index: int, column: DistinctValues, text_codes: list[int]
) -> tuple[int, str] | None:
    """Recognize a file that was read with the wrong separator."""
    label = "" if reader.labels is None else str(reader.labels[index])
    for separator in ";\t|,":
        is_alone = reader.column_count == 1
        if not text_codes or not (is_alone or label.count(separator) >= 2):
            continue
        field_counts = Counter(column.levels[code].count(separator) + 1 for code in text_codes)
        field_count, line_count = field_counts.most_common(1)[0]
        min_field_count = 2 if separator in label else 3
        if field_count >= min_field_count and line_count >= 0.8 * len(text_codes):
            return next(code for code in text_codes if separator in column.levels[code]), (
                f"which looks like a whole line of a file. {suggest_separator(separator)}"
            )
    return None


def _find_other_notation(
    column: DistinctValues,
    counts: Array,
    codes_by_type: dict[str, list[int]],
    text_codes: list[int],
) -> tuple[int, str] | None:
    """Return a number or date in an unsupported notation, if most of the column is like it."""
    levels = column.levels
    # One cheap test rules out most words and identifiers for all three patterns.
    digit_codes = [code for code in text_codes if _FORMATTED_START.match(levels[code])]
    if not digit_codes:
        return None
    total = _count_rows(counts, codes_by_type, text_codes)
    number_codes = codes_by_type.get(NUMBER, [])

    def find_matches(pattern: re.Pattern[str], parsed_codes: list[int]) -> list[int]:
        codes = [code for code in digit_codes if pattern.fullmatch(levels[code])]
        return codes if codes and counts[codes + parsed_codes].sum() > total / 2 else []

    if codes := find_matches(_OTHER_DATE, codes_by_type.get(DATETIME, [])):
        return codes[0], (
            "which looks like a date or time that is not in ISO format (2024-03-31 14:30). Convert "
            f"the column, as in pandas.to_datetime(column, format=...). {_CATEGORY_REMEDY}"
        )
    if codes := find_matches(_SEPARATED_NUMBER, number_codes):
        return codes[0], (
            "which looks like a number with a decimal comma or a thousands separator. Convert the "
            f"column, as in pandas.read_csv(path, decimal=',', thousands='.'). {_CATEGORY_REMEDY}"
        )
    plain_codes = number_codes + codes_by_type.get(TIME, [])
    codes = find_matches(_NUMBER_WITH_UNIT, plain_codes)
    units = {levels[code].strip("0123456789.,:+-−() ") for code in codes}
    if 0 < len(units) <= MAX_UNITS and len(codes + plain_codes) > MAX_NUMERIC_LEVELS:
        return codes[0], (
            "which looks like a number with a unit or a currency, or in another notation. "
            f"Convert the column to plain numbers. {_CATEGORY_REMEDY}"
        )
    return None


def _count_rows(counts: Array, codes_by_type: dict[str, list[int]], text_codes: list[int]) -> float:
    return float(sum(counts[codes].sum() for codes in (text_codes, *codes_by_type.values())))


def _find_stray_value(
    column: DistinctValues,
    counts: Array,
    codes_by_type: dict[str, list[int]],
    text_codes: list[int],
) -> tuple[int, str] | None:
    """Return one of the few values that keep a column from being numbers or dates."""
    if not codes_by_type:
        return None
    total = _count_rows(counts, codes_by_type, text_codes)
    kind = max(sorted(codes_by_type), key=lambda name: counts[codes_by_type[name]].sum())
    main_codes = codes_by_type[kind]
    stray_codes = text_codes + [
        code for name, codes in codes_by_type.items() if name != kind for code in codes
    ]
    main_count = counts[main_codes].sum()
    rarely_repeats = main_count > total / 2 and len(main_codes) > max(2, main_count / 2)
    is_quantity = len(main_codes) > MAX_NUMERIC_LEVELS or rarely_repeats
    stray_count = total - main_count
    if is_quantity:
        is_stray = len(stray_codes) <= MAX_STRAY_WORDS or stray_count <= MAX_STRAY_FRACTION * total
    else:
        is_stray = stray_count <= max(MIN_WORD_FRACTION * total, min(2, total / 20)) and not all(
            _OPEN_RANGE.fullmatch(column.levels[code]) for code in stray_codes
        )
    if is_stray:
        return stray_codes[0], (
            f"which is not a {kind} like the column's other values. Correct it, replace it with a "
            "missing value (na_values in pandas.read_csv), or skip its row if that is a header, "
            f"a title or a total. {_CATEGORY_REMEDY}"
        )
    return None
