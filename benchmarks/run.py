"""Run every job beside its peer, and write docs/performance.md. Needs Linux, and R with mgcv.

`python benchmarks/run.py outcomes sums` measures those sections alone, and keeps the others.
"""

import json
import os
import re
import sys
import tempfile
from collections import namedtuple
from pathlib import Path
from subprocess import check_output

import numpy as np
from any_table import tables
from everyday import cases
from jobs import DIAMONDS

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "studies"))
from common import Page, geometric_mean  # noqa: E402
from outcome_peers import FAMILIES  # noqa: E402

Result = namedtuple("Result", "seconds error gigabytes")
SIZES = (1000, 10_000, 100_000, 1_000_000)


def run(job, *arguments, threads=1, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    environment |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), str(threads))
    environment |= variables
    result = Result(
        *json.loads(
            check_output(
                [sys.executable, HERE / "jobs.py", job, json.dumps(arguments)], env=environment
            )
        )
    )
    print(job, arguments, result, file=sys.stderr)
    return result


def compared(label, ours, peer):
    ratio = peer.seconds / ours.seconds
    figures = ours.seconds, peer.seconds, ratio, ours.error, peer.error
    return [label, *(f"{each:.3g}" if each < 100 else f"{each:,.0f}" for each in figures)]


def header(last="RMSE"):
    return ["job", "seconds", "peer's", "times as fast", last, "peer's"]


def one_input(page):
    defaults, single, peer = {}, {}, {}
    for n in SIZES:
        defaults[n], peer[n] = run("ours_line", n, {}), run("their_line", n, "bam")
        single[n] = run("ours_line", n, {"noise": "constant", "tune": "reml"})
    rows = [compared(f"n = {n:,}, beside `bam`", defaults[n], peer[n]) for n in SIZES]
    rows += [compared(f"n = {n:,}, one kernel, beside `bam`", single[n], peer[n]) for n in SIZES]
    others = {
        'n = 1,000, beside `gam` with `bs="ad"`': run("their_line", 1000, "adaptive"),
        "n = 1,000, beside `GaussianProcessRegressor` (its RMSE is of one table)": run(
            "process_line", 1000
        ),
    }
    rows += [compared(label, defaults[1000], own) for label, own in others.items()]
    robust = run("ours_line", 100_000, {"loss": "welsch"})
    page.table(
        "One input",
        header(),
        [*rows, compared("n = 100,000, Welsch, beside defaults", robust, defaults[100_000])],
        """Fit, and give intervals for values and slopes at 200 points. *One kernel* is
        `tune="reml", noise="constant"`. `bam` has `s(x, k=40, bs="cr")` and `discrete=TRUE`. The
        RMSE is over ten tables, or two of a million rows.""",
    )
    ax = page.figure("performance", 1, 1, (6, 4))
    curves = {"mgcv bam": peer, "kernwise, defaults": defaults, "kernwise, one kernel": single}
    for label, results in curves.items():
        ax.loglog(SIZES, [result.seconds for result in results.values()], "o-", label=label)
    ax.set(xlabel="rows", ylabel="seconds for the whole job")
    ax.legend()


def everyday(page):
    pairs = {
        name: (run("everyday.ours_everyday", name), run("everyday.their_everyday", name))
        for name in cases()
    }
    if not pairs:
        return
    slower = geometric_mean(ours.seconds / peer.seconds for ours, peer in pairs.values())
    file = run("everyday.ours_one_row", "concrete")
    page.table(
        "Everyday tables",
        header("held-out loss"),
        [compared(name, *pair) for name, pair in pairs.items()],
        f"""An additive fit to a real table, and intervals for its held-out rows. `bam` has
        `bs="cr"` and `discrete=TRUE`. The loss is the RMSE, or the log loss. By the geometric mean,
        we take {slower:.2f} times as long. The model file for concrete takes {file.error:.2f} MB,
        and gives one value with its interval in {1000 * file.seconds:.1f} ms.""",
    )


