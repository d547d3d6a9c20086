"""Wang, Chen and Zhang: features ranked by kernel polarization, and LS-SVM against SVM."""

import warnings

import numpy as np
from matplotlib.figure import Figure
from paper_tools import measure_fit_ms, print_table
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from lssvm_fast import LSSVMClassifier, PolarizationSelector, feature_curve, plots

RUN_COUNT = 10
SIGNIFICANCE_LEVEL = 0.05
LSSVM_PARAMETERS = {"C": 0.06, "gamma": 1.0}
SVM_PARAMETERS = {"C": 100, "gamma": 1.0}


def create_splitter(y):
    """Hold out a third of each class, rounded up: 51 rows of Iris, as in the paper."""
    test_size = int(np.ceil(np.unique(y, return_counts=True)[1] / 3).sum())
    return StratifiedShuffleSplit(RUN_COUNT, test_size=test_size, random_state=0)


def report_rankings(datasets, image_directory):
    rows = []
    for name, (X, y, names) in datasets.items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            selector = PolarizationSelector(X.shape[1], method="classic").fit(X, y)
        rows.append(
            {
                "Set": name,
                "Steps": selector.n_iter_,
                "Stopped by": "tolerance" if selector.converged_ else "**iteration limit**",
                "Features with gamma = 0": f"{np.sum(selector.gamma_ == 0)} of {len(names)}",
                "Ranking": ", ".join(np.take(names, selector.ranking_.argsort())),
            }
        )
        if name == "Heart":
            left, right = Figure((9, 3.2), layout="constrained").subplots(1, 2)
            plots.plot_feature_scores(selector, names=names, ax=left)
            left.set(title="Heart, classic", xlabel="Gamma (f), on features scaled to [0, 1]")
            plots.plot_feature_scores(PolarizationSelector().fit(X, y), names=names, ax=right)
            right.set(title="Heart, the default method")
            left.figure.savefig(image_directory / "paper-a-heart.png")
    print_table("Paper A: the ranking, on all rows", rows)


def report_feature_curves(datasets, image_directory):
    panel_row_count = (len(datasets) + 2) // 3
    figure = Figure((9, 2.7 * panel_row_count), layout="constrained")
    model = make_pipeline(MinMaxScaler(), LSSVMClassifier(**LSSVM_PARAMETERS))
    rows = []
    for panel, (name, (X, y, _)) in enumerate(datasets.items(), 1):
        ax = figure.add_subplot(panel_row_count, min(3, len(datasets)), panel)
        row = {"Set": name}
        for method in ("classic", "alignment"):
            selector = PolarizationSelector(1, method=method)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                curve = feature_curve(
                    model, X, y, selector=selector, cv=create_splitter(y), scoring="accuracy"
                )
            plots.plot_feature_curve(curve, label=method if panel == 1 else None, ax=ax)
            score = 100 * curve["score"]
            row[f"{method}: 1, 2, 3 features"] = ", ".join(f"{value:.1f}" for value in score[:3])
            row[f"{method}: best (features)"] = f"{score.max():.1f} ({score.argmax() + 1})"
        ax.set_title(name)
        rows.append({**row, "All features": f"{score[-1]:.1f}"})
    figure.savefig(image_directory / "paper-a-curves.png")
    print_table(f"Paper A: test accuracy (%) as features are added, mean of {RUN_COUNT} runs", rows)


def compare_means(first, second):
    """Return the p-values of a two-sided F-test of the variances and the matching t-test."""
    ratio_distribution = stats.f(len(first) - 1, len(second) - 1)
    observed = np.var(first, ddof=1) / np.var(second, ddof=1)
    p_variances = 2 * min(ratio_distribution.cdf(observed), ratio_distribution.sf(observed))
    return p_variances, stats.ttest_ind(
        first, second, equal_var=p_variances >= SIGNIFICANCE_LEVEL
    ).pvalue


def compare_with_svm(datasets):
    rows = []
    for name, (X, y, _) in datasets.items():
        models = [LSSVMClassifier(**LSSVM_PARAMETERS), SVC(**SVM_PARAMETERS)]
        results = []
        for train, test in create_splitter(y).split(X, y):
            scaled = MinMaxScaler().fit(X[train]).transform(X)
            for model in models:
                milliseconds = measure_fit_ms(model, scaled[train], y[train])
                results.append((milliseconds, 100 * model.score(scaled[test], y[test])))
        times, (lssvm_scores, svm_scores) = np.reshape(results, (RUN_COUNT, 2, 2)).T
        p_variances, p_means = compare_means(lssvm_scores, svm_scores)
        better_model = "LS-SVM" if lssvm_scores.mean() > svm_scores.mean() else "SVM"
        rows.append(
            {
                "Set": name,
                "LS-SVM (%)": f"{lssvm_scores.mean():.2f} ± {lssvm_scores.std(ddof=1):.2f}",
                "SVM (%)": f"{svm_scores.mean():.2f} ± {svm_scores.std(ddof=1):.2f}",
                "F-test p": f"{p_variances:.2f}",
                "t-test p": f"{p_means:.2g}"
                + (" (Welch)" if p_variances < SIGNIFICANCE_LEVEL else ""),
                "Significantly better": better_model if p_means < SIGNIFICANCE_LEVEL else "neither",
                "LS-SVM fit (ms)": f"{times[0].mean():.2f}",
                "SVM fit (ms)": f"{times[1].mean():.2f}",
            }
        )
    print_table(f"Paper A: LS-SVM against SVM on all features, {RUN_COUNT} runs", rows)
