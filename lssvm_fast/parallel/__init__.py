"""Threads, BLAS thread limits and memory budgets."""
