"""What any fit, of points or of bags, knows about itself."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.special import ndtri

from kernwise._design.linear import LinearTerm
from kernwise._design.preparation import Encoder
from kernwise._errors import KernwiseError
from kernwise._families.atoms import Atoms
from kernwise._families.family import Family
from kernwise._families.joint import with_offset
from kernwise._families.laws.law import Law
from kernwise._families.noise_shape import NoiseShape
from kernwise._families.response import Response, offset_of, size_of
from kernwise._families.spread import FAR, robust_spread
from kernwise._fitting.pipeline import Fitted
from kernwise._io.rows import Block, Rows
from kernwise._io.streamed import Streamed
from kernwise._posterior.dominance import Dominance
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.posterior import Posterior
from kernwise._runtime.threads import serial_blas
from kernwise._saving import saved
from kernwise._types import Array, Points

SHAPED = 20_000  # rows from which the noise's distribution is taken
_EACH_LEVERAGE = 5000  # rows up to which outliers are judged with their own leverages


def _predictor(mixture: Mixture, block: Block) -> Array:
    return mixture.fitted()(block) + offset_of(block)


def _family_settings(fitted: Fitted, sample: Block, noise_sd: float) -> dict[str, Any]:
    response = fitted.family.response
    if law := fitted.law:
        return law.settings | {
            "dispersion": None,
            "noise": "constant",
            "noise_sd": None,
            "loss": None,
        }
    if response is None:
        return {"family": "gaussian", "link": "identity", "dispersion": noise_sd**2}
    family, mean = (
        response.distribution,
        response.mean(_predictor(fitted.posterior.mixture, sample)),
    )
    return {
        "family": family.name,
        "link": response.link.name,
        "dispersion": family.dispersion * float(response.inflation(mean, size_of(sample)).mean()),
        "noise_sd": family.dispersion**0.5 if family.name == "gaussian" else None,
    } | family.settings


def shared_settings(fitted: Fitted, given: bool) -> dict[str, Any]:
    """Return the reported settings that fits to points and to bags have in common.

    ``given`` says that nothing was tuned.
    """
    posterior, family, rows = fitted.posterior, fitted.family, fitted.rows
    design, sample = family.design, rows.sample
    mixture, smoother = posterior.mixture, posterior.smoother
    dependence = mixture.solver.dependence
    level = (
        1.0 if posterior.noise is None else float(posterior.noise(sample.thinned(20_000)).mean())
    )
    noise = "constant" if design.noise in ("auto", "varying") else design.noise
    settings = {
        "penalty": None,
        "tune": None if given else "auto" if design.averaged else design.criterion,
        "averaged": len(mixture.parts),
        "solver": mixture.solver.name,
        "rank": mixture.solver.rank,
        "noise": "varying" if posterior.noise else noise,
        "noise_sd": (posterior.variance * level) ** 0.5,
        "loss": None,
        "loss_scale": None,
        "effective_dimension": mixture.dimension,
        "norm": smoother.norm,
    }
    settings |= family.settings(
        lambda: sample.y - _predictor(mixture, sample), smoother.ridge / rows.n
    )
    settings |= _family_settings(fitted, sample, settings["noise_sd"])
    if design.noise == "ar1":
        settings |= {
            "correlation": dependence.correlation,
            "independent_share": dependence.independent,
            "correlation_step": "row" if dependence.by_row else "median gap",
        }
    if clusters := mixture.rows.sample.clusters:
        spread = (posterior.variance * dependence.ratio) ** 0.5
        settings |= {"clusters": clusters, "cluster_sd": spread}
        settings |= {"shared_noise_probability": dependence.probability} if design.tied else {}
    return settings


@saved("model")
@dataclass(frozen=True, eq=False)
class Model:
    posterior: Posterior
    observed: Rows  # with the user's y and weights, where the mixture's may be working values
    settings: dict[str, Any]
    notes: tuple[str, ...]  # the fit's warnings
    positions: Array | None  # each observed row's position in the user's table; None if the same
    length: int  # the number of rows in that table
    family: Family | None = None  # None once the model is saved
    remembered: dict[str, Array] = field(default_factory=dict)  # results of passes over every row
    about_coefficients: tuple[str, ...] = ()  # the notes that ``coefficients`` repeats
    roughest: float = math.inf  # the least nu among the settings, for points
    response: Response | None = None  # None if the fit is by a loss
    # Computes the tests of terms from tuning's last state.
    tested_terms: Callable[[], Array] | None = None
    # If rows were merged: each original row's position, and the observed row that holds it.
    copies: Array | None = None
    level: float | None = None  # the constant subtracted from y; None in older files
    # Values that many rows share, where y's axis was cut open, so the predictor is not on its
    # scale.
    atoms: Atoms | None = None
    separated: bool = False  # whether the best fit was infinite, and has been kept finite
    law: Law | None = None  # a distribution with several predictors, in place of ``response``
    serial_input: str | None = None  # the input along which the fit warned of serial noise

    first_format = False  # whether it was fitted before the tests of terms, checks and comparisons

    def for_file(self) -> "Model":
        self.outliers()  # cache these now: they need the loss, and perhaps rows that are not saved
        self.terms()
        return replace(self, family=None, tested_terms=None)

    def terms(self) -> Array | None:
        """Return the tests of the terms, which are computed on first use."""
        if self.tested_terms and "terms" not in self.remembered:
            self.remembered["terms"] = serial_blas(self.tested_terms)()
        return self.remembered.get("terms")

    @property
    def has_dispersion(self) -> bool:
        """Whether the noise's size was estimated, so that it holds all that the rows leave out."""
        if self.law:
            return self.law.has_dispersion
        fixed = self.response and self.response.distribution.fixed
        return not (fixed or self.settings["noise"] == "known")

    @cached_property
    def dominance(self) -> Dominance:
        return Dominance(self.posterior.mixture.typical)

    def coefficient_allowance(self, terms: list[LinearTerm], variances: Array) -> Array:
        """Return the coefficients' variance beyond the posterior's, in the fit's units.

        It is zero except for files of format 1.
        """
        return np.zeros(len(terms))

    @property
    def table_rows(self) -> Array:
        """For each row of the user's table, its observed row in memory, or -1 if it was dropped."""
        found, own = np.full(self.length, -1), np.arange(len(cast(Block, self.observed)))
        places = own if self.positions is None else self.positions
        places, own = (places, own) if self.copies is None else self.copies
        found[places] = own
        return found

    def in_table_order(self, values: Array) -> Array:
        """Put one value per observed row in the user's row order, with NaN for dropped rows."""
        return np.append(values, np.nan)[self.table_rows]

    def blocks(self) -> Iterator[tuple[Array, Block]]:
        """Yield the observed rows in blocks, each after its positions in the user's table."""
        rows, start = self.observed, 0
        if self.copies is not None and isinstance(rows, Block):
            yield self.copies[0], rows.take(self.copies[1])
            return
        if isinstance(rows, Block):
            yield np.arange(len(rows)) if self.positions is None else self.positions, rows
            return
        assert isinstance(rows, Streamed)
        source, count = rows.reachable(), 0
        assert isinstance(rows.encode, Encoder)
        for table in source.tables():
            found = rows.encode.records(table)
            if len(found):
                places = np.arange(len(table)) if found.kept is None else np.flatnonzero(found.kept)
                places = places[rows.encode.schema.owners(found)]
                count += len(places)
                yield start + places, rows.encode.schema.block(found, rows.encode.clusters)
            start += len(table)
        rows.require_unchanged(count)

    def residuals(self, block: Block) -> Array:
        if self.law:
            return self.law.residuals(block, self.predictors(block))
        return block.y - self.expected(block)

    def predictors(self, block: Block) -> Array:
        """Return all K predictors of a law, including any offset: (K, rows)."""
        assert self.law is not None
        return with_offset(
            block, self.posterior.mixture.fitted().predictors(self.law.predictors, block)
        )

    def predictor(self, block: Block) -> Array:
        return _predictor(self.posterior.mixture, block)

    def expected(self, block: Block, predictor: Array | None = None) -> Array:
        """The mean of each row's y: as fitted, or at another predictor."""
        predictor = self.predictor(block) if predictor is None else predictor
        if self.atoms:
            return self.atoms.closed(predictor)
        return size_of(block) * self.response.scale.mean(predictor) if self.response else predictor

    def normal_scores(self, block: Block, place: Array | float = 0.5) -> Array:
        """Return quantile residuals under a family: see ``Response.normal_scores``."""
        if self.law:
            below, upper = self.law.steps(block, self.predictors(block))
            return ndtri((below + place * (upper - below)).clip(1e-15, 1 - 1e-15))
        assert self.response is not None
        predictor, noise = self.predictor(block), self.posterior.noise
        block = replace(block, weight=block.precision / noise(block)) if noise else block
        return self.response.normal_scores(block, predictor, place)

    def standardised(self, block: Block, residuals: Array) -> Array:
        """Return residuals over the noise's standard deviation, or a family's normal scores."""
        if self.response or self.law:
            return self.normal_scores(block)
        variance = self.own_noise(block.x, block.terms, block.own_precision)
        return np.divide(residuals, np.sqrt(variance), out=np.zeros(len(block)), where=variance > 0)

    @cached_property
    def sample_scores(self) -> Array:
        sample = self.observed.sample
        return self.standardised(sample, self.residuals(sample))

    def own_noise(self, x: Points, terms: Array, weight: Array | float) -> Array:
        """The variance of a Gaussian y's noise, as the noise model has it."""
        if self.response is None:
            return self.posterior.noise_variance(x, terms, weight)
        varying = self.posterior.noise.at(x, terms) if self.posterior.noise else np.ones(len(x))
        return self.response.distribution.dispersion * varying / weight

    @cached_property
    def noise_shape(self) -> NoiseShape | None:
        """The noise's distribution in a tuned Gaussian or robust fit, unless it looks normal."""
        stated = self.settings["noise"] == "known" or self.settings["tune"] is None
        if self.level is None or self.law or stated or self.settings["family"] != "gaussian":
            return None
        few = self.observed.sample.thinned(SHAPED)
        spread = np.sqrt(self.own_noise(few.x, few.terms, few.own_precision))
        used = self.posterior.mixture.dimension / self.observed.n
        y = np.where(np.abs(few.y + self.level) < 1e-12 * abs(self.level), 0, few.y + self.level)
        return NoiseShape.of(y, self.expected(few) + self.level, spread, used)

    def new_noise(self, x: Points, terms: Array, weight: Array | float) -> Array:
        """The variance of a new observation about f."""
        if "quantile" in self.settings:
            raise KernwiseError(
                "A quantile fit has no prediction interval. Fit two quantiles, such as 0.025 and "
                "0.975, and ask each for its value."
            )
        variance = self.own_noise(x, terms, weight)
        if self.settings["loss"] == "squared":
            return variance
        # Noise that calls for a robust loss is not normal, so match its central 95% instead.
        rows = len(self.sample_scores)
        level = min(0.95 * (rows + 1) / rows, 1.0)
        used = min(self.posterior.mixture.dimension / self.observed.n, 0.9)
        return variance * (np.quantile(np.abs(self.sample_scores), level) / 1.96) ** 2 / (1 - used)

    def outliers(self) -> Array:
        """Return the outliers' positions in the table, residuals and weights: (3, outliers)."""
        if self.law and self.law.name == "survival":  # one span of a row's time says too little
            return np.empty((3, 0))
        if "outliers" not in self.remembered:
            middle = float(np.median(self.sample_scores))
            limit, parts = max(FAR * robust_spread(self.sample_scores - middle), 1e-3), []
            middle, limit = (0.0, FAR) if self.response or self.law else (middle, limit)
            for places, block in self.blocks():
                residuals = self.residuals(block)
                scores = self.standardised(block, residuals) / self._shrinkage(block)
                far = np.abs(scores - middle) > limit
                parts.append(
                    np.array([places, residuals, self._discount(block, residuals)])[:, far]
                )
            found = np.hstack(parts)
            self.remembered["outliers"] = found[:, np.argsort(found[0])]
        return self.remembered["outliers"]

    def _shrinkage(self, block: Block) -> Array | float:
        """Return sqrt(1 - leverage), by which a fit under a distribution shrinks each residual.

        Such a fit may bend toward an outlier. For other fits, or for many rows, the result is one.
        """
        working = self.posterior.mixture.rows.sample
        if not self.response or block is not self.observed or len(block) > _EACH_LEVERAGE:
            return 1.0
        return np.sqrt(1 - self.posterior.mixture.typical.leverages(working).clip(max=0.95))

    def _discount(self, block: Block, residuals: Array) -> Array:
        return self.family.influence(block, residuals) if self.family else np.ones(len(block))
