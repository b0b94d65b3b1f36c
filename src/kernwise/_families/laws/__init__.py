"""Outcomes whose distribution depends on several predictors, or on one along a stretch of time."""
