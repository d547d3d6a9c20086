"""PolarizationSelector beside other selectors; docs/selection.md holds the accuracy figures.

    python benchmarks/selection.py --data DIR [--quick] [--cache DIR] [SECTION ...]

--quick uses one seed and skips the slow peers. Without it, the noise section needs skrebate.
Timings use two threads.
"""

import argparse
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import Memory
from scipy.stats import gmean
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import (
    f_classif,
    f_regression,
    mutual_info_classif,
    mutual_info_regression,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from spectra import DATA_SETS as SPECTRA_SETS
from spectra import measure_rmse, read_splits
from threadpoolctl import threadpool_limits
from tools import (
    REGRESSION_SETS,
    describe_machine,
    format_seconds,
    measure_best_time,
    print_row,
    read_table,
    split_table,
)

from lssvm_fast import LSSVMClassifierCV, LSSVMRegressorCV, PolarizationSelector

PAPER_SETS = ("heart", "australian", "breast", "iris", "wine")
CLASSIFICATION_SETS = (
    *PAPER_SETS, "oilflow", "sonar", "ionosphere", "pima", "vehicle", "spambase", "satimage",
    "letter", "magic", "shuttle",
)  # fmt: skip
SLOW_PEERS = ("Mutual information", "Random forest", "ReliefF")
NOISE_COLUMN_COUNT = 50
TREE_COUNT = 300


class Options(NamedTuple):
    data_directory: str
    memory: Memory
    is_quick: bool

    def list_seeds(self):
        return range(10, 11 if self.is_quick else 15)

    def list_methods(self, *peers):
        skipped = SLOW_PEERS if self.is_quick else ()
        return ["PolarizationSelector", *(peer for peer in peers if peer not in skipped)]


def compute_peer_scores(peer, X, y, is_regression):
    if peer == "ANOVA F":
        with warnings.catch_warnings(action="ignore"):  # about constant columns
            return np.nan_to_num((f_regression if is_regression else f_classif)(X, y)[0])
    if peer == "Mutual information":
        estimate = mutual_info_regression if is_regression else mutual_info_classif
        return estimate(X, y, random_state=0)
    if peer == "Random forest":
        forest = (
            RandomForestRegressor(max_features=1 / 3) if is_regression else RandomForestClassifier()
        )
        forest.set_params(n_estimators=TREE_COUNT, n_jobs=2, random_state=0)
        return forest.fit(X, y).feature_importances_
    from skrebate import ReliefF

    labels = y if is_regression else np.unique(y, return_inverse=True)[1]
    return ReliefF(n_neighbors=10).fit(X, labels).feature_importances_


def order_columns(method, X, y, is_regression, options):
    if method == "PolarizationSelector":
        return PolarizationSelector(1).fit(X, y).ranking_.argsort()
    scores = options.memory.cache(compute_peer_scores)(method, X, y, is_regression)
    return np.argsort(-scores, kind="stable")


def create_split(options, name, seed, max_rows, noise_count):
    """Split raw columns; the noise is Gaussian for odd seeds, and shuffled columns for even."""
    X, y = read_table(options.data_directory, name)
    rng = np.random.default_rng(seed)
    if noise_count:
        shuffled = rng.permuted(X[:, rng.integers(X.shape[1], size=noise_count)], axis=0)
        noise = rng.normal(size=shuffled.shape) if seed % 2 else shuffled
        X = np.hstack([X, noise])[:, rng.permutation(X.shape[1] + noise_count)]
    X, y, X_test, y_test = split_table(
        X, y, min(max_rows, 2 * len(X) // 3), seed, standardize=False
    )
    return X, y, X_test[:2000], y_test[:2000]


def report_madelon(options):
    X, y = read_table(options.data_directory, "madelon")
    is_relevant = (np.abs(np.corrcoef(X.T)) > 0.6).sum(axis=0) > 1
    train = X[:2000], y[:2000]
    pipeline = make_pipeline(PolarizationSelector(), LSSVMClassifierCV()).fit(*train)
    selector = pipeline[0]
    seconds = measure_best_time(lambda: PolarizationSelector().fit(*train), min_calls=3)
    print_row("", "Relevant among the top 20", "Time", header=True)
    print_row(
        "PolarizationSelector", is_relevant[selector.ranking_ <= 20].sum(), format_seconds(seconds)
    )
    if not options.is_quick:
        forest = RandomForestClassifier(TREE_COUNT, n_jobs=2, random_state=0)
        peer_seconds = measure_best_time(lambda: forest.fit(*train), min_calls=2)
        hit_count = is_relevant[np.argsort(-forest.feature_importances_)[:20]].sum()
        timing = f"{format_seconds(peer_seconds)} ({peer_seconds / seconds:.1f}×)"
        print_row("Random forest", hit_count, timing)
    accuracy = pipeline.score(X[2000:], y[2000:])
    print(f"\nThe pipeline keeps {selector.n_features_} and scores {accuracy:.3f}.")


def mark_largest(values, fraction):
    return values > np.quantile(values, 1 - fraction)


# Rows, columns, relevant columns, and the target from those columns and a noise term.
SIGNALS = {
    "XOR": (600, 100, 2, lambda x, e: x[0] * x[1] > 0),
    "XOR, wide": (300, 2000, 2, lambda x, e: x[0] * x[1] > 0),
    "3-parity": (600, 100, 3, lambda x, e: x.prod(axis=0) > 0),
    "4-parity": (1000, 20, 4, lambda x, e: x.prod(axis=0) > 0),
    "Shell": (600, 100, 3, lambda x, e: mark_largest(np.sum(x**2, axis=0), 0.5)),
    "Shell, 10% minority": (600, 20, 3, lambda x, e: mark_largest(np.sum(x**2, axis=0), 0.1)),
    "Sum, 1% minority": (2000, 50, 2, lambda x, e: mark_largest(x[0] + x[1], 0.01)),
    "x₀ + x₁x₂ > 0": (600, 40, 3, lambda x, e: x[0] + x[1] * x[2] > 0),
    "3x₀ + x₁x₂ > 0": (600, 40, 3, lambda x, e: 3 * x[0] + x[1] * x[2] > 0),
    "y = x₀x₁x₂": (600, 40, 3, lambda x, e: x.prod(axis=0) + 0.3 * e),
    "y = radius": (600, 40, 3, lambda x, e: np.linalg.norm(x, axis=0) + 0.3 * e),
    "y = 2x₀ + x₁x₂": (600, 40, 3, lambda x, e: 2 * x[0] + x[1] * x[2] + 0.3 * e),
    "y = 10x₀ + x₁x₂": (600, 40, 3, lambda x, e: 10 * x[0] + x[1] * x[2] + 0.3 * e),
    "16 clusters a class": (600, 100, 5, None),
    "16 clusters a class, more rows": (2000, 100, 5, None),
}


def measure_recall(options, name, method, seed):
    """Return the fraction of the relevant columns that rank on top."""
    row_count, column_count, relevant_count, compute_target = SIGNALS[name]
    rng = np.random.default_rng(seed)
    if compute_target is None:
        X, y = make_classification(
            row_count, column_count, n_informative=relevant_count, n_redundant=0,
            n_clusters_per_class=16, shuffle=False, random_state=seed,
        )  # fmt: skip
    else:
        X = rng.normal(size=(row_count, column_count))
        y = compute_target(X[:, :relevant_count].T, rng.normal(size=row_count))
    columns = rng.permutation(column_count)
    order = order_columns(method, X[:, columns], y, y.dtype.kind == "f", options)
    return np.mean(columns[order[:relevant_count]] < relevant_count)


def report_signals(options):
    methods = options.list_methods("ANOVA F", "Random forest")
    print_row("Target", "Rows", "True / all columns", *methods, header=True)
    for name, (row_count, column_count, relevant_count, _) in SIGNALS.items():
        recalls = [
            np.mean([measure_recall(options, name, method, seed) for seed in options.list_seeds()])
            for method in methods
        ]
        sizes = f"{row_count:,}", f"{relevant_count} / {column_count:,}"
        print_row(name, *sizes, *(f"{recall:.2f}" for recall in recalls))


def score_top_columns(options, name, method, seed):
    X, y, X_test, y_test = create_split(options, name, seed, 600, NOISE_COLUMN_COUNT)
    real_count = X.shape[1] - NOISE_COLUMN_COUNT
    is_regression = name in REGRESSION_SETS
    if is_regression:
        y_test = (y_test - y.mean()) / y.std()
        y = (y - y.mean()) / y.std()
    order = order_columns(method, X, y, is_regression, options)
    model = make_pipeline(StandardScaler(), SVR() if is_regression else SVC())
    subsets = [order[:count] for count in (3, 10, (real_count + 1) // 2, real_count)]
    return [model.fit(X[:, columns], y).score(X_test[:, columns], y_test) for columns in subsets]


def report_noise(options):
    counts = "k = 3", "10", "d/2", "d"
    print_row("", *(f"{kind}, {k}" for kind in ("Accuracy", "R²") for k in counts), header=True)
    seeds = options.list_seeds()
    for method in options.list_methods("ANOVA F", *SLOW_PEERS):
        means = []
        for names in CLASSIFICATION_SETS, REGRESSION_SETS:
            scores = [
                score_top_columns(options, name, method, seed) for name in names for seed in seeds
            ]
            means.extend(100 * np.mean(scores, axis=0))
        print_row(method, *(f"{mean:.1f}" for mean in means))


def compare_auto_with_all(options, name, seed, noise_count):
    """Return the scores on all and on the kept columns, and the counts of both."""
    X, y, X_test, y_test = create_split(options, name, seed, 2000, noise_count)
    model = LSSVMRegressorCV() if name in REGRESSION_SETS else LSSVMClassifierCV()
    all_score = model.fit(X, y).score(X_test, y_test)
    pipeline = make_pipeline(PolarizationSelector(), model).fit(X, y)
    auto_score = pipeline.score(X_test, y_test)
    return 100 * all_score, 100 * auto_score, X.shape[1], pipeline[0].n_features_


def report_auto(options):
    print_row("Sets", "Noise columns", "All columns", '"auto"', "Worst set", "Kept", header=True)
    seeds = options.list_seeds()
    for kind, names in ("Accuracy", CLASSIFICATION_SETS), ("R²", REGRESSION_SETS):
        for noise_count in 0, NOISE_COLUMN_COUNT:
            results = [
                [compare_auto_with_all(options, name, seed, noise_count) for seed in seeds]
                for name in names
            ]
            all_scores, auto_scores, column_counts, kept_counts = np.mean(results, axis=1).T
            gains = auto_scores - all_scores
            print_row(
                kind, noise_count, f"{all_scores.mean():.1f}", f"{auto_scores.mean():.1f}",
                f"{gains.min():+.1f} ({names[gains.argmin()]})",
                f"{kept_counts.mean():.0f} of {column_counts.mean():.0f}",
            )  # fmt: skip


def measure_channel_rmse(data, channels):
    X, y, X_test, y_test = data
    return measure_rmse(LSSVMRegressorCV(), X[:, channels], y, X_test[:, channels], y_test)


def report_spectra(options):
    """Print each RMSE as a ratio to that of all channels; random sets give their median."""
    print_row("Target", '"auto"', "Top 5", "Random 5", "Top 20", "Random 20", header=True)
    rng = np.random.default_rng(0)
    draw_count = 3 if options.is_quick else 15
    all_ratios = []
    for name in SPECTRA_SETS:
        for target, data in read_splits(options.data_directory, name).items():
            measure = partial(measure_channel_rmse, data)
            selector = PolarizationSelector().fit(*data[:2])
            errors = [measure(selector.get_support())]
            for count in 5, 20:
                draws = [
                    rng.permutation(selector.n_features_in_)[:count] for _ in range(draw_count)
                ]
                errors += [measure(selector.ranking_ <= count), np.median([*map(measure, draws)])]
            all_ratios.append(np.array(errors) / measure(slice(None)))
            print_row(f"{name} {target}", *(f"{ratio:.2f}" for ratio in all_ratios[-1]))
    print_row("Geometric mean", *(f"{ratio:.2f}" for ratio in gmean(all_ratios)))


def report_speed(options):
    print_row("Rows", "Columns", '"auto"', "Fixed count", "Random forest", "Ratio", header=True)
    for n, d in (50, 10), (50, 5000), (600, 50), (600, 5000), (5000, 50), (20_000, 50), (10**6, 20):
        X = np.random.default_rng(0).normal(size=(n, d))
        y = X[:, 0] + X[:, 1] * X[:, 2] > 0
        auto_seconds = measure_best_time(partial(PolarizationSelector().fit, X, y))
        fixed_seconds = measure_best_time(partial(PolarizationSelector(3).fit, X, y))
        peer_fields = "not run", ""
        if n <= 20_000 and not options.is_quick:
            seconds = measure_best_time(
                partial(RandomForestClassifier(TREE_COUNT, n_jobs=2).fit, X, y)
            )
            peer_fields = format_seconds(seconds), f"{seconds / auto_seconds:.1f}×"
        print_row(
            f"{n:,}",
            f"{d:,}",
            format_seconds(auto_seconds),
            format_seconds(fixed_seconds),
            *peer_fields,
        )


def report_classic(options):
    print_row("Set", "Iterations", "Converged", "Gamma above 0", header=True)
    for name in PAPER_SETS:
        selector = PolarizationSelector(1, method="classic")
        with warnings.catch_warnings(action="ignore"):
            selector.fit(*read_table(options.data_directory, name))
        active = f"{np.count_nonzero(selector.gamma_)} of {selector.n_features_in_}"
        print_row(name, f"{selector.n_iter_:,}", "yes" if selector.converged_ else "no", active)


SECTIONS = {
    "madelon": report_madelon,
    "signals": report_signals,
    "noise": report_noise,
    "auto": report_auto,
    "spectra": report_spectra,
    "speed": report_speed,
    "classic": report_classic,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--data", required=True, help="directory with the CSV files")
    parser.add_argument("--cache", help="directory that stores the peers' scores")
    parser.add_argument("--quick", action="store_true", help="one seed, and no slow peers")
    arguments = parser.parse_args()
    options = Options(arguments.data, Memory(arguments.cache, verbose=0), arguments.quick)
    warnings.filterwarnings("ignore", "No column of X predicts y")
    with threadpool_limits(2):
        print(describe_machine())
        for name in arguments.sections or SECTIONS:
            print(f"\n## {name}\n")
            SECTIONS[name](options)


if __name__ == "__main__":
    main()
