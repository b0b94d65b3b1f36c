"""Parts of the predictor, each with the priors that it may have."""
