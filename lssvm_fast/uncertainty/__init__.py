"""Class probabilities, prediction intervals, novelty p-values and posterior deviations."""
