"""What the checks look at: a fit's residuals, beside the user's columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from kernwise._families.response import Response, is_exact, size_of
from kernwise._families.spread import robust_spread
from kernwise._fitting.model import Model
from kernwise._io.rows import Block
from kernwise._solvers.dependence import Whitening
from kernwise._types import Array

RISK = 0.015  # the probability that one check fails a correct model
_SEPARATED = 0.9  # the share of deviance explained, above which separation covers all the rows
# Residuals are clipped at this many root mean squares, so that one wild row makes no pattern.
_CLIPPED = 4.0


class Finding(NamedTuple):
    passed: bool
    sentence: str


@dataclass(frozen=True, eq=False)
class Column:
    """One of the user's columns, at the rows of the sample."""

    name: str
    role: str  # "input", "linear", "by" or "random"
    values: Array  # scaled numbers, or codes
    shown: Array
    levels: int = 0  # 0 for a numeric column
    # Each row's phase, from 0 to 1, in each period that a term has along it.
    phases: tuple[Array, ...] = ()

    @cached_property
    def ranks(self) -> Array:
        """Each row's rank, scaled from 0 to 1, with midranks for ties."""
        ordered = np.sort(self.values)
        sides = ordered.searchsorted(self.values) + ordered.searchsorted(self.values, "right")
        return sides / (2 * len(ordered))

    @cached_property
    def distinct(self) -> int:
        return len(np.unique(self.values))

    def features(self, count: int) -> Array:
        """Return a few regressors to test the residuals against, shape (rows, features).

        They are low-frequency cosines of the ranks and harmonics of any periods, or indicators of
        the commonest levels.
        """
        if self.levels:
            common = np.argsort(-np.bincount(self.values.astype(int)))[
                : min(self.distinct - 1, 3 * count)
            ]
            return 1.0 * (self.values[:, None] == common)
        waves = [np.cos(np.pi * self.ranks[:, None] * np.arange(1, min(count + 1, self.distinct)))]
        for phase in self.phases:
            turns = np.exp(2j * np.pi * phase[:, None] * np.arange(1, count // 2 + 1))
            waves += [turns.real, turns.imag]
        return np.hstack(waves)


@dataclass(frozen=True, eq=False)
class Diagnosed:
    model: Model
    y: str
    level: float  # the constant that was subtracted from y
    columns: tuple[Column, ...]
    together: tuple[frozenset[str], ...] = ()  # sets of columns that the model lets interact
    effects: Callable[[], dict[str, tuple[frozenset[str], Array]]] = (
        dict  # by term: its columns and its fitted values
    )
    serial_gain: Callable[[Column], float] = lambda _: (
        0.0
    )  # the gain in log evidence from serial noise along a column
    spread_fitted: bool = False
    bag_effect: tuple[Column, ...] = ()  # the fitted effect of the bags' points, if it is a term

    @property
    def observed(self) -> Block:
        return self.model.observed.sample

    @property
    def working(self) -> Block:
        return self.model.posterior.mixture.rows.sample

    @cached_property
    def fitted(self) -> Column:
        predictor = self.model.predictor(self.observed)
        response = self.model.response
        shown = response.scale.mean(predictor) if response else predictor + self.level
        return Column("the fitted values", "fitted", predictor, shown)

    @property
    def family(self) -> str:
        return self.model.settings["family"]

    @property
    def bagged(self) -> bool:
        """Whether the rows are bags, whose fit takes no smooth terms."""
        return "points" in self.model.settings

    @property
    def binary(self) -> bool:
        return self.family == "binomial" and self.observed.size is None

    @property
    def by_loss(self) -> bool:
        """Whether the fit assumes no distribution."""
        return self.model.settings["loss"] not in ("squared", None)

    @property
    def _clustered(self) -> bool:
        """Whether scores allow for clusters. Files of formats 1 and 2 keep the checks they gave."""
        dependence = self.model.posterior.mixture.solver.dependence
        return bool(dependence.ratio) and self.model.level is not None

    @cached_property
    def leverages(self) -> Array:
        """Each row's leverage or, where clusters share theirs, the mean leverage."""
        mixture, rows = self.model.posterior.mixture, self.working
        if self._clustered:
            return np.full(len(rows), min(mixture.dimension / mixture.rows.n, 0.999))
        return mixture.typical.leverages(rows).clip(max=0.999)

    def _within_clusters(self, scores: Array) -> Array:
        """Whiten scores of unit variance, so that what a cluster shares counts only once."""
        dependence, rows = self.model.posterior.mixture.solver.dependence, self.working
        if not self._clustered:
            return scores
        spreads = np.sqrt(1 / rows.precision + dependence.ratio)
        return Whitening(rows, dependence)((scores * spreads)[:, None])[:, 0]

    def whitened(self, values: Array) -> Array:
        """Whiten columns of shape (rows, k), so that the modelled noise is even and independent."""
        posterior = self.model.posterior
        white = Whitening(self.working, posterior.mixture.solver.dependence)(values)
        return (
            white
            if posterior.excess is None
            else white / np.sqrt(posterior.excess(self.working))[:, None]
        )

    @cached_property
    def gaps(self) -> Array:
        """The working residuals: the working response less the fit."""
        return self.working.y - self.model.posterior.mixture.fitted()(self.working)

    @cached_property
    def white(self) -> Array:
        """The whitened working residuals, clipped, and scaled to a mean square of one."""
        white = self.whitened(self.gaps[:, None])[:, 0]
        white = white.clip(*(_CLIPPED * np.sqrt(np.mean(white**2)) * np.array([-1, 1])))
        return white / (np.sqrt(np.mean(white**2)) or 1.0)

    @cached_property
    def scores(self) -> Array:
        """Quantile residuals, which are standard normal if the model is right."""
        model, rows = self.model, self.observed
        if not (model.response or model.law):
            return self._within_clusters(model.sample_scores) / np.sqrt(1 - self.leverages)
        place = np.random.default_rng(model.posterior.seed).random(len(rows))
        scores = model.normal_scores(rows, place)
        # A small count's residual is mostly randomisation, which the fit has not shrunk.
        if self.binary or model.law:
            return scores
        return self._within_clusters(scores) / np.sqrt(1 - self.leverages)

    def _explained(self, response: Response) -> float:
        """The share of the deviance that the fit accounts for."""
        rows = self.observed
        usual = rows.weighted(rows.y).sum() / rows.weighted(size_of(rows) + 0 * rows.y).sum()
        null = response.link.of(np.full(len(rows), usual)) if usual > 0 else 0 * rows.y
        left, whole = (
            rows.weighted(response.deviance(rows, own)).sum() for own in (self.fitted.values, null)
        )
        return float(1 - left / max(whole, 1e-300))

    @property
    def noiseless(self) -> bool:
        if self.model.law:
            return False
        if response := self.model.response:
            separated = any("show separation" in note for note in self.model.notes)
            exact = is_exact(response, self.observed, self.fitted.values)
            return exact or (separated and self._explained(response) > _SEPARATED)
        return robust_spread(self.model.residuals(self.observed)) <= 1e-5 * self.observed.y.std()

    def pattern(self, tested: Array, beside: Array | None = None) -> float:
        """Return the p-value for regressing the residuals on ``tested``, given ``beside``."""
        ones = np.ones((len(tested), 1))
        beside = ones if beside is None else np.hstack([ones, beside])
        return regression_p(self.white, self.whitened(tested), self.whitened(beside))


def _span(columns: Array) -> Array:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-7 * sizes.max(initial=0)]


def explained(values: Array, columns: Array) -> tuple[float, int]:
    """The sum of squares that some columns explain, and their rank."""
    span = _span(columns)
    return float(np.square(values @ span).sum()), span.shape[1]


def regression_p(values: Array, tested: Array, beside: Array) -> float:
    """Return the F test's p-value for adding ``tested`` to a regression on ``beside``."""
    from scipy.special import fdtrc

    (less, few), (more, many) = (
        explained(values, beside),
        explained(values, np.hstack([beside, tested])),
    )
    left, rest = len(values) - many, float(values @ values) - more
    if many <= few or left < 3 or rest <= 0:
        return 1.0
    return float(fdtrc(many - few, left, max(more - less, 0) / (many - few) / (rest / left)))


def worst(p_values: dict[str, float]) -> str | None:
    """Return the name with the least p-value if it is significant by Bonferroni, or else None."""
    least = min(p_values, key=p_values.__getitem__, default=None)
    return least if least is not None and p_values[least] * len(p_values) < RISK else None


def envelope(count: int, shown: int = 500) -> tuple[Array, Array, Array, Array]:
    """Return a normal Q-Q envelope: some ranks, with their medians and pointwise 99% bounds."""
    from scipy.special import betaincinv

    tails = np.geomspace(1, count / 2, shown // 2).astype(int) - 1
    ranks = np.unique(np.concatenate([tails, count - 1 - tails]))
    low, middle, high = (
        ndtri(betaincinv(ranks + 1, count - ranks, p)) for p in (0.005, 0.5, 0.995)
    )
    return ranks, middle, low, high
