"""Ways to solve one kernel on some rows: dense, state-space, grid, Nyström and sum solvers."""
