"""Jobs on ordinary tables: the eight real ones, many curves, many levels, and a model file."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import SHARED, fastest, mgcv, rmse

import kernwise as kw

TABLES = SHARED / "everyday"


def cases():
    """Each table's curves, linear columns and family. Rows with test = 1 are held out."""
    path = TABLES / "reference.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _parts(name):
    table, case = pd.read_csv(TABLES / f"{name}.csv", keep_default_na=False), cases()[name]
    held = table[table.test == 1]
    options = {"additive": True, "linear": case["linear"], "family": case["family"]}

    def fit():
        return kw.fit(table[table.test == 0], "y", case["curves"], **options)

    return fit, held[case["curves"] + case["linear"]], held.y.to_numpy()


def ours_everyday(name):
    """With the RMSE of the held-out rows, or their log loss."""
    fit, at, y = _parts(name)

    def job():
        values = fit().value(at)
        return values.estimate, values.std_error

    seconds, (values, _) = fastest(job, 3)
    if cases()[name]["family"] == "gaussian":
        return seconds, rmse(values, y)
    return seconds, float(-np.log(np.where(y == 1, values, 1 - values).clip(1e-6)).mean())


def their_everyday(name):
    case = cases()[name]
    terms = [*(f"s({column}, bs='cr')" for column in case["curves"]), *case["linear"]]
    return mgcv("everyday", TABLES / f"{name}.csv", " + ".join(terms), case["family"])


def ours_one_row(name):
    """Seconds for one value with its interval from a loaded model, and the file's megabytes."""
    fit, at, _ = _parts(name)
    with tempfile.NamedTemporaryFile() as file:
        fit().save(file.name)
        loaded, size = kw.load(file.name), Path(file.name).stat().st_size
    row = at.iloc[0].to_dict()
    return fastest(lambda: loaded.value(row).low, 5)[0], size / 1e6


def ours_curves(count):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(count, 3000))
    f = np.sin((1 + np.arange(count)[:, None] % 7) * x).sum(axis=0)
    table = {f"x{k}": column for k, column in enumerate(x)}
    at = {name: column[:200] for name, column in table.items()}
    y = rng.normal(f)
    seconds, values = fastest(
        lambda: kw.fit(table | {"y": y}, "y", list(table), additive=True).value(at), 2
    )
    return seconds, rmse(values.estimate, f[:200])


def ours_levels(count):
    rng, level = np.random.default_rng(0), np.arange(5000) % count
    table = {"x": rng.uniform(size=5000), "level": level.astype(str)}
    f = np.sin(6 * table["x"]) + np.cos(level**2)
    at, y = {name: column[:200] for name, column in table.items()}, rng.normal(f, 0.3)
    seconds, values = fastest(lambda: kw.fit(table | {"y": y}, "y", "x", linear="level").value(at))
    return seconds, rmse(values.estimate, f[:200])
