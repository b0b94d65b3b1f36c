"""Optima under limits, inverse prediction and totals over stretches."""

import itertools

import numpy as np
from common import Page, covers, each
from scipy.optimize import minimize

import kernwise as kw

LIMITED, READ = 150, 50  # draws


def table(x, **more):
    return {f"x{k}": column for k, column in enumerate(np.transpose(x))} | more


def fitted(x, y, **options):
    return kw.fit(table(x, y=y), "y", list(table(x)), **options)


def gain(x):
    return 10 * np.exp(-((x - 0.6) ** 2).sum(axis=-1) / 0.3)


def cost(x):
    return np.exp(x @ np.array([1.5, 0.8])[: x.shape[-1]] / x.shape[-1] ** 0.5)


def limited(inputs, share):
    """The limit is this share of the cost at the free optimum."""
    most, rows = share * cost(np.full(inputs, 0.6)), []
    met = {"type": "ineq", "fun": lambda x: most - cost(x)}
    best = minimize(lambda x: -gain(x), np.full(inputs, 0.3), constraints=met, tol=1e-12).x
    for seed in range(LIMITED):
        x = (rng := np.random.default_rng([1, seed])).random((30 * inputs, inputs))
        first, second = rng.normal(size=(2, len(x)))  # the two responses' noises are correlated
        other = fitted(x, cost(x) + 0.1 * (0.6 * first + 0.8 * second))
        found = fitted(x, gain(x) + 0.4 * first).argmax(subject_to=[(other, None, most)])
        width = np.mean([found.high[name] - found.low[name] for name in found.low])
        held = found.contains(table(best[None])), covers(found.value, gain(best))[0]
        rows.append([*held, width, found.chance])
    return np.mean(rows, axis=0).tolist()


def response(x):
    return 0.2 + 2 * x**1.5 / (x**1.5 + 5**1.5) + 0.03 * x


READINGS = {
    "normal": ({}, lambda rng, x: rng.normal(response(x), 0.05)),
    "spread that grows, by default": (
        {},
        lambda rng, x: response(x) * rng.normal(1, 0.05, x.shape),
    ),
    "spread that grows, with `spread=True`": (
        {"spread": True},
        lambda rng, x: response(x) * rng.normal(1, 0.05, x.shape),
    ),
    "Poisson": ({"family": "poisson"}, lambda rng, x: rng.poisson(40 * response(x))),
    "gamma": ({"family": "gamma"}, lambda rng, x: rng.gamma(30, response(x) / 30)),
    "Tweedie": (
        {"family": "tweedie"},
        lambda rng, x: rng.gamma(
            3.0 * rng.poisson(12 * response(x) ** 0.5), response(x) ** 0.5 / 36
        ),
    ),
}


def calibrated(name):
    options, draw = READINGS[name]
    x, rows = np.linspace(0, 10, 11).repeat(6), []
    for seed in range(READ):
        rng = np.random.default_rng([2, seed])
        fit, unknown = (
            kw.fit({"x": x, "y": draw(rng, x)}, "y", "x", **options),
            rng.uniform(1, 9, 40),
        )
        found = [fit.inverse(draw(rng, unknown + np.zeros((r, 1))).mean(axis=0), r) for r in (1, 3)]
        rows.append([np.mean((own["low"] <= unknown) & (unknown <= own["high"])) for own in found])
    return np.mean(rows, axis=0).tolist()


def totalled(kind):
    def rate(t):
        return 5 + 2 * np.sin(t) + np.sin(2.3 * t)

    def total(t):
        return 5 * t - 2 * np.cos(t) - np.cos(2.3 * t) / 2.3

    at, rows = np.linspace(1, 19, 50), []
    for seed in range(READ):
        rng = np.random.default_rng([3, seed])
        edges = np.sort(np.r_[0, 20, rng.uniform(0, 20, 29)])
        start, end = edges[:-1], edges[1:]
        if kind == "overlapping, with gaps":
            start = rng.uniform(0, 18, 30)
            end = start + rng.uniform(0.2, 2, 30)
        y = rng.normal(total(end) - total(start), 0.1)
        term = kw.smooth("start", until="end", total=True)
        ours = kw.fit({"start": start, "end": end, "y": y}, "y", term)
        middles = kw.fit({"t": (start + end) / 2, "y": y / (end - start)}, "y", "t")
        rows.append([covers(fit.value(at), rate(at)).mean() for fit in (ours, middles)])
    return np.mean(rows, axis=0).tolist()


def listed(found):
    return [[*case, *own] for case, own in found.items()]


def main():
    page = Page("Experiments", "Intervals and sets are nominally 95%.")
    page.table(
        "An optimum under a limit",
        [
            "inputs",
            "limit, over the cost at the free optimum",
            "location covered",
            "height covered",
            "width of the set",
            "`chance`",
        ],
        listed(each(limited, list(itertools.product((1, 2), (0.75, 1.0, 1.5))))),
        f"""{LIMITED} draws of 30 random runs for each input, in the unit cube. The noises of the
        two responses have a correlation of 0.6. Below 1 the limit binds.""",
    )
    page.table(
        "Inverse prediction",
        ["noise", "coverage, one reading", "mean of three"],
        listed(each(calibrated, [(name,) for name in READINGS])),
        f"{READ} curves through 11 standards of 6 replicates, and 40 unknowns for each.",
    )
    page.table(
        "Totals over stretches",
        ["stretches", "coverage of the rate", "by a fit at midpoints"],
        listed(each(totalled, [("unequal, end to end",), ("overlapping, with gaps",)])),
        f"{READ} draws of 30 totals of a wavy rate.",
    )
    page.write()


if __name__ == "__main__":
    main()
