"""Exact solvers of the n x n system (K + diag(1 / (C w))) α + b = y, Σα = 0."""
