"""What a survey of the rows settles about the outcome: its levels, its events and its limits."""

from dataclasses import replace

from kernwise._design import classes
from kernwise._design.censoring import Censoring
from kernwise._design.design import LABELLED
from kernwise._design.outcome import Events
from kernwise._design.point_design import PointDesign
from kernwise._design.spread import SpreadTerms
from kernwise._io.records import Records
from kernwise._io.survey import Survey
from kernwise._io.table import Ranked


def resolved_by_cells(design: PointDesign, survey: Survey) -> PointDesign:
    """Return the design with what y's cells imply: several labels, or limits such as <2."""
    y, outcome = design.y, design.outcome
    if design.family == "auto" and y in survey.levels and len(classes.spelled(survey, y)) > 2:
        ranked = isinstance(survey.orders.get(y), Ranked)
        return replace(design, family="ordered" if ranked else "multinomial")
    if survey.limited and not outcome.censoring:
        return replace(design, outcome=replace(outcome, censoring=Censoring()))
    return design


def resolved(design: PointDesign, survey: Survey, some: Records) -> PointDesign:
    """Return the design with its outcome resolved. ``some`` is all the rows, or the first ones."""
    design = resolved_by_cells(design, survey)
    outcome, family, y = design.outcome, design.family, design.y
    if family in LABELLED:
        found = classes.classes_of(survey, y, outcome.classes, family == "ordered")
        design = replace(design, support=Events(family), outcome=replace(outcome, classes=found))
    elif outcome.follow_up:
        design = replace(
            design, outcome=replace(outcome, follow_up=outcome.follow_up.resolved(survey, some))
        )
    if outcome.std_error:
        design = replace(design, noise="known", noise_sd=survey.typical[outcome.std_error])
    design.check()
    return design


def further_terms(design: PointDesign, survey: Survey) -> tuple[SpreadTerms | None, ...]:
    """Return the terms of each of a law's predictors after the first. None copies the first's."""
    outcome, constant = design.outcome, SpreadTerms()
    if outcome.classes:
        return (constant if design.family == "ordered" else None,) * (len(outcome.classes) - 2)
    if outcome.follow_up:
        return (None,) * (len(outcome.follow_up.events) - 1)
    if not design.by_law:
        return ()
    spread, zeros = (own and own.resolved(survey.units) for own in (design.spread, design.zeros))
    dispersions = 2 if design.family == "box-cox" else 1 - getattr(design.support, "fixed", False)
    return (spread or constant,) * dispersions + (zeros,) * outcome.hurdle
