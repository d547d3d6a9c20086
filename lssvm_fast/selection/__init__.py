"""Ranks the columns of a table, and chooses how many to keep."""
