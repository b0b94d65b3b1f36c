"""Integrals and averages, by quadrature rules that are refined until the estimate converges."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, warn
from kernwise._fitting.model import Model
from kernwise._inference import quadrature
from kernwise._inference.answers import Answers
from kernwise._io.rows import SAMPLE, Block
from kernwise._posterior.clusters import within_strata
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Asked, Places
from kernwise._questions.measured import Measured
from kernwise._types import Array, Order

_NODES = 2304  # nodes of the rule for the variance, which needs far less accuracy than the estimate
_CONVERGED = 0.02  # the change between successive rules, in standard errors, that ends refinement


def _from_zero(asker: Asker, places: Places, shares: Array, k: int) -> Asked:
    """Build the mean slope along a square-root warp, where some rows lie at zero.

    There is no slope at zero, so those rows use the secant up to the next observed value.
    """
    schema, axis, x = asker.schema, asker.schema.axes[k], places.full[1 + k]
    seen = schema.widened(asker.model.observed.sample.x)[:, k]
    step, zeros = seen[seen > -0.5].min(), places.take(x <= -0.5)
    warn(
        f"With warp='sqrt' there is no slope at {axis.name} = 0, so those rows count with the mean "
        "slope from there to the next value."
    )
    weights = shares[x <= -0.5] / axis.unscaled(np.array([step]))[0]
    above = asker.ask(zeros.moved(schema, {k: np.full(len(zeros), step)}))
    parts = [above.summed(weights), asker.ask(zeros).summed(-weights)]
    if len(rest := places.take(x > -0.5)):
        order = tuple(int(j == k) for j in range(len(schema.axes)))
        parts.append(asker.ask(rest, order).summed(shares[x > -0.5]))
    return Asked.joined(parts).summed(np.ones(len(parts)))


def mean_over(asker: Asker, places: Places, shares: Array, order: Order) -> Asked:
    for k in (k for k, count in enumerate(order) if count):
        axis = asker.schema.axes[k]
        if axis.warp == "sqrt" and not axis.low and (places.full[1 + k] <= -0.5).any():
            return _from_zero(asker, places, shares, k)
    return asker.ask(places, order).summed(shares)


def _mean_at(asker: Asker, block: Block, order: Order) -> Asked:
    schema = asker.schema
    block = block if block.masses.all() else block.take(np.flatnonzero(block.masses))
    full = schema.training_rows(block)
    if isinstance(asker, Measured) and asker.reading.over_time:  # a row's own time is no input
        full[schema.rows_of(schema.y)] = np.nan
    if (
        asker.link is None and not isinstance(asker.model.observed, Block) and asker.of_predictor
    ):  # every row's means are known
        full[schema.first :] = Places.nowhere(schema).full[schema.first :]
    places = Places(
        full, frozenset(schema.every_column) - {g.name for g in schema.groups if g.random}
    )
    asked = mean_over(asker, places, block.shares, order)
    if any(order):
        return asked
    return replace(asked, beside=replace(asked.beside, linear=0 * asked.beside.linear))


def _of_survey(asker: Asker, rows: Block, order: Order, answers: Answers) -> Answers:
    """Add to a mean over a survey's rows the design-based variance of sampling those rows."""
    schema, rows = asker.schema, rows.take(np.flatnonzero(rows.masses))
    given = frozenset(schema.every_column) - {g.name for g in schema.groups if g.random}
    each = asker.estimates(asker.ask(Places(schema.training_rows(rows), given), order))
    units = np.arange(len(rows)) if rows.cluster is None else rows.cluster
    totals, strata = (
        np.bincount(units, rows.shares * (each - each @ rows.shares)),
        np.zeros(units.max() + 1, np.intp),
    )
    strata[units] = 0 if rows.stratum is None else rows.stratum
    variance = np.square(within_strata(totals, strata)).sum(keepdims=True)
    return answers.with_noise(np.array([hash((order, float(answers.estimate[0])))]), variance)


def over_data(asker: Asker, order: Order) -> Answers:
    """The mean over the training rows. For a streamed fit, the sample gives only the variance."""
    model, rows = asker.model, asker.model.observed
    if isinstance(rows, Block):
        answers = asker.answers(_mean_at(asker, rows, order))
        return _of_survey(asker, rows, order, answers) if asker.schema.outcome.sampled else answers
    key = f"mean{order.index(1) if any(order) else ''}"
    key += "" if asker.link is None else " of the response"
    key += "" if asker.spread is None else " of the spread"
    key += f" {asker.reading.title} {asker.level}" if isinstance(asker, Measured) else ""
    if key not in model.remembered:
        parts = [
            (block.masses.sum(), asker.estimates(_mean_at(asker, block, order)))
            for _, block in model.blocks()
        ]
        masses, means = map(np.array, zip(*parts, strict=True))
        model.remembered[key] = masses @ means / masses.sum()
    return replace(
        asker.answers(_mean_at(asker, rows.sample, order)), estimate=model.remembered[key]
    )


