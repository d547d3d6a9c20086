"""The scikit-learn layer: validate, call a solver, store the result."""
