"""Coverage for bags whose label is a survival time, a level, or has zeros, a limit or a spread."""

import numpy as np
from common import Page, covers, each
from scipy import special

import kernwise as kw

DRAWS, BAGS, POINTS, ASKED = 60, 200, 50, 20


def drawn(rng, count):
    """The log hazard, or its like, follows one feature's spread and another's mean."""
    spread, mean, new = rng.uniform(0.5, 2, count), rng.normal(size=count), rng.random(count) < 0.5
    a, b, c = rng.normal(size=(3, count, POINTS))
    points = {"a": a * spread[:, None], "b": b + mean[:, None], "c": c}
    table = {name: own.ravel() for name, own in points.items()} | long(
        id=np.arange(count), arm=np.where(new, "new", "control")
    )
    return table, 1.6 * (spread - 1.25) + 0.5 * np.sin(1.5 * mean) + 0.5 * new, mean


def long(**columns):
    return {name: own.repeat(POINTS) for name, own in columns.items()}


def survival(rng, f, mean):
    times, ends = rng.exponential(size=len(f)) / np.exp(f), rng.uniform(0.5, 3, len(f))
    labels = {"y": np.minimum(times, ends), "died": times <= ends}
    return labels, {"status": "died"}, {"at": {"y": 0.7}}, np.exp(-0.7 * np.exp(f))


def ordered(rng, f, mean):
    cuts = np.array([-1.0, 0.2, 1.3])
    chances = np.diff(special.expit(cuts - f[:, None]), prepend=0, append=1)
    return {"y": cuts.searchsorted(rng.logistic(f))}, {"family": "ordered"}, {}, chances.ravel()


def classes(rng, f, mean):
    scores = np.column_stack([0 * f, f, -mean])
    y = np.array(["a", "b", "c"])[rng.gumbel(scores).argmax(axis=1)]
    return {"y": y}, {}, {}, special.softmax(scores, axis=1).ravel()


def hurdle(rng, f, mean):
    y = rng.gamma(4, np.exp(f) / 4) * (rng.logistic(mean) > -0.5)
    truth = np.exp(f) * special.expit(mean + 0.5)
    return {"y": y}, {"family": "gamma", "zeros": True}, {}, truth


def limited(rng, f, mean):
    return {"y": rng.normal(f, 0.5)}, {"censored": {"below": -0.2}}, {}, f


def spread(rng, f, mean):
    deviation = 0.6 * np.exp(0.4 * mean)
    return {"y": rng.normal(f, deviation)}, {"spread": True}, {"part": "spread"}, deviation


TASKS = {
    "Survival at one time": survival,
    "Ordered levels": ordered,
    "Three classes": classes,
    "A gamma hurdle's mean": hurdle,
    "A mean under a detection limit": limited,
    "A Gaussian's spread": spread,
}


def measure(name):
    found = []
    for seed in range(DRAWS):
        rng = np.random.default_rng([11, seed])
        (table, *hidden), (new, *new_hidden) = drawn(rng, BAGS), drawn(rng, ASKED)
        labels, options, *_ = TASKS[name](rng, *hidden)
        *_, asked, truth = TASKS[name](rng, *new_hidden)
        fit = kw.fit_bags(table | long(**labels), "y", list("abc"), "id", linear="arm", **options)
        values, effect = fit.value(new, **asked), fit.coefficients()[:1]
        errors = np.mean((values.estimate - truth) ** 2)
        found.append([covers(values, truth).mean(), covers(effect, 0.5)[0], errors])
    covered, effect, squared = np.mean(found, axis=0).tolist()
    return [name, covered, effect, squared**0.5]


def main():
    page = Page(
        "Outcomes of bags",
        f"""Nominal 95%, over {DRAWS} draws of {BAGS} bags with {POINTS} points and three features.
        Values are those of {ASKED} new bags, at the distributions that they were drawn from. The
        coefficient is a treatment's, and the simulation error of its coverage is 0.028.""",
    )
    rows = each(measure, [(name,) for name in TASKS]).values()
    page.table("Coverage", ["outcome", "values", "coefficient", "RMSE of values"], list(rows))
    page.write()


if __name__ == "__main__":
    main()
