"""The user's columns and options, checked once and frozen. None stands for "auto"."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from kernwise._design.outcome import Outcome, Support
from kernwise._design.spread import SpreadTerms
from kernwise._errors import KernwiseError

LABELLED = ("ordered", "multinomial")
LAWS = (*LABELLED, "box-cox", "survival")


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The options that fits to points and fits to bags have in common."""

    y: str
    x: tuple[str, ...]
    linear: tuple[str, ...] = ()
    weights: str | None = None
    noise: str = "auto"  # or "constant", "varying", "ar1", "plug-in", "known"
    noise_sd: float | None = None
    loss: Any = "squared"  # a name, or a windowing function and its derivative
    loss_scale: float | None = None
    quantile: float | None = None
    penalty: float | None = None  # lambda
    rate: str | None = None  # the name of a penalty that is a function of n
    tune: str = "auto"
    intercept: bool = True
    solver: str = "auto"
    rank: int | None = None
    remedy: str | None = None  # the advice in an error about missing values; None drops their rows
    seed: int = 0
    family: str = "auto"
    link: str | None = None
    support: Support | None = None  # None if y may be any number
    outcome: Outcome = field(default_factory=Outcome)
    spread: SpreadTerms | None = None
    tied: bool = False  # whether the clusters are just the distinct x, which may share nothing

    @property
    def by_law(self) -> bool:
        """Whether y has a ``Law``, since one mean with a dispersion does not describe it."""
        own = self.outcome.censoring or self.outcome.hurdle or (self.spread and self.support)
        return bool(own) or self.family in LAWS

    @property
    def outcome_role(self) -> str | None:
        """The name of y if it may hold labels, and otherwise None."""
        return self.y if self.family != "gaussian" else None

    @property
    def tunes_penalty(self) -> bool:
        return self.penalty is None and self.rate is None

    @property
    def reweighs(self) -> bool:
        """Whether noise that varies weights the rows. Errors allow for it either way."""
        return self.noise == "varying" or self.penalty is None

    @property
    def averaged(self) -> bool:
        """Whether the posterior is averaged over the settings, or has one kernel."""
        return self.tune == "auto" and self.tunes_penalty and self.intercept

    @property
    def criterion(self) -> str:
        """The criterion by which a single kernel is tuned."""
        return "reml" if self.tune == "auto" else self.tune

    @property
    def robust(self) -> bool:
        return self.quantile is not None or not isinstance(self.loss, str) or self.loss != "squared"

    def for_rows(self, n: float, l2_power: float = 0.0) -> Self:
        """Return a copy in which a named penalty rate is replaced by its value for n rows."""
        if self.rate is None:
            return self
        rates = {"pointwise": 1 / n, "uniform": math.log(n) / n, "l2": n**-l2_power}
        return replace(self, penalty=rates[self.rate], rate=None)

    def check(self) -> None:
        """Refuse options that do not go together."""
        if self.robust and self.noise == "known":
            raise KernwiseError(
                "A known noise describes least squares. With a robust loss or a quantile, leave "
                "noise on 'auto', and use loss_scale."
            )
        if self.noise_sd == 0 and not self.tunes_penalty:
            raise KernwiseError(
                "noise=0 passes through the rows, which a given penalty would prevent. Leave one "
                "of the two out."
            )
        if not self.robust and self.loss_scale is not None:
            raise KernwiseError(
                "loss_scale has no meaning for the squared loss. Choose a loss such as 'welsch', "
                "or leave it out."
            )
        if self.y in self.outcome.columns:
            raise KernwiseError(
                f"Column {self.y!r} is y, so it cannot be the trials, exposure or offset too. Name "
                "another column there."
            )
        if self.y in self.linear + (() if self.outcome.follow_up else self.x):
            raise KernwiseError(
                f"Column {self.y!r} is both y and an input. Leave it out of x and linear."
            )
        for column in set(self.x) & set(self.linear):
            raise KernwiseError(
                f"Column {column!r} is in both x and linear. A smooth input can already be a line, "
                "so keep it in one."
            )
