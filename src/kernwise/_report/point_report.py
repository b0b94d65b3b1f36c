"""The report on a fit to points."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from kernwise._design.smooth import Smooth
from kernwise._present.report import Picture, Report, Section
from kernwise._present.tables import plain
from kernwise._questions.points import PointQuestions
from kernwise._report import findings, lead, outcome_pictures, overview, term_pictures
from kernwise._report.experiment import Experiment
from kernwise._report.point_pictures import section
from kernwise._report.report_parts import assemble
from kernwise._report.summaries import random_table, terms_table
from kernwise._report.term_findings import about_terms, compared_levels, quick_scale
from kernwise._report.term_pictures import panel


def _difference(fit: PointQuestions, term: Smooth, between: dict[str, Any]) -> Picture:
    ((name, (level, first)),), scale = between.items(), quick_scale(fit, term)
    band = fit.difference(between, fit.grid(100, term.columns[0]), scale=scale)
    band = band._changed(caption=replace(band._caption, title=f"{level} against {first}"))
    subject = fit._subject(fit._answerer.on(scale).link)
    caption = (
        f"The difference in {subject} between two levels of {name}, with a band for all of it."
    )
    return Picture(caption, band.interval(simultaneous=True).plot)


def _sum_described(fit: PointQuestions) -> str:
    """For the methods."""
    parts, kinds = [], Counter(term.kind for term in fit._schema.terms)
    if fit._schema.left_out is not None:
        return (
            f"as a sum of terms with Gaussian priors: {kinds['smooth']} curves, {kinds['line']} "
            f"lines, {kinds['levels']} sets of levels, and {kinds['pair']} interactions that were "
            "chosen by their evidence"
        )
    for term in fit._schema.terms:
        traits = [f"a period of {p if isinstance(p, str) else plain(p)}" for p in term.period if p]
        traits += [f"{len(term.breaks)} break(s)"] if term.breaks else []
        traits += [f"a constraint to be {term.shape}"] if term.shape else []
        if term.by:
            own = "a departure" if term.pool else "a curve"
            levelled = term.by in fit._schema.labelled
            traits.append(
                f"{own} for each {term.by}" if levelled else f"a part that {term.by} multiplies"
            )
        parts.append(term.name + (f", with {' and '.join(traits)}" if traits else ""))
    if not parts:
        return "as a linear model"
    return f"as a sum of smooth terms with kernel priors ({'; '.join(parts)})"


def _panel(fit: PointQuestions, number: int) -> Picture:
    term = fit._schema.terms[number]
    caption = f"The term {term.name}, centred over the data."
    if term.kind == "pair":
        caption = f"What {' and '.join(term.columns)} do together, beyond their own effects."
    elif fit._model.response and term.kind != "levels" and len(term.columns) == 1:
        caption = f"The fitted mean by the term {term.name}, with the others averaged."
    return Picture(caption, partial(panel, fit, number))


def _of_sum(fit: PointQuestions, said: list[str]) -> Report:
    pictures = [_panel(fit, number) for number in term_pictures.drawn(fit)]
    count = len(fit._schema.terms)
    text = f"The {len(pictures)} most relevant of {count} are drawn." * (len(pictures) < count)
    outcome = (
        outcome_pictures.pictures(fit, overview.columns_by_relevance(fit)) if fit._model.law else []
    )
    pictures = (
        pictures
        if pictures or fit._model.law
        else [Picture("Observed against fitted values.", partial(term_pictures.overview, fit))]
    )
    sections = [Section("The terms", text, pictures, [*terms_table(fit), *random_table(fit)])]
    sections = [Section("The outcome", pictures=outcome)] * bool(outcome) + sections
    if not fit._model.law and (
        pairs := [pair for pair in compared_levels(fit) if len(pair[0].columns) == 1]
    ):
        sections.append(
            Section("Differences between groups", pictures=[_difference(fit, *p) for p in pairs])
        )
    opening = f"We fitted {fit._title()}. The {fit.settings['n']:,} rows were fitted "
    opening += _sum_described(fit)
    return assemble(fit, said, sections, opening, "the inputs", "Outliers")


def sentences(fit: PointQuestions, experiment: Experiment | None) -> list[str]:
    if experiment:
        return experiment.sentences()
    said = about_terms(fit) if fit._schema.summed else findings.about_points(fit)
    return [*said, *findings.about_linear_terms(fit)]


def build(fit: PointQuestions) -> Report:
    experiment = Experiment.of(fit)
    rest = (_of_sum if fit._schema.summed else _of_kernel)(fit, sentences(fit, experiment))
    opening = overview.held_out_error(fit) + ([] if experiment else overview.most_relevant(fit))
    first = experiment.sections() if experiment else lead.sections(fit)
    return replace(rest, findings=opening + rest.findings, sections=first + rest.sections)


def _of_kernel(fit: PointQuestions, said: list[str]) -> Report:
    schema, settings = fit._schema, fit.settings
    count, pictures = len(schema.varied), []
    adjusted = " The rows are adjusted to the linear columns' means." if schema.covariates else ""
    caption = (
        "The fitted mean."
        if fit._model.response
        else f"The fitted curve. The band covers all of it at once.{adjusted}",
        "The fitted surface, where there are data. The rows are white.",
        "Observed against fitted values.",
    )
    pictures.append(Picture(caption[min(count, 3) - 1], partial(term_pictures.overview, fit)))
    along = pictures if count == 1 else []
    for k in schema.varied[: findings.DRAWN]:
        if count > 1:
            along.append(
                Picture(
                    f"The curve along {schema.names[k]}, with its band.",
                    section(fit, [k]).plot,
                )
            )
        if settings["nu"] > 1:
            along.append(
                Picture(
                    f"The slope along {schema.names[k]}. Where the band leaves out zero, the "
                    "direction is sure.",
                    findings.slope_band(fit, k).plot,
                )
            )
    sections = [Section("The fit", pictures=pictures)]
    if count > 1:
        rest = f" Only the first {findings.DRAWN} are shown." if count > findings.DRAWN else ""
        sections.append(
            Section(
                "One input at a time", f"The other inputs are held at their medians.{rest}", along
            )
        )
    kernel = (
        "a Gaussian kernel"
        if settings["kernel"] == "gaussian"
        else f"a Matérn kernel of smoothness {settings['nu']:g}"
    )
    if settings["tune"] == "auto":
        kernel = f"an average of {settings['averaged']} kernel settings"
    warps = "".join(
        f", with {axis.name} on the {axis.warp} scale" for axis in schema.axes if axis.warp
    )
    opening = f"We fitted {fit._title()}. The {settings['n']:,} rows were fitted "
    opening += f"by kernel ridge regression, using {kernel}{warps}"
    return assemble(
        fit,
        said,
        sections,
        opening,
        "the inputs" + (" and linear columns" if schema.covariates else ""),
        "Outliers",
    )
