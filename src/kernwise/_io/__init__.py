"""Files, frames, and sources of rows."""
