"""Kernels with their derivatives, questions as data, and embeddings of bags."""
