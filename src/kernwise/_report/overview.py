"""What a summary and a report open with: how well the fit predicts, and which inputs matter."""

import numpy as np

from kernwise._checks.left_out import held_out
from kernwise._design.smooth import Smooth
from kernwise._errors import KernwiseError
from kernwise._families.response import size_of
from kernwise._present.columns import Columns
from kernwise._present.tables import in_words, short
from kernwise._questions.points import PointQuestions
from kernwise._runtime.limits import CLASSES
from kernwise._types import Array

_NAMED = 3  # inputs


def _losses(fit: PointQuestions, y: Array, predicted: Array) -> Array:
    settings = fit._model.settings
    if "quantile" in settings:
        return (y - predicted) * (settings["quantile"] - (y < predicted))
    if "levels" in settings:
        return -np.log(predicted.clip(1e-15))
    if "event" in settings:
        return -np.log(np.where(y == 1, predicted, 1 - predicted).clip(1e-15))
    return (y - predicted) ** 2


def held_out_loss(fit: PointQuestions) -> tuple[str, str, str] | None:
    """Its name, its size, and that of one constant. None where the rows cannot be left out."""
    if fit._schema.outcome.follow_up or fit._schema.outcome.censoring:  # whose y is not all seen
        return None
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
        return None
    name, power = "root mean squared error", 0.5
    if model.settings.keys() & {"quantile", "event", "levels"}:
        name, power = "pinball loss" if "quantile" in model.settings else "log loss", 1.0
    own, plain = (short(float(f"{loss:.3g}")) for loss in (totals[:2] / totals[2]) ** power)
    return name, own, plain


def held_out_error(fit: PointQuestions) -> list[str]:
    if (found := held_out_loss(fit)) is None:
        return []
    (name, own, plain), unit = found, "cluster" if fit._model.observed.sample.clusters else "row"
    unit = "set of replicates" if "shared_noise_probability" in fit.settings else unit
    return [
        f"With each {unit} held out in turn, the {name} is {own}, against {plain} for a model "
        "without inputs."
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


def clear_inputs(found: Columns) -> list[str]:
    """Those whose effect is established, most relevant first, each with its share."""
    rows = zip(found["feature"], found["total"], found["total_low"], strict=True)
    return [
        f"{name} ({f'{share:.0%}' if share >= 0.005 else '<1%'})"
        for name, share, low in rows
        if low > 0
    ]


def most_relevant(fit: PointQuestions) -> list[str]:
    if (found := relevance_of(fit)) is None:
        return []
    if not (clear := clear_inputs(found)):
        return ["No input has an effect that the data establish."]
    count, named = len(found["feature"]), in_words(clear[:_NAMED])
    if len(clear) == 1:
        return [f"Of {count} inputs, one has a clear effect: {named} of the fit's variance."]
    some = f"Of {count} inputs, {len(clear)} have" if len(clear) < count else "Every input has"
    return [
        f"{some} a clear effect. The largest shares of the fit's variance are those of {named}."
    ]
