"""Sums of terms: coverage, interval scores beside mgcv, and the tests of terms()."""

import numpy as np
from additive import DRAWS, compared
from common import Page, coverage_of, each
from mgcv import run_script
from sum_tasks import TASKS, uniform_inputs

import kernwise as kw

TESTED, ROWS = 300, 200
MORE = {"A steep line": 1000}  # tables, where 300 could not tell the size from 8%
KEYS = "p_value", "p_value_bend", "p_value_by"
# The effect of a, for each level; and the tests of terms() that are run on it.
EFFECTS = {
    "None": (lambda a, new: 0 * a, [0]),
    "A faint line": (lambda a, new: 0.6 * a, [0]),
    "A faint wave": (lambda a, new: 0.3 * np.sin(9 * a), [0, 1]),
    "A narrow peak": (lambda a, new: np.exp(-(((a - 0.4) / 0.06) ** 2)), [0, 1]),
    "A steep line": (lambda a, new: 3 * a, [1]),
    "One wave, at two heights": (lambda a, new: np.sin(5 * a) + new, [2]),
    "Two waves": (lambda a, new: np.sin(5 * a) + 0.6 * new * np.cos(4 * a), [2]),
}


def coverage(name):
    return coverage_of(TASKS[name])


def tested(name, seed):
    rng = np.random.default_rng([seed, len(name)])
    table = uniform_inputs(rng, ROWS)
    effect = EFFECTS[name][0](table["a"], table["d"] > 0.5)
    return table | {"y": effect + np.sin(5 * table["b"]) + rng.normal(size=ROWS)}


def rejections(name):
    count = MORE.get(name, TESTED)
    tables, run = [tested(name, seed) for seed in range(count)], EFFECTS[name][1]
    numbers = [column for table in tables for column in table.values()]
    peers = run_script("mgcv_sums.R", numbers, ROWS, count, "tests").reshape(count, 3)
    terms = [kw.smooth("a", by="new" if run == [2] else None), "b"]
    ours = [kw.fit(table | {"new": table["d"] > 0.5}, "y", terms).terms() for table in tables]
    return [
        [
            f"`{KEYS[k]}`",
            name,
            *(
                float(np.mean(np.less(p, 0.05)))
                for p in ([own[KEYS[k]][0] for own in ours], peers[:, k])
            ),
        ]
        for k in run
    ]


if __name__ == "__main__":
    page = Page(
        "Sums of terms", "Defaults, and 95% intervals. The tables are in `studies/sum_tasks.py`."
    )
    scores = each(compared, [("narrow", "gaussian"), ("gentle", "gaussian")])
    page.table(
        "Four additive inputs",
        ["example", "coverage", "mgcv's", "interval score, over mgcv's"],
        [[example, *row] for (example, _), row in scores.items()],
        f"""Values at 200 new places, in {DRAWS} tables of 400 rows. One input is idle. The narrow
        example has a sharp peak, and the gentle one is Gu and Wahba's. mgcv has `k=20, bs="cr"` and
        REML. A lower score is better.""",
    )
    page.table(
        "Kinds of term, and options",
        ["question", "tables", "coverage", "mean std_error", "RMSE"],
        [[name, *row] for (name,), row in each(coverage, [(name,) for name in TASKS]).items()],
    )
    rows = [row for own in each(rejections, [(name,) for name in EFFECTS]).values() for row in own]
    page.table(
        "Tests of terms",
        ["test", "true effect", "rejected", "by mgcv"],
        sorted(rows, key=lambda row: len(row[0])),
        f"""At 5%, in {TESTED} tables of {ROWS} rows, beside a second curve. The null hypothesis
        holds for no effect, the steep line and one wave. mgcv tests a bend by
        `a + s(a, m=c(2, 0))`, and levels by a smooth of an ordered factor. The steep line has
        {MORE["A steep line"]:,} tables.""",
    )
    page.write()
