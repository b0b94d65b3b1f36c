"""Four ways to solve the kernel system, behind one contract."""