def any_table(page):
    plain, classes = tables()
    pairs = {
        name: (run("any_table.ours", name), run("any_table.boosting", name))
        for name in plain + classes
    }
    ratios = {name: np.divide(ours[:2], peer[:2]) for name, (ours, peer) in pairs.items()}
    rows = [
        [
            name.split("/")[1] + " (several classes, not in the means)" * (name in classes),
            *(f"{own:.3g}" for own in (ours.seconds, peer.seconds, ratios[name][0])),
            *(f"{own:.4g}" for own in (ours.error, peer.error)),
            ratios[name][1],
        ]
        for name, (ours, peer) in pairs.items()
    ]
    if rows:
        slower, loss = map(geometric_mean, zip(*map(ratios.get, plain), strict=True))
        page.table(
            "Any table, beside boosting",
            ["table", "seconds", "peer's", "times as long", "held-out loss", "peer's", "ratio"],
            rows,
            f"""`kw.fit(table, "y")`, and intervals for the held-out rows. The peer is
            scikit-learn's HistGradientBoosting with a learning rate of 0.05, up to 600 rounds,
            early stopping and native categories. By the geometric mean, our loss is {loss:.3f} of
            its loss, and we take {slower:.1f} times as long.""",
        )
    with tempfile.TemporaryDirectory() as folder:
        run("any_table.write_wide", folder)
        sources = {"a pandas frame": False, "five Parquet files, streamed": True}
        found = {label: run("any_table.ours_wide", folder, own) for label, own in sources.items()}
    page.table(
        "A million rows of twenty columns",
        ["from", "seconds", "peak GB", "RMSE"],
        [
            [label, f"{r.seconds:.3g}", f"{r.gigabytes:.2f}", f"{r.error:.2g}"]
            for label, r in found.items()
        ],
        "Once each, without `x`. Four columns are text, one has gaps, and two pairs interact.",
    )


def outcomes(page):
    rows = [
        compared(name, run("outcome_jobs.ours", name), run("outcome_jobs.theirs", name))
        for name in FAMILIES
    ]
    long = run("outcome_jobs.long_survival")
    page.table(
        "Outcomes",
        header(),
        rows,
        f"""A narrow bump in 10,000 rows, with intervals. mgcv has 30 splines, in `bam` with
        `discrete=TRUE` for the two families that it takes, and in `gam` for the rest. Survival on
        a million rows takes {long.seconds:.0f} s and {long.gigabytes:.2f} GB.""",
    )


def sizes(page):
    jobs = {f"{k} curves, 3,000 rows": ("everyday.ours_curves", k) for k in (10, 40)}
    jobs |= {
        f"A curve and {k:,} levels, 5,000 rows": ("everyday.ours_levels", k) for k in (100, 1000)
    }
    found = {label: run(*job) for label, job in jobs.items()}
    rows = [[label, f"{r.seconds:.3g}", f"{r.gigabytes:.2f}"] for label, r in found.items()]
    page.table("Many terms and many levels", ["job", "seconds", "peak GB"], rows)


def sums(page):
    rows = []
    for n, family in ((10_000, "gaussian"), (1_000_000, "gaussian"), (1_000_000, "binomial")):
        label = f"Four additive inputs, {family}, n = {n:,}"
        ours, peer = run("ours_additive", n, family), run("their_additive", n, family)
        rows.append(compared(f"{label}, beside `bam`", ours, peer))
        if n == 1_000_000:
            two = run("ours_additive", n, family, threads=2)
            rows.append(compared("the same on two threads, beside one", two, ours))
    if DIAMONDS.exists():
        label = "diamonds, additive with three factors, beside `bam` (RMSE of held-out prices)"
        rows.append(compared(label, run("ours_diamonds"), run("their_diamonds")))
    label = "60,000 rows in 3,000 × 1,000 crossed groups, the fit alone, beside `lmer`"
    page.table(
        "Sums of terms",
        header(),
        [*rows, compared(label, run("ours_crossed"), run("their_crossed"))],
        """Fit, and give intervals for values at 200 points. `bam` has `k=20` for each input and
        `discrete=TRUE`.""",
    )


def surfaces(page):
    ours = run("ours_nystrom", 200_000)
    rows = {
        "n = 4,000, 5 inputs, beside `GridSearchCV(KernelRidge)`: 6 × 4 settings, 3 folds": (
            run("ours_tuned"),
            run("grid_search"),
        ),
        "n = 200,000, 8 inputs, given settings, rank 1,000, beside `Nystroem` and `Ridge`": (
            ours,
            run("their_nystrom", 200_000),
        ),
        "the same on two threads, beside one": (run("ours_nystrom", 200_000, threads=2), ours),
    }
    page.table("Surfaces", header(), [compared(label, *pair) for label, pair in rows.items()])
    sizes = (1000, 2000, 5000, 20_000)
    stages = {(n, d): run("ours_stages", n, d).seconds for d in (1, 3, 6) for n in sizes}
    page.table(
        "Seconds for a fit, its `argmax` and its report",
        ["inputs", *(f"{n:,} rows" for n in sizes)],
        [[d, *(", ".join(f"{t:.2g}" for t in stages[n, d]) for n in sizes)] for d in (1, 3, 6)],
        "One run each, on a bump.",
    )


