"""Least squares: the response is its own working response."""

from collections.abc import Callable
from typing import Any

from kernwise._types import Array


class Gaussian:
    name, stages = "squared", ()

    def settings(self, residuals: Callable[[], Array]) -> dict[str, Any]:
        return {}
