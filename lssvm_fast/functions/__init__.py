"""The public functions: each validates its arguments, then calls a lower layer."""
