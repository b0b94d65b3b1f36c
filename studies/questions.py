"""Crossings, checks and comparisons of models."""

import numpy as np
from common import Page, covers, each
from scipy.signal import lfilter
from scipy.special import expit

import kernwise as kw

TABLES, CHECKED, COMPARED = 150, 40, 40
GRID = np.linspace(0.05, 0.95, 19)


def crossed(curve, noise, ask, truths):
    def task(rng):
        x = rng.uniform(size=200)
        fit = kw.fit({"x": x, "y": curve(x) + rng.normal(0, noise, 200)}, "y", "x")
        return ask(fit), truths

    return task


def arms(rng):
    x, new = rng.uniform(size=300), rng.random(300) < 0.5
    y = np.sin(4 * x) + new * (2 * x**2 - 0.5) + rng.normal(0, 0.4, 300)
    fit = kw.fit({"x": x, "new": new, "y": y}, "y", kw.smooth("x", by="new"))
    return fit.crossing(0, between={"new": (True, False)}), [0.5]


def half_dead(rng):
    dose = np.repeat(2.0 ** np.arange(8), 2)
    table = {
        "dose": dose,
        "n": np.full(16, 20),
        "y": rng.binomial(20, dose**1.5 / (dose**1.5 + 27)),
    }
    term = kw.smooth("dose", warp="log", shape="increasing")
    return kw.fit(table, "y", term, trials="n").crossing(0.5), [9.0]


def hump(x):
    return np.exp(-(((x - 0.5) / 0.2) ** 2))


HALF = [0.5 - 0.2 * np.log(2) ** 0.5, 0.5 + 0.2 * np.log(2) ** 0.5]
CROSSINGS = {
    "Steep": crossed(lambda x: expit(30 * (x - 0.4)), 0.15, lambda f: f.crossing(0.5), [0.4]),
    "Shallow": crossed(lambda x: 0.5 * x**2 + 0.3 * x, 0.4, lambda f: f.crossing(0.36), [0.6]),
    "Double": crossed(hump, 0.2, lambda f: f.crossing(0.5), HALF),
    "Half of an estimated top": crossed(
        hump, 0.2, lambda f: f.crossing(f.argmax().value / 2), HALF
    ),
    "A slope of zero": crossed(
        lambda x: np.sin(3 * x), 0.2, lambda f: f.crossing(0, of="slope"), [np.pi / 6]
    ),
    "A difference": arms,
    "Half dead, in a dose series": half_dead,
}


def crossing_coverage(name):
    found = [CROSSINGS[name](np.random.default_rng(seed)) for seed in range(TABLES)]
    lengths = [sum(high - low for low, high in own.pieces) for own, _ in found]
    return [
        float(np.mean([own.contains(truths) for own, truths in found])),
        float(np.mean(lengths)),
    ]


def checked(fault, seed):
    """A fit of one table; and the answers that its fault harms, with their truth."""
    rng, n = np.random.default_rng([seed, len(fault)]), 300
    t = {name: rng.uniform(size=n) for name in "abz"}
    at, noise, options = {"a": GRID, "b": 0.9, "z": 0.95}, rng.normal(0, 0.5, n), {}
    extra = {
        "shape": lambda t: 1.5 * (2 * np.asarray(t["z"]) - 1) ** 2,
        "interaction": lambda t: 5 * (t["a"] - 0.5) * (t["b"] - 0.5),
    }.get(fault, lambda t: 0)

    def mean(t):
        return np.sin(5 * t["a"]) + t["b"] ** 2 + t["z"] + extra(t)

    if fault == "serial":
        noise[np.argsort(t["a"])] = lfilter([0.4], [1, -0.6], rng.normal(size=n + 50))[50:]
    if fault == "overlap":
        t["z"] = (1 + np.sin(5 * t["a"])) / 2 + rng.normal(0, 0.03, n)
    if fault == "influence":
        noise[np.argsort(np.abs(t["a"] - 0.5))[:40:4]] += 6
        at, options = at | {"a": np.array([0.48, 0.52])}, {"noise": "constant"}
    if fault == "distribution":
        noise = rng.exponential(0.5, n) - 0.5
    t["y"], link = mean(t) + noise, np.asarray
    if fault in ("dispersion", "right: Poisson"):
        rate = np.exp(mean(t)) * (rng.gamma(1.5, 1 / 1.5, n) if fault == "dispersion" else 1)
        t["y"], link, options = rng.poisson(rate), np.exp, {"family": "poisson", "noise": 1}
    if fault == "right: binary":
        t["y"], link, options = rng.random(n) < expit(mean(t)), expit, {"family": "binomial"}
    if fault == "right: random groups":
        t["g"], options = np.arange(n) // 10, {"random": "g"}
        t["y"] = t["y"] + rng.normal(0, 0.5, 30)[t["g"]]
    fit = kw.fit(t, "y", ["a", "b"], additive=True, linear="z", **options)
    if fault == "distribution":
        return fit, fit.prediction(at), mean(at) + rng.exponential(0.5, len(GRID)) - 0.5
    return fit, fit.value(at), link(mean(at))


