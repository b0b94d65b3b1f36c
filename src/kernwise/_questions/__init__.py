"""Turn the user's questions into linear functionals of the fit, and evaluate those."""
