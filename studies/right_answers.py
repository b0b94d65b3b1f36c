"""Coverage where a plain model would leave something out: wild rows, steps, groups, atoms, skew."""

import itertools
import sys

import numpy as np
from common import Page, covers, each
from curves import bell
from scipy.special import expit
from scipy.stats import gamma

import kernwise as kw

DRAWS, AT = 200, np.linspace(0.05, 0.95, 19)
TASKS = {}


def task(kind, name, *variants):
    """Register a function of a generator and a variant, which gives answers and their truth."""

    def register(function):
        for variant in variants or [None]:
            TASKS[kind, name.format(variant)] = function, variant
        return function

    return register


def outcome(rng, family, predictor):
    """A y of that family, and the options that fit it."""
    if family == "counts":
        return rng.poisson(5 * np.exp(predictor)), {"family": "poisson"}, np.log(5)
    if family == "Welsch":
        wild = 8 * (rng.random(len(predictor)) < 0.05)
        return predictor + rng.normal(0, 0.3, len(predictor)) + wild, {"loss": "welsch"}, 0
    return predictor + rng.normal(0, 0.3, len(predictor)), {}, 0


@task("Averages", "The share of successes, with uneven trials")
def by_trials(rng, _):
    x = np.linspace(0, 1, 40)
    tried, chance = np.where(x < 0.25, 400, 10), expit(6 * x - 3)
    fit = kw.fit({"x": x, "y": rng.binomial(tried, chance), "n": tried}, "y", "x", trials="n")
    return fit.average(), np.average(chance, weights=tried)


@task("Averages", "Values along one input of a sum, with uneven exposure")
def by_exposure(rng, _):
    x, z = rng.random((2, 400))
    spent = np.exp(3 * z)
    rows = {"x": x, "z": z, "spent": spent, "y": rng.poisson(spent * np.exp(np.sin(4 * x) - z))}
    fit = kw.fit(rows, "y", ["x", "z"], additive=True, exposure="spent")
    return fit.value({"x": AT}), np.exp(np.sin(4 * AT)) * np.average(np.exp(-z), weights=spent)


@task("Wild rows", "Lognormal costs, {}", "log link", "gamma family")
def costs(rng, variant):
    x, mean = rng.random(1000), lambda x: np.exp(3 + 2 * x + 0.5 * np.sin(6 * x))
    options = {"link": "log"} if variant == "log link" else {"family": "gamma"}
    fit = kw.fit({"x": x, "y": mean(x) * rng.lognormal(-0.72, 1.2, 1000)}, "y", "x", **options)
    return fit.value(AT), mean(AT)


