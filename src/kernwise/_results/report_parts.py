"""The sections that reports on points and on bags share."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from kernwise._families.spread import robust_spread
from kernwise._present.plots import plot_against
from kernwise._present.report import Picture, Report, Section
from kernwise._present.tables import Table, estimates_table
from kernwise._results.result import Result
from kernwise._version import __version__

_LISTED = 15  # outliers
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


def _linear_terms(fit: Result) -> list[Section]:
    if not fit._linear_terms():
        return []
    terms = fit.coefficients()
    results = terms.estimate, terms.std_error, terms.low, terms.high
    table = estimates_table(
        "Coefficients with 95% intervals", terms._caption.inputs, *results, whole=True
    )
    return [
        Section(
            "Linear terms",
            "A level's coefficient is its shift from the first level.",
            tables=[table],
        )
    ]


def _residual_checks(fit: Result) -> Section:
    model = fit._model
    sample, scores = model.observed.sample, model.sample_scores
    scores = scores / (robust_spread(scores - np.median(scores)) or 1.0)  # as outliers are judged
    fitted = sample.y - model.residuals(sample) + fit._level
    shares = np.linspace(0.5, len(scores) - 0.5, min(len(scores), 1000)) / len(scores)
    ordered, name = np.sort(scores)[(shares * len(scores)).astype(int)], "standardised residual"
    return Section(
        "Residual checks",
        pictures=[
            Picture(
                "These should form an even, level cloud.",
                lambda ax: plot_against(ax, fitted, scores, ("fitted value", name), False),
            ),
            Picture(
                "Normal noise follows the line. Tails that bend away call for a robust loss.",
                lambda ax: plot_against(
                    ax, ndtri(shares), ordered, ("normal quantile", name), True
                ),
            ),
        ],
    )


def _outliers(fit: Result, heading: str) -> Section:
    found = fit.outliers()
    if not len(found["row"]):
        return Section(heading, "None lies over 3.5 robust standard deviations from the fit.")
    key = "bag" if "bag" in found else "row"
    worst = np.argsort(-np.abs(found["residual"]))[:_LISTED]
    rows = [
        [str(found[key][k]), f"{found['residual'][k]:.4g}", f"{found['weight'][k]:.2f}"]
        for k in worst
    ]
    text = f"Over 3.5 robust standard deviations from the fit: {len(found['row']):,}. "
    text += "A weight of 1 is full."
    return Section(
        heading,
        text + (" Rows count from 0." if key == "row" else ""),
        tables=[Table("The farthest", [key, "residual", "weight"], rows)],
    )


def _noise_sentence(settings: dict[str, Any], drivers: str) -> str:
    noise = _NOISES[settings["noise"]].format(drivers=drivers, **settings)
    if settings["family"] == "gaussian" and settings["link"] == "identity":
        return noise
    sentence = f"The response was taken as {settings['family']}, with the {settings['link']} link"
    if settings["dispersion"] != 1:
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
        f"{opening} (kernwise {__version__}).",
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
    elif settings["loss"] != "squared":
        parts.append(
            f"Outliers were discounted by the {settings['loss'].title()} loss with scale "
            f"{settings['loss_scale']:.3g}."
        )
    if "clusters" in settings:
        parts.append(
            f"Standard errors allow any dependence within each of {settings['clusters']:,} "
            "clusters."
        )
    if settings["rank"]:
        parts.append(f"The kernel was approximated by a basis of size {settings['rank']:,}.")
    parts.append(
        "Intervals are at 95% and allow for the expected smoothing bias as well as the noise."
    )
    return " ".join(filter(None, parts))


def assemble(
    fit: Result,
    findings: list[str],
    sections: list[Section],
    opening: str,
    drivers: str,
    suspects: str,
) -> Report:
    sections = [*sections, *_linear_terms(fit), _residual_checks(fit), _outliers(fit, suspects)]
    return Report(
        fit._title(),
        findings,
        sections,
        [],
        _methods(fit.settings, opening, drivers),
        fit._settings_table(),
    )