def check_rates(fault):
    rows = []
    for seed in range(CHECKED * (3 if fault.startswith("right") else 1)):
        fit, answers, truth = checked(fault, seed)
        found = fit.check()
        failed = found["check"][~found["passed"]].tolist()
        rows.append([covers(answers, truth).mean(), fault in failed, bool(failed)])
    cover, own, any_ = np.mean(rows, axis=0).tolist()
    return [len(rows), cover, "" if fault.startswith("right") else own, any_]


def preferred(truth):
    picks = []
    for seed in range(COMPARED):
        rng = np.random.default_rng([seed, len(truth)])
        t = {name: rng.uniform(size=400) for name in "ab"}
        mean = np.sin(5 * t["a"]) + np.cos(6 * t["b"])
        if truth in ("sum", "surface"):
            t["y"] = (
                mean
                + (truth == "surface") * np.sin(4 * t["a"] + 3 * t["b"]) / 2
                + rng.normal(0, 0.5, 400)
            )
            fits = {
                name: kw.fit(t, "y", ["a", "b"], additive=name == "sum")
                for name in ("sum", "surface")
            }
        else:
            rate = np.exp(1 + np.sin(5 * t["a"]))
            t["y"] = rng.poisson(rate if truth == "poisson" else rate * rng.gamma(3, 1 / 3, 400))
            fits = {
                name: kw.fit(t, "y", "a", family=name) for name in ("negative-binomial", "poisson")
            }
        picks.append(kw.compare(fits)["model"][0] == truth)
    return float(np.mean(picks))


if __name__ == "__main__":
    page = Page("Crossings, checks and comparisons", "Defaults, and 95% sets and intervals.")

    def rows(function, names):
        found = each(function, [(name,) for name in names]).items()
        return [[name, *(row if isinstance(row, list) else [row])] for (name,), row in found]

    page.table(
        "Crossings",
        ["crossing", "coverage", "length of the set"],
        rows(crossing_coverage, CROSSINGS),
        f"{TABLES} tables each.",
    )
    right = [f"right: {name}" for name in ("Gaussian", "Poisson", "binary", "random groups")]
    faults = [
        "shape",
        "interaction",
        "distribution",
        "dispersion",
        "serial",
        "overlap",
        "influence",
    ]
    page.table(
        "Checks",
        ["fault", "tables", "coverage", "its own check fails", "any check fails"],
        rows(check_rates, right + faults),
        """Two curves and a linear column, on 300 rows. The coverage is of values where the fault
        does most harm. For the distribution it is of new rows.""",
    )
    page.table(
        "Comparisons",
        ["true model", "ranked first"],
        rows(preferred, ["sum", "surface", "poisson", "negative-binomial"]),
        f"A sum or a surface, and Poisson or negative binomial, in {COMPARED} tables of 400 rows.",
    )
    page.write()
