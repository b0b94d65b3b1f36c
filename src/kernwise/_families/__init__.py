"""Response families: least squares, robust losses, quantiles and distributions."""
