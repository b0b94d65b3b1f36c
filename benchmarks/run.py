"""Run every job beside its peer, and write docs/performance.md. Needs Linux, and R with mgcv."""

import json
import os
import re
import sys
import tempfile
from collections import namedtuple
from pathlib import Path
from subprocess import check_output

from jobs import DIAMONDS

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "studies"))
from common import Page  # noqa: E402

Result = namedtuple("Result", "seconds error gigabytes")
SIZES = {1000: 5, 10_000: 6, 100_000: 8, 1_000_000: 30}  # and the speed-up aimed at


def run(job, *arguments, threads=1):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    environment |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), str(threads))
    result = Result(
        *json.loads(
            check_output(
                [sys.executable, HERE / "jobs.py", job, json.dumps(arguments)], env=environment
            )
        )
    )
    print(job, arguments, result, file=sys.stderr)
    return result


def compared(label, ours, peer, goal):
    ratio = peer.seconds / ours.seconds
    times = [f"{result.seconds:.3g}" for result in (ours, peer)]
    return [
        label,
        *times,
        f"{ratio:.3g}" if ratio < 100 else f"{ratio:,.0f}",
        f"{goal:.3g}",
        "yes" if ratio >= goal else "**no**",
        f"{ours.error:.3g}",
        f"{peer.error:.3g}",
    ]


def header(last="RMSE"):
    return ["job", "seconds", "peer's", "speed-up", "goal", "met", last, "peer's"]


def one_input(page):
    ours = {n: run("ours_line", n, {"noise": "constant", "tune": "reml"}) for n in SIZES}
    defaults, peer = (
        {n: run("ours_line", n, {}) for n in SIZES},
        {n: run("bam_line", n) for n in SIZES},
    )
    rows = [
        compared(f"n = {n:,}, defaults, beside `bam`", defaults[n], peer[n], goal)
        for n, goal in zip(SIZES, (1, 1.5, 4, 20), strict=True)
    ]
    rows += [
        compared(f"n = {n:,}, one kernel, beside `bam`", ours[n], peer[n], goal)
        for n, goal in SIZES.items()
    ]
    rows.append(
        compared(
            "n = 1,000, one kernel, beside `GaussianProcessRegressor`",
            ours[1000],
            run("process_line", 1000),
            300,
        )
    )
    rows.append(
        compared(
            "n = 100,000, Welsch, beside defaults",
            run("ours_line", 100_000, {"loss": "welsch"}),
            defaults[100_000],
            0.1,
        )
    )
    page.table(
        "One input",
        header(),
        rows,
        f"""Tune, fit, and give intervals for values and slopes at 200 points. *One kernel* is
        `tune="reml", noise="constant"`. The peer is mgcv's
        `bam(y ~ s(x, k=40, bs="cr"), discrete=TRUE)`. Our process peaks at
        {defaults[1_000_000].gigabytes:.2f} GB for a million rows.""",
    )
    ax = page.figure("performance", 1, 1, (6, 4))
    for label, results in (
        ("mgcv bam", peer),
        ("kernwise, defaults", defaults),
        ("kernwise, one kernel", ours),
    ):
        ax.loglog(list(SIZES), [result.seconds for result in results.values()], "o-", label=label)
    ax.set(xlabel="rows", ylabel="seconds for the whole job")
    ax.legend()


def several_inputs(page):
    ours, peer = run("ours_nystrom", 200_000), run("their_nystrom", 200_000)
    tuned = run("ours_tuned")
    rows = [
        compared(
            "n = 4,000, 5 inputs, tuned, beside `GridSearchCV(KernelRidge)`, 20 × 5 settings, 3 "
            "folds",
            tuned,
            run("grid_search"),
            40,
        ),
        compared("the same on two threads, beside one", run("ours_tuned", threads=2), tuned, 1),
        compared(
            "n = 200,000, 8 inputs, rank 1,000, beside `Nystroem` and `Ridge`", ours, peer, 2.5
        ),
        compared(
            "the same on two threads, beside one",
            run("ours_nystrom", 200_000, threads=2),
            ours,
            1.6,
        ),
    ]
    if DIAMONDS.exists():
        rows.append(
            compared(
                "diamonds, tuned, with an average slope, beside an additive `bam`",
                run("ours_diamonds"),
                run("bam_diamonds"),
                0.2,
            )
        )
    page.table(
        "Several inputs",
        header("test RMSE"),
        rows,
        f"The rank-1,000 fit peaks at {ours.gigabytes:.2f} GB, and its peer at "
        f"{peer.gigabytes:.2f} GB.",
    )


def bags(page):
    ours = {features: run("ours_bags", 200, features, 0) for features in (2, 16)}
    rows = [
        compared(
            f"exact Gram, 200 bags, {k} features, beside `rbf_kernel`",
            ours[k],
            run("their_bags", 200, k, 0),
            goal,
        )
        for k, goal in ((2, 8), (16, 5))
    ]
    rows.append(
        compared(
            "16 features on two threads, beside one",
            run("ours_bags", 200, 16, 0, threads=2),
            ours[16],
            1.6,
        )
    )
    landmarks = run("ours_bags", 10_000, 5, 500)
    rows.append(
        compared(
            "500 landmarks, 10,000 bags, 5 features, beside `Nystroem`",
            landmarks,
            run("their_bags", 10_000, 5, 500),
            12,
        )
    )
    page.table(
        "Bags of 100 points",
        header("mean kernel"),
        rows,
        "The peer's Gram matrix uses symmetry, in blocks of 2,000 points. The landmark job peaks "
        f"at {landmarks.gigabytes:.2f} GB.",
    )


def out_of_core(page):
    with tempfile.TemporaryDirectory() as folder:
        run("write_parts", folder, 100)
        found = {
            400_000 * 10**k: run("from_parquet", f"{folder}/{name}.parquet")
            for k, name in enumerate(("000", "00*", "*"))
        }
    rows = [
        [f"{n:,}", f"{r.seconds:.3g}", f"{r.gigabytes:.2f}", f"{r.error:.2g}"]
        for n, r in found.items()
    ]
    page.table(
        "From Parquet",
        ["rows", "seconds", "peak GB", "RMSE"],
        rows,
        "The job with one input and all defaults, from files of 400,000 rows.",
    )
    base = run("importing", "import numpy, scipy.linalg").seconds
    statements = ("import kernwise", "from kernwise import fit")
    page.table(
        "Importing",
        ["statement", "time, relative to NumPy and `scipy.linalg`"],
        [[f"`{s}`", f"{run('importing', s).seconds / base:.2f}"] for s in statements],
    )


def main():
    processor = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", processor)[1]
    vectors = "with" if "avx512f" in processor else "without"
    page = Page(
        "Performance",
        f"""Measured in one run on {os.cpu_count()} cores of an {model}, {vectors} AVX-512. Our
        compiled loops gain more from wide vectors than the peers do, so ratios vary by processor.
        Each job has a process of its own, one thread unless it says otherwise, and compiled code
        already warm. Every job repeats for at least six seconds and gives its fastest run. The mgcv
        rows need R, which Debian packages as `r-cran-mgcv` and `libopenblas0-pthread`.""",
        HERE.parent / "docs" / "performance.md",
        "make bench",
    )
    for section in (one_input, several_inputs, bags, out_of_core):
        section(page)
    page.write()


if __name__ == "__main__":
    main()
