"""``argmax`` and ``argmin``: a quantity over the space of a search, and its best place."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError, number, one_of, warn
from kernwise._inference import critical, optimum, region
from kernwise._inference.answers import Answers, fresh_labels
from kernwise._inference.estimates import Estimates
from kernwise._inference.extremum import Extremum, Frame
from kernwise._inference.landscape import Landscape
from kernwise._inference.shown import Caption, Rule
from kernwise._kernels.questions import Question
from kernwise._questions import scales
from kernwise._questions.answerer import Answerer
from kernwise._questions.asker import Asker
from kernwise._questions.asking import require_smoothness
from kernwise._questions.limits import SubjectTo
from kernwise._questions.omitted import linked_to
from kernwise._questions.space import Space
from kernwise._questions.support import DataRegion
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array, Order

# The scaled input at which a search of slopes starts, under a square root warp from zero.
ABOVE_ZERO = -0.47
_ROWS = 300  # data rows that are starting points, when a search keeps to the data


@dataclass(frozen=True, eq=False)
class Search:
    asker: Asker
    space: Space
    order: Order  # of the quantity to optimise
    sign: float
    title: str  # of that quantity
    support: DataRegion | None = None  # the region to which the search is restricted
    # False where given settings, or an old model file, fix the fit's answers (see ``Tests``).
    strict: bool = True
    limits: SubjectTo | None = None

    @property
    def detail(self) -> int:
        """The number of grid points needed to resolve the fit along one input."""
        if not len(self.space.free):
            return 1
        return int(min(201 + 6 * self.asker.dimension * max(self.space.widths.max(), 0.25), 6000))

    def _ask(self, cube: Array, along: tuple[int, ...]) -> Question:
        space, order = self.space, list(self.order)
        factor: Array | float = self.sign
        for k in space.free[list(along)]:
            order[k] += 1
            factor = factor * np.ptp(space.limits[k])
            if any(self.order):  # a slope is in the user's units, and so are its derivatives
                factor = factor * space.schema.axes[k].stretch(space.scaled(cube)[:, k])
        asked = self._searcher.ask(space.places(cube), tuple(order), not any(self.order))
        return asked.question.take(slice(None), factor)

    @cached_property
    def _searcher(self) -> Asker:
        """The asker to optimise, which is the linear predictor's where that has the same peak.

        A link does not move the peak of a curve that is the same for every row of the data.
        """
        given = self.space.places(np.zeros((1, len(self.space.free)))).given
        same = not any(self.order) and linked_to(self.space.schema, given) <= given
        return (same and self.asker.of_predictor) or self.asker

    def _answers(self, cube: Array) -> Answers:
        return self.asker.answers(self.asker.ask(self.space.places(cube), self.order))

    def _estimates(self, cube: Array, rule: Rule | None = None, doubt: float = 0.0) -> Estimates:
        """Return the estimates at points of the cube. ``doubt`` is an added standard error."""
        among = partial(self.support, self.space.scaled(cube)) if self.support else None
        caption = Caption(self.title, self.space.columns(cube), any(self.order), among)
        answers, link, size = self._answers(cube), self.asker.link, self.space.places(cube).size
        if doubt:
            answers = answers.with_noise(fresh_labels(len(cube)), np.full(len(cube), doubt**2))
        if link is None or any(self.order) or self.asker.model.atoms:
            return Estimates(answers, caption, rule)
        return Estimates(
            scales.on_link(answers, link, size), caption, rule, scales.to_mean(link, size)
        )

    def _kept_to_data(self, surface: Landscape) -> Landscape:
        if (support := self.support) is None or surface.inputs <= 1:
            return surface

        def allowed(cube: Array) -> Array:
            return support(self.space.scaled(cube))

        rows = self.space.schema.widened(support.sample.x[support.sample.shuffled[:_ROWS]])
        rows = self.space.in_cube(rows).clip(0, 1)
        if allowed(surface.design(0)).all() or not allowed(rows).any():
            return surface
        return replace(surface, allowed=allowed, rows=rows)

    def surface(self, nu: float) -> Landscape:
        """Return the surface to maximise over the whole space, for a fit of smoothness ``nu``."""
        space = self.space
        if not len(space.free) and len(space.held) == 1:
            raise KernwiseError("The box is a single point. Give a range for at least one input.")
        jumps = [space.schema.breaks(k)[:, None] - space.limits[k] for k in space.free]
        smooth = nu > sum(self.order) + 1 and not any((j.prod(axis=1) <= 0).any() for j in jumps)
        inputs, levels = len(space.free), len(space.held)
        smooth = smooth and inputs > 0
        return Landscape(self._ask, inputs, smooth, self.detail, None, None, levels, self.limits)

    def _identified(self, location: Array, others: Array) -> Array:
        if self._answers(np.vstack([location, others])).unknown.any():
            raise KernwiseError(
                "The optimum is not identified: the box holds places, or a slope, in which the "
                "data never vary. Drop the constant or repeated input from x."
            )
        return location

    def _on_one_atom(self, level: float, cube: Array) -> Array:
        """Return a mask of the points whose quantile may tie with that of the first point.

        A quantile is constant while it lies on an atom: a value of y with positive probability.
        """
        opened, model = replace(self.asker, link=None), self.asker.model
        answers = opened.answers(opened.ask(self.space.places(cube)))
        found, atoms = Estimates(answers, Caption(""), Rule(level)), model.atoms
        assert atoms is not None
        low, high = (atoms.closed(own - opened.schema.level) for own in (found.low, found.high))
        held = (low[:, None] <= atoms.values) & (atoms.values <= high[:, None])
        level_with = (held & held[0]).any(axis=1)
        return level_with & self.limits.met(cube) if self.limits else level_with

    def _doubt(self, tests: optimum.Tests, level: float) -> float:
        """Return the standard error that the limits' uncertainty adds to the optimum's height."""
        if self.limits is None:
            return 0.0
        self.limits.caution(tests.location[None])
        if tests.safe is None:
            warn(
                "No place surely meets the limits, so it may be that none does. The set holds the "
                "optimum only if one exists. Ask suggest() where to run next."
            )
        places = [own for own in (tests.location, tests.hopeful, tests.safe) if own is not None]
        own, *others = self._answers(np.array(places)).estimate
        return float(np.abs(others - own).max()) / critical.two_sided(level, np.inf)

    def frame(self) -> Frame:
        space, slack = self.space, self.limits.slack if self.limits else None
        schema, given = space.schema, space.places(np.zeros((1, len(space.free)))).given
        given |= {group.name for group in schema.groups if group.random}
        averaged = tuple(name for name in schema.every_column if name not in given)
        return Frame(
            space.columns, space.cube, self._estimates, space.names, space.levels, slack, averaged
        )

    @serial_blas
    def run(self, method: str, level: float) -> Extremum:
        model, level = self.asker.model, number("level", level, 0, 1)
        posterior, nu = model.posterior, model.roughest
        if one_of("method", method, ("set", "wald")) == "wald":
            if self.limits or self.space.levels:
                raise KernwiseError(
                    "method='wald' takes neither limits nor levels. Use method='set'."
                )
            posterior, nu = posterior.one_kernel, model.settings["nu"]
            require_smoothness(sum(self.order) + 2, nu, "method='wald' takes a derivative, and one")
        surface = self._kept_to_data(self.surface(nu))
        design = surface.design(posterior.seed)
        some = np.vstack([surface.lifted(design[:3], k) for k in range(surface.levels)])
        if method == "wald":
            location = self._identified(optimum.highest(posterior, surface, design), some)
            found = region.wald(posterior, surface, design, location, level)
            value = self._estimates(location[None], Rule(level))
        else:
            atoms = model.atoms and not any(self.order)
            tied = partial(self._on_one_atom, level) if atoms else None
            tests = optimum.Tests(posterior, surface, design, level, self.strict, tied)
            location = self._identified(tests.location, some)
            found = region.accepted(tests, design, self.space.cycles, posterior.seed)
            rivals = np.vstack([location, found.members[:: len(found.members) // 60 + 1]])
            rule = Rule(level, rivals=self._answers(rivals))
            value = self._estimates(location[None], rule, self._doubt(tests, level))
        chance = float(np.exp(self.limits.log_chance(location[None])[0])) if self.limits else 1.0
        title = f"{'Highest' if self.sign > 0 else 'Lowest'} {self.title}"
        title += f", with {self.limits}" if self.limits else ""
        return Extremum(title, level, location, found, value, self.frame(), chance)


def search(
    fit: Answerer,
    asker: Asker,
    space: Space,
    sign: float = 1.0,
    of: str = "value",
    wrt: str | None = None,
    subject_to: Any = (),
    in_box: bool = True,
) -> Search:
    """Build a ``Search``. Unless the user gave the box (``in_box``), it keeps to the data."""
    schema, box = fit.schema, dict(space.box)
    steepest = one_of("of", of, ("value", "slope")) == "slope"
    if wrt is not None and not steepest:
        raise KernwiseError("wrt goes with of='slope'. Add that, or leave wrt out.")
    wrt = schema.names[next(iter(box))] if wrt is None and len(box) == 1 else wrt
    order = fit.first_order(wrt) if steepest else (0,) * len(schema.axes)
    for k in (k for k in box if order[k] and schema.axes[k].warp == "sqrt"):
        if not schema.axes[k].low and box[k][0] <= -0.5 < box[k][1]:  # zero has no slope
            box[k] = np.array([min(ABOVE_ZERO, box[k].mean()), box[k][1]])
    space, title = replace(space, box=box), fit.quantity(asker, order, space.held)
    strict = not fit.model.first_format and fit.model.settings["tune"] is not None
    support = None if in_box or fit.model.first_format else fit.support
    limits = SubjectTo.of(subject_to, space)
    return Search(asker, space, order, sign, title, support, strict, limits)
