"""A regressor that tunes itself, and gives prediction intervals."""

from typing import Any, Self

from numpy.typing import ArrayLike

from ..tuning.held_out import HeldOut
from .held_out_scoring import HeldOutRegressor
from .tuned import TunedLSSVM
from .uncertainty_mixins import RegressorUncertaintyMixin
from .validation import rollback_on_error


class LSSVMRegressorCV(RegressorUncertaintyMixin, TunedLSSVM):
    """LS-SVM regressor that chooses C and gamma, and gives prediction intervals.

    Candidates are scored by leave-one-out, which needs no refits. Duplicates, replicates and runs
    of serially dependent rows are held out together. The result is the model of
    ``LSSVMRegressor(C_, gamma=gamma_)``.

    Parameters
    ----------
    Cs : list of float, optional
        The values of C to try. By default the search goes wherever the held-out error falls.
    gammas : list, optional
        The values of `gamma` to try: numbers, arrays with one number for each feature, or the
        names of rules. By default, multiples of "robust" and "per_feature" are searched. Linear
        and precomputed kernels have no gamma.
    cv : int, splitter or iterable of (train, test), optional
        Folds to hold out, each by a real fit. By default, rows are held out in closed form.
    scoring : str or callable, optional
        A scikit-learn scorer to maximize, or "log_marginal_likelihood". By default, the
        held-out R², in which every output counts alike.
    learn_widths : bool, default=False
        Also learn one gamma for each feature.
    loss : {"squared", "huber"}, default="squared"
        The loss of the fit. Under "huber", rows with large errors also lose weight in the score.
    kernel : str, default="rbf"
        "rbf", "laplacian", "matern12", "matern32", "matern52", "poly", "linear" or "precomputed".
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant term of the polynomial kernel.
    solver : {"auto", "cholesky", "newton", "cg"}, default="auto"
        The solver of the final fit and of any folds.
    n_landmarks : int, optional
        Tune and fit a model on this many landmark rows instead of all rows.
    tol : float, default=1e-6
        The error allowed in the final fit's outputs, relative to the largest.
    max_iter : int, default=1000
        The maximum number of iterations of an iterative solver.
    max_memory : float, optional
        The maximum number of bytes of working memory. By default, 70% of what is free.
    n_threads : int, optional
        The number of threads. By default, as many as BLAS uses.
    random_state : int or RandomState, optional
        The seed of row samples, folds, low-rank factors and landmarks. None is a fixed seed.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    C_ : float or ndarray of shape (outputs,)
        The chosen C: one for each of several outputs, unless `scoring` is a scorer.
    gamma_ : ndarray of shape (features,)
        The chosen gamma.
    cv_strategy_ : str
        How rows were held out: "leave_one_out", "duplicates", "groups", "blocks" or "cv".
    cv_results_ : dict of ndarray
        For each candidate: "param_C"; "param_gamma", the multiple of the base gamma or the entry
        of `gammas`; "mean_test_score", NaN for a failure; and "rank_test_score".
    best_index_ : int
        The index of the chosen candidate in `cv_results_`.
    best_score_ : float
        The chosen model's held-out score.
    scoring_ : str
        That score's name.
    oof_predictions_ : ndarray of shape (n,) or (n, outputs)
        Each training row's held-out prediction; NaN for a row that was not held out.
    support_vectors_ : ndarray of shape (m, features)
        The rows that a kernel model keeps.
    dual_coef_ : ndarray
        Each output's coefficient of each support vector.
    coef_ : ndarray
        The weights of a linear model.
    intercept_ : ndarray or float
        Each output's constant term.
    solver_ : str
        The solver of the final fit.
    n_iter_ : int
        Its number of iterations.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = LSSVMRegressorCV().fit(X, np.sin(X[:, 0]))
    >>> model.predict_interval([[np.pi / 2]]).round(2).tolist()
    [[1.0, 1.0]]
    """

    def __init__(
        self,
        Cs: ArrayLike | None = None,
        *,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        learn_widths: bool = False,
        loss: str = "squared",
        kernel: str = "rbf",
        degree: int = 3,
        coef0: float = 1.0,
        solver: str = "auto",
        n_landmarks: int | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        max_memory: float | None = None,
        n_threads: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.learn_widths = learn_widths
        self.loss = loss
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.tol = tol
        self.max_iter = max_iter
        self.max_memory = max_memory
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose C and gamma, and train on all rows with them.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n, d)
            The rows, or their (n, n) kernel if that is precomputed.
        y : array-like of shape (n,) or (n, outputs)
            The targets.
        sample_weight : array-like of shape (n,), optional
            An integer weight acts like that many copies of the row.
        groups : array-like of shape (n,), optional
            Labels of rows to hold out together. If `cv` is a splitter, it receives them instead.

        Returns
        -------
        self
        """
        with rollback_on_error(self):
            table = self._encode_table(X, y, sample_weight, groups)
            problem = self._create_problem(table, y, sample_weight)
            targets = self._shape_outputs(problem.targets.T).T
            self._tune_and_fit(problem, X, targets, sample_weight, groups)
        return self

    def _create_proxy(self, held_out: HeldOut) -> HeldOutRegressor:
        return HeldOutRegressor(self._shape_outputs(held_out.outputs.T).T)
