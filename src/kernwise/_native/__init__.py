"""Compiled loops, arrays in and out. Import them late: numba is slow to load."""
