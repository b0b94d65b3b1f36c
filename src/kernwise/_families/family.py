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
    """The fitted dependence of the noise: serial correlation, or a shared level in clusters."""

    @property
    def correlation(self) -> float: ...

    @property
    def inflation(self) -> float: ...

    def absorbed(self, totals: Array) -> Array: ...


class Progress(Protocol):
    """What a family sees of the fit so far."""

    rows: Rows  # the observed rows, not the working ones
    predictor: Predictor
    final: bool  # whether the rounds are no longer drafts
    rounds: int  # how many rounds have run in this phase
    moved: float  # how far the first step after the last tuning moved the fit, in standard errors

    @property
    def edf(self) -> float: ...

    @property
    def share(self) -> float:
        """The share of the rows' degrees of freedom that the fit uses."""

    @property
    def unpenalised(self) -> int: ...

    @property
    def dependence(self) -> Dependent: ...

    @property
    def exact(self) -> bool:
        """Whether nothing is tuned or approximated, so that a fit should be exact too."""

    def leverages(self) -> Array:
        """Return the leverage of each row of the sample, for the first predictor."""

    def free_fit(self, working: Rows) -> tuple[Predictor, Array]:
        """Fit only the unpenalised functions to working rows. Return the fit and its leverages."""

    def squares(self, penalised: bool) -> Array:
        """The working residuals' sum of squares, under each setting."""

    def working_residuals(self) -> Array:
        """Return the sample's working residuals, scaled to unit weight."""

    def further_predictor(self, k: int) -> Callable[[Points], Array]:
        """Return predictor ``k`` > 0 as a function of points, in a form that can be saved."""


class Noise(Protocol):
    """A row's noise variance, as a multiple of the fit's."""

    @property
    def dimension(self) -> float:
        """The degrees of freedom that the noise model itself uses."""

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
        """Return the family and the rows as it will fit them. By default y loses its offset."""
        return self, rows if rows.sample.offset is None else rows.mapped(_less_offset)

    @abstractmethod
    def started(self, rows: Rows) -> tuple[Self, Rows]:
        """Return the family initialised for these rows, and the working rows to tune on first."""

    @abstractmethod
    def working(self, rows: Rows, predictor: Predictor, tuning: bool = False) -> Rows:
        """Return the working rows at this predictor.

        With ``tuning`` they may be tempered, so that a few outliers do not decide the settings.
        """

    @property
    def tempers(self) -> bool:
        """Whether the working rows for tuning differ from those for fitting."""
        return False

    def for_tuning(self) -> Design:
        """The options as they apply to the working rows."""
        return self.design

    @abstractmethod
    def updated(self, fit: Progress) -> Self | None:
        """Return the family for the next round, or None if this phase has converged.

        The final phase has at least one round.
        """

    def finished(self, fit: Progress) -> Self:
        return self

    def tolerance(self, fit: Progress) -> float:
        """Return the step size at which to stop: in standard errors for scoring, or units of y."""
        return 0.03 if fit.final else 0.3

    def step_sums(self, old: Predictor, new: Predictor, block: Block) -> Sums:
        """Return a scoring step's squared length, and its shortfall from the forecast gain."""
        raise NotImplementedError

    @property
    def reach(self) -> tuple[float, float]:
        """For Anderson mixing: a damping that cannot overshoot, and a first bound on a leap."""
        raise NotImplementedError

    def cautious(self, wanted: bool) -> Self:
        """Return a copy that shortens its scoring steps if ``wanted``, as after an overshoot."""
        return self

    def given_spread(self, spread: Callable[[float], Predictor]) -> Self:
        """Return a copy that allows for uncertain random effects.

        ``spread`` maps a noise variance to the variance of each row's random effects.
        """
        return self

    @property
    def may_run_away(self) -> bool:
        """Whether the maximum likelihood fit may be infinite, as under separation."""
        return False

    @property
    def is_separated(self) -> bool:
        """Whether only a penalty or a prior keeps the fit finite."""
        return False

    def kept_finite(self, fit: Progress) -> tuple[Self, Predictor]:
        """Return a copy with a penalty that keeps the fit finite, and a new starting predictor."""
        raise NotImplementedError

    @abstractmethod
    def variances(self, fit: Progress) -> tuple[Array, float]:
        """Return sigma^2 at unit working weight for each setting, and its degrees of freedom."""

    @property
    def noise(self) -> Noise | None:
        """The model of each row's noise variance, or None if that is constant."""
        return None

    @property
    def reweighted(self) -> bool:
        """Whether the working weights allow for ``noise``."""
        return True

    @property
    def height_variance(self) -> float:
        """Extra variance of the fit's overall level, beyond what the working rows show."""
        return 0.0

    @property
    def response(self) -> Response | None:
        """The distribution and link of y, or None if y is the first predictor plus noise."""
        return None

    @property
    def law(self) -> Law | None:
        """The law of y given all the predictors, or None if one mean describes y."""
        return None

    @property
    def atoms(self) -> Atoms | None:
        """Values that many rows share, if y was stretched about those before it was fitted."""
        return None

    def influence(self, block: Block, residuals: Array) -> Array:
        """Return each row's influence, as a share of what least squares would give it."""
        return np.ones(len(block))

    def settings(self, residuals: Callable[[], Array], penalty: float) -> dict[str, Any]:
        """Return the family's entries in a fit's settings. ``penalty`` is on the working rows."""
        return {"loss": "squared", "loss_scale": None, "penalty": self.design.penalty or penalty}

    def notes(self, fit: Progress, converged: bool) -> list[str]:
        """Return warnings about the fit, for the user."""
        return []

    def scores(self, fit: Progress) -> Array | None:
        """Return standardised residuals to test for serial correlation, or None to skip that."""
        return None


def working_rows(block: Block, predictors: Array, score: Array, information: Array) -> Block:
    """Return the working rows for one step of Fisher scoring on K predictors.

    ``score`` is (K, rows) and ``information`` is (K, K, rows). With the information as U D U', the
    rows are U'z with the weights D, where z is the working response. U is upper triangular, so the
    first row measures the first predictor alone.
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
