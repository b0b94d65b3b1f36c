"""Means under a family. Their intervals are formed on the link's scale, so they stay in range."""

from dataclasses import replace
from functools import partial

import numpy as np

from kernwise._errors import one_of
from kernwise._families.links import Link
from kernwise._fitting.model import Model
from kernwise._inference.answers import Answers
from kernwise._inference.transform import Transform
from kernwise._types import Array

SCALES = ("response", "link")


def link_for(model: Model, scale: str) -> Link | None:
    """Return the link that maps the predictor to ``scale``, or None if no mapping is needed."""
    on_link = one_of("scale", scale, SCALES) == "link"
    if model.atoms:  # the scale on which atoms are spread out means nothing to the user
        return model.atoms.link(model.level or 0.0)
    return None if on_link or model.response is None else model.response.scale


def _mean(link: Link, predictor: Array, size: Array) -> Array:
    return size * link.mean(predictor)


def to_mean(link: Link, size: Array) -> Transform:
    return Transform().then(partial(_mean, link), size)


def on_link(answers: Answers, link: Link, size: Array) -> Answers:
    """Map means, or averages of means, to the link scale by the delta method.

    ``size`` is the trials or exposure that each mean is for.
    """
    low, high = link.mean(np.array([-np.inf, np.inf]))
    mean = answers.estimate / size
    if link.name != "identity":
        mean = mean.clip(low + 1e-150, high * (1 - 1e-15))
    predictor = link.of(mean)
    scaled = answers.take(np.arange(len(answers)), 1 / (size * link.mean(predictor, 1)))
    return replace(scaled, estimate=predictor)