@dataclass(frozen=True, eq=False)
class BoxIntegral:
    """The integral over a box of f, or of a derivative, times a weight function.

    Inputs outside the box are averaged over the data.
    """

    asker: Asker
    box: dict[int, Array]
    held: Places  # the other columns that the box holds fixed
    order: Order = ()
    weight: Callable[..., Any] | None = None
    normalised: bool = False  # divide by the box's volume

    @property
    def schema(self) -> Schema:
        return self.asker.schema

    @property
    def model(self) -> Model:
        return self.asker.model

    @property
    def _spanned(self) -> list[int]:
        return [k for k, (low, high) in sorted(self.box.items()) if low < high]

    @property
    def _averaged(self) -> list[int]:
        """The inputs outside the box that the quadrature rule itself averages over the data's rows.

        For a sum or under a link the asker averages them instead, unless a weight function needs
        their values.
        """
        if (self.schema.summed or self.asker.link) and self.weight is None:
            return []
        return [k for k in self.schema.varied if k not in self.box]

    @property
    def volume(self) -> float:
        """The volume of the box, in the user's units."""
        return math.prod(
            float(np.ptp(self.schema.axes[k].unscaled(self.box[k]))) for k in self._spanned
        )

    def _place(self, cube: Array) -> Array:
        points = np.zeros((len(cube), len(self.schema.axes)))
        for k, (low, _) in self.box.items():
            points[:, k] = low
        for column, k in enumerate(self._spanned):
            points[:, k] += cube[:, column] * np.ptp(self.box[k])
        return points

    def _user_weight(self, points: Array) -> Array:
        assert self.weight is not None
        columns = [self.schema.columns(points)[name] for name in self.schema.inputs]
        try:
            values = np.broadcast_to(np.asarray(self.weight(*columns), dtype=float), len(points))
        except (TypeError, ValueError) as error:
            raise KernwiseError(
                f"weight failed: {error}. It is called with one array for each of the "
                f"{len(columns)} inputs, "
                "and must return one number for each row. Write it with NumPy functions."
            ) from error
        if not np.isfinite(values).all():
            raise KernwiseError(
                "weight gave NaN or infinity inside the box. Make it finite there, or narrow the "
                "box."
            )
        return values

    def _density(self, cube: Array) -> Array:
        """Return the Jacobian from the unit cube to the user's units at each point.

        It includes the weight function, unless that needs inputs from outside the box.
        """
        points, density = self._place(cube), np.ones(len(cube))
        for k in self._spanned:
            axis = self.schema.axes[k]
            density *= axis.stretch(points[:, k]) * np.ptp(self.box[k])
            if self.normalised:
                density /= np.ptp(axis.unscaled(self.box[k]))
        return (
            density * self._user_weight(points) if self.weight and not self._averaged else density
        )

    def _cuts(self, k: int) -> Array:
        """Return the scaled positions along input ``k`` where the fit may jump or turn quickly."""
        solver: Any = self.model.posterior.mixture.solver
        pieces = solver.basis.pieces if solver.common_basis and k in self.schema.varied else ()
        turns = (piece.basis.turns(self.schema.varied.index(k)) for piece in pieces)
        return np.unique(np.concatenate([self.schema.breaks(k), *turns]))

    def _box_rule(self, step: int) -> tuple[Array, Array]:
        spanned, seed = self._spanned, self.model.posterior.seed
        if not spanned:
            return np.empty((1, 0)), self._density(np.empty((1, 0)))
        if len(spanned) > 1:
            count = (_NODES // 9 if self._averaged else _NODES) * 4**step
            return quadrature.weighted_box_rule(len(spanned), count, self._density, seed)
        # A rough kernel has a kink at every row, and the variance of its integral converges slowly.
        least = 6 if self._averaged or self.asker.link else 64 if self.model.roughest > 1 else 256
        inputs = 1 if self.schema.summed else len(self.schema.varied)
        low, high = self.box[spanned[0]]
        wiggles = self.asker.dimension ** (1 / inputs) * (high - low)
        panels = min(max(least, math.ceil(wiggles)), 1024) * 2**step
        cuts = (self._cuts(spanned[0]) - low) / (high - low)
        return quadrature.broken_line_rule(panels, self._density, cuts)

    def _rule(self, step: int, every_row: bool) -> Asked:
        cube, masses = self._box_rule(step)
        points = self._place(cube)
        if self._averaged:
            sample = self.model.observed.sample
            data = self.schema.widened(sample.x[sample.shuffled])[:, self._averaged]
            count = min(max(2 * _NODES * 8**step // len(points), 8), len(data))
            middle = np.abs(masses) @ points / (np.abs(masses).sum() or 1)
            shares, total = sample.shares[sample.shuffled], masses.sum()
            taken = shares[:count] / shares[:count].sum()
            points, masses = points.repeat(count, axis=0), np.outer(masses, taken).ravel()
            points[:, self._averaged] = np.tile(data[:count], (len(points) // count, 1))
            if every_row and count < len(data):  # the rows left out correct it at the box's middle
                extra = np.tile(middle, (len(data), 1))
                extra[:, self._averaged] = data
                points = np.vstack([points, extra])
                masses = np.append(masses, total * (shares - np.pad(taken, (0, len(data) - count))))
            if self.weight is not None:
                masses = masses * self._user_weight(points)
        inputs = {k: points[:, k] for k in (*self.box, *self._averaged)}
        places = self.held.moved(self.schema, inputs) if inputs else self.held
        return self.asker.ask(places, self.order).summed(masses)

    def answers(self) -> Answers:
        answers = self.asker.answers(self._rule(0, False))
        error, estimate = math.sqrt(answers.fit_variance[0]), float(answers.estimate[0])
        for step in range(1, 5):
            before, estimate = (
                estimate,
                float(self.asker.estimates(self._rule(step, True))[0]),
            )
            if abs(estimate - before) <= _CONVERGED * error + 1e-12 * abs(estimate):
                break
        else:
            warn(
                f"The integral had not settled: it moved by {abs(estimate - before):.2g} with the "
                "finest rule, "
                "which has been added to its error. Use a smaller box or a smoother weight."
            )
            answers = answers.with_noise(
                np.array([hash(estimate)]), np.array([(estimate - before) ** 2])
            )
        if self._averaged and self.model.observed.n > SAMPLE:
            warn(
                f"Inputs outside the box were averaged over a sample of {SAMPLE:,} rows. Put them "
                "in "
                "the box to avoid that."
            )
        return replace(answers, estimate=np.array([estimate]))
