"""The fitting loop, the average over settings, and noise models."""
