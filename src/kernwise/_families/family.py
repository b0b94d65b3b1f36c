"""What the fitting loop needs of a response: least squares, a robust loss, or a distribution.

A family turns a fit into *working rows*, on which weighted least squares takes one step of Fisher
scoring. It holds what is estimated between rounds of tuning, such as a dispersion, and never
changes: ``updated`` gives a new one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np

from kernwise._design.design import Design
from kernwise._families.atoms import Atoms
from kernwise._families.laws.law import Law
from kernwise._families.response import Response, offset_of
from kernwise._io.rows import Block, Rows, Sums
from kernwise._types import Array, Points

# The predictor at each row: (rows,), or (predictors, rows) where a family has several.
Predictor = Callable[[Block], Array]


class Dependent(Protocol):
    """The noise's dependence."""

    @property
    def correlation(self) -> float: ...

    @property
    def inflation(self) -> float: ...

    def absorbed(self, totals: Array) -> Array: ...


class Progress(Protocol):
    """What a family sees of the fit so far."""

    rows: Rows  # as they were observed
    predictor: Predictor
    final: bool  # whether the rounds are no longer drafts
    rounds: int  # that were run in this phase
    moved: float  # standard errors, by the first step after the last tuning

    @property
    def edf(self) -> float: ...

    @property
    def share(self) -> float:
        """Of the rows' degrees of freedom, that which the fit uses."""

    @property
    def unpenalised(self) -> int: ...

    @property
    def dependence(self) -> Dependent: ...

    @property
    def exact(self) -> bool:
        """Whether nothing is tuned or approximated, so that a fit should be exact too."""

    def leverages(self) -> Array:
        """Of the sample's rows, on the first predictor."""

    def free_fit(self, working: Rows) -> tuple[Predictor, Array]:
        """To some working rows, by the functions without a prior alone; and its leverages."""

    def squares(self, penalised: bool) -> Array:
        """The working residuals' sum of squares, under each setting."""

    def working_residuals(self) -> Array:
        """On the sample, at unit weight."""

    def further_predictor(self, k: int) -> Callable[[Points], Array]:
        """One after the first, as a function of any points that a model file can hold."""


class Noise(Protocol):
    """A row's noise variance, as a multiple of the fit's."""

    @property
    def dimension(self) -> float:
        """Its degrees of freedom."""

    def at(self, x: Points, terms: Array) -> Array: ...

    def __call__(self, block: Block) -> Array: ...


def _less_offset(block: Block) -> Block:
    return replace(block, y=block.y - offset_of(block), offset=None)


