"""A term that is one kernel on all the inputs, for the solvers that work with kernels."""

from typing import Protocol

from kernwise._kernels.questions import Kernel


class KernelTerm(Protocol):
    @property
    def kernel(self) -> Kernel:
        """Its one kernel. The scales are a placeholder while ``free_scale``."""

    @property
    def free_scale(self) -> bool: ...

    @property
    def of_points(self) -> bool:
        """Whether its rows are plain numbers, scaled to the data's range."""

    @property
    def covariates(self) -> int:
        """How many of the last linear terms beside it are the user's own columns."""
