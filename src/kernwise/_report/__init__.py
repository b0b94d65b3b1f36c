"""Summaries, findings, pictures and the page: what a fit's answers show."""
