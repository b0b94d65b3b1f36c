"""Models of every term, family, noise model, loss and kind of bag, and all that each answers.

The files in ``format2`` were written by commit a8a8ccf, and are never regenerated.
"""

import tempfile

import numpy as np
from persist import released
from persist.released import PAIR, SERIES, curve, of_bags, points, spoiled, surface
from samples import bags, hill, long

import kernwise as kw

ONE = {"tune": "reml"}  # one setting, which keeps a file small
STIFF = {"kernel": "gaussian", "length_scale": 0.6}  # an average whose priors have few columns


def table(n=120):
    rng, found = np.random.default_rng(7), curve(n)
    rate, size = np.exp(np.sin(5 * found["x"]) + 0.3 * found["t"]), rng.integers(2, 9, n)
    share = rate / (1 + rate)
    return found | {
        "s": rng.uniform(size=n),
        "size": size,
        "site": rng.integers(6, size=n),
        "many": np.arange(n) % 40,
        "day": np.datetime64("2021-01-01") + np.arange(n) * 3,
        "yes": np.where(rng.random(n) < share, "yes", "no"),
        "hits": rng.binomial(size, share),
        "count": rng.poisson(size * rate),
        "burst": rng.poisson(3 * rate * rng.gamma(2, 0.5, n)),
        "amount": rate * rng.gamma(5, 0.2, n),
        "share": rng.beta(12 * share, 12 * (1 - share)),
    }


def terms(x, y="y", **options):
    return lambda: kw.fit(table(), y, x, **options)


def counted_bags():
    data = long(*bags(24, 8))
    data["y"] = np.round(3 * np.exp(data["y"] / 2))
    return kw.fit_bags(data, "y", ["a", "b"], "bag", family="poisson", rank=10)


def tied():
    rng, x = np.random.default_rng(2), np.arange(300) // 3 / 99
    y = np.sin(5 * x) + rng.normal(0, 0.6, 100).repeat(3) + rng.normal(0, 0.15, 300)
    return kw.fit({"x": x, "y": y}, "y", "x")


def streamed_sum():
    import polars

    with tempfile.TemporaryDirectory() as folder:
        rows = np.arange(200_100)  # a repeating pattern, so that the file packs well
        x, s = rows % 20 / 19, rows % 7 / 6
        y = np.round(np.sin(6 * x) + s**2 + np.cos(rows % 143))
        polars.DataFrame({"x": x, "s": s, "y": y}).write_parquet(f"{folder}/long.parquet")
        options = {"additive": True, "noise": "constant"} | STIFF
        kw.fit(f"{folder}/long.parquet", "y", ["x", "s"], **options).save(f"{folder}/model")
        return kw.load(f"{folder}/model")


