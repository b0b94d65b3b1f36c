"""The levels of a y that is ordered, or that has several classes."""

from kernwise._errors import KernwiseError, listing
from kernwise._io.records import Records
from kernwise._io.spellings import read_number
from kernwise._io.survey import Survey
from kernwise._io.table import folded
from kernwise._runtime.limits import CLASSES, at_most
from kernwise._types import Array


def spelled(survey: Survey, y: str) -> tuple[str, ...]:
    """Return y's levels in their own order, or else sorted.

    Of spellings that differ only in case, the commonest is kept.
    """
    counts, ordered = survey.levels[y], survey.ordered(y)
    usual = {folded(own): own for own in sorted(ordered, key=counts.__getitem__)}
    return tuple(own for own in ordered if usual[folded(own)] == own)


def classes_of(survey: Survey, y: str, given: tuple[str, ...], ordered: bool) -> tuple[str, ...]:
    found, seen = given, spelled(survey, y)
    if not given:
        numbers = {own: read_number(own, ".") for own in seen}
        numeric = None not in numbers.values() and y not in survey.orders
        found = tuple(sorted(seen, key=lambda own: numbers[own] or 0.0)) if numeric else seen
        if ordered and not (numeric or y in survey.orders):
            raise KernwiseError(
                f"Column {y!r} holds the labels {listing(seen)}, which have no order of their own. "
                "Give it in levels, from the lowest."
            )
    at_most(
        len(found),
        CLASSES,
        f"levels in column {y!r}",
        "Merge levels or, if y holds numbers, correct its cells of text.",
    )
    if len(seen) < 2:
        raise KernwiseError(
            f"Column {y!r} is {seen[0]!r} in every row, so the data show no change in it. "
            "Add rows with another level."
        )
    return found


def strangers(found: Records, y: str, given: tuple[str, ...]) -> Array:
    """Return a mask of the rows whose level is not among those given."""
    return found.categories[y].among(given, any_case=True) < 0