@dataclass(frozen=True, eq=False)
class Family(ABC):
    design: Design

    @property
    def predictors(self) -> int:
        return 1

    @property
    @abstractmethod
    def steps(self) -> Literal["none", "mixed", "scoring"]:
        """How a fit is reached under fixed settings.

        In one solve; by Anderson's mixing, where only the working response changes; or by Fisher
        scoring, where the weights change too.
        """

    @property
    def drafts(self) -> bool:
        """Whether its working rows depend on a fit, so that the first tuning is only a draft."""
        return True

    def observed(self, rows: Rows) -> tuple[Self, Rows]:
        """The rows as it fits them. By default an offset is taken off y."""
        return self, rows if rows.sample.offset is None else rows.mapped(_less_offset)

    @abstractmethod
    def started(self, rows: Rows) -> tuple[Self, Rows]:
        """Ready for these rows; and the working rows on which to tune first."""

    @abstractmethod
    def working(self, rows: Rows, predictor: Predictor, tuning: bool = False) -> Rows:
        """Those for ``tuning`` may be tempered, so that a few wild rows do not decide."""

    @property
    def tempers(self) -> bool:
        """Whether those for tuning differ."""
        return False

    def for_tuning(self) -> Design:
        """The options as they apply to the working rows."""
        return self.design

    @abstractmethod
    def updated(self, fit: Progress) -> Self | None:
        """For another round, or None if this phase has settled. The final one has at least one."""

    def finished(self, fit: Progress) -> Self:
        return self

    def tolerance(self, fit: Progress) -> float:
        """On the last step: in standard errors for scoring, and otherwise in units of y."""
        return 0.03 if fit.final else 0.3

    def step_sums(self, old: Predictor, new: Predictor, block: Block) -> Sums:
        """For scoring: a step's squared length, and how far its gain is short of the forecast."""
        raise NotImplementedError

    @property
    def reach(self) -> tuple[float, float]:
        """For mixing: the share of a step that cannot overshoot, and a first bound on a leap."""
        raise NotImplementedError

    def cautious(self, wanted: bool) -> Self:
        """With weights that shorten the steps of scoring, which have overshot."""
        return self

    def given_spread(self, spread: Callable[[float], Predictor]) -> Self:
        """``spread`` takes a noise variance to the variance of each row's random effects."""
        return self

    @property
    def may_run_away(self) -> bool:
        """Whether the best fit may be infinite."""
        return False

    @property
    def is_separated(self) -> bool:
        """Whether only a penalty or a prior keeps the fit finite."""
        return False

    def kept_finite(self, fit: Progress) -> tuple[Self, Predictor]:
        """With a penalty that prevents that, and a fresh start."""
        raise NotImplementedError

    @abstractmethod
    def variances(self, fit: Progress) -> tuple[Array, float]:
        """sigma^2 of a working row of unit weight, by setting, and its degrees of freedom."""

    @property
    def noise(self) -> Noise | None:
        """Unless it is the same in every row."""
        return None

    @property
    def reweighted(self) -> bool:
        """Whether the working weights allow for ``noise``."""
        return True

    @property
    def height_variance(self) -> float:
        """Of the whole fit's height, beyond what the working rows show."""
        return 0.0

    @property
    def response(self) -> Response | None:
        """Unless y is the first predictor plus noise."""
        return None

    @property
    def law(self) -> Law | None:
        """Of y given all the predictors, where one mean does not say it."""
        return None

    @property
    def atoms(self) -> Atoms | None:
        """Values that many rows share, if y was stretched about those before it was fitted."""
        return None

    def influence(self, block: Block, residuals: Array) -> Array:
        """Of each row, as a share of what least squares would give it."""
        return np.ones(len(block))

    def settings(self, residuals: Callable[[], Array], penalty: float) -> dict[str, Any]:
        """What it adds to a fit's settings. ``penalty`` is that of the working rows."""
        return {"loss": "squared", "loss_scale": None, "penalty": self.design.penalty or penalty}

    def notes(self, fit: Progress, converged: bool) -> list[str]:
        """What the user should know."""
        return []

    def scores(self, fit: Progress) -> Array | None:
        """Residuals of even size, in which to look for serial correlation, unless none can show."""
        return None


def working_rows(block: Block, predictors: Array, score: Array, information: Array) -> Block:
    """For a step on K predictors, from the score, (K, rows), and information, (K, K, rows).

    With the information as U D U', the rows are U'z with the weights D, where z is the working
    response. U is upper triangular, so the first row measures the first predictor alone.
    """
    count, rest, score = len(score), information.copy(), score.copy()
    rows = np.zeros((len(block), count, 2 + count))
    for k in reversed(range(count)):
        weight = rest[k, k].clip(1e-300)
        loadings = rest[k, : k + 1] / weight
        rows[:, k, 0] = (loadings * predictors[: k + 1]).sum(axis=0) + score[k] / weight
        rows[:, k, 1], rows[:, k, 2 : 3 + k] = weight, loadings.T
        score[:k] -= loadings[:k] * score[k]
        rest[:k, :k] -= loadings[:k] * rest[k, :k, None]
    y, weight = rows[:, 0, 0].copy(), rows[:, 0, 1].copy()
    return replace(block, y=y, weight=weight, size=None, offset=None, further=rows[:, 1:])
