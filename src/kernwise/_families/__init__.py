"""Responses: each turns rows and a fit into the working response of least squares."""
