"""The report on a fit to bags."""

import numpy as np

from kernwise._inference.estimates import Estimates
from kernwise._inference.shown import Caption
from kernwise._present.report import Picture, Report, Section
from kernwise._present.tables import Table, rounded
from kernwise._results import findings
from kernwise._results.bag_fit import BagFit
from kernwise._results.report_parts import assemble

_SHOWN = 6  # features


def _influences(fit: BagFit) -> list[Estimates]:
    """On the most central training bag, along each feature, the widest swings first."""
    embedder, found, start = fit._embedder, [], 0
    training, x = embedder.training, embedder.points.x
    central = np.linalg.norm(
        training.coordinates - np.median(training.coordinates, axis=0), axis=1
    ) + 1e9 * (training.sizes < np.median(training.sizes))
    bag, middle = training[central.argmin(keepdims=True)], np.median(x, axis=0)
    for feature in fit._schema.reader.features[:200]:
        if feature.unit:
            low, high = np.quantile(x[:, start], [0.005, 0.995])
            distinct = np.unique(x[:, start])
            steps = (distinct if len(distinct) <= 5 else np.linspace(low, high, 40))[:, None]
            shown = feature.unit.restore(steps[:, 0])
        else:
            steps, shown = np.eye(feature.width)[:30], np.array(feature.levels[:30], dtype=object)
        points = np.tile(middle, (len(steps), 1))
        points[:, start : start + feature.width] = steps
        start += feature.width
        found.append(
            Estimates(
                fit._influence(points, bag),
                Caption(f"influence on {fit._subject(None)}", {feature.name: shown}, signed=True),
            )
        )
    return sorted(found, key=lambda influence: -np.ptp(influence.estimate))[:_SHOWN]


def build(fit: BagFit) -> Report:
    errors, settings = fit.baselines(), fit.settings
    rows = [
        [name, rounded(rmse, error), rounded(error, error)]
        for name, rmse, error in zip(*errors.values(), strict=True)
    ]
    sections = [
        Section(
            "Predicted against observed",
            pictures=[
                Picture("Each label, against its prediction from all the other bags.", fit.plot)
            ],
            tables=[Table("Baselines: leave-one-out errors", list(errors), rows)],
        ),
        Section(
            "Which points raise a prediction",
            "The rate at which a typical bag's prediction changes as its mass moves to a point. "
            "One feature "
            "varies in each picture, and the others are at their medians. These describe the fit, "
            "not causes.",
            [
                Picture(f"Influence along {next(iter(i._caption.inputs))}.", i.plot)
                for i in _influences(fit)
            ],
        ),
    ]
    shrunk = (
        ", and the embeddings of small bags shrunk toward the population"
        if settings["shrink"]
        else ""
    )
    opening = (
        f"We fitted {fit._title()} on {settings['n']:,} bags of {settings['points']:,} points in "
        "all, by two-stage "
        f"distribution regression with a {settings['inner']} kernel on points and a "
        f"{settings['outer']} kernel on their mean embeddings{shrunk}"
    )
    return assemble(
        fit,
        findings.about_bags(fit, errors),
        sections,
        opening,
        "bag size" + (" and the linear columns" if fit._covariates else ""),
        "Suspect labels",
    )
