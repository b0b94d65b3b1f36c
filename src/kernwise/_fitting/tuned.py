"""What tuning hands to the fitting loop."""

from dataclasses import dataclass, field
from typing import Any

from kernwise._kernels.questions import Kernel
from kernwise._posterior.mixture import Mixture
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._terms.prior import Effort


@dataclass(frozen=True, eq=False)
class Choice:
    """One stationary setting."""

    kernel: Kernel
    ridge: float
    dependence: Dependence = INDEPENDENT
    score: float = 0.0
    shortest: bool = False  # a length scale stopped at its lower bound


@dataclass(frozen=True, eq=False)
class Tuned:
    mixture: Mixture
    choice: Choice  # in an average, the most probable
    notes: list[str] = field(default_factory=list)
    unfinished: bool = False  # a draft, which must be tuned again in full
    search: Any = None  # where the term's search ended, for the next round to start from
    unpenalised: int | None = None  # dimensions with a flat prior, unless just the linear terms
    best: Mixture | None = None  # the most probable setting alone, if that is already solved
    noise_factor: float = 1.0  # the ratio of the noise's variance to the evidence's estimate of it


@dataclass(frozen=True)
class Round:
    """How much of the search one round of the loop repeats."""

    start: Tuned | None = None
    draft: bool = False  # the fit only informs the noise model or the loss
    screen: bool = True  # if false, a single kernel keeps the start's length scales
    effort: Effort = Effort.FULL
