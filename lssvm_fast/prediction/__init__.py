"""Fitted functions, and their evaluation in blocks of rows."""
