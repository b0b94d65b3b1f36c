"""Answers, intervals, bands and optima, written once for every solver."""
