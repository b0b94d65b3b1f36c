"""What to fit, with every option already checked."""

from dataclasses import dataclass

from kernwise._families.losses import Loss
from kernwise._kernels.questions import Kernel
from kernwise._kernels.stationary import Stationary


@dataclass(frozen=True, eq=False)
class Recipe:
    kernel: Kernel  # its scales are a placeholder while ``free_scale``
    free_scale: bool = True
    penalty: float | None = None  # lambda; None is tuned
    tune: str = "reml"
    noise: str = "auto"  # or "constant", "varying", "ar1", "plug-in", "known"
    noise_sd: float | None = None
    loss: Loss | None = None  # None is least squares
    loss_scale: float | None = None
    solver: str = "auto"
    rank: int | None = None
    seed: int = 0
    covariates: int = 0  # how many of the last linear terms are the user's own columns

    @property
    def on_a_line(self) -> bool:
        return isinstance(self.kernel, Stationary) and len(self.kernel.length_scale) == 1

    @property
    def given(self) -> bool:
        """Whether nothing is left to tune."""
        return self.penalty is not None and not self.free_scale