@task("Wild rows", "Deaths over spans of follow-up, {}", "independent", "in clusters")
def spans(rng, variant):
    x, rate = rng.random(4000), lambda x: 0.04 * np.exp(x + 0.5 * np.sin(5 * x))
    time = rng.exponential(1 / rate(x))
    rows = {"x": x, "spent": time.clip(max=1), "y": 1 * (time < 1), "id": np.arange(4000) // 8}
    cluster = "id" if variant == "in clusters" else None
    return kw.fit(rows, "y", "x", exposure="spent", cluster=cluster).value(AT), rate(AT)


@task("Wild rows", "Rows copied 1 to 9 times, {}", "Gaussian", "Welsch", "counts")
def copies(rng, family):
    x = rng.random(200)
    y, options, level = outcome(rng, family, np.sin(5 * x))
    rows = np.arange(200).repeat(rng.integers(1, 10, 200))
    fit = kw.fit({"x": x[rows], "y": y[rows]}, "y", "x", **options)
    return fit.value(AT, scale="link"), np.sin(5 * AT) + level


@task("Wild rows", "A classifier with its classes balanced by `sample_weight`")
def balanced(rng, _):
    x = rng.random(1000)
    y = rng.random(1000) < expit(np.sin(5 * x) - 2.3)
    fit = kw.KernelClassifier().fit(x[:, None], y, sample_weight=np.where(y, 9, 1)).result_
    return fit.value(AT), expit(np.sin(5 * AT) - 2.3 + np.log(9))


@task("Wild rows", "Shares rounded to 0.05, and nudged in by {}", 1e-3, 1e-12)
def shares(rng, nudge):
    x = rng.random(300)
    y = (20 * rng.beta(6 * expit(4 * x - 2.5), 6 * expit(2.5 - 4 * x))).round() / 20
    fit = kw.fit({"x": x, "y": y.clip(nudge, 1 - nudge)}, "y", "x", family="beta")
    return fit.value(AT), expit(4 * AT - 2.5)


def stepped(x):
    return np.sin(3 * x) + (x > 0.6)


BESIDE = 0.6 + np.array([-0.01, -0.005, 0.005, 0.01])


@task("The prior", "Beside a step, {}", "Gaussian", "Welsch", "counts")
def step(rng, family):
    x = rng.random(500)
    y, options, level = outcome(rng, family, stepped(x))
    fit = kw.fit({"x": x, "y": y}, "y", "x", **options)
    return fit.value(BESIDE, scale="link"), stepped(BESIDE) + level


@task("The prior", "Beside a step in a sum")
def step_in_sum(rng, _):
    x, z = rng.random((2, 500))
    rows = {"x": x, "z": z, "y": stepped(x) + z**2 + rng.normal(0, 0.3, 500)}
    fit = kw.fit(rows, "y", ["x", "z"], additive=True)
    return fit.value({"x": BESIDE, "z": 0.5}), stepped(BESIDE) + 0.25


@task("The prior", "Slopes that differ by group, {}", "Gaussian", "Welsch", "counts", "faintly")
def slopes(rng, variant):
    x, group, (height, tilt) = rng.random(600), np.arange(600) // 20, rng.normal(size=(2, 30))
    tilt *= 0.15 if variant == "faintly" else 1.0
    y, options, _ = outcome(rng, variant, x + 0.5 * height[group] + tilt[group] * (x - 0.5))
    fit = kw.fit({"x": x, "group": group, "y": y}, "y", "x", random="group", **options)
    return fit.average_slope("x", scale="link"), 1.0


@task("The prior", "A treatment whose effect differs by site")
def treatment(rng, _):
    x, site, (height, gain) = rng.random(400), np.arange(400) // 20, rng.normal(size=(2, 20))
    new = rng.random(400) < 0.5
    y = x + height[site] + new * (1 + 0.5 * gain[site]) + rng.normal(0, 0.3, 400)
    rows = {"x": x, "site": site, "arm": np.where(new, "new", "control"), "y": y}
    return kw.fit(rows, "y", "x", linear="arm", random="site").coefficients(), 1.0


@task("The prior", "The difference of one group in six, which has a sharp bump")
def odd_group(rng, _):
    x, group = rng.random(900), np.array(list("abcdef")).repeat(150)
    y = np.sin(4 * x) + (group == "c") * bell(x, 0.4, 0.05) + rng.normal(0, 0.3, 900)
    fit = kw.fit({"x": x, "group": group, "y": y}, "y", kw.smooth("x", by="group"))
    return fit.difference({"group": ("c", "a")}, {"x": AT}), bell(AT, 0.4, 0.05)


@task("The prior", "A ripple of {} noise deviations on a loud curve", 0.6, 0.3)
def ripple(rng, height):
    x, f = rng.random(500), lambda x: 10 * np.sin(2 * np.pi * x) + height * np.cos(60 * x)
    return kw.fit({"x": x, "y": f(x) + rng.normal(size=500)}, "y", "x").value(AT), f(AT)


@task("The prior", "Forecasts of a wandering trend with a season, up to a year ahead")
def forecast(rng, _):
    month = np.arange(252) / 12
    trend = 0.02 * month**2 + np.cumsum(np.cumsum(rng.normal(0, 0.01, 252)))
    y = trend + np.sin(2 * np.pi * month) + rng.normal(0, 0.3, 252)
    terms = [kw.smooth("year"), kw.smooth("year", period=1)]
    return kw.fit({"year": month[:240], "y": y[:240]}, "y", terms).prediction(month[240:]), y[240:]


BOX_BEHNKEN = [p for p in itertools.product([-1, 0, 1], repeat=3) if np.abs(p).sum() == 2]
SURFACES = {
    "quadratic": lambda a, b, c: 4 * a + 3 * b + 2 * c - 5 * a * a - 4 * b * b + 3 * a * b,
    "hill": lambda a, b, c: 12 * np.exp(-((a - 0.3) ** 2 + (b + 0.2) ** 2 + c * c / 2) / 1.5),
}


@task("Few rows", "Values within a Box-Behnken design, on a {}", *SURFACES)
def box_behnken(rng, name):
    runs, new = np.array(BOX_BEHNKEN + [(0, 0, 0)] * 3).T, rng.uniform(-0.65, 0.65, (3, 30))
    rows = dict(zip("abc", runs, strict=True)) | {
        "y": SURFACES[name](*runs) + rng.normal(0, 0.3, 15)
    }
    fit = kw.fit(rows, "y", list("abc"))
    return fit.value(dict(zip("abc", new, strict=True))), SURFACES[name](*new)


@task("Few rows", "An effect in a screen of 7 factors in 12 runs")
def screen(rng, _):
    first = [1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1]
    runs = np.array([*(np.roll(first, k)[:7] for k in range(11)), [-1] * 7]).T
    rows = dict(zip("abcdefg", runs, strict=True))
    rows["y"] = 3 * rows["a"] - 2 * rows["c"] + rng.normal(0, 0.5, 12)
    return kw.fit(rows, "y", list("abcdefg")).average_slope("c"), -2.0


@task("Few rows", "The average of a surface of 6 inputs on 150 rows")
def wide_surface(rng, _):
    a, b, c, d, e, _ = inputs = rng.random((6, 150))
    f = 2 * np.sin(np.pi * a * b) + 4 * (c - 0.5) ** 2 + 2 * d + e
    rows = dict(zip("abcdef", inputs, strict=True)) | {"y": f + rng.normal(0, 0.5, 150)}
    return kw.fit(rows, "y", list("abcdef")).average(), f.mean()


@task("Few rows", "40 runs of a simulator, with `noise={}`", 0, 1e-6)
def simulator(rng, noise):
    f, (a, b), new = lambda a, b: np.sin(6 * a) * np.cos(4 * b), *rng.random((2, 2, 40))
    fit = kw.fit({"a": a, "b": b, "y": 100 * f(a, b)}, "y", ["a", "b"], noise=noise)
    return fit.value({"a": new[0], "b": new[1]}), 100 * f(*new)


@task("Every route", "A column that follows an input of a sum")
def confounded(rng, _):
    x, w = rng.random((2, 400))
    z = np.sin(7 * x) + 0.05 * rng.normal(size=400)
    rows = {
        "x": x,
        "w": w,
        "z": z,
        "y": z + 0.6 * np.sin(7 * x + 0.2) + w + rng.normal(0, 0.5, 400),
    }
    return kw.fit(rows, "y", ["x", "w"], additive=True, linear="z").coefficients(), 1.0


@task("Atoms and skew", "The {} quantile above many zeros", 0.3, 0.6, 0.9)
def above_zeros(rng, level):
    x, zeros = rng.random(800), lambda x: 0.85 - 0.7 * x
    y = (rng.random(800) > zeros(x)) * rng.gamma(1.2, 3, 800)
    truth = 3 * gamma.ppf(np.maximum(level - zeros(AT), 0) / (1 - zeros(AT)), 1.2)
    return kw.fit({"x": x, "y": y}, "y", "x", quantile=level).value(AT), truth


@task("Atoms and skew", "The median under a ceiling")
def ceiling(rng, _):
    x = rng.random(500)
    y = np.minimum(70 + 45 * x + rng.normal(0, 10, 500), 100)
    fit = kw.fit({"x": x, "y": y}, "y", "x", quantile=0.5)
    return fit.value(AT), np.minimum(70 + 45 * AT, 100)


@task("Atoms and skew", "New rows of a lognormal amount, from {} rows", 100, 1000)
def skewed(rng, n):
    x = rng.random(n + 200)
    y = rng.lognormal(x, 0.8)
    return kw.fit({"x": x[:n], "y": y[:n]}, "y", "x").prediction(x[n:]), y[n:]


@task("Atoms and skew", "Chances along a dose so steep that the rows often separate")
def separated(rng, _):
    dose = rng.random(60)
    rows = {"dose": dose, "dead": 1 * (rng.random(60) < expit(50 * (dose - 0.4)))}
    return kw.fit(rows, "dead", "dose", family="binomial").value(AT), expit(50 * (AT - 0.4))


@task("The meaning of the input", "A room's effect, where each school reuses the rooms' labels")
def rooms(rng, _):
    school, room, x = np.arange(600) // 40, np.arange(600) // 10 % 4, rng.random(600)
    taught = rng.random((15, 4))
    y = (
        x
        + taught[school, room]
        + rng.normal(size=15)[school]
        + rng.normal(size=(15, 4))[school, room]
    )
    rows = {"x": x, "school": school, "room": room, "taught": taught[school, room]}
    rows["y"] = y + rng.normal(0, 0.5, 600)
    return kw.fit(rows, "y", "x", linear="taught", random=["school", "room"]).coefficients(), 1.0


def measure(kind, name, draws):
    function, variant = TASKS[kind, name]
    found = [function(np.random.default_rng([25, seed]), variant) for seed in range(draws)]
    covered = np.array([covers(*pair).mean() for pair in found])
    width = np.mean([np.median(answers.high - answers.low) for answers, _ in found])
    return [float(covered.mean()), float(covered.std() / draws**0.5), float(width)]


def main(draws=DRAWS):
    found = each(measure, [(*key, draws) for key in TASKS])
    page = Page(
        "What a plain model leaves out",
        f"""Default fits at a nominal 95%, over {draws} draws. Values are taken at 19 places unless
        the case names others. *Error* is the simulation error of the coverage, and *width* is the
        intervals' median width, averaged over the draws.""",
    )
    for kind in dict.fromkeys(kind for kind, _ in TASKS):
        rows = [[name, *row] for (own, name, _), row in found.items() if own == kind]
        page.table(kind, ["case", "covers", "error", "width"], rows)
    page.write()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
