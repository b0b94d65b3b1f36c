"""A fit to 1,000 bags beside a forest on their summaries, in one run and on one thread each."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

import kernwise as kw

sys.path.insert(0, str(Path(__file__).parents[1] / "studies"))
from common import RESULTS, Page

FEATURES = [f"x{k}" for k in range(20)]


def draw(seed, bags=1000, size=100):
    rng = np.random.default_rng(seed)
    centres = rng.normal(0, 0.5, (bags, len(FEATURES)))
    truth = np.sin(2 * centres[:, 0]) + centres[:, 1] * centres[:, 2]
    table = pd.DataFrame(rng.normal(centres.repeat(size, axis=0)), columns=FEATURES)
    labels = rng.normal(truth, 0.2).repeat(size)
    return table.assign(bag=np.arange(bags).repeat(size), y=labels), truth


def summaries(table):
    groups = table.groupby("bag")[FEATURES]
    quantiles = groups.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack()
    return np.hstack([groups.mean(), groups.std(), quantiles])


def ours(table):
    fitted = kw.fit_bags(table, "y", FEATURES, "bag")
    return lambda new: fitted.value(new).estimate


def forest(table):
    trees = RandomForestRegressor(500, max_features=1 / 3, random_state=0)
    trees.fit(summaries(table), table.groupby("bag").y.first())
    return lambda new: trees.predict(summaries(new))


def main():
    table, (new, truth), rows = draw(0)[0], draw(1), []
    with threadpool_limits(1):
        ours(table)  # which compiles
        for name, method in {"kernwise": ours, "forest": forest}.items():
            start = time.perf_counter()
            predict = method(table)
            seconds = time.perf_counter() - start
            rows.append([name, seconds, float(np.sqrt(np.mean((predict(new) - truth) ** 2)))])
    path, command = RESULTS.parent / "performance_of_bags.md", "python benchmarks/bags.py"
    page = Page("Speed on bags", "Default settings, and one thread each.", path, command)
    page.table(
        "1,000 bags of 100 points with 20 features",
        ["model", "seconds to fit", "over the forest's", "RMSE on new bags"],
        [[name, seconds, seconds / rows[1][1], error] for name, seconds, error in rows],
        """The forest is scikit-learn's, with 500 trees and a third of the columns at each split.
        Its time includes each feature's mean, standard deviation and five quantiles.""",
    )
    page.write()


if __name__ == "__main__":
    main()
