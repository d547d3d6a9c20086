"""Solvers for linear and landmark models."""
