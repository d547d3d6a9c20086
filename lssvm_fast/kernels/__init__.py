"""Kernels as operators: families, gamma rules, matrices, and products that store no matrix."""
