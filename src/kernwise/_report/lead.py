"""What a report on points opens with: how well the fit predicts, and which inputs matter."""

from functools import partial

import numpy as np

from kernwise._checks.left_out import held_out
from kernwise._design.smooth import Smooth
from kernwise._errors import KernwiseError
from kernwise._families.response import size_of
from kernwise._present.columns import Columns
from kernwise._present.plots import plot_relevance
from kernwise._present.report import Picture, Section
from kernwise._present.tables import TextTable
from kernwise._questions.points import PointQuestions
from kernwise._report.summaries import about_columns
from kernwise._runtime.limits import CLASSES
from kernwise._types import Array

_CHARTED, _NAMED = 15, 3  # inputs


def _losses(fit: PointQuestions, y: Array, predicted: Array) -> Array:
    settings = fit._model.settings
    if "quantile" in settings:
        return (y - predicted) * (settings["quantile"] - (y < predicted))
    if "levels" in settings:
        return -np.log(predicted.clip(1e-15))
    if "event" in settings:
        return -np.log(np.where(y == 1, predicted, 1 - predicted).clip(1e-15))
    return (y - predicted) ** 2


def held_out_error(fit: PointQuestions) -> list[str]:
    """Beside that of one constant. Nothing is said where the rows cannot be left out."""
    if fit._schema.outcome.follow_up or fit._schema.outcome.censoring:  # whose y is not all seen
        return []
    model, sample, totals = fit._model, fit._model.observed.sample, np.zeros(3)
    usual = sample.y.sum() / np.sum(size_of(sample) + 0 * sample.y)
    if "quantile" in model.settings:
        usual = np.quantile(sample.y, model.settings["quantile"])
    try:
        for _, block, means in held_out(model):
            y, each = block.y, (means, usual * size_of(block))
            if "levels" in model.settings:
                each = (
                    means,
                    np.bincount(sample.y.astype(int), minlength=CLASSES)[y.astype(int)]
                    / len(sample),
                )
            scale = fit._schema.divisors(block.x)
            totals += [*(_losses(fit, y * scale, own * scale).sum() for own in each), len(y)]
    except KernwiseError:
        return []
    name, power = "root mean squared error", 0.5
    if model.settings.keys() & {"quantile", "event", "levels"}:
        name, power = "pinball loss" if "quantile" in model.settings else "log loss", 1.0
    own, plain = (totals[:2] / totals[2]) ** power
    return [
        f"With each {'cluster' if sample.clusters else 'row'} held out in turn, the {name} is "
        f"{own:.3g}, against {plain:.3g} for a model without inputs."
    ]


def relevance_of(fit: PointQuestions) -> Columns | None:
    """Unless there is only one input, or too many act together."""
    try:
        return found if len((found := fit._relevance)["feature"]) > 1 else None
    except KernwiseError:
        return None


def by_relevance(fit: PointQuestions) -> list[int]:
    """The terms' numbers, most relevant first. A pair follows the later of its two columns."""
    found = relevance_of(fit)
    ranks = {name: k for k, name in enumerate(found["feature"])} if found else {}

    def rank(term: Smooth) -> int:
        return (max if term.kind == "pair" else min)(ranks.get(name, 0) for name in term.columns)

    return sorted(range(len(fit._schema.terms)), key=lambda k: rank(fit._schema.terms[k]))


def columns_by_relevance(fit: PointQuestions) -> list[str]:
    found, schema = relevance_of(fit), fit._schema
    random = {group.name for group in schema.groups if group.random}
    return [*found["feature"]] if found else [n for n in schema.every_column if n not in random]


def most_relevant(fit: PointQuestions) -> list[str]:
    if (found := relevance_of(fit)) is None:
        return []
    clear = np.flatnonzero(found["total_low"] > 0)
    if not len(clear):
        return ["No input has an effect that the data establish."]
    named = ", ".join(f"{found['feature'][k]} ({found['total'][k]:.0%})" for k in clear[:_NAMED])
    return [
        f"Of {len(found['feature'])} inputs, {len(clear)} {'has' if len(clear) == 1 else 'have'} a "
        f"clear effect. By their shares of the fit's variance, the most relevant: {named}."
    ]


def sections(fit: PointQuestions) -> list[Section]:
    if (found := relevance_of(fit)) is None:
        return []
    count, top = len(found["feature"]), {key: own[:_CHARTED] for key, own in found.items()}
    caption = "Each input's share of the variance of the fit, with 95% intervals for the totals."
    caption += f" These are the first {_CHARTED} of {count}." if count > _CHARTED else ""
    rows = [
        [name, *(f"{100 * own[k]:.1f}" for own in [*top.values()][1:])]
        for k, name in enumerate(top["feature"])
    ]
    header = ["input", "alone", "low", "high", "with interactions", "low", "high"]
    return [
        Section(
            "What matters",
            " ".join(about_columns(fit._schema)),
            [Picture(caption, partial(plot_relevance, columns=top))],
            [TextTable("Shares, in percent, with the inputs taken as independent", header, rows)],
        )
    ]
