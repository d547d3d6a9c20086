"""Turns what users pass into checked arrays, or into errors that name the cause."""
