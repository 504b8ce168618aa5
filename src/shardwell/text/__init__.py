"""Measures of raw text, taken by compiled kernels on Arrow's buffers. Most modules here import numba."""
