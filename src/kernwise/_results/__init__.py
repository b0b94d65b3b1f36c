"""Fit and BagFit, the functions that make them, and their findings and reports."""
