"""Fitting a forest to a table. `pipeline` is the entry point; the other modules import numba or SciPy."""
