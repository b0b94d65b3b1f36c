"""The report on a fit to points."""

from functools import partial

from kernwise._present.report import Picture, Report, Section
from kernwise._results import findings
from kernwise._results.point_fit import Fit
from kernwise._results.point_pictures import section
from kernwise._results.report_parts import assemble
from kernwise._results.summaries import random_table, terms_table
from kernwise._results.term_pictures import panel


def _of_sum(fit: Fit) -> Report:
    pictures = [
        Picture(f"The term {term.name}.", partial(panel, fit, number))
        for number, term in enumerate(fit._schema.terms)
    ]
    tables = [*terms_table(fit), *random_table(fit)]
    sections = [Section("The terms", pictures=pictures, tables=tables)]
    opening = f"We fitted {fit._title()} on {fit.settings['n']:,} rows as a sum of kernel terms"
    return assemble(fit, findings.about_points(fit), sections, opening, "the inputs", "Outliers")


def build(fit: Fit) -> Report:
    if fit._schema.summed:
        return _of_sum(fit)
    schema, settings = fit._schema, fit.settings
    count, pictures = len(schema.varied), []
    adjusted = " The rows are adjusted to the linear columns' means." if schema.covariates else ""
    caption = (
        f"The fitted curve. The band covers all of it at once.{adjusted}",
        "The fitted surface, with the rows in white.",
        "Observed against fitted values.",
    )
    pictures.append(Picture(caption[min(count, 3) - 1], fit.plot))
    along = pictures if count == 1 else []
    for k in schema.varied[: findings.SHOWN]:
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
        rest = f" Only the first {findings.SHOWN} are shown." if count > findings.SHOWN else ""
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
    opening = f"We fitted {fit._title()} on {settings['n']:,} rows "
    opening += f"by kernel ridge regression, using {kernel}{warps}"
    return assemble(
        fit,
        findings.about_points(fit),
        sections,
        opening,
        "the inputs" + (" and linear columns" if schema.covariates else ""),
        "Outliers",
    )
