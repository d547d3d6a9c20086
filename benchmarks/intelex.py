"""Times scikit-learn-intelex's SVM in another interpreter, as it has no build for Python 3.15.

    python3.14 -m venv peer && peer/bin/pip install scikit-learn-intelex

The other scripts then take `--intelex peer/bin/python`, and run this file with it.
"""

import subprocess
import sys
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

# Fits are repeated until they have taken this long in total.
MIN_TOTAL_SECONDS = 4
WARMUP_ROW_COUNT = 500


def time_and_score(python, estimator_name, X, y, X_test, y_test):
    """Fit "SVC" or "SVR" with C = 10 and gamma = 1/d; return its best time and test score."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "data.npz")
        np.savez(path, X, y.tolist(), X_test, y_test.tolist())
        output = subprocess.check_output([python, __file__, estimator_name, path])
    return tuple(map(float, output.split()))


if __name__ == "__main__":
    from sklearnex import svm

    X, y, X_test, y_test = np.load(sys.argv[2]).values()
    model = getattr(svm, sys.argv[1])(C=10, gamma=1 / X.shape[1])
    model.fit(X[:WARMUP_ROW_COUNT], y[:WARMUP_ROW_COUNT])
    times = []
    while sum(times) < MIN_TOTAL_SECONDS:
        times.append(timeit.timeit(lambda: model.fit(X, y), number=1))
    print(min(times), model.score(X_test, y_test))
