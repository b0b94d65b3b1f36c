"""Tables 2 and 3 of Tuo and Zou: intervals for the location of a maximum, and the Q-Q plots."""

import warnings

import numpy as np
from common import Page, each, fit_curve
from curves import CURVES, draw
from scipy.stats import norm

import kernwise as kw

REPLICATES, SETS, PILOTS = 800, 150, 5
SIZES = (100, 300, 500, 1000, 1500)
COLUMNS = [(name, loud) for name in ("f1", "f2", "f3") for loud in (0, 1)]
PUBLISHED = {
    "normal": [
        [0.9031, 0.8010, 0.8452, 0.5872, 0.5968, 0.5978],
        [0.9317, 0.8304, 0.9178, 0.7665, 0.8386, 0.6223],
        [0.9533, 0.8821, 0.9398, 0.8415, 0.9118, 0.8344],
        [0.9543, 0.9412, 0.9577, 0.9205, 0.9441, 0.8898],
        [0.9573, 0.9532, 0.9470, 0.9389, 0.9407, 0.9382],
    ],
    "t3": [
        [0.9005, 0.8101, 0.8801, 0.6006, 0.5114, 0.5578],
        [0.9329, 0.8412, 0.9217, 0.7912, 0.8359, 0.5976],
        [0.9532, 0.8897, 0.9470, 0.8584, 0.9295, 0.7716],
        [0.9402, 0.9509, 0.9501, 0.9142, 0.9310, 0.8475],
        [0.9472, 0.9417, 0.9629, 0.9401, 0.9389, 0.9293],
    ],
}
PAPER = {"nu": 3, "penalty": "pointwise", "intercept": False, "noise": "plug-in"}


def measure(tails, name, loud, n):
    """Wald statistics at the paper's settings; and the default set's hits and lengths."""
    peak, quick = CURVES[name].peak, {"solver": "grid"} if n > 300 else {}
    pilots = (draw(name, loud, n, -1 - i, tails) for i in range(PILOTS))
    scale = np.median(
        [kw.fit(t, "y", "x", tune="gcv", **PAPER).settings["length_scale"] for t in pilots]
    )
    statistics, hits, lengths = [], [], []
    for i in range(REPLICATES):
        table = draw(name, loud, n, i, tails)
        with warnings.catch_warnings(action="ignore"):
            wald = kw.fit(table, "y", "x", length_scale=scale, **PAPER, **quick).argmax(
                method="wald"
            )
        error = (wald.high["x"] - wald.low["x"]) / (2 * norm.ppf(0.975))
        statistics.append((wald.location["x"] - peak) / error)
        if i < SETS:
            top = fit_curve(table).argmax()
            hits.append(top.contains(peak))
            lengths.append(np.diff(top.pieces).sum())
    return np.array(statistics), np.array(hits), np.array(lengths)


def main():
    found = each(
        measure,
        [(tails, *column, n) for n in SIZES[::-1] for tails in PUBLISHED for column in COLUMNS],
    )
    page = Page(
        "The optimum: Tables 2 and 3 of Tuo and Zou",
        f"""Coverage of nominal 95% intervals for the location of the maximum, over {REPLICATES}
        draws a cell. The paper says minimum, but only the maxima of its functions are unique and
        interior. t3 noise is scaled to the stated sigma.

        *Wald* is Theorem 10 with nu = 3, lambda = 1/n, no intercept and the plug-in variance. The
        paper does not say how its kernel is scaled. Here it has unit variance, and its length scale
        is the median choice of generalised cross-validation on {PILOTS} further draws of the cell.
        *Set* is `argmax()` with every default on the first {SETS} draws, and *length* is its mean
        total length.""",
    )
    gaps, sets, tables = [], [], {}
    for tails, published in PUBLISHED.items():
        tables[tails] = []
        for k, (name, loud) in enumerate(COLUMNS):
            for n, figures in zip(SIZES, published, strict=True):
                t, hits, lengths = found[tails, name, loud, n]
                wald = float(np.mean(np.abs(t) <= norm.ppf(0.975)))
                gaps.append(wald - figures[k])
                sets.append(hits.mean())
                verdict = "yes" if abs(gaps[-1]) <= 0.04 else "**no**"
                tables[tails].append(
                    [
                        name,
                        f"{CURVES[name].sigmas[loud]:g}",
                        n,
                        figures[k],
                        wald,
                        verdict,
                        hits.mean(),
                        f"{lengths.mean():.4f}",
                    ]
                )
    page.text(
        f"""**The published figures reproduce, to within 0.04, in {np.sum(np.abs(gaps) <= 0.04)} of
        the 60 cells.** In the others our Wald coverage is lower in {np.sum(np.array(gaps) < -0.04)}
        and higher in {np.sum(np.array(gaps) > 0.04)}. The default set covers between
        {min(sets):.3f} and {max(sets):.3f}."""
    )
    for tails, rows in tables.items():
        page.table(
            f"{tails} noise".capitalize(),
            ["f", "sigma", "n", "published", "Wald", "reproduces", "set", "length"],
            rows,
        )
    page.text("## Q-Q plots of the Wald statistic\n\nValues beyond ±6 are off the plots.")
    quantiles = norm.ppf((np.arange(REPLICATES) + 0.5) / REPLICATES)
    for axes, tails in zip(page.figure("optimum_qq", 2, 6, (15, 5.6)), PUBLISHED, strict=True):
        for ax, (name, loud) in zip(axes, COLUMNS, strict=True):
            for n in SIZES:
                ax.plot(quantiles, np.sort(found[tails, name, loud, n][0]), label=f"n = {n}")
            ax.axline((0, 0), slope=1, color="black", linewidth=0.7)
            ax.set(
                ylim=(-6, 6),
                xlabel="normal quantile",
                title=f"{name}, sigma {CURVES[name].sigmas[loud]:g}, {tails}",
            )
        axes[0].legend(fontsize=8)
    page.write()


if __name__ == "__main__":
    main()
