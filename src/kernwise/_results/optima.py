"""``argmax`` and ``argmin``: the user's box as a unit cube, searched."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError
from kernwise._families.links import IDENTITY
from kernwise._inference import optimum, region
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Caption, Estimates, Rule
from kernwise._inference.extremum import Extremum, Frame
from kernwise._kernels.questions import Question
from kernwise._results.asker import Asker
from kernwise._results.asking import Places, places, require_smoothness
from kernwise._results.omitted import linked_to
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array, Order


@dataclass(frozen=True, eq=False)
class Search:
    asker: Asker
    held: Places
    box: dict[int, Array]  # scaled limits of the inputs that are searched, or held by the box
    order: Order  # of the quantity to optimise
    sign: float
    title: str  # of that quantity
    present: Callable[[Answers, Caption, Rule | None], Estimates]

    @property
    def schema(self) -> Schema:
        return self.asker.schema

    @cached_property
    def limits(self) -> Array:
        """(inputs, 2), and NaN for those that are averaged over."""
        held = self.held.full[1 : 1 + len(self.schema.axes), 0]
        return np.array([self.box.get(k, [value, value]) for k, value in enumerate(held)], float)

    @property
    def _free(self) -> Array:
        return np.flatnonzero(self.limits[:, 0] < self.limits[:, 1])

    @cached_property
    def _cycles(self) -> Array:
        """Which axes of the cube are one whole cycle."""
        spans = np.ptp(self.limits[self._free], axis=1)
        return np.isclose(spans, [self.schema.cycle(k) or np.inf for k in self._free])

    def _place(self, cube: Array) -> Array:
        points = np.tile(self.limits[:, 0], (len(cube), 1))
        points[:, self._free] += cube * np.ptp(self.limits[self._free], axis=1)
        return points

    def _places(self, cube: Array) -> Places:
        points = self._place(cube)
        return self.held.moved(self.schema, {k: points[:, k] for k in self.box})

    def _ask(self, cube: Array, along: tuple[int, ...]) -> Question:
        points, order = self._place(cube), list(self.order)
        factor: Array | float = self.sign
        for k in self._free[list(along)]:
            order[k] += 1
            factor = factor * np.ptp(self.limits[k])
            if any(self.order):  # a slope is in the user's units, and so are its derivatives
                factor = factor * self.schema.axes[k].stretch(points[:, k])
        asked = self._searcher.ask(self._places(cube), tuple(order), not any(self.order))
        return asked.question.take(slice(None), factor)

    @cached_property
    def _searcher(self) -> Asker:
        """A link does not move the peak of a curve that is the same for every row of the data."""
        given = self._places(np.zeros((1, len(self._free)))).given
        same = not any(self.order) and linked_to(self.schema, given) <= given
        return replace(self.asker, link=IDENTITY) if same else self.asker

    def _answers(self, cube: Array) -> Answers:
        return self.asker.answers(self.asker.ask(self._places(cube), self.order))

    def _columns(self, cube: Array) -> dict[str, Array]:
        return self.schema.columns(self._place(cube))

    def _estimates(self, cube: Array, rule: Rule | None = None) -> Estimates:
        caption = Caption(self.title, self._columns(cube), any(self.order))
        return self.present(self._answers(cube), caption, rule)

    def _cube(self, at: Any) -> Array:
        found = places(self.schema, at)
        for name in {self.schema.names[k] for k in self._free} - set(found.numbers):
            raise KernwiseError(f"The point has no value for {name!r}. Give one.")
        points = self.schema.full(found)[1 : 1 + len(self.limits)].T - self.limits[:, 0]
        cube = points[:, self._free] / np.ptp(self.limits[self._free], axis=1)
        apart = np.abs(np.nan_to_num(np.delete(points, self._free, axis=1))).max(axis=1, initial=0)
        return np.where(apart[:, None] < 1e-9, np.where(self._cycles, cube % 1, cube), 1e6)

    @serial_blas
    def run(self, method: str, level: float) -> Extremum:
        model = self.asker.model
        posterior, nu = model.posterior, model.roughest
        if not len(self._free):
            raise KernwiseError("The box is a single point. Give a range for at least one input.")
        if method == "wald":
            posterior, nu = posterior.one_kernel, model.settings["nu"]
            require_smoothness(sum(self.order) + 2, nu, "method='wald' takes a derivative, and one")
        wiggles = self.asker.dimension * max(np.ptp(self.limits[self._free], axis=1).max(), 0.25)
        jumps = [self.schema.breaks(k)[:, None] - self.limits[k] for k in self._free]
        smooth = nu > sum(self.order) + 1 and not any((j.prod(axis=1) <= 0).any() for j in jumps)
        surface = optimum.Surface(
            self._ask, len(self._free), smooth, int(min(201 + 6 * wiggles, 6000))
        )
        design = surface.design(posterior.seed)
        location = optimum.peaks(posterior, surface, design, 6)[0]
        if self._answers(np.vstack([location, design[:3]])).unknown.any():
            raise KernwiseError(
                "The optimum is not identified: the box holds places, or a slope, in which the "
                "data "
                "never vary. Drop the constant or repeated input from x."
            )
        if method == "wald":
            found, rivals = region.wald(posterior, surface, design, location, level), None
        else:
            tests = optimum.Tests(posterior, surface, design, location, level)
            found = (
                region.on_line(tests, design)
                if surface.inputs == 1
                else region.in_box(tests, design, posterior.seed)
            )
            found = region.joined(found, self._cycles)
            rivals = self._answers(
                np.vstack([location, found.members[:: len(found.members) // 60 + 1]])
            )
        frame = Frame(
            self._columns, self._cube, self._estimates, [self.schema.names[k] for k in self._free]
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
