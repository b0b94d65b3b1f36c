"""Tuning one kernel on all the inputs, on any solver: the papers' estimator, surfaces and bags."""
