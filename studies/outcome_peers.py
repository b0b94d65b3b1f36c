"""The outcomes that mgcv also fits: a table of each, and both programs' answers for its curve."""

import numpy as np
from common import covers, interval_score
from mgcv import run_script
from scipy import special

import kernwise as kw

AT = np.linspace(0.05, 0.95, 19)
FAMILIES = {
    "cox.ph": {"status": "status"},
    "ocat": {"family": "ordered"},
    "multinom": {"family": "multinomial"},
    "tw": {"family": "tweedie"},
    "gaulss": {"spread": True},
}


def drawn(family, f, n, seed):
    """The curve is on the link scale. Of three classes, it is the second's against the first."""
    rng = np.random.default_rng([3, seed])
    x, status = rng.random(n), np.ones(n)
    if family == "cox.ph":
        times, ends = (rng.exponential(size=n) / np.exp(f(x))) ** (2 / 3), rng.uniform(0.5, 2.5, n)
        y, status = np.minimum(times, ends), 1.0 * (times <= ends)
    elif family == "ocat":
        y = 1 + np.searchsorted([-1.0, 0.2, 1.3], rng.logistic(f(x)))
    elif family == "multinom":
        chances = special.softmax([0 * x, f(x), x - 0.7], axis=0)
        y = (chances.cumsum(axis=0) < rng.random(n)).sum(axis=0)
    elif family == "tw":
        y = rng.gamma(rng.poisson(2 * np.exp(f(x) / 2)), 0.5 * np.exp(f(x) / 2))
    else:
        y = rng.normal(f(x), 0.3 + 0.5 * x)
    return {"x": x, "y": y, "status": status}


def centred(f):
    return f(AT) - f(AT).mean()


def our_curve(family, table):
    at = {"x": AT} | ({"y": 1} if family in ("cox.ph", "multinom") else {})
    found = kw.fit(table, "y", "x", **FAMILIES[family]).value(at, scale="link")
    return found.combine(np.eye(len(AT)) - 1 / len(AT))


def their_curves(family, tables, fast=False):
    """Estimates, errors and seconds, with a row for each table."""
    numbers = [[len(AT)], AT, *(column for table in tables for column in table.values())]
    flat = run_script("mgcv_outcomes.R", numbers, family, len(tables[0]["x"]), fast, keep=not fast)
    return np.split(flat.reshape(len(tables), -1), [len(AT), 2 * len(AT)], axis=1)


def beside_mgcv(family, f, n, draws):
    """Our coverage, mgcv's, and the ratio of interval scores."""
    tables, truth = [drawn(family, f, n, seed) for seed in range(draws)], centred(f)
    ours = [our_curve(family, table) for table in tables]
    estimates, errors, _ = their_curves(family, tables)
    score = np.mean([interval_score(own.low, own.high, truth) for own in ours])
    return [
        np.mean([covers(own, truth) for own in ours]),
        np.mean(abs(estimates - truth) <= 1.96 * errors),
        score / interval_score(estimates - 1.96 * errors, estimates + 1.96 * errors, truth),
    ]
