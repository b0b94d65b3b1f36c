"""Coverage for times to events, levels, zeros, limits, centiles, known errors and surveys."""

import numpy as np
import pandas as pd
from common import Page, covers, each
from outcome_peers import AT, FAMILIES, beside_mgcv
from scipy import optimize, special, stats

import kernwise as kw

DRAWS, N, PEER_DRAWS = 200, 600, 50
CURVES = {
    "narrow bump": lambda x: 1.2 * np.exp(-(((x - 0.6) / 0.06) ** 2)) - 0.2,
    "gentle": lambda x: 0.7 * np.sin(3 * x) - 0.4,
}
TIMES = np.linspace(0, 1.5, 3001)


def _censored(rng, times):
    ends = rng.uniform(0.5, 2.5, len(times))
    return {"y": np.minimum(times, ends), "status": times <= ends}


def survival(rng, x, f):
    """Weibull times of shape 1.5. Averages are over the rows that were drawn."""
    rows = {"x": x} | _censored(rng, (rng.exponential(size=N) / np.exp(f(x))) ** (1 / 1.5))
    fit = kw.fit(rows, "y", "x", status="status")

    def lasting(t):
        return np.exp(-np.multiply.outer(t**1.5, np.exp(f(x)))).mean(axis=-1)

    median = optimize.brentq(lambda t: lasting(t) - 0.5, 0.01, 3)
    return {
        "Survival at one time": covers(
            fit.value({"y": 0.8, "x": AT}), np.exp(-(0.8**1.5) * np.exp(f(AT)))
        ),
        "A restricted mean": covers(
            fit.integral({"y": (0, 1.5)}), np.trapezoid(lasting(TIMES), TIMES)
        ),
        "A median survival": fit.crossing(0.5, along="y").contains(median),
    }


def competing(rng, x, f):
    times = rng.exponential(size=(2, N)) / [np.exp(f(x)), 0.6 + 0 * x]
    rows = {"x": x} | _censored(rng, times.min(axis=0))
    rows["status"] = np.where(rows["status"], np.array(["a", "b"])[times.argmin(axis=0)], "none")
    found = kw.fit(rows, "y", "x", status="status", censored="none").value(
        {"y": 1.0, "x": AT, "status": "a"}
    )
    rate = np.exp(f(AT))
    return {"A cumulative incidence": covers(found, rate / (rate + 0.6) * -np.expm1(-rate - 0.6))}


def changing_ratio(rng, x, f):
    """The new arm's log hazard ratio is the curve, over two units of time."""
    grid, new = np.linspace(0, 2.5, 2501), x > 0.5
    accrued = np.cumsum(np.exp(f(grid / 2))) * 0.001
    draws = rng.exponential(size=N) / 0.6
    rows = {"arm": np.where(new, "new", "old")} | _censored(
        rng, np.where(new, np.interp(draws, accrued, grid, right=9), draws)
    )
    fit = kw.fit(rows, "y", kw.smooth("y", by="arm"), status="status")
    found = fit.difference({"arm": ("new", "old")}, {"y": 2 * AT}, scale="link")
    return {"A hazard ratio that changes in time": covers(found, f(AT))}


def ordered(rng, x, f):
    cuts = np.array([-1.0, 0.2, 1.3])
    y = np.searchsorted(cuts, rng.logistic(2 * f(x)))
    truth = np.diff(special.expit(cuts - 2 * f(AT)[:, None]), prepend=0, append=1)
    return {
        "Ordered levels": covers(
            kw.fit({"x": x, "y": y}, "y", "x", family="ordered").value(AT), truth.ravel()
        )
    }


def classes(rng, x, f):
    def chances(x):
        return special.softmax([0 * x, 2 * f(x), x - 0.7], axis=0).T

    y = np.array(["a", "b", "c"])[(chances(x).cumsum(axis=1) < rng.random((N, 1))).sum(axis=1)]
    return {
        "Three classes": covers(kw.fit({"x": x, "y": y}, "y", "x").value(AT), chances(AT).ravel())
    }


def zeros(rng, x, f):
    mean = np.exp(f(x))
    amounts = rng.gamma(rng.poisson(2 * mean**0.5), 0.5 * mean**0.5)
    tweedie = kw.fit({"x": x, "y": amounts}, "y", "x", family="tweedie").value(AT)
    counts = stats.poisson.ppf(rng.uniform(np.exp(-2 * mean), 1), 2 * mean) * (
        rng.random(N) > special.expit(x - 1)
    )
    hurdle = kw.fit({"x": x, "y": counts}, "y", "x", family="poisson", zeros=True).value(AT)
    rate = 2 * np.exp(f(AT))
    return {
        "Tweedie": covers(tweedie, rate / 2),
        "A hurdle for counts": covers(hurdle, special.expit(1 - AT) * rate / -np.expm1(-rate)),
    }


