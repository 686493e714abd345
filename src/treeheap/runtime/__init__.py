"""Devices, threads, CUDA graphs and numba compilation."""
