"""Cython bindings of the compiled loops, BLAS and LAPACK."""