smooth = kw.smooth
MODELS = {
    "curve": points(curve()),
    **{solver: points(curve(), solver=solver) for solver in ("dense", "state-space")},
    "nystrom": points(curve(), solver="nystrom", rank=20),
    "ar1": points(SERIES, noise="ar1"),
    "cluster": points(curve(), cluster="id"),
    "tied": tied,
    **{noise: points(curve(), noise=noise) for noise in ("varying", "plug-in")},
    "known-noise": points(curve(), noise=0.4, weights="w"),
    **{loss: points(curve(y=spoiled), loss=loss) for loss in released.LOSSES},
    "custom-loss": points(curve(y=spoiled), loss=PAIR),
    "quantile": points(curve(), quantile=0.8),
    "confounded": points(curve(), linear=["z", "g", "t"]),
    "loo": points(curve(), tune="loo", nu=1.5, warp="sqrt"),
    "surface": surface(60, linear="t"),
    "surface-waves": lambda: kw.fit(hill(40), "y", ["a", "b"], solver="nystrom"),
    "additive": terms(["x", "s"], additive=True, linear="g"),
    "period": terms(smooth("day", period="year"), **ONE),
    "by-level": terms(smooth("x", by="g"), **STIFF),
    "by-number": terms(smooth("x", by="t"), **ONE),
    "unpooled": terms(smooth("x", by="yes", pool=False), **ONE),
    "interaction": terms([smooth("x"), smooth("x", "s")], penalty=1e-3, **STIFF),
    "shape": terms(smooth("x", shape="decreasing"), **STIFF),
    "breaks": terms(smooth("x", breaks=0.5), **STIFF),
    "respaced": terms([smooth("amount"), smooth("x")], **ONE),
    "random": terms("x", random={"id": ["t"], "site": []}, **STIFF),
    "own-curves": terms(smooth("x", by="id"), random="id", **ONE),
    "sum-ar1": lambda: kw.fit(SERIES, "y", ["x", "t"], additive=True, noise="ar1", **ONE),
    "sum-cluster": terms(["x", "s"], additive=True, cluster="id", weights="w", **STIFF),
    "sum-varying": terms(["x", "s"], additive=True, noise="varying", penalty=1e-3, **STIFF),
    "sum-welsch": terms(["x", "s"], additive=True, loss="welsch", **STIFF),
    "sum-quantile": terms(["x", "s"], additive=True, quantile=0.3, **STIFF),
    "sum-streamed": streamed_sum,
    "binary": terms("x", "yes", linear="t"),
    "trials": terms(["x", "t"], "hits", additive=True, trials="size", link="probit", **STIFF),
    "poisson": terms("x", "count", exposure="size", offset="t", weights="w"),
    "poisson-random": terms("x", "count", exposure="size", random="many", **STIFF),
    "overdispersed": terms("x", "burst", family="poisson"),
    "negative-binomial": terms("x", "burst", family="negative-binomial", cluster="id"),
    "gamma": terms("x", "amount", family="gamma"),
    "beta": terms("x", "share", family="beta"),
    "log-link": terms("x", "amount", link="log"),
    "bags": of_bags(rank=10),
    "bags-linear": of_bags(linear="t", outer="linear", shrink=False, rank=10),
    "bags-exact": of_bags(solver="exact", inner="matern", outer="laplace", point_weights="pw"),
    "bags-welsch": of_bags(inner="laplace", outer="cauchy", loss="welsch", rank=12),
    "bags-quantile": of_bags(inner="linear", quantile=0.6),
    "bags-counts": counted_bags,
}


def _point_answers(fit):
    names = fit.terms()["term"]
    wrt, grid = next(iter(fit.grid(9))), fit.grid(9)
    slopes = fit.slope({name: values[1:] for name, values in grid.items()}, wrt)
    top = fit.argmax(along=wrt)
    found = {
        "value": fit.value(grid),
        "slope": slopes,
        "band": slopes.interval(simultaneous=True),
        "no bias": slopes.interval(bias="none"),
        "worst bias": slopes.interval(bias="worst", norm=2.0),
        "integral": fit.integral({wrt: (grid[wrt].min(), grid[wrt].max())}),
        "average": fit.average(),
        "term": fit.term(names[0])[::40],
        "top": top.value,
    }
    if "quantile" not in fit.settings:
        found["prediction"] = fit.prediction(grid)
    if "id" in fit.settings.get("random", ()):
        found["groups"] = fit.value({"x": 0.4, "id": [3, 99]})
    return found


def answers(fit):
    """Estimates, lower bounds and upper bounds, by question."""
    if isinstance(fit, kw.BagFit):
        return released.answers(fit)
    found = _point_answers(fit)
    if "linear" in fit.summary().title:
        found["coefficients"] = fit.coefficients()
    return {k: [v.estimate.tolist(), v.low.tolist(), v.high.tolist()] for k, v in found.items()}


def tables(fit):
    """The numbers of the calls that return columns."""
    if isinstance(fit, kw.BagFit):
        found = {"relevance": fit.relevance()["share"], "held out": fit.held_out()}
    else:
        found = {key: values for key, values in fit.terms().items() if key != "term"}
    checks = fit.check()
    passed = checks["passed"][checks["check"] != "zeros"]  # which that release did not make
    found |= {"outliers": fit.outliers()["residual"][:20], "passed": passed}
    return {key: np.nan_to_num(values * 1.0, nan=-1).tolist() for key, values in found.items()}
