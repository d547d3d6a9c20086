"""Chooses C and gamma by held-out error.

The steps of a tuned fit, of which `tune` runs all but the first:

1. `holdout_plan`: sample the rows, merge duplicates, and label the groups and serial blocks.
2. `lattices`: lay out the candidates from the scales of the data.
3. `search`: run a pattern search over a lattice, a batch of candidates at a time.
   An evaluator scores each batch: `closed_form` with no refit, on a kernel from `approximations`,
   or `folds` with real fits.
4. `refinement`: continue the search where the first pass rested on an assumption that failed.
5. `tune`: fit the chosen candidate on all rows, and return its `held_out` record for calibration.

`robust` (Huber's loss) and `learned_gamma` each repeat those steps.
"""
