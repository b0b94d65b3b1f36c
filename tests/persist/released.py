"""Models of every solver, noise model, loss and kind of bag, and the questions put to each.

The files in ``format1`` were written by commit 7997e10, and are never regenerated. Run as a script,
this writes those of a new format version.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from samples import AT, bags, hill, long, sine

import kernwise as kw

HERE = Path(__file__).parent
GIVEN = {"length_scale": 0.3, "penalty": 1e-4}
GIVEN_BAGS = {"inner_scale": 1.0, "outer_scale": 0.5, "penalty": 1e-3}


def curve(n=90, **changed):
    """With uneven noise, groups, weights and two linear columns, one of which follows x."""
    rng, table = np.random.default_rng(n), sine(n)
    x, group = table["x"], np.arange(n) % 15
    table["y"] += 0.8 * x**2 * rng.normal(size=n) + 0.3 * np.cos(group**2)
    table |= {"id": group, "g": np.array(["u", "v", "w"])[group % 3], "w": rng.uniform(1, 3, n)}
    table |= {"z": np.sin(6 * x) + 0.1 * rng.normal(size=n), "t": rng.normal(size=n)}
    return table | {name: change(table) for name, change in changed.items()}


def spoiled(table):
    return table["y"] + 6 * (np.arange(len(table["y"])) % 11 == 0)


def serial(table):
    n = len(table["x"])
    noise = np.convolve(np.random.default_rng(1).normal(size=n + 20), 0.6 ** np.arange(21), "valid")
    return np.sin(6 * table["x"]) + 0.3 * noise


def even(table):
    return np.linspace(0, 1, len(table["x"]))


def faint(table):
    rng, x = np.random.default_rng(3), table["x"]
    return x + 5 / len(x) ** 0.5 * np.sin(25 * x) + rng.normal(size=len(x))


def points(table, **options):
    return lambda: kw.fit(table, "y", "x", **options)


def surface(n, inputs=2, **options):
    table = hill(n, inputs=inputs) | {"id": np.arange(n) % 12, "t": np.cos(np.arange(n))}
    return lambda: kw.fit(table, "y", list("abc"[:inputs]), **options)


def of_bags(**options):
    table = long(*bags(24, 8))
    table |= {"pw": 1.0 + np.arange(len(table["y"])) % 3, "t": table["y"] + np.cos(table["bag"])}
    return lambda: kw.fit_bags(table, "y", ["a", "b"], "bag", **options)


def streamed():
    import polars

    with tempfile.TemporaryDirectory() as folder:
        x = np.arange(200_100) % 50 / 49  # few distinct numbers, so that the file packs well
        y = np.round(np.sin(6 * x) + np.random.default_rng(0).normal(size=len(x)))
        polars.DataFrame({"x": x, "y": y}).write_parquet(f"{folder}/long.parquet")
        fit = kw.fit(f"{folder}/long.parquet", "y", "x", noise="constant")
        fit.save(f"{folder}/model")
        return kw.load(f"{folder}/model")


SOLVERS, LOSSES = ("dense", "state-space", "grid", "nystrom"), ("huber", "welsch", "cauchy", "fair")
PAIR = (lambda s: 2 * np.log1p(s / 2), lambda s: 1 / (1 + s / 2))
SERIES = curve(x=even) | {"y": serial(curve(x=even))}
TUNED = {
    **{solver: points(curve(), solver=solver) for solver in SOLVERS},
    **{f"{s}-ar1": points(SERIES, solver=s, noise="ar1") for s in SOLVERS},
    **{f"{s}-cluster": points(curve(), solver=s, cluster="id") for s in ("dense", "grid")},
    **{noise: points(curve(), noise=noise) for noise in ("constant", "varying", "plug-in")},
    **{loss: points(curve(y=spoiled), loss=loss) for loss in LOSSES},
    "known-noise": points(curve(), noise=0.4, weights="w"),
    "custom-loss": points(curve(y=spoiled), loss=PAIR),
    "quantile": points(curve(), quantile=0.8),
    "confounded": points(curve(), linear=["z", "g", "t"]),
    "faint": points(curve(200, y=faint)),
    "faint-binned": points(curve(2500, y=faint)),
    "loo": points(curve(), tune="loo", nu=1.5, warp="sqrt"),
    "gcv": points(curve(), tune="gcv", kernel="gaussian", intercept=False),
    "surface": surface(80, linear="t"),
    "surface-nystrom": surface(150, 3, solver="nystrom", rank=30, cluster="id"),
    "surface-welsch": surface(80, loss="welsch", noise="varying"),
    "streamed": streamed,
    "bags": of_bags(),
    "bags-linear": of_bags(linear="t", inner="linear", outer="linear"),
    "bags-exact": of_bags(solver="exact", inner="matern", outer="laplace", point_weights="pw"),
    "bags-landmarks": of_bags(inner="gaussian", rank=12, noise="varying", linear="t"),
    "bags-welsch": of_bags(inner="laplace", outer="cauchy", loss="welsch", rank=12),
    "bags-quantile": of_bags(inner="linear", quantile=0.6),
}
# With these settings given, a new fit must also give the saved answers.
FIXED = {
    **{f"given-{s}": points(curve(), solver=s, linear="t", **GIVEN) for s in SOLVERS},
    **{f"given-{loss}": points(curve(y=spoiled), loss=loss, **GIVEN) for loss in LOSSES},
    "given-varying": points(curve(), noise="varying", weights="w", **GIVEN),
    "given-ar1": points(SERIES, noise="ar1", **GIVEN),
    "given-cluster": points(curve(), cluster="id", linear="g", **GIVEN),
    "given-quantile": points(curve(), quantile=0.7, **GIVEN),
    "given-paper": points(curve(), nu=3, intercept=False, noise="plug-in", **GIVEN),
    "given-surface": surface(80, loss="huber", cluster="id", **GIVEN),
    "given-bags": of_bags(inner="gaussian", outer="gaussian", shrink=False, **GIVEN_BAGS),
    "given-bags-shrunk": of_bags(
        inner="gaussian", outer="cauchy", shrink=True, rank=12, loss="cauchy", **GIVEN_BAGS
    ),
}
MODELS = TUNED | FIXED


def _point_answers(fit):
    grid = fit.grid(9)
    wrt = next(iter(grid))
    slopes = fit.slope({name: values[1:] for name, values in grid.items()}, wrt)
    top = fit.argmax()
    found = {
        "value": fit.value(grid),
        "slope": slopes,
        "band": slopes.interval(simultaneous=True),
        "no bias": slopes.interval(bias="none"),
        "worst bias": slopes.interval(bias="worst", norm=2.0),
        "integral": fit.integral({wrt: (0.2, 0.7)}),
        "average": fit.average(),
        "top": top.value,
    }
    if "quantile" not in fit.settings:
        found["prediction"] = fit.prediction(grid)
    places = [list(part.values()) for part in (top.location, top.low, top.high)]
    return found, {"argmax": places}


def _bag_answers(fit):
    new = bags(3, seed=1)[0]
    found = {"value": fit.value(long(new))}
    if fit.settings["outer"] != "laplace":
        found["influence"] = fit.influence({"a": AT, "b": 0}, long(new[:1]))
    if "quantile" not in fit.settings:
        found["prediction"] = fit.prediction(long(new))
    return found, {}


def answers(fit):
    """Estimates, lower bounds and upper bounds, by question."""
    found, plain = (_bag_answers if isinstance(fit, kw.BagFit) else _point_answers)(fit)
    if "linear" in fit.summary().title or isinstance(fit, kw.BagFit):
        try:
            found["coefficients"] = fit.coefficients()
        except kw.KernwiseError as error:
            assert "no linear terms" in str(error)
    return plain | {
        k: [v.estimate.tolist(), v.low.tolist(), v.high.tolist()] for k, v in found.items()
    }


if __name__ == "__main__":
    (folder := HERE / sys.argv[1]).mkdir()
    for name, make in MODELS.items():
        make().save(folder / f"{name}.kw")
        model = kw.load(folder / f"{name}.kw")
        wanted = {"settings": model.settings, "answers": answers(model)}
        (folder / f"{name}.json").write_text(json.dumps(wanted) + "\n")
