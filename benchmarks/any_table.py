"""``kw.fit(table, y)`` beside boosting on real tables, and on a million rows of twenty columns."""

import time

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from timing import SHARED, fastest, rmse

import kernwise as kw

BOOSTING = {"learning_rate": 0.05, "max_iter": 600, "early_stopping": True, "random_state": 0}


def tables():
    """Those whose y is a number or has two classes, and then the rest."""
    paths = sorted([*SHARED.glob("everyday/*.csv"), *SHARED.glob("raw/*.csv")])
    ys = {f"{path.parent.name}/{path.stem}": pd.read_csv(path).y for path in paths}
    plain = [name for name, y in ys.items() if y.dtype.kind in "if" or y.nunique() == 2]
    return plain, [name for name in ys if name not in plain]


def _parts(name):
    """The rows to fit, those held out, and whether y has two classes."""
    table = pd.read_csv(SHARED / f"{name}.csv")
    text = [column for column in table if table[column].dtype.kind not in "if"]
    table = table.astype(dict.fromkeys(text, "category"))
    if binary := table.y.nunique() == 2:
        table["y"] = 1 * (table.y == sorted(set(table.y))[1])
    return *(table[table.test == k].drop(columns="test") for k in (0, 1)), binary


def _loss(values, y, binary):
    if y.dtype == "category":  # the values are then the chances of each row's own class
        return float(-np.log(values).mean())
    return float(-np.log(np.where(y, values, 1 - values)).mean()) if binary else rmse(values, y)


def ours(name):
    train, held, binary = _parts(name)

    def job():
        values = kw.fit(train, "y").value(held)
        return values.estimate, values.std_error

    seconds, (values, _) = fastest(job)
    return seconds, _loss(values, held.y, binary)


def boosting(name):
    train, held, binary = _parts(name)

    def job():
        classes = train.y.dtype == "category"
        kind = (
            HistGradientBoostingClassifier if binary or classes else HistGradientBoostingRegressor
        )
        model, at = kind(**BOOSTING).fit(train.drop(columns="y"), train.y), held.drop(columns="y")
        if classes:
            return model.predict_proba(at)[np.arange(len(at)), held.y.cat.codes]
        return model.predict_proba(at)[:, 1] if binary else model.predict(at)

    seconds, values = fastest(job)
    return seconds, _loss(values, held.y, binary)


def _wide(n, seed):
    """Sixteen numbers, of which one lacks a tenth of its cells, and four columns of text."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(size=(n, 16))).add_prefix("x")
    for k, count in enumerate((2, 5, 12, 30)):
        table[f"g{k}"] = pd.Categorical.from_codes(
            rng.integers(count, size=n), [*map("l{}".format, range(count))]
        )
    f = sum(np.sin((k + 1) * table[f"x{k}"]) for k in range(8)) + 2 * table.x0 * table.x1
    f += np.cos(table.g2.cat.codes) + table.x2 * table.g0.cat.codes
    table["x15"] = table.x15.mask(rng.random(n) < 0.1)
    return table.assign(y=rng.normal(f)), f


def write_wide(folder):
    for k in range(5):
        _wide(200_000, k)[0].to_parquet(f"{folder}/{k}.parquet")
    return 0, 0


def ours_wide(folder, streamed):
    kw.fit(_wide(6000, 9)[0], "y")
    data, (new, f) = folder if streamed else pd.read_parquet(folder), _wide(500, 9)
    start = time.perf_counter()
    values = kw.fit(data, "y").value(new)
    return time.perf_counter() - start, rmse(values.estimate, f)
