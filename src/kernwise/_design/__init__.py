"""The options and the roles and scales of columns, checked once and frozen."""
