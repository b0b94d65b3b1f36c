"""The column y under a family: its two levels or its range, its trials or exposure, its offset."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from kernwise._design.censoring import Censoring
from kernwise._design.classes import strangers
from kernwise._design.follow_up import FollowUp
from kernwise._errors import KernwiseError, listing
from kernwise._io.frames import label
from kernwise._io.records import Records
from kernwise._io.survey import Survey
from kernwise._io.table import Table, folded
from kernwise._saving import saved
from kernwise._types import Array

_SMALL = 10  # Whole numbers that all lie above this may as well be rounded measurements.


class Support(Protocol):
    """What a family allows y to be."""

    @property
    def name(self) -> str: ...

    @property
    def limits(self) -> tuple[float, float]:
        """The range of the mean, for one trial or a unit of exposure."""

    @property
    def whole(self) -> bool:
        """Whether y is a count."""

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        """Return a mask of the invalid rows, with a reason and a remedy, for each rule on y."""


@dataclass(frozen=True)
class Events:
    """The support of labels and events. As for counts, their weights are frequencies."""

    name: str
    limits, whole = (0.0, 1.0), True

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return []


@saved("outcome")
@dataclass(frozen=True)
class Outcome:
    trials: str | None = None
    exposure: str | None = None
    offset: str | None = None
    event: str | None = None  # the level that counts as one
    levels: tuple[Any, ...] = ()  # a binary y's two levels, with the event second
    classes: tuple[str, ...] = ()  # the levels of an ordered or multinomial y
    follow_up: FollowUp | None = None
    censoring: Censoring | None = None
    hurdle: bool = False
    std_error: str | None = None
    strata: str | None = None
    sampled: bool = False  # whether the weights are those of a survey

    @property
    def size(self) -> str | None:
        return self.trials or self.exposure

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.size, self.offset]))

    @property
    def beside(self) -> tuple[str, ...]:
        """The numeric columns that qualify y, such as entry times. Questions do not take them."""
        entry = self.follow_up.entry if self.follow_up else None
        return (
            *filter(None, [entry, self.std_error]),
            *(self.censoring.columns if self.censoring else ()),
        )

    @property
    def shares_terms(self) -> bool:
        """Whether several events each have a predictor, with all of the user's terms."""
        return self.follow_up is not None and len(self.follow_up.events) > 1

    def asked(self, y: str) -> tuple[str, tuple[str, ...]] | None:
        """The column of labels that a question may give, with its levels."""
        if self.follow_up and self.shares_terms:
            return self.follow_up.status, self.follow_up.events
        return (y, self.classes) if self.classes else None

    @property
    def settings(self) -> dict[str, Any]:
        named = {key: getattr(self, key) for key in ("event", "trials", "exposure", "offset")}
        return {key: value for key, value in named.items() if value} | (
            (self.follow_up and self.follow_up.counts) or {}
        )

    def is_count(self, support: Support | None) -> bool:
        """Whether y is binary or a count, so that weights are frequencies and not precisions."""
        return bool(self.levels) or (support is not None and support.whole)

    def population(self, support: Support | None, weights: str | None) -> tuple[str, ...]:
        """The columns whose product is how much a row counts in an average over the data."""
        return tuple(filter(None, [self.size, weights if self.is_count(support) else None]))

    def extras(self, found: Records) -> dict[str, Any]:
        """Return the ``size`` and ``offset`` of a block, as keyword arguments."""
        return {
            "size": found.numbers.get(self.size or ""),
            "offset": found.numbers.get(self.offset or ""),
        }

    def values(self, found: Records, y: str) -> Array:
        if self.classes:
            return 1.0 * found.categories[y].among(self.classes, any_case=True)
        if self.censoring:
            return self.censoring.applied(found, y)[0]
        if y in found.categories:
            coded = found.categories[y]
            return (
                1.0
                * np.array([folded(v) == folded(self.levels[1]) for v in coded.levels])[coded.codes]
            )
        if not self.levels:
            return found.numbers[y]
        if not np.isin(found.numbers[y], self.levels).all():
            raise KernwiseError(f"Column {y!r} {_MANY_LEVELS}")
        return 1.0 * (found.numbers[y] == self.levels[1])

    def size_faults(self, size: Array) -> list[tuple[Array, str]]:
        if self.trials:
            whole = "Trials must be a whole number above zero. Correct it, or leave the row out."
            return [((size < 1) | (size % 1 != 0), whole)]
        return [(size <= 0, "An exposure must be above zero. Correct it, or leave the row out.")]

    def check(self, table: Table, found: Records, y: str, support: Support | None) -> None:
        """Raise an error that names the first row that the family cannot take, if there is one."""
        faults, values = [], found.numbers.get(y)
        if self.size:
            faults += [(self.size, *fault) for fault in self.size_faults(found.numbers[self.size])]
        if self.event and values is not None and len(np.unique(values)) > 2:
            raise KernwiseError(
                f"event names one of two levels, and {y!r} has more. Merge them, or leave it out."
            )
        faults += self.follow_up.faults(found) if self.follow_up else []
        faults += self.censoring.faults(found) if self.censoring else []
        if self.std_error:
            faults += [
                (
                    self.std_error,
                    found.numbers[self.std_error] <= 0,
                    "A standard error must be above zero. Correct it.",
                )
            ]
        if self.classes:
            faults += [
                (
                    y,
                    strangers(found, y, self.classes),
                    "It is not in levels. Add it there, or correct it.",
                )
            ]
        if values is not None and support is not None:
            values = self.censoring.applied(found, y)[0] if self.censoring else values
            faults += [
                (y, rows & ~(self.hurdle & (values == 0)), why)
                for rows, why in support.faults(values)
            ]
            if self.trials:
                more = f"That is more successes than its {self.trials!r}. Correct one of the two."
                faults.append((y, values > found.numbers[self.trials], more))
            elif support.name == "binomial":
                commonest = np.unique(values, return_counts=True)
                two = commonest[0][np.argsort(-commonest[1], kind="stable")[:2]]
                faults.append((y, ~np.isin(values, two), f"It {_MANY_LEVELS}"))
        for name, rows, reason in faults:
            if rows.any():
                row = int(rows.argmax())
                place = table.place(
                    row if found.kept is None else int(np.flatnonzero(found.kept)[row])
                )
                coded = found.categories.get(name)
                cell = (
                    repr(coded.levels[coded.codes[row]])
                    if coded
                    else f"{found.numbers[name][row]:g}"
                )
                raise KernwiseError(f"Column {name!r} holds {cell} at {place}. {reason}")

    def resolved(self, survey: Survey, y: str, support: Support | None) -> "Outcome":
        """Return a copy that knows the two levels of a binary y.

        The later level is the event, unless one is named.
        """
        if self.classes or self.follow_up:
            return self
        binary = support is not None and support.name == "binomial" and not self.trials
        if y in survey.units and not binary:
            if self.event is not None:
                raise KernwiseError(
                    "event names one of two levels of y. Give family='binomial' without trials, or "
                    "leave event out."
                )
            _require_varied(survey, y, support, self.trials)
            return self
        levels = _two_levels(survey, y, support is None or binary or support.name == "gaussian")
        names = [folded(label(level)) for level in levels]
        event = names[1] if self.event is None else folded(self.event)
        event = {"false": "0", "true": "1"}.get(event, event) if y in survey.units else event
        if event not in names:
            raise KernwiseError(
                f"event={self.event!r} is no level of {y!r}. Use one of "
                f"{listing(map(label, levels))}."
            )
        levels = levels if event == names[1] else levels[::-1]
        return replace(self, event=label(levels[1]), levels=tuple(levels))


