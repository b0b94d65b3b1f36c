"""Parts of the predictor: each has a kernel, and lists its priors."""
