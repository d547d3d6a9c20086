from typing import Any

from numpy.typing import NDArray

# Adds each pair's halves and intercept; sums[i, a] lists class a's sum against each other class.
def join_halves(sums: NDArray[Any], intercept: NDArray[Any]) -> NDArray[Any]: ...

# Each class's wins, plus its summed margin mapped into (-1/3, 1/3) to break ties.
def vote(outputs: NDArray[Any], k: int) -> NDArray[Any]: ...

# The argmax of `vote`, which counts the votes only of rows without an undefeated class.
def decide(outputs: NDArray[Any], k: int) -> NDArray[Any]: ...

# Fills in each row's winner; False if rounding could change one, or a value is not finite.
# A row of `parameters` has coefficients and then an offset; `max_parameters` bounds each column.
def run_tournament(
    X: NDArray[Any],
    origin: NDArray[Any],
    parameters: NDArray[Any],
    max_parameters: NDArray[Any],
    k: int,
    winners: NDArray[Any],
) -> bool: ...