def limits(rng, x, f):
    found = kw.fit({"x": x, "y": rng.normal(f(x), 0.5)}, "y", "x", censored={"below": -0.2}).value(
        AT
    )
    return {"A mean under a detection limit": covers(found, f(AT))}


def centiles(rng, x, f):
    def skewed(x, z):
        return np.exp(f(x)) * (1 - 0.5 * (0.1 + 0.15 * x) * z) ** -2

    fit = kw.fit({"x": x, "y": skewed(x, rng.normal(size=N))}, "y", "x", family="box-cox")
    shape = 8 * np.exp(-2 * x)
    gamma = kw.fit(
        {"x": x, "y": rng.gamma(shape, np.exp(f(x)) / shape)}, "y", "x", family="gamma", spread=True
    )
    plain = kw.fit({"x": x, "y": rng.normal(f(x), 0.5)}, "y", "x")
    return {
        "A Box-Cox 90% centile": covers(fit.quantile(0.9, AT), skewed(AT, stats.norm.ppf(0.9))),
        "A gamma's spread": covers(gamma.value(AT, part="spread"), np.exp(f(AT) + AT) / 8**0.5),
        "A Gaussian 97% centile": covers(
            plain.quantile(0.97, AT), stats.norm.ppf(0.97, f(AT), 0.5)
        ),
    }


def studies(rng, x, f):
    errors = rng.uniform(0.1, 0.6, 60)
    rows = {
        "x": x[:60],
        "y": rng.normal(f(x[:60]), np.hypot(errors, 0.2)),
        "se": errors,
        "study": np.arange(60),
    }
    return {
        "A meta-regression of 60 studies": covers(
            kw.fit(rows, "y", "x", std_error="se", random="study").value(AT), f(AT)
        )
    }


def survey(rng, x, f):
    """Six equal strata, each with its own chance of being drawn. Units differ in x and in y."""
    stratum = np.arange(6).repeat(counts := np.array([3, 4, 6, 9, 14, 24]))
    unit = np.arange(60).repeat(10)
    x = (rng.random(60)[unit] + 0.3 * x) % 1
    y = rng.normal(f(x) + 0.2 * stratum[unit] + rng.normal(0, 0.2, 60)[unit], 0.5)
    rows = pd.DataFrame(
        {"x": x, "y": y, "unit": unit, "stratum": stratum[unit], "w": 1 / counts[stratum[unit]]}
    )
    fit = kw.fit(rows, "y", "x", sampling_weights="w", strata="stratum", cluster="unit")
    return {"A survey's mean": covers(fit.average(), f(np.linspace(0, 1, 2001)).mean() + 0.5)}


TASKS = (
    survival,
    competing,
    changing_ratio,
    ordered,
    classes,
    zeros,
    limits,
    centiles,
    studies,
    survey,
)


def measure(task, curve, draws=DRAWS):
    found = []
    for seed in range(draws):
        rng = np.random.default_rng([2, seed])
        found.append(
            {name: np.mean(held) for name, held in task(rng, rng.random(N), CURVES[curve]).items()}
        )
    return pd.DataFrame(found).mean().to_dict()


def compared(family, curve):
    return beside_mgcv(family, CURVES[curve], N, PEER_DRAWS)


def main():
    found = each(measure, [(task, curve) for task in TASKS for curve in CURVES])
    rows = [
        [name, *(found[task, curve][name] for curve in CURVES)]
        for task in TASKS
        for name in found[task, "gentle"]
    ]
    page = Page(
        "Outcomes",
        f"""Nominal 95%, over {DRAWS} draws of {N} rows with one input. Values are taken at
        {len(AT)} places. The simulation error of a single answer's coverage is 0.015.""",
    )
    page.table("Coverage", ["answer", *CURVES], rows)
    scores = each(compared, [(family, curve) for family in FAMILIES for curve in CURVES])
    page.table(
        "Beside mgcv",
        ["mgcv's family", "curve", "coverage", "mgcv's", "interval score, over mgcv's"],
        [[*case, *own] for case, own in scores.items()],
        f"""The curve on the link scale, less its mean over those places, in {PEER_DRAWS} draws.
        mgcv has REML and 30 cubic regression splines.""",
    )
    page.write()


if __name__ == "__main__":
    main()
