"""The report on a fit to bags."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernwise._inference.answers import Answers
from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._kernels.questions import Evaluation, Question
from kernwise._present.plots import plot_shares
from kernwise._present.report import Picture, Report, Section
from kernwise._present.tables import TextTable, rounded
from kernwise._questions.bags import BagQuestions
from kernwise._report import findings
from kernwise._report.report_parts import assemble

_SHOWN, _LISTED = 6, 12  # features that have a picture of their own, and a bar
_BAGS, _MOVED = 8, 0.1  # over which influence is averaged, and the share of their mass that moves
_CHANCES = "For the bags of each level, the mean chance of every level"


def _influence(fit: BagQuestions, name: str) -> Estimates:
    """Along one feature, against the median point, and on average over some training bags."""
    embedder, reader = fit._embedder, fit._schema.reader
    x, count = embedder.points.x, min(_BAGS, len(embedder.sizes))
    members = np.argsort(fit._model.predictor(fit._model.observed.sample))
    members = members[(2 * np.arange(count) + 1) * len(members) // (2 * count)]
    k, feature = next(pair for pair in enumerate(reader.features) if pair[1].name == name)
    columns = np.flatnonzero(reader.owners == k)
    if feature.unit:
        values = x[:, columns[0]]
        distinct, (low, high) = np.unique(values), np.quantile(values, [0.002, 0.998])
        steps = (distinct if len(distinct) <= 5 else np.linspace(low, high, 25))[:, None]
        shown = feature.unit.restore(steps[:, 0])
    else:
        steps, shown = np.eye(feature.width)[:30], np.array(feature.levels[:30], dtype=object)
    points = np.tile(np.median(x, axis=0), (len(steps) + 1, 1))
    points[:-1, columns] = steps
    caption = Caption(f"influence on {fit._subject(None)}", {name: shown}, signed=True)
    rates = np.column_stack([np.eye(len(steps)), -np.ones(len(steps))]) / (count * _MOVED)
    moved = Evaluation(embedder.mixed(members, points, _MOVED), (), rates.repeat(count, axis=1))
    question = Question((moved,), np.zeros((len(steps), len(fit._kept))))
    return Estimates(Answers.of(fit._model.posterior, question, fit._no_reach(len(steps))), caption)


def _relevance(fit: BagQuestions, influences: bool) -> Section:
    features, shares = (column[:_LISTED] for column in fit.relevance().values())
    bars = partial(plot_shares, names=features.tolist(), shares=shares)
    shown = Picture("Each feature's share of the variation that the features explain.", bars)
    if not influences:
        return Section("Which features matter", "This describes the fit, not causes.", [shown])
    return Section(
        "Which features matter, and at which values",
        f"Influence is the change in a bag's prediction when {_MOVED:.0%} of its mass lies at a "
        "point and not at the median point, divided by that share. It is a mean over several bags, "
        "and one feature varies in each picture. These describe the fit, not causes.",
        [
            shown,
            *(Picture(f"Influence along {n}.", _influence(fit, n).plot) for n in features[:_SHOWN]),
        ],
    )


def _model(settings: dict[str, Any]) -> str:
    joint = (
        f"a {settings['inner']} kernel on points and a {settings['outer']} kernel on their mean "
        "embeddings"
    )
    if settings.get("terms", 1) > 1:
        joint = (
            f"a sum of {settings['terms']} kernels, on each feature's mean, distribution and tails "
            "and on joint mean embeddings, weighted by their marginal likelihood"
        )
    shrunk = ", and the embeddings of small bags shrunk toward the population"
    return joint + shrunk if settings["shrink"] else joint


def build(fit: BagQuestions, plot: Callable[..., Any], influences: bool = True) -> Report:
    errors, settings = fit.baselines(), fit.settings
    rows = [
        [name, rounded(size, error), rounded(error, error), *(f"{each:.3f}" for each in loss)]
        for name, size, error, *loss in zip(*errors.values(), strict=True)
    ]
    validation = fit._validation
    caption = {
        "survival": "Observed survival in thirds of the bags, ranked by the risk predicted",
        "ordered": _CHANCES,
        "multinomial": _CHANCES,
    }.get(settings["family"], "Each label, against its prediction")
    sections = [
        Section(
            "Predicted against observed",
            pictures=[Picture(f"{caption} {validation.brief}.", plot)],
            tables=[TextTable(f"Baselines: {validation.method}", list(errors), rows)],
        ),
        _relevance(fit, influences),
    ]
    opening = (
        f"We fitted {fit._title()} on {settings['n']:,} bags of {settings['points']:,} points in "
        f"all, by two-stage distribution regression with {_model(settings)}"
    )
    return assemble(
        fit,
        findings.about_bags(fit, errors),
        sections,
        opening,
        "bag size" + (" and the linear columns" if fit._covariates else ""),
        "Suspect labels",
    )
