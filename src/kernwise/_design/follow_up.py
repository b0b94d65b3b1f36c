"""Times to events: their columns, and the spans into which each row's time at risk is cut."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from kernwise._errors import KernwiseError, listing
from kernwise._io.records import Records
from kernwise._io.rows import Block
from kernwise._io.survey import Survey
from kernwise._io.table import folded
from kernwise._saving import saved
from kernwise._types import Array

_NONE = {"0": "1", "false": "true", "no": "yes"}  # labels for no event, with those for an event
# Long spans are cut to about 1 / _EVEN of the follow-up. _SPANS bounds the number of spans with
# equal numbers of events.
_EVEN, _SPANS = 32, (8, 48)
_EARLY = 4.0 ** -np.arange(1, 4)  # shares of the first span, where a hazard may change quickly
# Extra spans end this far past the last time, in multiples of the follow-up's length.
_BEYOND = 2.0 ** np.arange(-3, 7)
_EVENTS = 12  # the most kinds of event


@saved("follow-up")
@dataclass(frozen=True, eq=False)
class FollowUp:
    time: str
    status: str
    entry: str | None = None
    censored: str | None = None  # the label for no event
    events: tuple[str, ...] = ()  # the labels of the events
    knots: tuple[float, ...] = ()  # the spans' edges, from the first entry to the last time
    counts: dict[str, Any] | None = None  # totals of events and time at risk, for the summary

    def _codes(self, found: Records) -> Array:
        """Return each row's event number, counted from one, or zero if it is censored."""
        coded, numbers = (
            found.categories[self.status],
            {folded(own): k for k, own in enumerate(self.events, 1)},
        )
        return np.array([numbers.get(folded(own), 0) for own in coded.levels], float)[coded.codes]

    def faults(self, found: Records) -> list[tuple[str, Array, str]]:
        """Return (column, mask of invalid rows, reason) for each rule on the times."""
        times = found.numbers[self.time]
        faults = [
            (self.time, times < 0, "A time cannot be negative. Correct it, or leave it empty.")
        ]
        if self.entry:
            entries = found.numbers[self.entry]
            early = f"That is before its entry, in {self.entry!r}. Correct one of the two."
            faults += [(self.entry, entries < 0, faults[0][2]), (self.time, times < entries, early)]
        return faults

    def _labelled(self, survey: Survey) -> "FollowUp":
        counts = survey.levels[self.status]
        spelled = {
            folded(own): own for own in sorted(survey.ordered(self.status), key=counts.__getitem__)
        }
        none = self.censored and folded(self.censored)
        none = none or next(
            (own for own, other in _NONE.items() if {*spelled} <= {own, other}), None
        )
        if none is None or (
            self.censored and none not in spelled and len(spelled) > 1 and none not in _NONE
        ):
            raise KernwiseError(
                f"Column {self.status!r} holds {listing(spelled.values())}"
                + (f", and not censored={self.censored!r}" if self.censored else "")
                + ". Give censored the label that means no event, or make the column 0 and 1."
            )
        events = [
            own
            for own in survey.ordered(self.status)
            if spelled[folded(own)] == own and folded(own) != none
        ]
        if not events:
            raise KernwiseError(
                f"Every row is censored: column {self.status!r} holds no event at all, so the data "
                "show nothing of the hazard. Check that column and the option censored."
            )
        if len(events) > _EVENTS:
            raise KernwiseError(
                f"Column {self.status!r} holds {len(events)} kinds of event, and the limit is "
                f"{_EVENTS}. Merge some."
            )
        return replace(self, censored=spelled.get(none, none), events=tuple(events))

    def resolved(self, survey: Survey, some: Records) -> "FollowUp":
        """Return a copy with its event labels, and spans placed by the event times in ``some``."""
        found = self._labelled(survey)
        start, end = survey.low[self.entry] if self.entry else 0.0, survey.high[self.time]
        if end <= start:
            raise KernwiseError(f"No row has any time at risk. Check column {self.time!r}.")
        totals: Counter[str] = Counter()
        for label, count in survey.levels[self.status].items():
            totals[folded(label)] += count
        events = {own: totals[folded(own)] for own in found.events}
        count = int(np.clip(2 * sum(events.values()) ** (1 / 3), *_SPANS))
        times = np.append(some.numbers[self.time][found._codes(some) > 0], end)
        knots = np.unique(
            np.append(np.quantile(times, np.arange(1, count) / count, method="lower"), [start, end])
        )
        # Times that take a few values show nothing of the hazard between those.
        if len(distinct := np.unique(times)) > len(times) / 2 or len(distinct) > 4 * count:
            parts = [
                np.linspace(a, b, int(_EVEN * (b - a) / (end - start)) + 2)
                for a, b in pairwise(knots)
            ]
            knots = np.unique(
                np.concatenate([*parts, start + (knots[1] - start) * _EARLY * (not self.entry)])
            )
        at_risk = survey.sums[self.time] - (survey.sums[self.entry] if self.entry else 0.0)
        counted: dict[str, Any] = {
            "events": sum(events.values()),
            "censored_rows": survey.rows - sum(events.values()),
            "time_at_risk": at_risk,
        }
        counted |= {"events_by_kind": events} if len(events) > 1 else {}
        return replace(found, knots=tuple(knots.tolist()), counts=counted)

    @cached_property
    def edges(self) -> Array:
        """The edges of the spans, including those beyond the data."""
        return np.append(self.knots, self.knots[-1] + (self.knots[-1] - self.knots[0]) * _BEYOND)

    @property
    def middles(self) -> Array:
        """The midpoint of each span, at which its hazard is evaluated."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    def spans_until(self, times: Array) -> int:
        return int(np.clip(self.edges.searchsorted(np.max(times)), 1, len(self.edges) - 1))

    def overlaps(self, times: Array, spans: int) -> Array:
        """How much of each of the first spans lies before some times: (spans, ...)."""
        edges = self.edges[: spans + 1].reshape(-1, *[1] * np.ndim(times))
        return np.clip(times, edges[:-1], edges[1:]) - edges[:-1]

    def _reach(self, found: Records) -> tuple[Array, Array, Array, Array]:
        """Each row's entry and exit, its first span, and its number of spans."""
        exits, knots = found.numbers[self.time], np.array(self.knots)
        entries = found.numbers[self.entry] if self.entry else np.zeros(len(exits))
        last = (knots.searchsorted(exits) - 1).clip(0)
        first = np.minimum(knots.searchsorted(entries, "right") - 1, last)
        return entries, exits, first, last - first + 1

    def owners(self, found: Records) -> Array:
        """Return the index of the user's row behind each row that ``split`` makes."""
        return np.arange(len(found)).repeat(self._reach(found)[3])

    def split(self, rows: Block, found: Records, place: int, scaled_middles: Array) -> Block:
        """Split each row into one for each span at risk. The last has the event and the mass."""
        (entries, exits, first, counts), knots = self._reach(found), np.array(self.knots)
        owners, ends = self.owners(found), counts.cumsum()
        spans = np.arange(len(owners)) + (first - ends + counts)[owners]
        lengths = np.minimum(exits[owners], knots[spans + 1]) - np.maximum(
            entries[owners], knots[spans]
        )
        masses, parts = rows.masses, rows.take(owners)
        if self.entry and rows.cluster is not None:  # a subject with several spells counts once
            order = np.lexsort((entries, rows.cluster))
            masses = masses * np.isin(
                np.arange(len(rows)), order[np.diff(rows.cluster[order], prepend=-1) > 0]
            )
        y, mass = np.zeros((2, len(owners)))
        y[ends - 1], mass[ends - 1], parts.x[:, place] = (
            self._codes(found),
            masses,
            scaled_middles[spans],
        )
        # An event at the very start is given an instant at risk.
        return replace(
            parts, y=y, size=np.maximum(lengths, 1e-6 * np.diff(knots)[spans]), mass=mass
        )
