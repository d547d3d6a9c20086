"""An estimator's score as ranked features are added one at a time."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed

from .._typing import Array
from ..estimators.selector import PolarizationSelector
from ..inputs.frames import get_column_labels, require_in_memory
from ..inputs.indexing import take_indices
from ..inputs.parameters import check_count
from ..inputs.targets import as_weights


class _Dataset(NamedTuple):
    X: Any
    y: Any
    weights: Array | None = None

    def take_rows(self, rows: Array | None) -> _Dataset:
        if rows is None:
            return self
        return _Dataset(*(None if part is None else take_indices(part, rows) for part in self))

    def get_weight_arguments(self) -> dict[str, Array]:
        return {} if self.weights is None else {"sample_weight": self.weights}


def feature_curve(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    selector: Any = None,
    ranking: ArrayLike | None = None,
    order: Sequence[int | str] | Array | None = None,
    n_features: int | Sequence[int] | None = None,
    cv: Any = None,
    groups: ArrayLike | None = None,
    test: tuple[Any, ...] | None = None,
    scoring: Any = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> dict[str, Any]:
    """Score an estimator on the best feature, on the best two, and so on.

    By default the features are ranked anew on the training rows of each split, so no score has
    seen its own test rows. A fixed `ranking` or `order` is as fair only if it was made without
    the rows that are scored: make it from X, and pass other rows as `test`.

    Parameters
    ----------
    estimator : estimator
        Any scikit-learn classifier, regressor or pipeline; it is cloned for each fit.
    X : array-like, data frame or sparse matrix of shape (n, d)
        The rows. The estimator gets the chosen columns unchanged, in their original order.
    y : array-like of shape (n,) or (n, outputs)
        The targets.
    selector : estimator, optional
        Cloned and fitted on each training part; it must set ``ranking_``, ``scores_`` or
        ``feature_importances_``. By default, a `PolarizationSelector`.
    ranking : array-like of shape (d,), optional
        Instead of a selector: the rank of each column, 1 being the best, as in ``ranking_``.
        Of tied columns the leftmost comes first.
    order : sequence of int or str, optional
        Instead of a selector: column indices (from 0) or names, best first. It may stop early.
    n_features : int or sequence of int, optional
        The counts to score, or the largest of 1, 2, ...; by default, all.
    cv : int, splitter or iterable of (train, test) rows, optional
        The number of unshuffled folds, stratified for a classifier, or the splits themselves.
        By default, five folds.
    groups : array-like of shape (n,), optional
        For a splitter such as `GroupKFold`.
    test : (X, y) or (X, y, sample_weight), optional
        Instead of `cv`: train on all of X, and score on these held-out rows.
    scoring : str or callable, optional
        The name of a scikit-learn scorer, or a function of (estimator, X, y). By default, the
        estimator's ``score``.
    sample_weight : array-like of shape (n,), optional
        Passed to the selector, the estimator and the scorer.
    n_jobs : int, optional
        The number of worker processes.

    Returns
    -------
    dict
        "n_features", of shape (counts,); "score", the mean of "split_scores", which has shape
        (splits, counts); "scoring", its name; and "order", each split's column indices, best
        first. `lssvm_fast.plots.plot_feature_curve` draws it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lssvm_fast import LSSVMClassifier
    >>> curve = feature_curve(LSSVMClassifier(), *load_iris(return_X_y=True))
    >>> curve["n_features"].tolist(), bool(curve["score"][0] > 0.9)
    ([1, 2, 3, 4], True)
    """
    if sum(source is not None for source in (selector, ranking, order)) > 1:
        raise ValueError("Pass only one of selector, ranking and order.")
    if get_tags(estimator).input_tags.pairwise:
        raise ValueError("The columns of a precomputed kernel are not features; pass the raw rows.")
    data = _create_dataset(X, y, sample_weight)
    held_out, splits = _create_splits(estimator, data, cv, groups, test)
    d = data.X.shape[1]
    fixed = None if ranking is None else _convert_ranking(ranking, d)
    fixed = fixed if order is None else _resolve_order(order, data.X)
    counts = _check_counts(n_features, d if fixed is None else len(fixed))
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError(f"scoring must name one score, not {scoring!r}.")
    scorer = check_scoring(estimator, scoring)
    if selector is None:
        task = "classification" if is_classifier(estimator) else "auto"
        selector = PolarizationSelector(d, task="regression" if is_regressor(estimator) else task)

    with Parallel(n_jobs) as parallel:
        if fixed is None:
            orders = parallel(
                delayed(_rank_columns)(selector, data.take_rows(rows)) for rows, _ in splits
            )
        else:
            orders = [fixed] * len(splits)
        scores = parallel(
            delayed(_score_columns)(
                estimator, scorer, np.sort(columns[:count]), train_data, test_data
            )
            for (train_rows, test_rows), columns in zip(splits, orders, strict=True)
            for train_data, test_data in [
                (data.take_rows(train_rows), held_out.take_rows(test_rows))
            ]
            for count in counts
        )
    split_scores = np.reshape(scores, (len(splits), len(counts)))
    return {
        "n_features": counts,
        "score": split_scores.mean(axis=0),
        "split_scores": split_scores,
        "scoring": scoring if isinstance(scoring, str) else "score",
        "order": np.array(orders),
    }


def _create_dataset(X: Any, y: Any, sample_weight: Any = None) -> _Dataset:
    require_in_memory(X, "X")
    require_in_memory(y, "y")
    if get_column_labels(X) is None and not sparse.issparse(X):
        array = np.asanyarray(X)
        # NumPy converts the numbers of a mixed list to text.
        X = np.array(X, object) if array.dtype.kind == "U" else array
    X, y = indexable(X, y)
    if len(X.shape) != 2:
        raise ValueError(f"X must be a table of rows and columns, not of shape {X.shape}.")
    return _Dataset(X, y, as_weights(sample_weight, X.shape[0]))


def _create_splits(
    estimator: Any, data: _Dataset, cv: Any, groups: Any, test: Any
) -> tuple[_Dataset, list]:
    """Return the rows to score on, and (training rows, scored rows), with None for all."""
    if test is None:
        splitter = check_cv(cv, data.y, classifier=is_classifier(estimator))
        if groups is not None and (cv is None or isinstance(cv, Integral)):
            raise ValueError("Plain folds ignore groups; pass a splitter such as cv=GroupKFold().")
        if not (splits := list(splitter.split(data.X, data.y, groups))):
            raise ValueError("cv gave no splits; a generator of them can be used only once.")
        return data, splits
    if cv is not None or groups is not None:
        raise ValueError("Pass either test, or cv and groups.")
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ValueError("test must be (X, y) or (X, y, sample_weight).")
    held_out = _create_dataset(*test)
    labels = list(filter(None, map(get_column_labels, (data.X, held_out.X))))
    if held_out.X.shape[1] != data.X.shape[1] or labels[:1] != labels[-1:]:
        raise ValueError("The X of test must have the columns of X, in the same order.")
    return held_out, [(None, None)]


def _convert_ranking(ranking: Any, d: int) -> Array:
    ranks = np.asarray(ranking)
    if ranks.shape != (d,) or ranks.dtype.kind not in "iuf" or ranks.min() != 1 or ranks.max() > d:
        raise ValueError(
            f"ranking must hold a rank from 1 (the best) to {d} for each column, like a "
            "selector's ranking_. Pass column indices or names, best first, as order."
        )
    return np.argsort(ranks, kind="stable")


def _resolve_order(order: Any, X: Any) -> Array:
    labels = get_column_labels(X) or []
    d = X.shape[1]
    index_by_key: dict[Any, int] = {label: index for index, label in enumerate(labels)}
    if any(isinstance(label, Integral) for label in labels) and labels != list(range(d)):
        if any(isinstance(column, Integral) for column in order):
            raise ValueError(
                "X labels its columns with numbers, so those in order could be labels or "
                "indices. Use text for both, or pass ranking."
            )
    else:
        index_by_key.update(enumerate(range(d)))
    for column in order:
        if column not in index_by_key:
            raise ValueError(
                f"order holds {column!r}, which is neither a column name nor an index from 0 "
                f"to {d - 1}. Pass ranks, such as a selector's ranking_, as ranking."
            )
    indices = np.array([index_by_key[column] for column in order])
    if not 0 < len(set(indices)) == len(indices):
        raise ValueError(f"order must list at least one column, and none twice, not {list(order)}.")
    return indices


def _check_counts(n_features: Any, ranked_count: int) -> Array:
    if n_features is None or np.ndim(n_features) == 0:
        n_features = range(
            1, 1 + check_count(ranked_count if n_features is None else n_features, "n_features")
        )
    counts = np.unique([check_count(count, "n_features") for count in n_features])
    if not len(counts) or counts[-1] > ranked_count:
        raise ValueError(
            f"n_features must lie between 1 and the {ranked_count} ranked columns, "
            f"not {counts.tolist()}."
        )
    return counts


def _rank_columns(selector: Any, rows: _Dataset) -> Array:
    fitted = clone(selector).fit(rows.X, rows.y, **rows.get_weight_arguments())
    for name, sign in [("ranking_", 1), ("scores_", -1), ("feature_importances_", -1)]:
        if np.shape(values := getattr(fitted, name, ())) == rows.X.shape[1:]:
            return np.argsort(sign * np.asarray(values), kind="stable")  # NaN goes last
    raise ValueError(
        f"The selector, a {type(fitted).__name__}, has no ranking_, scores_ or "
        "feature_importances_ with one value for each column."
    )


def _score_columns(
    estimator: Any, scorer: Any, columns: Array, train: _Dataset, test: _Dataset
) -> float:
    model = clone(estimator)
    model.fit(take_indices(train.X, columns, axis=1), train.y, **train.get_weight_arguments())
    return scorer(
        model, take_indices(test.X, columns, axis=1), test.y, **test.get_weight_arguments()
    )
