"""Text tables, plots and the HTML report, drawn from plain data."""
