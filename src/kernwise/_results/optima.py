"""``argmax`` and ``argmin``: the user's box as a unit cube, searched."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._design.schema import Schema
from kernwise._errors import KernwiseError
from kernwise._fitting.model import Model
from kernwise._inference import optimum, region
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Caption, Estimates, Rule
from kernwise._inference.extremum import Extremum, Frame
from kernwise._kernels.questions import Question
from kernwise._results.asking import ask, places, require_smoothness
from kernwise._results.integrals import answered
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array, Order


@dataclass(frozen=True, eq=False)
class Search:
    schema: Schema
    model: Model
    limits: Array  # (inputs, 2), scaled
    order: Order  # of the quantity to optimise
    sign: float
    title: str  # of that quantity

    @property
    def _free(self) -> Array:
        return np.flatnonzero(self.limits[:, 0] < self.limits[:, 1])

    def _place(self, cube: Array) -> Array:
        points = np.tile(self.limits[:, 0], (len(cube), 1))
        points[:, self._free] += cube * np.ptp(self.limits[self._free], axis=1)
        return points

    def _ask(self, cube: Array, along: tuple[int, ...]) -> Question:
        points, order = self._place(cube), list(self.order)
        factor: Array | float = self.sign
        for k in self._free[list(along)]:
            order[k] += 1
            factor = factor * np.ptp(self.limits[k])
            if any(self.order):  # a slope is in the user's units, and so are its derivatives
                factor = factor * self.schema.axes[k].stretch(points[:, k])
        question = ask(
            self.schema, self.schema.full_at(points), tuple(order), not any(self.order)
        ).question
        return question.take(slice(None), factor)

    def _answers(self, cube: Array) -> Answers:
        return answered(
            self.schema,
            self.model,
            ask(self.schema, self.schema.full_at(self._place(cube)), self.order),
        )

    def _columns(self, cube: Array) -> dict[str, Array]:
        return self.schema.columns(self._place(cube))

    def _estimates(self, cube: Array, rule: Rule | None = None) -> Estimates:
        return Estimates(
            self._answers(cube), Caption(self.title, self._columns(cube), any(self.order)), rule
        )

    def _cube(self, at: Any) -> Array:
        points = (
            self.schema.full(places(self.schema, at))[1 : 1 + len(self.limits)].T
            - self.limits[:, 0]
        )
        cube = points[:, self._free] / np.ptp(self.limits[self._free], axis=1)
        held = np.abs(np.delete(points, self._free, axis=1)).max(axis=1, initial=0) < 1e-9
        return np.where(held[:, None], cube, 1e6)

    @serial_blas
    def run(self, method: str, level: float) -> Extremum:
        posterior, nu = self.model.posterior, self.model.roughest
        if not len(self._free):
            raise KernwiseError("The box is a single point. Give a range for at least one input.")
        if method == "wald":
            posterior, nu = posterior.one_kernel, self.model.settings["nu"]
            require_smoothness(sum(self.order) + 2, nu, "method='wald' takes a derivative, and one")
        wiggles = posterior.mixture.dimension * max(np.ptp(self.limits, axis=1).max(), 0.25)
        surface = optimum.Surface(
            self._ask, len(self._free), nu > sum(self.order) + 1, int(min(201 + 6 * wiggles, 6000))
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
