"""A classifier that tunes and calibrates itself."""

from typing import Any, Self

from numpy.typing import ArrayLike

from .._typing import Array
from ..tuning.held_out import HeldOut
from ..uncertainty.calibration import compute_margins
from .held_out_scoring import HeldOutClassifier
from .tuned import TunedLSSVM
from .uncertainty_mixins import ClassifierUncertaintyMixin
from .validation import rollback_on_error


class LSSVMClassifierCV(ClassifierUncertaintyMixin, TunedLSSVM):
    """LS-SVM classifier that chooses C and gamma, and gives calibrated probabilities.

    Candidates are scored by leave-one-out, which needs no refits. Duplicates, replicates and runs
    of serially dependent rows are held out together. The result is the model of
    ``LSSVMClassifier(C_, gamma=gamma_)``.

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
        fraction of the loss that the held-out outputs explain, which is less noisy than accuracy.
    learn_widths : bool, default=False
        Also learn one gamma for each feature.
    loss : {"squared", "squared_hinge", "log_loss"}, default="squared"
        The loss of the fit. The last two are tuned on folds, from the squared loss's choice.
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
    multiclass : {"ovo", "ovr"} or array-like of shape (classes, outputs), default="ovo"
        One against one, one against the rest, or a code matrix of -1, 0 and +1.
    class_weight : "balanced" or dict, optional
        A factor for the weight of each class's rows.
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
    C_ : float
        The chosen C.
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
    oof_predictions_ : ndarray of shape (n, classes)
        Each training row's held-out probabilities; NaN for a row that was not held out.
    classes_ : ndarray of shape (classes,)
        The labels.
    code_matrix_ : ndarray of shape (classes, outputs)
        Each class's target in each output.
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
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LSSVMClassifierCV().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.95
    True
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
        multiclass: str | ArrayLike = "ovo",
        class_weight: str | dict[Any, float] | None = None,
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
        self.multiclass = multiclass
        self.class_weight = class_weight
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
        y : array-like of shape (n,)
            The labels.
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
            problem, factors = self._create_problem_and_factors(table, y, sample_weight)
            labels = self.classes_[problem.targets]
            self._tune_and_fit(problem, X, labels, sample_weight, groups, factors)
        return self

    def _create_proxy(self, held_out: HeldOut) -> HeldOutClassifier:
        return HeldOutClassifier(self.classes_, self._coding, held_out)

    def _summarize_outputs(self, outputs: Array) -> Array:
        return compute_margins(self._coding, outputs)
