"""Wrap answers as the user's ``Estimates``, with titles, bounds in range, and any warning."""

import numpy as np

from kernwise._errors import listing, warn
from kernwise._families.links import Link
from kernwise._families.response import size_of
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.lopsided import ScoreEnds
from kernwise._inference.shown import Caption
from kernwise._inference.transform import Transform
from kernwise._questions import scales
from kernwise._types import Array

_CHECKED = 250  # answers examined for a dominant row


def _warn_of_carriers(model: Model, answers: Answers) -> None:
    """Warn if a few rows dominate some estimates, so that their intervals may not hold.

    Fits under a family are exempt, since their distribution is known, and so are noiseless fits.
    """
    if model.response or model.law or not model.settings["noise_sd"]:
        return
    some = answers.question
    if len(answers) > _CHECKED:
        some = some.take(np.argsort(-answers.fit_variance)[:_CHECKED])
    # Normal noise makes any answer normal, but a lone row could be wild without showing it.
    rows = model.dominance.carriers(some, only_lone=False)
    if len(rows) and model.settings["loss"] == "squared" and model.noise_shape is None:
        rows = model.dominance.carriers(some, only_lone=True)
    if not len(rows):
        return
    named = ""
    if len(model.observed.sample) == model.observed.n:
        places = rows if model.positions is None else model.positions[rows]
        unit = "bag" if "points" in model.settings else "row"
        named = f": {unit}{'s' * (len(rows) > 1)} {listing(places, 5)}, counting from 0"
    warn(
        f"A few rows carry some of these estimates{named}. An outlier there would not show, and "
        "the intervals would miss. Check those values, or add rows near them."
    )


def checked(
    model: Model, answers: Answers, caption: Caption, transform: Transform | None = None
) -> Estimates:
    """Return ``Estimates``, and warn if any is unidentified or rests on too few rows to be normal.

    A ``transform`` maps them from the link scale to means.
    """
    if answers.unknown.any():
        warn(
            "Some answers are not identified: the data never vary in the way that they ask "
            "about. Their standard errors and bounds are infinite."
        )
    _warn_of_carriers(model, answers)
    if not (transform and model.separated and model.response):
        return Estimates(answers, caption, None, transform)
    link, rows = model.response.scale, model.observed
    most = np.mean(size_of(rows.sample)) * rows.n / model.posterior.mixture.dimension
    ends = ScoreEnds(link.mean, link.of, model.settings["family"] == "binomial", float(most))
    return Estimates(answers, caption, None, transform, ends)


def as_mean(
    model: Model, answers: Answers, caption: Caption, link: Link | None, size: Array | float = 1.0
) -> Estimates:
    """Return ``Estimates`` of values or averages, with intervals within the family's range."""
    if link is None or model.atoms:
        return checked(model, answers, caption)
    sizes = np.broadcast_to(size, len(answers))
    return checked(
        model, scales.on_link(answers, link, sizes), caption, scales.to_mean(link, sizes)
    )


def subject(model: Model, y: str, link: Link | None, sized: bool = False) -> str:
    """Return the name of the quantity that a value estimates, on the link or response scale.

    ``sized`` says that the question gives trials or exposure.
    """
    settings = model.settings
    if model.law:
        scales = {
            "survival": "log hazard",
            "ordered": f"latent score of {y}",
            "multinomial": f"log odds of {y}",
        }
        plain = y if settings["link"] == "identity" else f"{settings['link']} of {y}"
        return scales.get(model.law.name, plain)
    if model.response is None:
        return y
    mean = f"{y} = {settings['event']}" if "event" in settings else y
    if link is None and settings["link"] == "logit":
        return f"log odds of {mean}"
    mean = f"chance of {mean}" if "event" in settings else y
    if exposure := settings.get("exposure"):
        mean = f"{y} per unit of {exposure}" if link is not None and not sized else y
    if "trials" in settings and not sized:
        mean = f"{y} as a share of {settings['trials']}"
    if link is not None or settings["link"] == "identity":
        return mean
    return f"{settings['link']} of {mean}"


def ratio_name(model: Model) -> str | None:
    """Return the usual name for exp of a difference on the link scale, such as "odds ratio"."""
    family, link = model.settings["family"], model.settings["link"]
    if family == "survival" or link == "cloglog":
        return "hazard ratio"
    if link == "logit" or family == "multinomial":
        return "odds ratio"
    counted = family in ("poisson", "negative-binomial")
    name = "risk ratio" if family == "binomial" else "rate ratio" if counted else "ratio of means"
    return None if link != "log" else "ratio of medians" if family == "box-cox" else name
