"""Weighted settings with their solutions: all that a fit needs to answer."""
