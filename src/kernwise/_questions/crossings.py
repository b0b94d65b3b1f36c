"""``crossing``: where along one input the fit equals a height, with a set by test inversion."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError, collected_warnings, listing, number
from kernwise._inference import region
from kernwise._inference.answers import apply
from kernwise._inference.crossing import Crossing
from kernwise._inference.estimates import Estimates
from kernwise._inference.extremum import Frame
from kernwise._inference.shown import Caption
from kernwise._questions import contrasts, optima
from kernwise._questions.answerer import Answerer
from kernwise._questions.asker import Asker
from kernwise._questions.asking import Places
from kernwise._questions.optima import Search
from kernwise._questions.space import searched
from kernwise._runtime.threads import serial_blas
from kernwise._types import Array


def line(
    fit: Answerer,
    asker: Asker,
    within: Any,
    along: Any,
    at: Any,
    of: str,
    also: Collection[str] = (),
) -> Search:
    space = searched(fit, within, along, at, also)
    if len(space.names) != 1 or space.levels:
        raise KernwiseError(
            "This is sought along a range of one input. Name it in along, as one of "
            f"{listing(fit.schema.inputs)}."
        )
    return optima.search(fit, asker, space, of=of, wrt=space.names[0] if of == "slope" else None)


@dataclass(frozen=True, eq=False)
class _Curve:
    """A value or a slope, or its difference between two sides, at points of the unit interval."""

    fit: Answerer
    line: Search
    sides: contrasts.Sides | None
    title: str

    def _each(self, cube: Array) -> list[Places]:
        places = self.line.space.places(cube)
        if self.sides is None:
            return [places]
        return [self.sides.on(side, self.line.space.schema, places) for side in (0, 1)]

    def heights(self, places: Array) -> Array:
        asker, order = self.line.asker, self.line.order
        first, *others = (
            asker.estimates(asker.ask(own, order)) for own in self._each(places[:, None])
        )
        return first - sum(others)

    def answers(self, cube: Array) -> Estimates:
        asker, order, each = self.line.asker, self.line.order, self._each(cube)
        caption = Caption(self.title, self.line.space.columns(cube))
        if self.sides is None and not any(order):
            with collected_warnings():  # the range was checked as a whole
                return self.fit.values(asker, each[0], caption)
        found = [asker.answers(asker.ask(own, order)) for own in each]
        return Estimates(apply("-", *found) if len(found) > 1 else found[0], caption)


def _roots(curve: _Curve, grid: Array, height: float) -> Array:
    above = curve.heights(grid) > height
    starts = np.flatnonzero(above[1:] != above[:-1])
    low, width = grid[starts], grid[1] - grid[0]
    for _ in range(7 if len(starts) else 0):
        trials = low[:, None] + width * np.linspace(0, 1, 17)
        same = (curve.heights(trials.ravel()) > height).reshape(trials.shape) == above[starts, None]
        low, width = (
            low + width / 16 * (same[:, :-1].cumprod(axis=1).sum(axis=1) - 1).clip(0),
            width / 16,
        )
    return np.minimum(low + width, 1.0)


def _height(fit: Answerer, height: Any) -> float:
    if not isinstance(height, Estimates):
        return number("height", height, -np.inf)
    if len(height) != 1 or height._answers.posterior is not fit.model.posterior:
        raise KernwiseError(
            "height must be a number, or one row of answers from this same fit. Pick a row, as in "
            "answers[0], or give its estimate."
        )
    return float(height.estimate[0])


@serial_blas
def find(fit: Answerer, line: Search, height: Any, between: Any, level: float) -> Crossing:
    schema, title, sides, middle = line.space.schema, line.title, None, _height(fit, height)
    name = line.space.names[0]
    if between is not None:
        sides = contrasts.two_sides(schema, between)
        title = f"difference in {title}, {sides.title}"
        if len(sides) > 1:
            raise KernwiseError("A crossing takes one pair in between. Ask for each pair in turn.")
        if name in sides.given:
            raise KernwiseError(f"{name!r} is searched, so it cannot be in between. Name another.")
    curve, grid = _Curve(fit, line, sides, title), np.linspace(0, 1, line.detail)
    roots = _roots(curve, grid, middle)

    def accepts(cube: Array) -> Array:
        within = np.abs(cube[:, 0] - 0.5) <= 0.5 + 1e-9
        answers, target = curve.answers(cube.clip(0, 1)), middle
        if isinstance(height, Estimates):
            answers, target = answers - height, 0.0
        answers = answers.interval(level)
        # A curve that jumps across the height crosses it at the break.
        at_root = np.abs(cube - roots).min(axis=1, initial=1) < 1e-12
        return within & (((answers.low <= target) & (target <= answers.high)) | at_root)

    found = region.on_line(accepts, grid, roots)
    found = region.joined(found, line.space.cycles) if len(found.low) else found
    frame = Frame(line.space.columns, line.space.cube, curve.answers, [name])
    return Crossing(f"Where {title} is {middle:.4g}", level, middle, roots, found, frame)
