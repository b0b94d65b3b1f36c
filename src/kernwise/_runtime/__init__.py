"""The machine: threads, memory, limits and progress bars."""
