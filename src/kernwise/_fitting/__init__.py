"""Tuning, linear terms, noise models and losses, around any solver."""
