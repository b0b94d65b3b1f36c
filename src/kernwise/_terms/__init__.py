"""The terms of a model: their bases, and the priors on their coefficients."""
