"""What the studies share: a pool of processes, and the page that each one writes."""

import multiprocessing
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before threads are limited)
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import kernwise as kw

RESULTS = Path(__file__).parent.parent / "docs" / "results"


def _quiet():
    threadpool_limits(1)
    warnings.simplefilter("ignore", kw.KernwiseWarning)


def each(function, cases):
    """function(*case) for every case, on WORKERS processes (by default, one a CPU)."""
    with multiprocessing.Pool(int(os.environ.get("WORKERS", os.cpu_count())), _quiet) as pool:
        return dict(zip(cases, pool.starmap(function, cases, chunksize=1), strict=True))


def fit_curve(table, **options):
    return kw.fit(table, "y", "x", **options)


def covers(estimates, truth):
    return (estimates.low <= truth) & (truth <= estimates.high)


def coverage_of(task, tables=80):
    """The tables drawn, coverage, mean error and RMSE. A lone interval gets more tables."""
    tables *= 4 if len(task(np.random.default_rng(0))[0]) == 1 else 1
    rows = []
    for seed in range(tables):
        answers, truth = task(np.random.default_rng(seed))
        rows.append([covers(answers, truth), answers.std_error, (answers.estimate - truth) ** 2])
    covered, error, squared = np.mean(rows, axis=(0, 2)).tolist()
    return [tables, covered, error, squared**0.5]


def interval_score(low, high, truth):
    """Width, plus 40 times any miss. Lower is better."""
    return np.mean(high - low + 40 * (np.maximum(low - truth, 0) + np.maximum(truth - high, 0)))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


class Page:
    """A Markdown page in docs/results, named after the script that writes it."""

    def __init__(self, title, method, path=None, command=None):
        script = Path(sys.argv[0]).stem
        self.path = path or RESULTS / f"{script}.md"
        self.parts = [f"# {title}", f"Written by `{command or f'python studies/{script}.py'}`."]
        self.text(method)

    def text(self, text):
        self.parts.append("\n".join(line.strip() for line in text.strip().splitlines()))

    def table(self, heading, header, rows, note=""):
        def line(cells):
            return (
                "| "
                + " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells)
                + " |"
            )

        self.parts.append(f"## {heading}")
        if note:
            self.text(note)
        self.parts.append("\n".join([line(header), line(["---"] * len(header)), *map(line, rows)]))

    def figure(self, name, rows, columns, size):
        """Axes of a figure that is saved with the page."""
        figure = Figure(figsize=size, layout="constrained")
        self.parts.append((name, figure))
        return figure.subplots(rows, columns)

    def write(self):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        parts = []
        for part in self.parts:
            if isinstance(part, tuple):
                name, figure = part
                figure.savefig(self.path.parent / f"{name}.png", dpi=80)
                part = f"![{name.replace('_', ' ')}]({name}.png)"
            parts.append(part)
        self.path.write_text("\n\n".join(parts) + "\n")
        print(self.path.read_text())