def bags(page):
    ours = {features: run("ours_bags", 200, features, 0) for features in (2, 16)}
    rows = [
        compared(f"exact Gram, 200 bags, {k} features", own, run("their_bags", 200, k, 0))
        for k, own in ours.items()
    ]
    landmarks = run("ours_bags", 10_000, 5, 500), run("their_bags", 10_000, 5, 500)
    page.table(
        "Embedding bags of 100 points",
        header("mean kernel"),
        [*rows, compared("500 landmarks, 10,000 bags, 5 features", *landmarks)],
        """The peer is scikit-learn's `rbf_kernel` in blocks of 2,000 points. It uses symmetry, and
        whitens landmark features once a bag. See also [a whole fit](performance_of_bags.md).""",
    )


def out_of_core(page):
    with tempfile.TemporaryDirectory() as folder:
        run("write_parts", folder, 100)
        patterns = [f"{folder}/{name}.parquet" for name in ("000", "00*", "*")]
        jobs = {
            "binary additive": ("from_parquet", 3),
            "the same on Dask": ("on_dask", 2),
            "surface": ("surface_from_parquet", 2),
        }
        found = {
            (400_000 * 10**k, label): run(job, pattern)
            for label, (job, count) in jobs.items()
            for k, pattern in enumerate(patterns[:count])
        }
    rows = [
        [f"{n:,}", label, f"{r.seconds:.3g}", f"{r.gigabytes:.2f}", f"{r.error:.2g}"]
        for (n, label), r in found.items()
    ]
    note = """Once each, from files of 400,000 rows. Dask has two workers, and the memory is its
    client's. The surface has three inputs, by least squares. Its rank grows with the rows."""
    page.table("From Parquet", ["rows", "model", "seconds", "peak GB", "RMSE"], rows, note)


def from_text(page):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for millions in (1, 10):
            run("write_csv", path := f"{folder}/table.csv", millions)
            for label, summed in (("one input", False), ("four additive inputs", True)):
                ours, peer = (run("from_csv", path, summed, own) for own in (False, True))
                figures = ours.seconds, peer.seconds, ours.seconds / peer.seconds
                sizes = (f"{own.gigabytes:.2f}" for own in (ours, peer))
                rows.append(
                    [f"{millions * 10**6:,}", label, *(f"{f:.3g}" for f in figures), *sizes]
                )
    page.table(
        "From CSV",
        ["rows", "model", "seconds", "peer's", "times as long", "peak GB", "peer's"],
        rows,
        """Five columns of full precision, 96 MB for each million rows. The peer is
        `pyarrow.csv.read_csv` on one thread, and then the same fit to its table in memory.""",
    )


def starting(page):
    rows = []
    for label, summed in (("One input", False), ("Four additive inputs", True)):
        with tempfile.TemporaryDirectory() as cache:
            runs = [run("ours_first_fit", 100_000, summed, NUMBA_CACHE_DIR=cache) for _ in range(2)]
        rows.append([label, *(f"{each.seconds:.2f}" for each in runs)])
    base = run("importing", "import numpy, scipy.linalg").seconds
    statements = ("import kernwise", "from kernwise import fit")
    bare, whole = (run("importing", statement).seconds / base for statement in statements)
    page.table(
        "A process's first fit",
        ["100,000 rows", "seconds in a fresh install", "with compiled code cached"],
        rows,
        f"""`{statements[0]}` takes {bare:.2f} times as long as importing NumPy and `scipy.linalg`,
        and `{statements[1]}` {whole:.1f} times.""",
    )


SECTIONS = {
    section.__name__: section
    for section in (
        one_input,
        everyday,
        any_table,
        outcomes,
        sums,
        sizes,
        surfaces,
        bags,
        out_of_core,
        from_text,
        starting,
    )
}


def main():
    processor = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", processor)[1]
    vectors = "with" if "avx512f" in processor else "without"
    page = Page(
        "Performance",
        f"""Measured on {os.cpu_count()} cores of an {model}, {vectors} AVX-512, each table in one
        run. Our compiled loops gain more from wide vectors than the peers do, so ratios vary by
        processor. Each job has a process of its own, one thread unless it says otherwise, and
        compiled code already warm. Our settings are the defaults unless stated. A job repeats for
        two seconds or more and gives its fastest run. The peers need R, which Debian packages as
        `r-cran-mgcv`, `r-cran-lme4` and `libopenblas0-pthread`.""",
        HERE.parent / "docs" / "performance.md",
        "make bench",
    )
    before = page.path.read_text() if sys.argv[1:] else ""
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name](page)
    page.write()
    if before:
        by_heading = [
            {part.partition("\n")[0]: part.strip() for part in text.split("\n## ")}
            for text in (before, page.path.read_text())
        ]
        page.path.write_text("\n\n## ".join((by_heading[0] | by_heading[1]).values()) + "\n")


if __name__ == "__main__":
    main()
