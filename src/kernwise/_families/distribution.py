"""The interface of a response distribution. A new one overrides a few of these methods.

``mean`` is for one trial or one unit of exposure, and y has ``size`` of those.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from kernwise._errors import KernwiseError
from kernwise._types import Array

Size = Array | float
_LEAST, _MOST = -20.0, 16.0  # bounds on the log dispersion


@dataclass(frozen=True)
class Distribution(ABC):
    dispersion: float = 1.0

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]] = ("log", "identity")  # the default comes first
    limits: ClassVar[tuple[float, float]] = (0.0, math.inf)  # the range of the mean
    whole: ClassVar[bool] = False  # whether y is a count, whose mean sets its variance
    fixed: ClassVar[bool] = False  # whether it has no dispersion to estimate
    precise: ClassVar[bool] = True  # whether a larger dispersion is a smaller variance

    @abstractmethod
    def variance(self, mean: Array, size: Size) -> Array:
        """Return the variance of y in each row."""

    @abstractmethod
    def log_density(self, y: Array, mean: Array, size: Size) -> Array: ...

    @abstractmethod
    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        """Return P(Y <= y) for each row."""

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        """Return a mask of the invalid rows, with a reason and a remedy, for each rule on y."""
        return []

    @property
    def scale(self) -> float:
        """The factor by which the dispersion scales every variance, or 1 if there is none."""
        return 1.0

    @property
    def exact(self) -> Self:
        """This distribution, without any quasi-likelihood allowance for misfit."""
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """Its parameters, beyond the mean and the dispersion."""
        return {}

    def quantile(self, chance: Array, mean: Array, size: Size) -> Array:
        """Return the inverse of ``cdf``. Only a continuous y has one, and censoring needs it."""
        raise NotImplementedError

    def dispersion_information(self, mean: Array, size: Size) -> Array | float:
        """Return the Fisher information in the log dispersion, which is zero if that is fixed."""
        return 0.0

    def cross_information(self, mean: Array, size: Size) -> Array | float:
        """Return the Fisher information between the mean and the log dispersion."""
        return 0.0

    def score(self, y: Array, mean: Array, size: Size) -> tuple[Array, Array]:
        """Return the score and the Fisher information with respect to the mean, for each row."""
        rate = size / self.variance(mean, size)
        return (y - size * mean) * rate, size * rate

    def objective(self, y: Array, mean: Array, size: Size) -> Array:
        """Return each row's term of the objective for the mean, whose derivative is ``score``.

        By default it is the log density.
        """
        return self.log_density(y, mean, size)

    def fitted(self, y: Array, mean: Array, size: Size, weight: Array, share: float) -> Self:
        """Return a copy whose dispersion maximises the Cox-Reid adjusted likelihood.

        The fit has used this ``share`` of the rows' degrees of freedom. At the upper bound a
        count is Poisson to within rounding.
        """
        from scipy.optimize import minimize_scalar

        def loss(log_dispersion: float) -> float:
            trial = replace(self, dispersion=math.exp(log_dispersion))
            spent = share / 2 * np.log(trial.score(y, mean, size)[1])
            return float((spent - weight * trial.log_density(y, mean, size)).sum())

        if self.fixed:
            return self
        most = _MOST + math.log(max(float(np.max(size * mean)), 1.0))
        best = minimize_scalar(loss, bounds=(_LEAST, most), options={"xatol": 1e-4})
        if not (best.success and math.isfinite(best.fun) and best.x > _LEAST + 0.01):
            raise KernwiseError(
                f"The dispersion of the {self.name} family could not be estimated: a few rows hold "
                "nearly all of y. Check them, or use another family."
            )
        return replace(self, dispersion=math.exp(best.x))

    def pearson(self, y: Array, mean: Array, size: Size) -> Array:
        """Return the squared Pearson residuals."""
        return (y - size * mean) ** 2 / self.variance(mean, size)


def count_faults(y: Array) -> list[tuple[Array, str]]:
    return [
        (y < 0, "A count cannot be negative. Correct it, or leave it empty if it is missing."),
        (
            y % 1 != 0,
            "A count must be a whole number. For a rate or a share, give the count with its "
            "exposure or trials; or else use family='gamma' or 'beta'.",
        ),
    ]
