"""Coverage when ``x`` is left out: after the search for pairs, with gaps, and of relevance."""

import numpy as np
import pandas as pd
from common import Page, covers, each
from scipy.special import expit
from scipy.stats import qmc

import kernwise as kw

DRAWS, NEW = 100, 300
PAIRS = {
    "x0:x1": lambda t: 4 * (t.x0 - 0.5) * (t.x1 - 0.5),
    "x2:x5": lambda t: 0.6 * np.sin(5 * t.x2) * np.cos(4 * t.x5),
    "x3:group": lambda t: 1.2 * (t.x3 - 0.5) * t.group.map({"a": -1, "b": 0, "c": 1}),
}


def ten_inputs(rng, n, pairs):
    """Nine numbers and a column of three levels. Five of them have effects of their own."""
    table = pd.DataFrame(rng.uniform(size=(n, 9)), columns=[f"x{k}" for k in range(9)])
    table["group"] = rng.choice(["a", "b", "c"], n)
    f = np.sin(5 * table.x0) + 4 * (table.x1 - 0.5) ** 2 + table.x2 + 0.3 * np.cos(7 * table.x3)
    f += 0.4 * (table.group == "b") - 1.1
    return table, (f + sum(term(table) for term in [*PAIRS.values()][:pairs])).to_numpy()


def after_search(family, n, pairs, seed):
    rng = np.random.default_rng([pairs, seed])
    table, f = ten_inputs(rng, n + NEW, pairs)
    y = rng.binomial(1, f := expit(1.5 * f)) if family == "binomial" else rng.normal(f, 0.5)
    fit = kw.fit(table[:n].assign(y=y[:n]), "y")
    found, true = {term.name for term in fit._schema.terms if ":" in term.name}, [*PAIRS][:pairs]
    return [covers(fit.value(table[n:]), f[n:]).mean(), len(found & {*true}), bool(found - {*true})]


def harder(kind, seed):
    """Values and new rows, where the model's usual hopes fail."""
    rng, n = np.random.default_rng(seed), 600
    table, f = ten_inputs(rng, n + NEW, 0)
    spread = 0.5
    if kind == "a pair near the limit of detection":
        f = f + 0.25 * PAIRS["x0:x1"](table).to_numpy()
    elif kind == "noise that rises sevenfold":
        spread = 0.15 + 0.9 * table.x4.to_numpy()
    else:
        n, active = 100 if "100" in kind else 400, 1 if "one" in kind else 40
        table = pd.DataFrame(rng.normal(size=(n + NEW, 40))).add_prefix("x")
        f = table.to_numpy()[:, :active].sum(axis=1) / active**0.5 / 2
    y = rng.normal(f, spread)
    fit = kw.fit(table[:n].assign(y=y[:n]), "y")
    return [
        covers(fit.value(table[n:]), f[n:]).mean(),
        covers(fit.prediction(table[n:]), y[n:]).mean(),
    ]


def with_gaps(kind, seed):
    """A fifth of each column's cells are missing. Rows that lack none are counted apart."""
    rng, n = np.random.default_rng(seed), 1000
    table, f = ten_inputs(rng, n + 1000, 1)
    y, gone = rng.normal(f, 0.5), pd.DataFrame(rng.random(table.shape) < 0.2, columns=table.columns)
    if kind == "more often where y is high":
        gone[:] = rng.random(table.shape) < 0.4 * expit(2 * y)[:, None]
    if kind == "with an effect on y":
        y = y + 1.5 * gone.x0 - gone.group
    table = table.mask(gone)
    held = covers(kw.fit(table[:n].assign(y=y[:n]), "y").prediction(table[n:]), np.asarray(y)[n:])
    lacks = gone.x0[n:].to_numpy()
    return [held.mean(), held[lacks].mean(), held[~lacks].mean()]


def ishigami(x):
    return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2


def borehole(x):
    rw, r, tu, hu, tl, hl, length, kw_ = x.T
    log = np.log(r / rw)
    return (
        2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw_) + tu / tl))
    )


FUNCTIONS = {
    "Ishigami": (ishigami, [(-np.pi, np.pi)] * 3),
    "Borehole": (
        borehole,
        [
            (0.05, 0.15),
            (100, 50_000),
            (63_070, 115_600),
            (990, 1110),
            (63.1, 116),
            (700, 820),
            (1120, 1680),
            (9855, 12_045),
        ],
    ),
}


