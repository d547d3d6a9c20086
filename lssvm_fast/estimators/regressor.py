"""Regression by LS-SVM."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from .._typing import Array, Table
from ..distributed import is_dask
from ..inputs.parameters import check_number
from ..inputs.problem import Problem
from ..inputs.tables import as_table
from ..inputs.targets import as_values, as_weights
from ..linalg.moments import Moments
from .base_regressor import BaseRegressor
from .incremental import IncrementalLSSVM, get_column_moments
from .validation import rollback_on_error, train_on_table, validate_chunk


def _read_chunk(X: Any, y: Any, sample_weight: Any) -> Problem:
    table = as_table(X)
    n = table.shape[0]
    return Problem(table, as_values(y, n).reshape(n, -1), as_weights(sample_weight, n, True))


class LSSVMRegressor(BaseRegressor, IncrementalLSSVM):
    """Least-squares support vector regressor: kernel ridge regression with a free intercept.

    Each output solves (K + diag(1 / (C w))) α + b = y with Σα = 0.

    Parameters
    ----------
    C : float or array-like of shape (outputs,), default=1.0
        Weight of the loss; larger values fit the training rows more closely. An array gives
        each output its own value; outputs with equal values share their computation.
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
    loss : {"squared", "huber"}, default="squared"
        "huber" bounds the influence of a row whose residual exceeds 1.345 ``scale_``, and removes
        gross outliers. It takes a few least-squares fits for each output.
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
    dual_coef_ : ndarray of shape (m,) or (outputs, m)
        Predictions are ``K(X, support_vectors_) @ dual_coef_.T + intercept_``.
    coef_ : ndarray of shape (d,) or (outputs, d)
        For the linear kernel, predictions are ``X @ coef_.T + intercept_``.
    intercept_ : float or ndarray of shape (outputs,)
        The constant terms.
    scale_ : float, ndarray of shape (outputs,) or None
        Under Huber's loss, a robust standard deviation of the training residuals.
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
    >>> model = LSSVMRegressor(C=1e6).fit([[0], [1], [2]], [1.0, 4.0, 2.0])
    >>> model.predict([[1]]).round(3).tolist()
    [4.0]
    """

    def __init__(
        self,
        C: ArrayLike = 1.0,
        *,
        kernel: str = "rbf",
        gamma: str | ArrayLike = "robust",
        degree: int = 3,
        coef0: float = 1.0,
        solver: str = "auto",
        n_landmarks: int | None = None,
        loss: str = "squared",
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
        y : array-like of shape (n,) or (n, outputs)
            The targets.
        sample_weight : array-like of shape (n,), optional
            A whole-number weight acts like that many copies of the row.

        Returns
        -------
        self
        """
        with rollback_on_error(self):
            self.scale_ = None
            if any(map(is_dask, (X, y, sample_weight))):
                self._fit_dask(X, y, sample_weight)
            else:
                train = partial(self._fit_table, X, y, sample_weight)
                train_on_table(self, X, sample_weight, train, self._defers_finite_check())
        return self

    def _fit_table(self, X: Any, y: Any, sample_weight: Any, table: Table) -> Moments | None:
        fit = self._fit_problem(self._create_problem(table, y, sample_weight), X)
        if fit.scale is not None:
            self.scale_ = self._shape_outputs(fit.scale)
        return get_column_moments(fit)

    def _check_c(self, output_count: int) -> float | Array:
        if isinstance(self.C, float | int | str) or not np.ndim(self.C):
            return check_number(self.C, "C")
        if np.shape(self.C) != (output_count,):
            raise ValueError(
                f"C must be a number or have one value for each of the {output_count} outputs, "
                f"but its shape is {np.shape(self.C)}."
            )
        values = [check_number(value, "each value of C") for value in np.asarray(self.C).tolist()]
        return values[0] if len(set(values)) == 1 else np.array(values)

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any) -> None:
        chunks = self._open_chunks(X, y, sample_weight)
        y = y if is_dask(y) else np.asarray(y)
        self._is_flat = y.ndim == 1
        targets = np.empty((0, 1 if self._is_flat else y.shape[1]))
        self._fit_chunks(chunks, _read_chunk, Problem(np.empty((0, self.n_features_in_)), targets))

    @available_if(IncrementalLSSVM._supports_partial_fit)
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add a chunk of rows to a linear or landmark model.

        A linear model is that of one `fit` on all rows so far, in any chunks and order. For a
        landmark model, the first chunk fixes the landmarks and gamma.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, d)
            The rows.
        y : array-like of shape (n,) or (n, outputs)
            Their targets.
        sample_weight : array-like of shape (n,), optional
            A whole-number weight acts like that many copies of the row.

        Returns
        -------
        self
        """
        with rollback_on_error(self):
            has_started = self._has_started()
            table = validate_chunk(self, X, has_started)
            n = table.shape[0]
            values = as_values(y, n)
            problem = Problem(
                table, values.reshape(n, -1), as_weights(sample_weight, n, has_started)
            )
            if not has_started:
                self._is_flat = values.ndim == 1
                self.scale_ = None
            elif problem.output_count != (earlier := len(self._model.intercept)):
                raise ValueError(
                    f"y has {problem.output_count} outputs, but earlier chunks had {earlier}."
                )
            self._fit_moments(*self._add_rows(problem, problem))
        return self
