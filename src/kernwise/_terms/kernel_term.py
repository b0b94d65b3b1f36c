"""A term that is one kernel on all the inputs, for the solvers that work with kernels."""

from typing import Protocol

from kernwise._kernels.questions import Kernel


class KernelTerm(Protocol):
    @property
    def kernel(self) -> Kernel:
        """The term's kernel. Its length scales are placeholders while ``free_scale`` is true."""

    @property
    def free_scale(self) -> bool: ...

    @property
    def of_points(self) -> bool:
        """Whether its rows are plain numbers, scaled to the data's range."""

    @property
    def covariates(self) -> int:
        """The number of linear terms, counted from the last, that are the user's own columns."""
