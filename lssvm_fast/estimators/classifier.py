"""Classification by LS-SVM."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from .._typing import Array, Table
from ..distributed import is_dask
from ..inputs.class_coding import ClassCoding
from ..inputs.class_counts import (
    ClassCounts,
    apply_class_weights,
    find_class_indices,
    read_labeled_chunk,
)
from ..inputs.classes import require_classes
from ..inputs.problem import Problem
from ..inputs.targets import as_labels, as_weights
from ..linalg.moments import Moments
from .base_classifier import BaseClassifier
from .incremental import IncrementalLSSVM, get_column_moments
from .validation import (
    rollback_on_error,
    train_on_table,
    validate_chunk,
)


def _compute_probabilities(coding: ClassCoding, logits: Array) -> Array:
    return np.exp(coding.compute_log_probabilities(logits))


class LSSVMClassifier(BaseClassifier, IncrementalLSSVM):
    """Least-squares support vector classifier.

    Under the squared loss, each binary classifier solves
    (K + diag(1 / (C w))) α + b = y with Σα = 0, for y = ±1.

    Parameters
    ----------
    C : float, default=1.0
        Weight of the loss; larger values fit the training rows more closely.
    kernel : str, default="rbf"
        "rbf" is exp(-r²) for r² = Σ gamma (x - z)²; "matern12", "matern32" and "matern52" are the
        Matérn functions of r. "laplacian" is exp(-Σ gamma |x - z|), "poly" is
        (Σ gamma x z + coef0)^degree, and "linear" is Σ x z. With "precomputed", X is the kernel.
    gamma : {"robust", "per_feature", "scale"}, float or array-like of shape (d,), default="robust"
        The kernel's coefficient for each feature; 0 ignores a feature. "per_feature" is
        1 / (d · variance) of each column (its standard deviation, for "laplacian"), which makes
        the model independent of units. "robust" is about the same on Gaussian columns, but
        ignores outliers and suits indicator columns. "scale" is as in `SVC`. The linear kernel
        has no gamma.
    degree : int, default=3
        Degree of the polynomial kernel.
    coef0 : float, default=1.0
        Constant of the polynomial kernel.
    solver : {"auto", "cholesky", "newton", "cg"}, default="auto"
        Factor the dual system, take Newton steps on the primal, or iterate by conjugate
        gradients. All give the same model, or raise an error that names the cause.
    n_landmarks : int, optional
        Approximate a non-linear model by one that keeps this many rows, in time linear in n.
        Without it, one system has at most 250,000 rows.
    loss : {"squared", "squared_hinge", "log_loss"}, default="squared"
        The loss of the margin m = y f(x): (1 - m)² / 2; the same for m < 1 only, which keeps just
        the support vectors; or log(1 + exp(-m)), which provides `predict_proba`.
    multiclass : {"ovo", "ovr"} or array-like of shape (classes, outputs), default="ovo"
        One against one, one against the rest, or a code matrix of -1, 0 and +1.
    class_weight : "balanced" or dict, optional
        Multiplies the weights of each class's rows.
    tol : float, default=1e-6
        The error allowed in decision values, relative to the largest.
    max_iter : int, default=1000
        The maximum number of Newton or conjugate-gradient iterations.
    max_memory : float, optional
        The bytes that a fit may use beyond its input; by default, 70% of what is free.
    n_threads : int, optional
        By default as many as BLAS uses, so the limits of joblib and threadpoolctl hold.
    random_state : int or RandomState, optional
        Seeds the choice of landmarks. Every fit is repeatable without it.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels that have any weight, sorted.
    code_matrix_ : ndarray of shape (classes, outputs)
        Each class's target in each binary classifier.
    dual_coef_ : ndarray of shape (outputs, m)
        The binary classifiers' outputs are ``K(X, support_vectors_) @ dual_coef_.T + intercept_``.
    coef_ : ndarray of shape (outputs, d)
        For the linear kernel, the outputs are ``X @ coef_.T + intercept_``.
    intercept_ : ndarray of shape (outputs,)
        The constant terms.
    support_vectors_ : ndarray of shape (m, d)
        The rows that a kernel model keeps.
    support_ : ndarray of shape (m,)
        Their indices in X.
    encoder_ : TableEncoder or None
        Maps the columns of X to the d features; None for sparse or precomputed input.
    gamma_ : ndarray of shape (d,)
        The values of gamma that were used.
    kernel_origin_ : ndarray of shape (d,)
        Subtracted from the rows before the kernel applies. Zero, except for columns with large
        means under "poly" with ``gamma="robust"``.
    solver_ : str
        The solver that ran.
    n_iter_ : int
        Its iterations; for several systems, the maximum. Under another loss than "squared", the
        number of Newton steps.
    objective_ : ndarray of shape (n_iter_ + 1,) or None
        For the squared loss and solver "newton", the objective at the start and after each
        iteration, summed over the outputs.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["even", "even", "odd", "odd"]
    >>> LSSVMClassifier().fit(X, y).predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: str | ArrayLike = "robust",
        degree: int = 3,
        coef0: float = 1.0,
        solver: str = "auto",
        n_landmarks: int | None = None,
        loss: str = "squared",
        multiclass: str | ArrayLike = "ovo",
        class_weight: str | dict[Any, float] | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        max_memory: float | None = None,
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.loss = loss
        self.multiclass = multiclass
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows of X.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n, d)
            The rows, or their (n, n) kernel if that is precomputed. Dask needs a linear or
            landmark model.
        y : array-like of shape (n,)
            The labels.
        sample_weight : array-like of shape (n,), optional
            A whole-number weight acts like that many copies of the row.

        Returns
        -------
        self
        """
        with rollback_on_error(self):
            if any(map(is_dask, (X, y, sample_weight))):
                self._remove_class_weights(self._fit_dask(X, y, sample_weight))
            else:
                train = partial(self._fit_table, X, y, sample_weight)
                train_on_table(self, X, sample_weight, train, self._defers_finite_check())
        return self

    def _fit_table(self, X: Any, y: Any, sample_weight: Any, table: Table) -> Moments | None:
        problem, factors = self._create_problem_and_factors(table, y, sample_weight)
        fit = self._fit_problem(problem, X)
        self._remove_class_weights(factors)
        return self._moments or get_column_moments(fit)

    def _remove_class_weights(self, factors: Array | None) -> None:
        if factors is not None and self._moments is not None:
            self._moments = self._moments.scale_weights(1 / factors)

    def _has_probabilities(self) -> bool:
        if self.loss != "log_loss":
            raise AttributeError(
                f"Probabilities need loss='log_loss', not {self.loss!r}; or use LSSVMClassifierCV."
            )
        return True

    def _get_fitted_coding(self) -> ClassCoding:
        coding = super()._get_fitted_coding()
        return coding.logistic_coding if self.loss == "log_loss" else coding

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Estimate each class's probability; available with ``loss="log_loss"``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of ``classes_``. `predict` returns the most probable class.
        """
        return self._apply_model(X, partial(_compute_probabilities, self._get_fitted_coding()))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, without its underflow.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows; for a precomputed kernel, their kernel with the training rows.

        Returns
        -------
        ndarray of shape (n, classes)
            In the order of ``classes_``.
        """
        return self._apply_model(X, self._get_fitted_coding().compute_log_probabilities)

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> Array | None:
        chunks = self._open_chunks(X, y, sample_weight)
        counts = chunks.sum_results(ClassCounts.from_labels, reads_x=False)
        factors, present = self._set_classes(counts.classes, counts.totals, counts.n_rows)
        read = partial(read_labeled_chunk, counts.classes, factors, present, self._coding)
        template = Problem(np.empty((0, self.n_features_in_)), np.empty(0, int), None, self._coding)
        self._fit_chunks(chunks, read, template)
        return None if factors is None else factors[present]

    @available_if(IncrementalLSSVM._supports_partial_fit)
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a chunk of rows to a linear or landmark model.

        A linear model is that of one `fit` on all rows so far, in any chunks and order. For a
        landmark model, the first chunk fixes the landmarks and gamma.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows.
        y : array-like of shape (n,)
            Their labels, which may all be of one class.
        classes : array-like of shape (classes,), optional
            Every label that will occur; needed in the first call.
        sample_weight : array-like of shape (n,), optional
            A whole-number weight acts like that many copies of the row.

        Returns
        -------
        self
        """
        with rollback_on_error(self):
            has_started = self._has_started()
            table = validate_chunk(self, X, has_started)
            self._declare_classes(classes, has_started)
            n = table.shape[0]
            codes = find_class_indices(self.classes_, *as_labels(y, n))
            problem = Problem(table, codes, as_weights(sample_weight, n, has_started), self._coding)
            factors = None
            if not has_started:
                totals = np.bincount(codes, problem.weights, len(self.classes_))
                factors = self._compute_class_factors(self.classes_, totals)
            weighted = apply_class_weights(problem, factors)
            accumulator, kernel, moments = self._add_rows(problem, weighted)
            factors = self._compute_class_factors(self.classes_, moments.weight)
            if factors is not None:
                moments = moments.scale_weights(factors)
            self._fit_moments(accumulator, kernel, moments)
        return self

    def _declare_classes(self, classes: Any, has_started: bool) -> None:
        if classes is None:
            if not has_started:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            return
        declared = as_labels(classes, len(classes))[0]
        if not has_started:
            require_classes(len(declared), 2 * len(declared))
            self.classes_ = declared
            self._coding = ClassCoding.resolve(self.multiclass, np.ones(len(declared), bool))
        elif declared.tolist() != self.classes_.tolist():
            raise ValueError(
                f"classes={declared.tolist()} is not the same as on the earlier calls, "
                f"{self.classes_.tolist()}."
            )
