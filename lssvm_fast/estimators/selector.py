"""The feature selector."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_random_state

from .._typing import Array
from ..encoding.parser import TableParser, fit_parser
from ..encoding.readers import open_table
from ..encoding.values import NUMBER
from ..inputs.classes import require_classes
from ..inputs.frames import get_column_labels, is_dask
from ..inputs.indexing import take_indices
from ..inputs.parameters import check_choice, check_count
from ..inputs.tables import convert_numeric_table, is_finite, require_finite
from ..inputs.targets import as_weights
from ..kernels.polarization import as_target
from ..selection.features import FeatureTable, expand_features
from ..selection.ranking import Ranking
from ..selection.sample import MAX_ROWS, draw_rows
from ..selection.select import METHODS, SelectionOptions, select_columns
from ..selection.task_inference import TASKS, infer_task
from .columns import check_columns, record_columns, require_fitted
from .pickling import VersionedPickleMixin
from .validation import check_thread_count, rollback_on_error
lazy from ..distributed import chunks, sampling


class _InMemorySelector(SelectorMixin):
    """Holds the `transform` that scikit-learn's `set_output` wraps."""

    _parser: TableParser | None  # None if `fit` saw a complete numeric table

    def transform(self, X: Any) -> Any:
        """Return the kept columns of X."""
        numeric = convert_numeric_table(X) if self._parser is None or sparse.issparse(X) else None
        if numeric is not None and is_finite(numeric):
            check_columns(self, X, numeric.shape[1])
        elif sparse.issparse(numeric):
            require_finite(numeric, X)
        else:  # the result is discarded: parsing only names an invalid value
            reader = open_table(X, needs_dtypes=False)
            check_columns(self, X, reader.column_count)
            (self._parser or TableParser((NUMBER,) * reader.column_count)).parse_table(reader)

        if type(X) is np.ndarray or np.ma.isMaskedArray(X):
            return X.compress(self._get_support_mask(), axis=1)
        if self._parser is not None and get_column_labels(X) is not None:
            return self._convert_frame(take_indices(X, self.get_support(indices=True), axis=1))
        if numeric is None and isinstance(X, list | tuple):
            X = np.array(X, object)  # NumPy would convert the numbers of a mixed row to text
        return super().transform(X)

    def _convert_frame(self, frame: Any) -> Any:
        """Convert to pandas if `set_output` asks for it; its own conversion loses the dtypes."""
        config = getattr(self, "_sklearn_output_config", {})
        if config.get("transform", get_config()["transform_output"]) != "pandas":
            return frame
        return frame if hasattr(frame, "iloc") else frame.to_pandas()