_MANY_LEVELS = (
    "has more than two levels, and a binomial y has two. Merge levels or, if y counts successes, "
    "name the column of trials in trials."
)


def _two_levels(survey: Survey, y: str, allowed: bool) -> list[Any]:
    """Return y's two levels in a categorical's own order, or else sorted, ignoring case."""
    levels: list[Any] = sorted({survey.low[y], survey.high[y]}) if y in survey.units else []
    spellings = sorted(survey.levels.get(y, ()), key=survey.levels.get(y, {"": 0}).__getitem__)
    levels += [level for _, level in sorted({folded(text): text for text in spellings}.items())]
    rank = {level: k for k, level in enumerate(survey.orders.get(y, ()))}
    levels.sort(key=lambda level: rank.get(label(level), 0))
    if not allowed:
        raise KernwiseError(
            f"Column {y!r} holds text, such as {levels[0]!r}, and this family needs numbers. For "
            "two labels, use family='binomial' without trials."
        )
    if len(levels) > 2:
        raise KernwiseError(
            f"Column {y!r} holds text with {len(levels)} levels: {listing(levels, 6)}. y must hold "
            "numbers here, or two labels. Merge or correct the levels, or use family='multinomial'."
        )
    if len(levels) < 2:
        kind = "all zeros" if levels[0] == 0 else f"{label(levels[0])!r} in every row"
        raise KernwiseError(
            f"Column {y!r} is {kind}, so the data show nothing of how its chance changes. Add rows "
            "with the other outcome."
        )
    return levels


def _require_varied(survey: Survey, y: str, support: Support | None, trials: str | None) -> None:
    if support is not None and support.limits[0] == 0 == survey.high[y]:
        raise KernwiseError(
            f"Column {y!r} is all zeros, so the data show nothing of how its rate changes. Add "
            "rows with some events."
        )
    if trials and survey.sums[y] == survey.sums[trials]:
        raise KernwiseError(
            f"Every trial of {y!r} is a success, so the data show nothing of how its chance "
            "changes. Add rows with some failures."
        )


def suggested_family(y: Array, name: str) -> list[str]:
    """A note, where least squares is fitted to what is plainly binary or a count."""
    if y[0] % 1 or (y != np.floor(y)).any() or y.min() < 0 or y.min() == y.max():
        return []
    if y.max() == 1:
        what, family = "is 0 or 1, or true or false", "binomial"
    elif y.min() <= min(y.mean() / 4, _SMALL) and np.mean((y - y.mean()) ** 3) > 0.2 * y.std() ** 3:
        what, family = "looks like a count", "poisson' or 'negative-binomial"
    else:
        return []
    return [
        f"Column {name!r} {what}, and was fitted by least squares, whose answers may leave its "
        f"range. Use family='{family}', or family='gaussian' to keep this fit."
    ]
