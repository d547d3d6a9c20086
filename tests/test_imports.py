"""What importing the package loads, in a fresh interpreter."""

import subprocess
import sys

from saved_models import FIXTURES

SCRIPT = """
import pickle, sys
import lssvm_fast
assert not [name for name in sys.modules if name.startswith("lssvm_fast.estimators")]
assert set(lssvm_fast.__all__) <= set(dir(lssvm_fast))
with open(sys.argv[1], "rb") as file:
    pickle.load(file).predict([[0, 0, 0]])
for name in lssvm_fast.__all__:
    assert getattr(lssvm_fast, name).__name__ == name
print([name for name in ("dask", "matplotlib", "polars", "tqdm") if name in sys.modules])
"""


def test_modules_load_on_first_use_and_optional_ones_not_at_all():
    command = [sys.executable, "-c", SCRIPT, FIXTURES / "format-1" / "regressor.pickle"]
    assert subprocess.check_output(command, text=True).strip() == "[]"
