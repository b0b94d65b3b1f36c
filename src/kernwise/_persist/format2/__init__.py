"""Readers of format 2. Format 1 shares its columns, rows and bags. Nothing writes either."""
