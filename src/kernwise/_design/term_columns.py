"""The columns of a sum's terms, checked against the data."""

from dataclasses import replace

import numpy as np

from kernwise._design.axes import Axis
from kernwise._design.groups import Grouping
from kernwise._design.point_design import PointDesign
from kernwise._design.smooth import Smooth
from kernwise._errors import KernwiseError
from kernwise._io.frames import frame_table
from kernwise._io.records import Records, Roles, records
from kernwise._io.survey import Survey
from kernwise._io.table import Request
from kernwise._runtime.limits import LEVELS, PAIRED_LEVELS, at_most

_CODES = 30  # distinct whole numbers up to which a column in by may be meant as labels


def beside_inputs(design: PointDesign, survey: Survey) -> list[str]:
    """Return the columns beside x that terms may use.

    They include linear columns that may enter an interaction or another predictor.
    """

    def pairable(name: str) -> bool:
        if name in survey.units:
            return survey.low[name] < survey.high[name]
        return 1 < len(survey.levels[name]) <= (LEVELS if design.copies_terms else PAIRED_LEVELS)

    linear = filter(pairable, design.linear if design.pairs or design.copies_terms else ())
    return list(dict.fromkeys([*design.modifiers, *linear]))


def groupings(design: PointDesign, survey: Survey) -> tuple[Grouping, ...]:
    names = [name for name in beside_inputs(design, survey) if name not in survey.units]
    names += [*design.factors, *design.random]
    found = tuple(
        Grouping(
            name,
            survey.ordered(name),
            name in design.random,
            design.random.get(name, ()),
            parts=design.combined.get(name, ()),
            found_slopes=design.found_slopes.get(name, ()),
        )
        for name in names
    )
    for group in (group for group in found if group.name not in design.factors):
        if not group.random:
            remedy = "Merge levels, or put the column in random."
            at_most(len(group.levels), LEVELS, f"levels in column {group.name!r}", remedy)
        if len(group.levels) < 2:
            raise KernwiseError(
                f"Column {group.name!r} has one level, {group.levels[0]!r}, so there are no groups "
                f"to compare. Leave it out of {'random' if group.random else 'by'}, or add rows "
                "from another level."
            )
        if group.random and len(group.levels) == survey.rows and not design.outcome.std_error:
            raise KernwiseError(
                f"Every row has its own level of {group.name!r}, so its effect cannot be told from "
                "the noise. Leave it out of random."
            )
    return found


def require_varied(axes: tuple[Axis, ...]) -> None:
    for axis in axes:
        if axis.constant:
            raise KernwiseError(
                f"Column {axis.name!r} is constant: it takes one value in every row, so its effect "
                "cannot be fitted. Leave it out of the terms, by and random."
            )


def with_numeric_breaks(term: Smooth, survey: Survey) -> Smooth:
    """Return the term with its breaks as sorted numbers, in days if they are dates."""
    if not term.breaks:
        return term
    name = term.columns[0]
    try:
        table = frame_table({name: list(term.breaks)}, Request((name,)))
        places = records(table, Roles((name,)), "Give a place for each break.", survey.units)
    except KernwiseError as error:
        raise KernwiseError(
            f"breaks={list(term.breaks)!r:.80} are not places along {name!r}. Give each as a "
            f"{survey.units[name].kind}, like that column's values, with commas between them."
        ) from error
    return replace(term, breaks=tuple(np.unique(places.numbers[name]).tolist()))


def coded_levels(design: PointDesign, found: Records) -> list[str]:
    """A note for each column in ``by`` that holds numbers and looks like labels."""
    notes = []
    for name in dict.fromkeys(term.by for term in design.terms if term.by in design.modifiers):
        values = np.unique(found.numbers.get(str(name), ()))
        consecutive = len(values) > 2 and (np.diff(values) == 1).all()
        if consecutive and (len(values) <= _CODES or values[0] in (0, 1)):
            notes.append(
                f"Column {name!r} holds numbers, so by fits a curve that is multiplied by it. If "
                "they name groups, make the column text or categorical."
            )
    return notes
