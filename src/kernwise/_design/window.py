"""``until``: each row is the mean, or the total, of the predictor over a stretch of one input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernwise._design.smooth import Smooth
from kernwise._errors import KernwiseError
from kernwise._io.records import Records
from kernwise._io.rows import Block
from kernwise._io.survey import Survey
from kernwise._io.table import Table
from kernwise._saving import saved
from kernwise._types import Array


@saved("window")
@dataclass(frozen=True)
class Window:
    start: str
    end: str
    total: bool
    usual: float = 1.0  # the mean length, in the user's units
    counted: bool = False  # whether y has a distribution, under which a length is an exposure

    @staticmethod
    def of(terms: Sequence[Smooth], warps: Mapping[str, str]) -> "Window | None":
        found = {Window(term.columns[0], term.until, term.total) for term in terms if term.until}
        if len(found) > 1:
            raise KernwiseError(
                "The terms differ in until or total, and a row has one stretch, which holds for "
                "every term. Give until in one term."
            )
        for window in found:
            cut = any(t.breaks and any(t.period) for t in terms if window.start in t.columns)
            if window.start in warps or cut:
                what = "a term with both a period and breaks" if cut else "a warp"
                raise KernwiseError(f"until does not go with {what} on {window.start!r}. Drop one.")
        return next(iter(found), None)

    @property
    def divides(self) -> bool:
        """Whether y is divided by its stretch's length, and so fitted as a rate."""
        return self.total and not self.counted

    def surveyed(self, survey: Survey, counted: bool) -> "Window":
        kinds = [survey.units[name].kind for name in (self.start, self.end)]
        if kinds[0] != kinds[1]:
            raise KernwiseError(
                f"{self.start!r} holds a {kinds[0]} and {self.end!r} a {kinds[1]}. until names the "
                "end of each row's stretch, and not its length. Give both in one kind."
            )
        usual = survey.mean(self.end) - survey.mean(self.start)
        return replace(self, usual=usual, counted=counted)

    def lengths(self, found: Records) -> Array:
        return found.numbers[self.end] - found.numbers[self.start]

    def fault(self, found: Records) -> tuple[int, str] | None:
        """The first row that has no proper stretch, with the reason and the remedy."""
        lengths = self.lengths(found)
        if not (wrong := lengths <= 0 if self.total else lengths < 0).any():
            return None
        if lengths[row := int(wrong.argmax())] < 0:
            return row, f"{self.end!r} is before {self.start!r}. Correct one of the two."
        return row, (
            f"{self.end!r} equals {self.start!r}, and a total needs some length. Correct it, or "
            "leave the row out."
        )

    def check(self, table: Table, found: Records) -> None:
        if fault := self.fault(found):
            row = fault[0] if found.kept is None else int(np.flatnonzero(found.kept)[fault[0]])
            raise KernwiseError(f"At {table.place(row)}, {fault[1]}")

    def precision(self, lengths: Array) -> Array:
        """Return the relative precision of each rate, given that all totals are equally noisy."""
        return (lengths / self.usual) ** 2

    def applied(self, block: Block, found: Records, level: float) -> Block:
        """Turn a block of totals into weighted rates, or into counts with lengths as exposures.

        ``level`` has already been subtracted from y.
        """
        if not self.total:
            return block
        lengths = self.lengths(found)
        if self.counted:
            return replace(block, size=lengths)
        rates = (block.y + level) / lengths - level
        return replace(block, y=rates, weight=block.weighted(self.precision(lengths)))
