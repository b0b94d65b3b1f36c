"""The sections that reports on points and on bags share."""

from typing import Any

import numpy as np

from kernwise._checks.pictures import drawings
from kernwise._checks.table import checked
from kernwise._present.report import Picture, Report, Section
from kernwise._present.tables import TextTable, in_words, plain
from kernwise._questions.shared import Questions
from kernwise._report import summaries
from kernwise._version import __version__

_LISTED, _DRAWN = 15, 7  # outliers, and pictures of residuals
_DISPERSIONS = {
    "negative-binomial": "theta",
    "gamma": "shape",
    "beta": "precision",
    "gaussian": "variance",
}
_NOISES = {
    "constant": "The noise variance was taken as constant.",
    "plug-in": "The noise variance was taken as constant: the mean squared residual.",
    "known": "The noise's standard deviation was given as {noise_sd:.3g}.",
    "varying": "The noise variance was modelled as a smooth function of {drivers}.",
    "ar1": "The noise was modelled as first-order autoregressive (correlation {correlation:.2f}).",
}


def _linear_terms(fit: Questions) -> list[Section]:
    tables = summaries.coefficients_table(fit)
    text = "A level's coefficient is its shift from the first level."
    return [Section("Linear terms", text, tables=tables)] * len(tables)


def _checks(fit: Questions) -> tuple[Section, list[str]]:
    """Also the findings of those that failed."""
    diagnosed = fit._diagnosed()
    found = checked(diagnosed)
    rows = [
        [name, "yes" if passed else "NO", text]
        for name, passed, text in zip(*found.values(), strict=True)
    ]
    each = drawings(diagnosed)
    pictures = [Picture(*pair) for pair in (*each[:-1][:_DRAWN], each[-1])]
    failed = [f"The {name} check failed. {text}" for name, passed, text in rows if passed == "NO"]
    return Section(
        "Checks", pictures=pictures, tables=[TextTable("", [], [list(found), *rows])]
    ), failed


def _outliers(fit: Questions, heading: str) -> Section:
    found = fit.outliers()
    if not len(found["row"]):
        return Section(heading, "None lies over 3.5 robust standard deviations from the fit.")
    key = "bag" if "bag" in found else "row"
    worst = np.argsort(-np.abs(found["residual"]))[:_LISTED]
    columns = {name: v.tolist() for name, v in fit._row_columns(found["row"][worst]).items()}
    columns = columns if len(columns) <= _LISTED else {fit._y: columns[fit._y]}
    rows = [
        [
            str(found[key][k]),
            *(plain(values[j]) for values in columns.values()),
            f"{found['residual'][k]:.4g}",
            f"{found['weight'][k]:.2f}",
        ]
        for j, k in enumerate(worst)
    ]
    text = f"Over 3.5 robust standard deviations from the fit: {len(found['row']):,}. "
    text += "A weight of 1 is full."
    return Section(
        heading,
        text + (" Rows count from 0." if key == "row" else ""),
        tables=[TextTable("The farthest", [key, *columns, "residual", "weight"], rows)],
    )


def _noise_sentence(settings: dict[str, Any], drivers: str) -> str:
    noise = _NOISES[settings["noise"]].format(drivers=drivers, **settings)
    if settings["family"] == "gaussian" and settings["link"] == "identity" and settings["loss"]:
        return noise
    if settings["family"] == "survival":
        return "The log hazard was taken as constant within short spans of time."
    sentence = f"The response was taken as {settings['family']}, with the {settings['link']} link"
    if settings["dispersion"] not in (1, None):
        word = _DISPERSIONS.get(settings["family"], "overdispersion")
        sentence += f" and an estimated {word} of {settings['dispersion']:.3g}"
    return f"{sentence}." + (f" {noise}" if settings["noise"] == "ar1" else "")


def _methods(settings: dict[str, Any], opening: str, drivers: str) -> str:
    criterion = {
        "auto": "averaged over, in proportion to their posterior probability",
        "reml": "chosen by restricted maximum likelihood",
        "loo": "chosen by leave-one-out cross-validation",
        "gcv": "chosen by generalised cross-validation",
    }
    penalty = "most probable penalty" if settings["tune"] == "auto" else "penalty"
    parts = [
        f"{opening}. The software was kernwise {__version__}.",
        f"The {penalty} was {settings['penalty']:.3g}." if settings["penalty"] else "",
        f"The fit had {settings['effective_dimension']:.1f} effective degrees of freedom.",
        f"Settings not given were {criterion[settings['tune']]}." if settings["tune"] else "",
        _noise_sentence(settings, drivers),
    ]
    if settings.get("independent_share"):
        parts.append(f"Of its variance, {settings['independent_share']:.0%} was independent.")
    if "quantile" in settings:
        parts.append(
            f"The fit is of the {settings['quantile']:g} quantile, by a smoothed pinball loss."
        )
    elif settings["loss"] not in ("squared", None):
        parts.append(
            f"Outliers were discounted by the {settings['loss'].title()} loss with scale "
            f"{settings['loss_scale']:.3g}."
        )
    if probability := settings.get("shared_noise_probability"):
        parts.append(
            "Standard errors allow for noise that rows with the same inputs may share, which has "
            f"a probability of {'over 99%' if probability > 0.99 else f'{probability:.0%}'}."
        )
    elif "clusters" in settings:
        parts.append(
            f"Standard errors allow any dependence within each of {settings['clusters']:,} "
            "clusters."
        )
    for name in settings.get("random", ()):
        parts.append(
            f"The effects of {name} were taken as normal, and answers are for a typical one."
        )
    if settings["rank"]:
        parts.append(f"The fit was computed on a basis of size {settings['rank']:,}.")
    parts.append(
        "Intervals are at 95% and allow for the expected smoothing bias as well as the noise."
    )
    return " ".join(filter(None, parts))


def assemble(
    fit: Questions,
    findings: list[str],
    sections: list[Section],
    opening: str,
    drivers: str,
    suspects: str,
) -> Report:
    checks, failed = _checks(fit)
    columns = getattr(fit._schema, "every_column", ["the points of a bag"])
    columns, timed = [name for name in columns if name != fit._y], fit._schema.outcome.follow_up
    causes = in_words(columns or ["time"]) if len(columns) <= _LISTED else "the other columns"
    sections = [*sections, *_linear_terms(fit), checks]
    sections += [] if fit._model.settings["family"] == "survival" else [_outliers(fit, suspects)]
    return Report(
        fit._title(),
        f"How does {'survival' if timed else fit._y} change with {causes}, and how sure is that?",
        [*findings, *failed],
        sections,
        [],
        _methods(fit.settings, opening, drivers),
        summaries.settings_table(fit),
    )
