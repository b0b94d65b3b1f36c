"""``argmax`` and ``argmin``: the user's box as a unit cube, searched."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError, listing, number, one_of
from kernwise._inference import optimum, region
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.extremum import Extremum, Frame
from kernwise._inference.shown import Caption, Rule
from kernwise._io.frames import is_table
from kernwise._kernels.questions import Question
from kernwise._questions import asking, scales
from kernwise._questions.answerer import Answerer
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Places, require_smoothness
from kernwise._questions.omitted import linked_to
from kernwise._questions.support import DataRegion
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array, Order

ABOVE_ZERO = -0.47  # scaled: where a slope starts, under a square root of zero
_ROWS = 300  # from which a search that keeps to the data may start


@dataclass(frozen=True, eq=False)
class Search:
    asker: Asker
    held: Places
    box: dict[int, Array]  # scaled limits of the inputs that are searched, or held by the box
    order: Order  # of the quantity to optimise
    sign: float
    title: str  # of that quantity
    support: DataRegion | None = None  # to which the search keeps
    strict: bool = True  # unless given settings, or an old model file, fix the fit's answers

    @property
    def schema(self) -> Schema:
        return self.asker.schema

    @cached_property
    def limits(self) -> Array:
        """(inputs, 2), and NaN for those that are averaged over."""
        held = self.held.full[1 : 1 + len(self.schema.axes), 0]
        return np.array([self.box.get(k, [value, value]) for k, value in enumerate(held)], float)

    @property
    def free(self) -> Array:
        return np.flatnonzero(self.limits[:, 0] < self.limits[:, 1])

    @cached_property
    def cycles(self) -> Array:
        """Which axes of the cube are one whole cycle."""
        spans = np.ptp(self.limits[self.free], axis=1)
        return np.isclose(spans, [self.schema.cycle(k) or np.inf for k in self.free])

    @property
    def detail(self) -> int:
        """Grid points that resolve the fit along one input."""
        wiggles = self.asker.dimension * max(np.ptp(self.limits[self.free], axis=1).max(), 0.25)
        return int(min(201 + 6 * wiggles, 6000))

    def _place(self, cube: Array) -> Array:
        points = np.tile(self.limits[:, 0], (len(cube), 1))
        points[:, self.free] += cube * np.ptp(self.limits[self.free], axis=1)
        return points

    def places(self, cube: Array) -> Places:
        points = self._place(cube)
        return self.held.moved(self.schema, {k: points[:, k] for k in self.box})

    def _ask(self, cube: Array, along: tuple[int, ...]) -> Question:
        points, order = self._place(cube), list(self.order)
        factor: Array | float = self.sign
        for k in self.free[list(along)]:
            order[k] += 1
            factor = factor * np.ptp(self.limits[k])
            if any(self.order):  # a slope is in the user's units, and so are its derivatives
                factor = factor * self.schema.axes[k].stretch(points[:, k])
        asked = self._searcher.ask(self.places(cube), tuple(order), not any(self.order))
        return asked.question.take(slice(None), factor)

    @cached_property
    def _searcher(self) -> Asker:
        """A link does not move the peak of a curve that is the same for every row of the data."""
        given = self.places(np.zeros((1, len(self.free)))).given
        same = not any(self.order) and linked_to(self.schema, given) <= given
        return (same and self.asker.of_predictor) or self.asker

    def _answers(self, cube: Array) -> Answers:
        return self.asker.answers(self.asker.ask(self.places(cube), self.order))

    def columns(self, cube: Array) -> dict[str, Array]:
        return self.schema.columns(self._place(cube))

    def _estimates(self, cube: Array, rule: Rule | None = None) -> Estimates:
        among = partial(self.support, self._place(cube)) if self.support else None
        caption = Caption(self.title, self.columns(cube), any(self.order), among)
        answers, link, size = self._answers(cube), self.asker.link, self.places(cube).size
        if link is None or any(self.order) or self.asker.model.atoms:
            return Estimates(answers, caption, rule)
        return Estimates(
            scales.on_link(answers, link, size), caption, rule, scales.to_mean(link, size)
        )

    def cube(self, at: Any) -> Array:
        if len(self.free) == 1 and not is_table(at):
            at = {self.schema.names[self.free[0]]: at}
        found = asking.places(self.schema, at, whole=True)
        for name in {self.schema.names[k] for k in self.free} - set(found.numbers):
            raise KernwiseError(f"The point has no value for {name!r}. Give one.")
        points = self.schema.full(found)[1 : 1 + len(self.limits)].T - self.limits[:, 0]
        cube = points[:, self.free] / np.ptp(self.limits[self.free], axis=1)
        apart = np.abs(np.nan_to_num(np.delete(points, self.free, axis=1))).max(axis=1, initial=0)
        return np.where(apart[:, None] < 1e-9, np.where(self.cycles, cube % 1, cube), 1e6)

    def _kept_to_data(self, surface: optimum.Landscape) -> optimum.Landscape:
        if (support := self.support) is None or surface.inputs == 1:
            return surface

        def allowed(cube: Array) -> Array:
            return support(self._place(cube))

        sample = support.sample
        rows = self.schema.widened(sample.x[sample.shuffled[:_ROWS]])[:, self.free]
        rows = ((rows - self.limits[self.free, 0]) / np.ptp(self.limits[self.free], axis=1)).clip(
            0, 1
        )
        if allowed(surface.design(0)).all() or not allowed(rows).any():
            return surface
        return replace(surface, allowed=allowed, rows=rows)

    def _identified(self, location: Array, design: Array) -> Array:
        if self._answers(np.vstack([location, design[:3]])).unknown.any():
            raise KernwiseError(
                "The optimum is not identified: the box holds places, or a slope, in which the "
                "data never vary. Drop the constant or repeated input from x."
            )
        return location

    def _on_one_atom(self, level: float, cube: Array) -> Array:
        """Which places may share the first one's atom, on which a quantile stands still."""
        opened, model = replace(self.asker, link=None), self.asker.model
        found = Estimates(opened.answers(opened.ask(self.places(cube))), Caption(""), Rule(level))
        assert model.atoms is not None
        low, high = (model.atoms.closed(own - self.schema.level) for own in (found.low, found.high))
        held = (low[:, None] <= model.atoms.values) & (model.atoms.values <= high[:, None])
        return (held & held[0]).any(axis=1)

    @serial_blas
    def run(self, method: str, level: float) -> Extremum:
        model, level = self.asker.model, number("level", level, 0, 1)
        one_of("method", method, ("set", "wald"))
        posterior, nu = model.posterior, model.roughest
        if not len(self.free):
            raise KernwiseError("The box is a single point. Give a range for at least one input.")
        if method == "wald":
            posterior, nu = posterior.one_kernel, model.settings["nu"]
            require_smoothness(sum(self.order) + 2, nu, "method='wald' takes a derivative, and one")
        jumps = [self.schema.breaks(k)[:, None] - self.limits[k] for k in self.free]
        smooth = nu > sum(self.order) + 1 and not any((j.prod(axis=1) <= 0).any() for j in jumps)
        surface = optimum.Landscape(self._ask, len(self.free), smooth, self.detail)
        surface = self._kept_to_data(surface)
        design = surface.design(posterior.seed)
        if method == "wald":
            location = self._identified(optimum.highest(posterior, surface, design), design)
            found, rivals = region.wald(posterior, surface, design, location, level), None
        else:
            tied = (
                partial(self._on_one_atom, level) if model.atoms and not any(self.order) else None
            )
            tests = optimum.Tests(posterior, surface, design, level, self.strict, tied)
            location = self._identified(tests.location, design)
            found = (
                region.on_line(tests.accepts, design, tests.peaks, location)
                if surface.inputs == 1
                else region.in_box(tests, design, self.cycles, posterior.seed)
            )
            found = region.joined(found, self.cycles)
            rivals = self._answers(
                np.vstack([location, found.members[:: len(found.members) // 60 + 1]])
            )
        frame = Frame(
            self.columns, self.cube, self._estimates, [self.schema.names[k] for k in self.free]
        )
        title = f"{'Highest' if self.sign > 0 else 'Lowest'} {self.title}"
        return Extremum(
            title,
            level,
            location,
            found,
            self._estimates(location[None], Rule(level, rivals=rivals)),
            frame,
        )


def searched(fit: Answerer, within: Any, along: Any, at: Any) -> tuple[dict[int, Array], Places]:
    """The box of a search, and the row of columns that it holds."""
    schema, held = fit.schema, asking.held_at(fit.schema, at)
    chosen = asking.inputs_named(schema, along)
    if along is not None and len(chosen) == 1 and isinstance(within, tuple | list):
        within = {schema.names[chosen[0]]: within}
    box, others = ({}, held) if within is None else fit.box(within)
    if within is not None and others.given and at is not None:
        raise KernwiseError(f"Hold {listing(others.given)} in at, with the other columns.")
    ranged = [k for k, (low, high) in box.items() if low < high]
    for k in ranged if along is None else {*ranged, *chosen}:
        if schema.names[k] in held.given or k not in chosen:
            raise KernwiseError(
                f"{schema.names[k]!r} is searched, so it belongs in along and not in at. To "
                "hold it, give it one value in at alone."
            )
    fit.cautions.at(schema.points(held.full))
    spans = {k: schema.span(k) for k in chosen if schema.names[k] not in held.given}
    return spans | box, others if at is None else held


def search(
    fit: Answerer,
    asker: Asker,
    sign: float,
    within: Any,
    along: Any,
    at: Any,
    of: str,
    wrt: str | None,
) -> Search:
    schema, (box, held) = fit.schema, searched(fit, within, along, at)
    steepest = one_of("of", of, ("value", "slope")) == "slope"
    if wrt is not None and not steepest:
        raise KernwiseError("wrt goes with of='slope'. Add that, or leave wrt out.")
    wrt = schema.names[next(iter(box))] if wrt is None and len(box) == 1 else wrt
    order = fit.first_order(wrt) if steepest else (0,) * len(schema.axes)
    for k in (k for k in box if order[k] and schema.axes[k].warp == "sqrt"):
        if not schema.axes[k].low and box[k][0] <= -0.5 < box[k][1]:  # zero has no slope
            box[k] = np.array([min(ABOVE_ZERO, box[k].mean()), box[k][1]])
    strict = not fit.model.first_format and fit.model.settings["tune"] is not None
    support = fit.support if within is None and not fit.model.first_format else None
    return Search(
        asker,
        held,
        box,
        order,
        sign,
        fit.quantity(asker, order, held),
        support,
        strict,
    )
