"""The squared hinge loss, whose model keeps only the rows inside the margin."""
