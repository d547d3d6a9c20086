"""The record of held-out results that tuning passes to calibration."""

from dataclasses import dataclass

from .._typing import Array


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Outputs for training rows, from models that had not seen those rows.

    Duplicates each have an entry. Rows outside the search's sample or test folds have none, and a
    row recurs if the test sets of a user's `cv` overlap.
    """

    indices: Array  # rows of the training table
    targets: Array
    outputs: Array  # (rows, outputs); a classifier's are summarized, see `SearchOptions`
    weights: Array  # including class weights
    n_observations: float  # the independent observations behind these rows
    groups: Array | None = None  # rows with one label were held out together
    # The held-out posterior variance of f in units of the kernel, (rows, 1) or (rows, outputs).
    variances: Array | None = None
    strategy: str = "leave_one_out"