def known_indices(name):
    """Jansen's estimators on 262,144 Sobol points: (inputs, 2) for the shares and the totals."""
    function, box = FUNCTIONS[name]
    a, b = (
        qmc.scale(own, *np.transpose(box))
        for own in np.split(qmc.Sobol(2 * len(box), rng=0).random(2**18), 2, 1)
    )
    mixed = [function(np.where(np.arange(len(box)) == k, b, a)) for k in range(len(box))]
    variance = function(a).var()
    halves = [
        [np.mean((function(side) - own) ** 2) / 2 / variance for side in (b, a)] for own in mixed
    ]
    return np.abs([1, 0] - np.array(halves))


def indices(name, model, noise, seed):
    """The largest error, and the share of the intervals that hold."""
    (function, box), rng = FUNCTIONS[name], np.random.default_rng(seed)
    x, names = rng.uniform(*np.transpose(box), (400, len(box))), [f"x{k}" for k in range(len(box))]
    y = rng.normal(f := function(x), noise * f.std())
    table = dict(zip(names, x.T, strict=True)) | {"y": y}
    fit = kw.fit(table, "y", names if model == "surface" else None)
    found = (
        fit.relevance(dict(zip(names, box, strict=True)))
        .to_pandas()
        .set_index("feature")
        .loc[names]
    )
    truth = KNOWN[name]
    estimate, low, high = (
        found[[f"share{end}", f"total{end}"]].to_numpy() for end in ("", "_low", "_high")
    )
    # The known indices are themselves good to about this.
    return [np.abs(estimate - truth).max(), np.mean((low - 1e-5 <= truth) & (truth <= high + 1e-5))]


KNOWN = {name: known_indices(name) for name in FUNCTIONS}


def rows_of(function, kinds, draws):
    found = each(function, [(*kind, seed) for kind in kinds for seed in range(draws)])
    means = (np.mean([found[*kind, seed] for seed in range(draws)], axis=0) for kind in kinds)
    return [[*kind, *own.tolist()] for kind, own in zip(kinds, means, strict=True)]


def main():
    page = Page(
        "Any table",
        """Nominal 95%, with `x` left out. Nine inputs are uniform numbers and one has three levels.
        Five have effects of their own, and the noise's standard deviation is 0.5.""",
    )
    kinds = [
        (*size, k)
        for size in [("gaussian", 400), ("gaussian", 2000), ("binomial", 2000)]
        for k in (0, 1, 3)
    ]
    page.table(
        "After the search for interactions",
        ["y", "n", "true pairs", "values cover", "true pairs found", "fits with a false pair"],
        rows_of(after_search, kinds, DRAWS),
        f"{DRAWS} draws, each asked at {NEW} new rows.",
    )
    kinds = ["a pair near the limit of detection", "noise that rises sevenfold"]
    kinds += [f"40 inputs on {n} rows, and {k} acting" for n in (100, 400) for k in ("one", "all")]
    page.table(
        "Harder tables",
        ["case", "values cover", "new rows cover"],
        rows_of(harder, [(kind,) for kind in kinds], DRAWS // 2),
        f"{DRAWS // 2} draws. The first two have 600 rows, and the others normal inputs and lines.",
    )
    kinds = ["at random", "more often where y is high", "with an effect on y"]
    page.table(
        "New rows, with a fifth of the cells missing",
        ["cells are missing", "all rows cover", "rows without x0", "rows with it"],
        rows_of(with_gaps, [(kind,) for kind in kinds], DRAWS // 4),
        f"{DRAWS // 4} draws of 1,000 rows with one true pair. x0 has the largest effect.",
    )
    kinds = [
        (name, model, noise)
        for name in FUNCTIONS
        for model in ("x left out", "surface")
        for noise in (0, 0.1)
    ]
    page.table(
        "Sobol's indices",
        [
            "function",
            "model",
            "noise, over the function's spread",
            "largest error",
            "intervals cover",
        ],
        rows_of(indices, kinds, DRAWS // 5),
        f"{DRAWS // 5} draws of 400 rows, and `relevance` over the function's box.",
    )
    page.write()


if __name__ == "__main__":
    main()
