"""How often a sound fit draws any warning, and how often dependent noise draws the right one."""

import re
import warnings
from collections import Counter

import numpy as np
from common import Page, covers, each
from scipy.special import expit

import kernwise as kw

DRAWS = 20
LEVELS = np.array(["low", "middle", "high"])


def _times(rng, f):
    times, ends = rng.exponential(np.exp(-f)), rng.uniform(0.5, 3, len(f))
    return {"y": np.minimum(times, ends), "died": times <= ends}


def _classes(rng, f):
    return LEVELS[(np.array([0 * f, f, -f / 2]) + rng.gumbel(size=(3, len(f)))).argmax(axis=0)]


# The options, and the response at a predictor.
FAMILIES = {
    "Gaussian": ({}, lambda rng, f: rng.normal(f, 0.3)),
    "Gaussian, with a spread": (
        {"spread": True},
        lambda rng, f: rng.normal(f, 0.3 * np.exp(f / 3)),
    ),
    "Welsch's loss": ({"loss": "welsch"}, lambda rng, f: f + 0.2 * rng.standard_t(3, len(f))),
    "the median": ({"quantile": 0.5}, lambda rng, f: rng.laplace(f, 0.3)),
    "binary": ({"family": "binomial"}, lambda rng, f: rng.random(len(f)) < expit(f)),
    "binomial": (
        {"trials": "n"},
        lambda rng, f: {"n": np.full(len(f), 20), "y": rng.binomial(20, expit(f))},
    ),
    "Poisson": ({"family": "poisson"}, lambda rng, f: rng.poisson(5 * np.exp(f))),
    "negative binomial": (
        {"family": "negative-binomial"},
        lambda rng, f: rng.poisson(rng.gamma(4, np.exp(f))),
    ),
    "gamma": ({"family": "gamma"}, lambda rng, f: rng.gamma(5, np.exp(f))),
    "beta": ({"family": "beta"}, lambda rng, f: rng.beta(20 * expit(f), 20 * expit(-f))),
    "Tweedie": (
        {"family": "tweedie"},
        lambda rng, f: rng.gamma(rng.poisson(2 * np.exp(f / 2)), np.exp(f / 2)),
    ),
    "hurdle": (
        {"family": "gamma", "zeros": True},
        lambda rng, f: rng.gamma(5, np.exp(f)) * (rng.random(len(f)) < 0.7),
    ),
    "censored": ({"censored": {"below": -0.6}}, lambda rng, f: rng.normal(f, 0.3).clip(-0.6)),
    "Box-Cox": ({"family": "box-cox"}, lambda rng, f: rng.lognormal(f, 0.2)),
    "ordered": (
        {"levels": list(LEVELS)},
        lambda rng, f: LEVELS[np.searchsorted([-0.7, 0.7], rng.logistic(f))],
    ),
    "multinomial": ({}, _classes),
    "survival": ({"status": "died"}, _times),
}
MODELS = {
    "a curve, 30 rows": (30, {"x": "a"}),
    "a curve, 80 rows": (80, {"x": "a"}),
    "a surface, 80 rows": (80, {"x": ["a", "b"]}),
    "a sum, 400 rows": (400, {"x": ["a", "b"], "additive": True, "linear": "group"}),
}


def warned(family, model):
    """Of each draw that had any, the first words of its first warning."""
    (options, draw), (n, terms), said = FAMILIES[family], MODELS[model], []
    for seed in range(DRAWS):
        rng = np.random.default_rng([4, seed])
        rows = {"a": rng.random(n), "b": rng.random(n), "group": rng.choice(["p", "q"], n)}
        f = np.sin(5 * rows["a"]) + ("b" in terms["x"]) * (rows["b"] - 0.5)
        y, at = draw(rng, f), {name: rows[name][:20] for name in np.ravel(terms["x"]).tolist()}
        at |= {"y": 0.5} if family == "survival" else {}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = kw.fit(rows | (y if isinstance(y, dict) else {"y": y}), "y", **terms, **options)
            fit.value(at), fit.slope(at, "a"), fit.average(at)
        said += [re.sub(r"[\d.]+", "#", str(own.message))[:60] for own in caught[:1]]
    return said


KINDS = {
    "a curve": {"x": "time"},
    "a sum": {"x": ["time", "z"], "additive": True},
    "a surface": {"x": ["time", "z"]},
}
# Distinct times, rows at each, the share of the noise that those share, and its serial correlation.
SERIES = [
    (50, 1, 1.0, 0.7),
    (150, 1, 1.0, 0.7),
    (100, 3, 0.8, 0.7),
    (100, 3, 0.5, 0.0),
    (100, 3, 0.0, 0.0),
]


def series(rng, times, rows, share, correlation):
    """A table with several ``rows`` at each of the ``times``, and its true curve."""
    shared = rng.normal(size=times)
    for i in range(1, times):
        shared[i] = correlation * shared[i - 1] + (1 - correlation**2) ** 0.5 * shared[i]
    time = np.linspace(0, 1, times).repeat(rows)
    noise = share**0.5 * shared.repeat(rows) + (1 - share) ** 0.5 * rng.normal(size=len(time))
    f = np.sin(5 * time)
    return {"time": time, "z": rng.random(len(time)), "y": f + 0.5 * noise}, f


def noticed(case, kind):
    """The share of fits that name a remedy, and the coverage without and with the remedy."""
    found = []
    for seed in range(DRAWS):
        table, f = series(np.random.default_rng([5, seed]), *case)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit = mended = kw.fit(table, "y", **KINDS[kind])
        said = " ".join(str(own.message) for own in caught)
        if "serially" in said:
            mended = kw.fit(table, "y", **KINDS[kind], noise="ar1")
        elif "cluster='time'" in said:
            mended = kw.fit(table, "y", **KINDS[kind], cluster="time")
        found.append(
            [mended is not fit, *(covers(v.value(table), f).mean() for v in (fit, mended))]
        )
    return np.mean(found, axis=0).tolist()


def main():
    found = each(warned, [(family, model) for family in FAMILIES for model in MODELS])
    every = Counter(words for said in found.values() for words in said)
    page = Page(
        "Warnings",
        f"""A sound table is drawn from the model that is fitted, {DRAWS} times. The fit is asked
        for values, slopes and an average at 20 of its own rows. In all,
        {every.total() / (DRAWS * len(found)):.1%} of the draws had any warning.""",
    )
    rows = [[name, *(len(found[name, model]) for model in MODELS)] for name in FAMILIES]
    page.table(f"Sound draws with a warning, of {DRAWS}", ["family", *MODELS], rows)
    page.table("What they said", ["first words", "draws"], every.most_common())
    found = each(noticed, [(case, kind) for case in SERIES for kind in KINDS])
    page.table(
        "Dependent noise that was not declared",
        ["times", "rows at each", "shared", "correlation", "model", "warns", "covers", "mended"],
        [[*case, kind, *figures] for (case, kind), figures in found.items()],
        f"""Default fits to a sine along time, over {DRAWS} draws. The rows at one time share a part
        of their noise, which has a serial correlation. *Warns* is the share of fits that advise
        `noise="ar1"` or `cluster="time"`. *Covers* is for 95% intervals of values, and *mended* is
        the same after following any such advice.""",
    )
    page.write()


if __name__ == "__main__":
    main()
