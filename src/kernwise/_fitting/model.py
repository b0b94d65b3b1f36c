"""What any fit, of points or of bags, knows about itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kernwise._design.preparation import Encoder
from kernwise._errors import KernwiseError, warn
from kernwise._families.losses import Pinball, robust_spread
from kernwise._fitting.checks import FAR
from kernwise._fitting.pipeline import Fitted
from kernwise._fitting.posterior import Posterior
from kernwise._fitting.recipe import Recipe
from kernwise._fitting.robust import Pull
from kernwise._io.rows import Block, Rows
from kernwise._io.streamed import Streamed
from kernwise._solvers.features import FeatureSystem
from kernwise._types import Array, Points

_NOTES = 40  # kept for the summary


def _settings(fitted: Fitted, recipe: Recipe, rows: Rows) -> dict[str, Any]:
    posterior, pull = fitted.posterior, fitted.pull
    smoother, system = posterior.smoother, posterior.smoother.system
    level = 1.0 if posterior.noise is None else float(posterior.noise(rows.sample).mean())
    noise = (
        "varying"
        if posterior.noise
        else "constant"
        if recipe.noise in ("auto", "varying")
        else recipe.noise
    )
    settings = {
        "n": int(rows.n) if rows.n == int(rows.n) else rows.n,
        "penalty": recipe.penalty or smoother.ridge / rows.n * (pull.curvature if pull else 1),
        "tune": None if recipe.given else recipe.tune,
        "solver": system.solver.name,
        "rank": system.solver.basis.size if isinstance(system, FeatureSystem) else None,
        "noise": noise,
        "noise_sd": (posterior.variance * level) ** 0.5,
        "loss": pull.loss.name if pull else "squared",
        "loss_scale": pull and pull.sigma,
        "effective_dimension": smoother.dimension,
        "norm": smoother.norm,
    }
    if isinstance(recipe.loss, Pinball):
        residuals = rows.sample.y - smoother.curve()(rows.sample)
        settings |= {
            "quantile": recipe.loss.level,
            "noise_sd": robust_spread(residuals - np.median(residuals)),
        }
    if recipe.noise == "ar1":
        settings["correlation"] = system.dependence.correlation
    if rows.sample.clusters:
        spread = (posterior.variance * system.dependence.ratio) ** 0.5
        settings |= {"clusters": rows.sample.clusters, "cluster_sd": spread}
    return settings


@dataclass(eq=False)
class Outcome:
    posterior: Posterior
    observed: Rows  # with the user's y and weights, where the smoother's may be working values
    settings: dict[str, Any]
    notes: list[str]
    positions: Array | None  # of the observed rows in the user's table, unless they are its rows
    length: int  # of that table
    pull: Pull | None = None
    remembered: dict[str, Array] = field(default_factory=dict)  # results of passes over every row

    @staticmethod
    def of(
        fitted: Fitted,
        recipe: Recipe,
        rows: Rows,
        own: dict[str, Any],
        positions: Array | None,
        length: int,
        notes: list[str],
    ) -> "Outcome":
        settings = _settings(fitted, recipe, rows)
        settings = {"n": settings["n"]} | own | settings
        return Outcome(
            fitted.posterior, rows, settings, notes + fitted.notes, positions, length, fitted.pull
        )

    def note(self, message: str) -> None:
        """Warn, and keep the warning for the summary."""
        if message not in self.notes and len(self.notes) < _NOTES:
            self.notes.append(message)
        warn(message)

    def blocks(self) -> Iterator[tuple[Array, Block]]:
        """Every observed row, with its position in the user's table."""
        rows, start = self.observed, 0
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
                yield start + places, rows.encode.schema.block(found, rows.encode.clusters)
            start, count = start + len(table), count + len(found)
        rows.require_unchanged(count)

    def residuals(self, block: Block) -> Array:
        return block.y - self.posterior.smoother.curve()(block)

    def standardised(self, block: Block, residuals: Array) -> Array:
        """Over the noise model's standard deviation at each row."""
        variance = self.posterior.noise_variance(block.x, block.terms, block.precision)
        return np.divide(residuals, np.sqrt(variance), out=np.zeros(len(block)), where=variance > 0)

    @cached_property
    def sample_scores(self) -> Array:
        sample = self.observed.sample
        return self.standardised(sample, self.residuals(sample))

    def new_noise(self, x: Points, terms: Array, weight: Array | float) -> Array:
        """The variance of a new observation about f."""
        if "quantile" in self.settings:
            raise KernwiseError(
                "A quantile fit has no prediction interval. Fit two quantiles, such as 0.025 and "
                "0.975, and ask each for its value."
            )
        variance = self.posterior.noise_variance(x, terms, weight)
        if self.settings["loss"] == "squared":
            return variance
        # Noise that calls for a robust loss is not normal, so match its central 95% instead.
        rows = len(self.sample_scores)
        level = min(0.95 * (rows + 1) / rows, 1.0)
        used = min(self.posterior.smoother.dimension / self.observed.n, 0.9)
        return variance * (np.quantile(np.abs(self.sample_scores), level) / 1.96) ** 2 / (1 - used)

    def outliers(self) -> Array:
        """Rows: position, residual and weight."""
        if "outliers" not in self.remembered:
            middle = float(np.median(self.sample_scores))
            limit, parts = max(FAR * robust_spread(self.sample_scores - middle), 1e-3), []
            for places, block in self.blocks():
                residuals = self.residuals(block)
                far = np.abs(self.standardised(block, residuals) - middle) > limit
                parts.append(
                    np.array([places, residuals, self._discount(block, residuals)])[:, far]
                )
            found = np.hstack(parts)
            self.remembered["outliers"] = found[:, np.argsort(found[0])]
        return self.remembered["outliers"]

    def _discount(self, block: Block, residuals: Array) -> Array:
        if self.pull is None:
            return np.ones(len(block))
        noise = self.posterior.noise
        working = noise.reweigh(block) if noise and self.posterior.reweighted else block
        return self.pull.loss.weight(residuals * np.sqrt(working.precision), self.pull.sigma)
