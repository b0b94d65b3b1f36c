"""Simulated tables for the families, each with its truth."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit
from sum_tasks import GRID

import kernwise as kw


def average_effect(rng):
    x, z, treated = rng.uniform(size=500), rng.normal(size=500), rng.random(500) < 0.5
    untreated = 1.5 * np.sin(5 * x) + 0.7 * z - 0.5
    table = {"x": x, "z": z, "treated": treated, "y": rng.random(500) < expit(untreated + treated)}
    fit = kw.fit(table, "y", ["x", "z"], additive=True, linear="treated", family="binomial")
    truth = np.mean(expit(untreated + 1) - expit(untreated))
    return fit.difference({"treated": (True, False)}), truth


def average_slope(rng):
    x, z = rng.uniform(size=300), rng.normal(size=300)
    mean = np.exp(np.sin(3 * x) + x + 0.3 * z)
    fit = kw.fit({"x": x, "z": z, "y": rng.poisson(mean)}, "y", "x", linear="z", family="poisson")
    return fit.average_slope("x"), np.mean(mean * (3 * np.cos(3 * x) + 1))


def rare(chance):
    def task(rng):
        x = rng.uniform(size=400)
        y = rng.random(400) < chance(x)
        if not y.any():
            return task(rng)
        return kw.fit({"x": x, "y": y}, "y", "x", family="binomial").value(GRID), chance(GRID)

    return task


def as_poisson(predictor, theta):
    def task(rng):
        x = rng.uniform(size=300)
        y = rng.negative_binomial(theta, theta / (theta + np.exp(predictor(x))))
        fit = kw.fit({"x": x, "y": y}, "y", "x", family="poisson")
        return fit.value(GRID), np.exp(predictor(GRID))

    return task


def overdispersed_trials(rng):
    x, trials = rng.uniform(size=150), rng.integers(2, 60, 150)
    mean = expit(1.5 * np.sin(5 * x))
    y = rng.binomial(trials, rng.beta(10 * mean, 10 * (1 - mean)))
    fit = kw.fit({"x": x, "n": trials, "y": y}, "y", "x", trials="n")
    return fit.value(GRID), expit(1.5 * np.sin(5 * GRID))


def grouped_table(rng):
    """40 groups of 8, half of which are treated."""
    group, x = np.arange(320) // 8, rng.uniform(size=320)
    predictor = x - 1 + 1.0 * (group % 2) + rng.normal(size=40)[group]
    return {"x": x, "treated": group % 2, "group": group, "y": rng.random(320) < expit(predictor)}


def grouped_fit(table):
    return kw.fit(table, "y", "x", linear="treated", random="group", family="binomial")


def treatment_in_groups(rng):
    return grouped_fit(grouped_table(rng)).coefficients(), 1.0


def clustered(rng):
    site, x = np.arange(400) // 10, rng.uniform(size=400)
    y = rng.poisson(np.exp(1 + np.sin(5 * x)) * rng.gamma(5, 1 / 5, 40)[site])
    fit = kw.fit({"x": x, "site": site, "y": y}, "y", "x", family="poisson", cluster="site")
    return fit.value(GRID), np.exp(1 + np.sin(5 * GRID))


def daily_counts(rng):
    t, noise = np.linspace(0, 1, 400), lfilter([0.24], [1, -0.6], rng.normal(size=450))[50:]
    y = rng.poisson(np.exp(2.5 + np.sin(5 * t) + noise - 0.045))
    fit = kw.fit({"t": t, "y": y}, "y", "t", family="poisson", noise="ar1")
    return fit.value(GRID), np.exp(2.5 + np.sin(5 * GRID))


def survey_weights(rng):
    x = rng.uniform(size=600)
    table = {"x": x, "w": rng.lognormal(0, 0.8, 600), "y": rng.random(600) < expit(np.sin(5 * x))}
    return kw.fit(table, "y", "x", family="binomial", weights="w").value(GRID), expit(
        np.sin(5 * GRID)
    )


def new_rows(family, draw):
    def task(rng):
        x = rng.uniform(size=260)
        y = draw(rng, np.sin(5 * x))
        fit = kw.fit({"x": x[:200], "y": y[:200]}, "y", "x", family=family)
        return fit.prediction(x[200:]), y[200:]

    return task


TASKS = {
    "An average difference in risk": average_effect,
    "An average slope of a count": average_slope,
    "8 events in 400 rows: level": rare(lambda x: 0.02 + 0 * x),
    "8 events in 400 rows: rising": rare(lambda x: 0.004 + 0.08 * x**4),
    "8 events in 400 rows: a hump": rare(
        lambda x: 0.006 + 0.04 * np.exp(-(((x - 0.5) / 0.2) ** 2))
    ),
    "Negative binomial as Poisson: small counts": as_poisson(lambda x: 0.5 + np.sin(5 * x), 3),
    "Negative binomial as Poisson: 3 to 150": as_poisson(lambda x: 3 + 2 * np.sin(5 * x), 2),
    "Overdispersed trials": overdispersed_trials,
    "A treatment of 40 groups of 8, binary": treatment_in_groups,
    "Counts in clusters": clustered,
    "Daily counts with serial noise": daily_counts,
    "Binary rows with survey weights": survey_weights,
    "New negative-binomial counts": new_rows(
        "negative-binomial", lambda rng, f: rng.negative_binomial(3, 3 / (3 + np.exp(3 + f)))
    ),
    "New gamma amounts": new_rows("gamma", lambda rng, f: rng.gamma(4, np.exp(f) / 4)),
    "New beta shares": new_rows("beta", lambda rng, f: rng.beta(12 * expit(f), 12 * expit(-f))),
}
