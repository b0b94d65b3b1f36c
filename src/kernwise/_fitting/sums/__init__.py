"""Tuning a sum of terms, each on its own basis. A lone curve is a sum of one."""
