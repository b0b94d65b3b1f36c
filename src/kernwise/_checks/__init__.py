"""Checks of a fitted model against its own residuals, and scores of it on rows left out."""
