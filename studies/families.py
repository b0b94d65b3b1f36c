"""Families: coverage, interval scores beside mgcv, and a random intercept beside lme4."""

import numpy as np
from additive import DRAWS, RESPONSES, compared
from common import Page, coverage_of, each
from family_tasks import TASKS, grouped_fit, grouped_table
from mgcv import run_script

GROUPED = 200


def coverage(name):
    return coverage_of(TASKS[name])


def group_spreads():
    tables = [grouped_table(np.random.default_rng(seed)) for seed in range(GROUPED)]
    peers = run_script("glmer.R", [column for t in tables for column in t.values()], 320, GROUPED)
    ours = np.mean([grouped_fit(table).settings["random"]["group"] for table in tables])
    return [float(ours), float(peers.mean()), float(ours / peers.mean())]


if __name__ == "__main__":
    page = Page(
        "Families", "Defaults, and 95% intervals. The tables are in `studies/family_tasks.py`."
    )
    scores = each(
        compared, [(example, family) for family in RESPONSES for example in ("narrow", "gentle")]
    )
    page.table(
        "Four additive inputs",
        ["family", "example", "coverage", "mgcv's", "interval score, over mgcv's"],
        [[family, example, *row] for (example, family), row in scores.items()],
        f"""The examples of [sums](sums.md), on the link scale, in {DRAWS} tables of 400 rows,
        or 1,000 if they are binary. Theta is 3, the gamma shape 4 and the beta precision 12.""",
    )
    page.table(
        "Hard cases, on the response scale",
        ["question", "tables", "coverage", "mean std_error", "RMSE"],
        [[name, *row] for (name,), row in each(coverage, [(name,) for name in TASKS]).items()],
    )
    page.table(
        "The spread of 40 groups of 8 binary rows",
        ["mean estimate", "glmer's", "ratio"],
        list(each(group_spreads, [()]).values()),
        f"Over {GROUPED} tables. The true standard deviation is 1.",
    )
    page.write()
