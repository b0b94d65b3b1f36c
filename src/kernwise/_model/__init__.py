"""Entry points and result objects: the only place that wires the parts together."""
