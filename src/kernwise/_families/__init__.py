"""Kinds of response: least squares, robust losses and quantiles."""
