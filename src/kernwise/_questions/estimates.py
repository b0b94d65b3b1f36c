"""From answers to the user's ``Estimates``: named, in range, and with any warning."""

import numpy as np

from kernwise._errors import warn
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


def checked(
    model: Model, answers: Answers, caption: Caption, transform: Transform | None = None
) -> Estimates:
    """Warn where answers are not identified, or rest on too few rows to be normal.

    A ``transform`` takes them from the link's scale to means.
    """
    if answers.unknown.any():
        warn(
            "Some answers are not identified: the data never vary in the way that they ask "
            "about. Their standard errors and bounds are infinite."
        )
    some = (
        answers.question
        if len(answers) <= _CHECKED
        else answers.question.take(np.argsort(-answers.fit_variance)[:_CHECKED])
    )
    # A family knows the distribution of its rows, so normal noise is not assumed.
    if not (model.response or model.law) and model.dominance.largest_share(some).max() > 0.7:
        warn(
            "A few rows carry some of these estimates, so normality is doubtful: their "
            "intervals hold only if the noise itself is close to normal."
        )
    if not (transform and model.separated and model.response):
        return Estimates(answers, caption, None, transform)
    link, rows = model.response.scale, model.observed
    most = np.mean(size_of(rows.sample)) * rows.n / model.posterior.mixture.dimension
    ends = ScoreEnds(link.mean, link.of, model.settings["family"] == "binomial", float(most))
    return Estimates(answers, caption, None, transform, ends)


def as_mean(
    model: Model, answers: Answers, caption: Caption, link: Link | None, size: Array | float = 1.0
) -> Estimates:
    """For values and averages, whose intervals keep within the family's range."""
    if link is None or model.atoms:
        return checked(model, answers, caption)
    sizes = np.broadcast_to(size, len(answers))
    return checked(
        model, scales.on_link(answers, link, sizes), caption, scales.to_mean(link, sizes)
    )


def subject(model: Model, y: str, link: Link | None, sized: bool = False) -> str:
    """What a value is of, on either scale. It is ``sized`` by given trials or exposure."""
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
    mean = f"chance of {y} = {settings['event']}" if "event" in settings else y
    if exposure := settings.get("exposure"):
        mean = f"{y} per unit of {exposure}" if link is not None and not sized else y
    if "trials" in settings and not sized:
        mean = f"share of {y} in {settings['trials']}"
    if link is not None or settings["link"] == "identity":
        return mean
    return f"{settings['link']} of {mean}"