class _DaskSelector:
    """Keeps Dask collections lazy.

    These methods are outside scikit-learn's classes, whose `set_output` would wrap them and
    gather a Dask result into one frame.
    """

    def transform(self: Any, X: Any) -> Any:
        """Return the kept columns of X, unchanged and in their original order.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or Dask collection of shape (n, d)
            Rows with the columns seen in `fit`.

        Returns
        -------
        array, data frame, sparse matrix or Dask collection of shape (n, n_features_)
            A frame stays a frame, unless `fit` saw only numbers with none missing. In that case
            the result is an array, or the container that `set_output` specifies.
        """
        require_fitted(self)
        if not is_dask(X):
            return _InMemorySelector.transform(self, X)
        header = chunks.get_header(X)
        check_columns(self, header, header.shape[1])
        return sampling.take_columns(X, self.get_support(indices=True))

    def fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, with `sample_weight` if it is given, and return the kept columns of X."""
        return self.fit(X, y, **fit_params).transform(X)


class PolarizationSelector(_DaskSelector, _InMemorySelector, VersionedPickleMixin, BaseEstimator):
    """Rank the columns of a table by what they say about the target, and keep the best.

    The default method finds trends, nonlinear effects and interactions, including those that a
    strong column masks. It takes raw columns: any units, categories, dates and missing values.

    Parameters
    ----------
    n_features_to_select : "auto" or int, default="auto"
        How many columns to keep. "auto" keeps the relevant ones, and more or fewer if that lowers
        the leave-one-out error of an LS-SVM. If no column predicts y, it keeps almost none, with
        a UserWarning.
    method : {"alignment", "classic"}, default="alignment"
        "alignment" tests the columns singly, in pairs and triples, and under a kernel aligned with
        the target, and repeats the tests on a model's residuals. Forward selection orders those
        that pass. "classic" is the gradient ascent of Wang, Chen and Zhang, on columns scaled to
        [0, 1].
    task : {"auto", "classification", "regression"}, default="auto"
        How to read y. "auto" reads fractions as a regression target, and also integers that are
        distributed like counts or prices, unless X shows that their order has no meaning.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns to read as categories even if they hold numbers: indices, names or a boolean
        mask. "from_dtype" takes those with a categorical dtype. Text needs no declaration.
    max_iter : int, default=3000
        The maximum number of iterations of the classic method.
    n_threads : int, optional
        The number of threads; by default, that of BLAS.
    random_state : int or RandomState, optional
        Seeds the row sample. None gives the same result on every run.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    ranking_ : ndarray of shape (d,)
        Each column's rank, from 1 (best) to d, without ties. Constant columns rank last.
    scores_ : ndarray of shape (d,)
        Each column's own score. For "alignment" it is -log10 of the p-value of its best test,
        corrected for the number of its tests. A redundant column can have a high score and a
        poor rank. For "classic" it is the gamma of the scaled column.
    gamma_ : ndarray of shape (d,)
        The learned gamma of each column, in the units of X. Most are 0, even for useful columns.
    n_features_ : int
        The number of columns kept.
    curve_ : dict
        Only for "auto". At each count in "n_features", the leave-one-out "error" (squared, as a
        fraction of the target's variance) and "score", which "scoring" names: "accuracy" or "r2".
        The ranking used the same targets, so these figures are optimistic.
    task_ : {"classification", "regression"}
        How y was read.
    n_iter_ : int
        The number of iterations taken to learn `gamma_`.
    converged_ : bool
        False, with a ConvergenceWarning, if the classic method stopped at `max_iter`.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (d,)
        Their names, if X was a frame with string labels.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 50))
    >>> PolarizationSelector().fit(X, X[:, 7] * X[:, 30] > 0).get_support(indices=True).tolist()
    [7, 30]
    """

    def __init__(
        self,
        n_features_to_select: int | str = "auto",
        *,
        method: str = "alignment",
        task: str = "auto",
        categorical_features: Any = "from_dtype",
        max_iter: int = 3000,
        n_threads: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.method = method
        self.task = task
        self.categorical_features = categorical_features
        self.max_iter = max_iter
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Rank the columns of X.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or Dask collection of shape (n, d)
            The rows. Dense tables may hold categories, dates and missing values.
        y : array-like of shape (n,) or (n, outputs)
            Class labels, or one or more numbers for each row.
        sample_weight : array-like of shape (n,), optional
            An integer weight is equivalent to that many duplicates of the row.

        Returns
        -------
        self
        """
        method = check_choice(self.method, "method", METHODS)
        task = check_choice(self.task, "task", TASKS)
        max_iter = check_count(self.max_iter, "max_iter")
        state = self.random_state
        seed = 0 if state is None else int(check_random_state(state).randint(2**31 - 1))
        with rollback_on_error(self):
            if is_dask(X):
                X, y, sample_weight, task = sampling.sample_rows(
                    X, y, sample_weight, task, seed, check_thread_count(self)
                )
            table, target, weights = self._read_training_data(X, y, sample_weight, task, seed)
            count = self._check_count(table.column_count)
            options = SelectionOptions(method, count, max_iter, seed, task == "auto")
            ranking, self.n_features_, self.task_, curve = select_columns(
                table, target, weights, options
            )
            self.ranking_ = np.argsort(ranking.order) + 1
            self.scores_ = ranking.scores
            self.gamma_ = ranking.gamma
            self.n_iter_ = ranking.iteration_count
            self.converged_ = ranking.converged
            self.__dict__.pop("curve_", None)
            if curve is not None:
                self.curve_ = curve
        self._warn_if_unreliable(ranking)
        return self

    def _read_training_data(
        self, X: Any, y: Any, sample_weight: Any, task: str, seed: int
    ) -> tuple[FeatureTable, Array, Array]:
        """Validate the arguments of `fit`, record the columns, and build their features."""
        declared = self.categorical_features
        has_declared = not (
            declared is None or (isinstance(declared, str) and declared == "from_dtype")
        )
        if has_declared and sparse.issparse(X):
            raise TypeError(f"categorical_features={declared!r} needs a dense X, not sparse.")
        numeric = None if has_declared else convert_numeric_table(X)
        if sparse.issparse(numeric):
            require_finite(numeric, X)
        elif numeric is not None and not is_finite(numeric):
            numeric = None
        source = open_table(X) if numeric is None else numeric
        row_count, column_count = source.shape
        record_columns(self, X, column_count)

        target = as_target(y, row_count, infer_task(y, row_count, task))
        given_weights = as_weights(sample_weight, row_count)
        weights = np.ones(row_count) if given_weights is None else given_weights
        _require_variation(target[weights > 0])
        if numeric is not None:
            self._parser = None
            return FeatureTable.from_numeric(numeric), target, weights
        parser, parsed = fit_parser(source, given_weights, declared)
        self._parser = parser
        # Indicators multiply the size of the table, so its rows are sampled first.
        rows, weights = draw_rows(np.hstack(parsed), target, weights, MAX_ROWS, seed)
        return expand_features(parser, parsed.take_rows(rows), weights), target[rows], weights

    def _check_count(self, column_count: int) -> int | None:
        count = self.n_features_to_select
        if isinstance(count, str):
            check_choice(count, "n_features_to_select, unless it is a number,", ["auto"])
            return None
        if check_count(count, "n_features_to_select") > column_count:
            raise ValueError(
                f"n_features_to_select is {count}, but X has only {column_count} feature(s)."
            )
        return int(count)

    def _warn_if_unreliable(self, ranking: Ranking) -> None:
        category: type[Warning] = ConvergenceWarning
        if not ranking.is_significant:
            category = UserWarning
            message = (
                "No column of X predicts y significantly better than chance, so the ranking may "
                f"be arbitrary. Keeping {self.n_features_} of {self.n_features_in_} columns. "
                "Check that y matches the rows of X, or add rows."
            )
        elif not ranking.converged:
            message = (
                f"The classic method stopped at its iteration limit, max_iter={self.max_iter}, "
                "before gamma converged. The ranking is that of the last iteration."
            )
        elif self.method == "classic" and ranking.iteration_count == 1:
            message = (
                "The classic method stopped at its first step, because the kernel of "
                f"{self.n_features_in_} columns is nearly diagonal, so its ranking is unreliable. "
                "Use method='alignment'."
            )
        else:
            return
        warnings.warn(message, category, stacklevel=3)

    def _get_support_mask(self) -> Array:
        require_fitted(self)
        return self.ranking_ <= self.n_features_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _require_variation(target: Array) -> None:
    if target.dtype.kind != "f":
        require_classes(int(np.count_nonzero(np.bincount(target))), len(target))
    elif (target == target[0]).all():
        raise ValueError(f"y is constant (n_samples = {len(target)}), so no column can predict it.")
