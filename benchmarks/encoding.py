"""TableEncoder against scikit-learn's OneHotEncoder and SimpleImputer, on the same frames.

    python benchmarks/encoding.py [--quick] [--cpu-time]

Both produce a dense float64 matrix with missing-value indicators. The last table compares a
whole one-row prediction from a mixed frame with that of HistGradientBoostingRegressor.
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from lssvm_fast import LSSVMRegressor, TableEncoder

# Rows, numeric columns, categorical columns and levels of each.
SHAPES = [
    (50, 6, 4, 5),
    (2_000, 10, 10, 8),
    (30_000, 10, 10, 8),
    (20_000, 5, 2, 250),
    (300_000, 16, 8, 8),
    (300_000, 20, 0, 0),
    (200, 4_500, 500, 4),
    (200, 5_000, 0, 0),
    (200, 0, 5_000, 3),
]


def create_frame(row_count, number_count, category_count, level_count):
    """Return numbers with 5% missing, then text and categorical columns in turn."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(number_count, row_count))
    numbers[rng.random(numbers.shape) < 0.05] = np.nan
    columns = {f"number{index}": values for index, values in enumerate(numbers)}
    levels = np.array([f"level {index}" for index in range(level_count)], object)
    for index in range(category_count):
        dtype = "category" if index % 2 else "str"
        columns[f"category{index}"] = pd.array(rng.choice(levels, row_count), dtype)
    return pd.DataFrame(columns)


def create_peer(frame):
    numbers = [name for name in frame.columns if name.startswith("number")]
    categories = [name for name in frame.columns if name.startswith("category")]
    return make_column_transformer(
        (SimpleImputer(add_indicator=True), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    )


def measure_seconds(function, clock):
    """Return the best time of at least two calls, and of as many as fit in 0.2 s."""
    times = []
    while len(times) < 2 or sum(times) < 0.2:
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def format_comparison(ours, peer, clock):
    seconds, peer_seconds = measure_seconds(ours, clock), measure_seconds(peer, clock)
    return f"{1e3 * seconds:.2f} ms, {peer_seconds / seconds:.1f}x"


def compare_encoders(shapes, clock):
    print("| Rows | Numeric | Categorical | Library | fit | transform | fit_transform |")
    print("|---" * 7 + "|")
    for shape in shapes:
        frame = create_frame(*shape)
        for library, X in ("pandas", frame), ("polars", pl.from_pandas(frame)):
            encoders = TableEncoder(), create_peer(X)
            results = [
                format_comparison(*(partial(getattr(one, method), X) for one in encoders), clock)
                for method in ("fit", "transform", "fit_transform")
            ]
            print("|", " | ".join(map(str, [*shape[:3], library, *results])), "|", flush=True)


def compare_one_row(clock):
    print("\n| Library | One-row prediction, against HistGradientBoostingRegressor |\n|---|---|")
    frame = create_frame(2_000, 10, 10, 8)
    frame = frame.astype({name: "category" for name in frame if name.startswith("category")})
    y = frame.number0.fillna(0) + frame.category0.cat.codes
    for library, X in ("pandas", frame), ("polars", pl.from_pandas(frame)):
        models = LSSVMRegressor().fit(X, y), HistGradientBoostingRegressor().fit(X, y)
        predictions = (partial(model.predict, X[:1]) for model in models)
        print(f"| {library} | {format_comparison(*predictions, clock)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="only the four smallest tables")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    arguments = parser.parse_args()
    timer = time.process_time if arguments.cpu_time else time.perf_counter
    compare_encoders(SHAPES[:4] if arguments.quick else SHAPES, timer)
    compare_one_row(timer)
