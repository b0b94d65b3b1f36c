"""The fitting loop, and the evidence by which it weighs settings."""
