"""Sums of terms beside lme4 and mgcv. Needs Linux, R with both, and OPENBLAS_NUM_THREADS=1."""

import resource
import sys
import tempfile
import time
from pathlib import Path
from subprocess import check_output

import numpy as np
import pandas as pd
from jobs import DIAMONDS, rmse

import kernwise as kw

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "studies"))
from common import Page, each  # noqa: E402
from sum_tasks import narrow, uniform_inputs  # noqa: E402


def crossed():
    rng, n = np.random.default_rng(0), 60_000
    a, b, x = rng.integers(3000, size=n), rng.integers(1000, size=n), rng.uniform(size=n)
    y = x + rng.normal(0, 0.7, 3000)[a] + rng.normal(0, 0.4, 1000)[b] + rng.normal(size=n)
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": y, "held": 0}), {
        "x": "x",
        "random": ["a", "b"],
    }


def additive():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(uniform_inputs(rng, 10_200)).assign(held=1 * (np.arange(10_200) < 200))
    table["y"] = narrow(table) + rng.normal(0, 1.5, 10_200) * (1 - table.held)
    return table, {"x": list("abcd"), "additive": True}


def diamonds():
    table = pd.read_csv(DIAMONDS)
    table = table.assign(y=np.log(table.price), held=1 * (table.index % 5 == 0))
    factors = ["cut", "color", "clarity"]
    return table, {"x": ["carat", "depth", "table"], "additive": True, "linear": factors}


def measured(job):
    table, options = job()
    held, train = table[table.held == 1], table[table.held == 0]
    kw.fit(train[:500], "y", **options | {"random": None})  # which fills the caches
    start = time.perf_counter()
    fit = kw.fit(train, "y", **options)
    figures = (
        [rmse(fit.value(held).estimate, held.y)]
        if len(held)
        else np.ravel([*fit.settings["random"].values()])
    )
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with tempfile.NamedTemporaryFile() as file:
        table.to_csv(file.name, index=False)
        its_seconds, *its = map(
            float, check_output(["Rscript", HERE / "sums.R", job.__name__, file.name]).split()
        )
    shown = [", ".join(f"{figure:.4f}" for figure in own) for own in (figures, its)]
    return [
        f"{seconds:.3g}",
        f"{its_seconds:.3g}",
        f"{its_seconds / seconds:.2g}",
        f"{peak / 1e6:.2f}",
        *shown,
    ]


if __name__ == "__main__":
    jobs = {
        "60,000 rows in 3,000 × 1,000 crossed groups, beside `lmer`. Their spreads": crossed,
        "Four additive inputs on 10,000 rows, beside `bam`. RMSE from the truth": additive,
        "diamonds, additive with three factors, beside `bam`. Test RMSE": diamonds,
    }
    page = Page(
        "Performance of sums",
        """Defaults, on the machine of [the other timings](performance.md). One thread, one job at a
        time, and one timed run each. `bam` has `k=20` and `discrete=TRUE`.""",
        HERE.parent / "docs" / "performance_of_sums.md",
        "make bench",
    )
    page.table(
        "Beside lme4 and mgcv",
        ["job, and its figure", "seconds", "peer's", "speed-up", "peak GB", "figure", "peer's"],
        [
            [name, *each(measured, [(job,)])[job,]]
            for name, job in jobs.items()
            if job is not diamonds or DIAMONDS.exists()
        ],
    )
    page.write()
